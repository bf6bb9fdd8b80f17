/* Takes slots in a pool's order. A brokered `fifo` pool has a queue of its free slots for that. */
#pragma once

#include "daemon/model/pool.h"
#include "proto/ledger/acquire.h"

/* Puts a free slot last in the order of a brokered `fifo` pool. */
void fifo_push(struct pool *pool, uint32_t index);
/* Works like slots_take(), in the pool's order. */
bool fifo_take_slots(const struct ledger_context *context, struct handle_array handles);
/* This is the ledger context's `freed` hook. */
void fifo_on_freed(const struct ledger_context *context, uint32_t index);
