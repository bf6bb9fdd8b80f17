/* Lets a method answer once a pool has reached a size. */
#pragma once

#include "daemon/model/pool.h"
#include "daemon/net/call.h"

/* Grows the pool to at least `slots`, and replies with its size. */
int reply_after_growth(struct call *call, struct pool *pool, uint32_t slots);
