/* A client's ledger context. */
#pragma once

#include "client/src/model/pool.h"
#include "proto/ledger/context.h"

/* This thread, as a party to a direct pool. */
struct ledger_context pool_context(poold_pool *pool, uint16_t site);
