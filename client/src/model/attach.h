/* Mapping a pool that the daemon has described, and choosing the path that its calls take. */
#pragma once

#include "client/src/model/pool.h"

/* Maps the pool that the reply to `open` describes, and adds it to the client. */
int pool_attach(poold_client *client, unsigned id, struct exchange *open, poold_pool **out);
/* These are the first two steps of pool_free(). After one, no handle or pointer finds the pool. */
void pool_unpublish(poold_pool *pool);
void pool_unmap(poold_pool *pool);
void pool_free(poold_pool *pool);
/* Opens the fast paths if the pool is direct and has neither hooks nor ASan; else closes them. */
void pool_choose_path(poold_pool *pool);
