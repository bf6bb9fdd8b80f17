/* Gives the daemon a ledger context for a pool, with which it runs proto/ledger's transitions. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"

/* The daemon acts for `client`, or for itself if that is NULL. */
struct ledger_context pool_context(struct pool *pool, const struct client *client, uint16_t site);
uint32_t pool_count_free(struct pool *pool, uint64_t enough);
