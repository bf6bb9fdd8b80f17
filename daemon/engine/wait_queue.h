/* Acquires that the daemon makes for a client.
 *
 * A request is a list of demands, met all or none. It waits in the queue of a pool that lacks slots
 * for it, and holds nothing meanwhile. Only the head of a queue is served, so that nobody is passed
 * over. A request whose time is up is refused only once its pool cannot grow for it. */
#pragma once

#include "daemon/base/job.h"
#include "daemon/model/attachment.h"
#include "daemon/model/template.h"
#include "daemon/net/call.h"

struct demand {
    struct member *member;
    struct template *template; /* or NULL */
    uint32_t count;
};

struct waiter {
    struct pending pending;
    struct list in_queue;
    struct pool *queued_at; /* NULL once it is granted */
    uint64_t seniority;
    int64_t since; /* in nanoseconds */
    int64_t deadline;
    uint64_t request; /* tells it from every other request of its client */
    uint16_t site;
    int ttl_ms;
    bool no_growth;   /* poold_try_acquire(): the pool grows only in the background */
    bool growth_only; /* the library does the waiting, and reports a failure itself */
    bool wants_marks; /* its client has a create hook */
    bool is_assembly;

    /* From the grant until the reply; see grant.h. */
    struct job filling;
    uint64_t *handles;
    size_t position;
    size_t filled;

    size_t demand_count;
    struct demand demands[];
};

/* NULL, with the failure in the call, if there is no room. The caller fills it in and submits it.
 */
struct waiter *waiter_new(struct call *call, const struct demand *demands, size_t count);
void waiter_submit(struct waiter *waiter);
/* The slots that it needs of `pool`, or of all pools if that is NULL. */
uint32_t waiter_need(const struct waiter *waiter, const struct pool *pool);
/* Call once its reply has been sent. */
void waiter_free(struct waiter *waiter);

void waiters_serve(struct pool *pool);
/* For a pool that is being destroyed. */
void waiters_fail_all(struct pool *pool);
