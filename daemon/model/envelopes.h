/* Holds the memory of a pool's envelopes, which proto/ledger/envelope.h describes. */
#pragma once

#include "daemon/model/pool.h"

/* Makes and stores it, unless the pool has it already. */
int envelopes_create(struct pool *pool, struct failure *failure);
/* Maps what the last daemon stored. The pool must be registered. */
int envelopes_adopt(struct pool *pool, struct failure *failure);
