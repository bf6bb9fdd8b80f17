/* What an acquire asks for. */
#pragma once

#include "client/src/model/call_site.h"
#include "client/src/model/pool.h"
#include "client/src/model/template.h"

/* `count` slots of one kind, or one assembly of `count` slots. */
struct acquire_request {
    poold_pool *pool; /* of the first slot */
    const struct template_version *from;
    const poold_source *sources; /* of an assembly that is not a template's; each has its pool */
    size_t count;
    bool is_assembly;
    int timeout_ms;
    int64_t deadline; /* by that timeout, from when it first had to ask or wait; else 0 */
    int ttl_ms;
    void *argument;
    bool never_blocks;
    bool is_quiet;      /* a failure is no event */
    bool growth_failed; /* and the thread's last error says why */
    uint16_t site;
    uint64_t admitted[2]; /* by position: the slots that a direct pool's quota has counted */
};

/* The pool of the slot at `position`. */
poold_pool *request_pool(const struct acquire_request *request, size_t position);
int request_read_options(struct acquire_request *request, const poold_acquire_options *options);
/* The first step of acquire(): checks the wish, and gives it its site. */
int request_prepare(struct acquire_request *request, struct caller caller);
void request_report_failure(const struct acquire_request *request, poold_pool *pool,
                            uint64_t detail);
void request_settle(struct acquire_request *request, bool granted);
/* Counts the wish against the quotas of its direct pools, until it is settled. */
int request_admit(struct acquire_request *request);
