/* The ledger context under which this thread makes transitions in a direct pool. */
#pragma once

#include "client/src/model/pool.h"
#include "proto/ledger/context.h"

struct ledger_context pool_context(poold_pool *pool, uint16_t site);
/* This is the ledger's `settle`. */
uint64_t pool_settle(const struct ledger *ledger, uint32_t index, uint64_t word);
