/* A waiter is an acquire that the daemon makes for a client. Its demands are met all or none. */
#pragma once

#include "daemon/base/job.h"
#include "daemon/model/attachment.h"
#include "daemon/model/template.h"
#include "daemon/net/call.h"

struct demand {
    struct attachment *attachment;
    struct template *template; /* or NULL */
    uint32_t count;
};

struct waiter {
    struct pending pending;
    struct list in_queue;
    struct pool *queued_at; /* NULL once it is granted */
    uint64_t arrival_number;
    int64_t since; /* in nanoseconds */
    int64_t deadline;
    uint64_t request_key; /* tells it from every other request of its client */
    uint16_t site;
    int ttl_ms;
    bool no_growth;   /* poold_try_acquire(): the pool grows only in the background */
    bool growth_only; /* the library does the waiting, and reports a failure itself */
    bool wants_marks; /* its client has a create hook */
    bool is_assembly;

    /* These are used from the grant until the reply. */
    struct job filling;
    uint64_t *handles;
    size_t position;
    size_t filled;

    size_t demand_count;
    struct demand demands[];
};

/* Returns how many slots the waiter needs of `pool`, or of all pools if that is NULL. */
uint32_t waiter_need(const struct waiter *waiter, const struct pool *pool);
/* Call this once its reply has been sent. */
void waiter_free(struct waiter *waiter);
