/* Queues the acquires that have to wait for a pool, and grows the pool for them.
 *
 * A waiter stands in the queue of a pool that lacks slots for it, and holds nothing meanwhile. Only
 * the head of a queue is served, so that nobody is passed over. A waiter whose time is up is
 * refused only once its pool cannot grow for it. */
#pragma once

#include "daemon/engine/grant.h"

/* The caller fills the waiter in and submits it. Returns NULL with the call's failure filled. */
struct waiter *waiter_new(struct call *call, const struct demand *demands, size_t count);
void wait_queue_submit(struct waiter *waiter);

void wait_queue_serve(struct pool *pool);
/* Refuses every waiter of a pool that is being destroyed. */
void wait_queue_fail_all(struct pool *pool);
