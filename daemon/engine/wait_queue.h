/* The queue of each pool's waiters.
 *
 * A waiter stands in the queue of a pool that lacks slots for it, and holds nothing meanwhile. Only
 * the head of a queue is served, so that nobody is passed over. A waiter whose time is up is
 * refused only once its pool cannot grow for it. */
#pragma once

#include "daemon/engine/waiter.h"

/* NULL, with the failure in the call, if there is no room. The caller fills it in and submits it.
 */
struct waiter *waiter_new(struct call *call, const struct demand *demands, size_t count);
void wait_queue_submit(struct waiter *waiter);

void wait_queue_serve(struct pool *pool);
/* For a pool that is being destroyed. */
void wait_queue_fail_all(struct pool *pool);
