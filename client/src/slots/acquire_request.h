/* What an acquire asks for, and its checks: of the arguments, and of per_client_max, which a client
 * applies to itself in a direct pool. */
#pragma once

#include "client/src/model/call_site.h"
#include "client/src/model/pool.h"
#include "client/src/model/template.h"

/* It asks for `count` slots of one kind, or for one assembly of `count` slots. */
struct acquire_request {
    poold_pool *pool; /* of the first slot */
    const struct template_version *from;
    const poold_source *sources; /* for an assembly without a template; each has its pool */
    size_t count;
    bool is_assembly;
    int timeout_ms;
    int64_t deadline; /* 0 until it first has to ask the daemon or wait */
    struct wait wait;
    int ttl_ms;
    void *argument; /* for the acquire hook */
    bool never_blocks;
    bool is_pinned;
    bool is_quiet;      /* a failure is not audited */
    bool growth_failed; /* the thread's last error says why */
    uint16_t site;
    uint64_t admitted[2]; /* a bit for each position that a quota has counted */
};

/* Returns the pool of the slot at `position`. */
poold_pool *request_pool(const struct acquire_request *request, size_t position);
int request_read_options(struct acquire_request *request, const poold_acquire_options *options);
/* Checks the request, and gives it its site. */
int request_prepare(struct acquire_request *request, struct caller caller);
/* Records an `exhausted` event, unless the request is quiet. */
void request_report_failure(const struct acquire_request *request, poold_pool *pool,
                            uint64_t detail);
/* Counts the request against the quotas of its direct pools, until request_settle(). */
int request_admit(struct acquire_request *request);
/* Keeps its pool and its template from being freed while it waits, until request_settle(). */
void request_pin(struct acquire_request *request);
void request_settle(struct acquire_request *request, bool granted);
