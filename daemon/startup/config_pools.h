/* Makes the pools that exist follow the config file's [pool] sections. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/model/pool.h"

/* Ties the pool to the file, with these settings. `shortfall` is as for config_reload(). */
void pool_follow_config(struct pool *pool, const struct pool_config *given,
                        const struct pool_settings *settings, struct failure *shortfall);
/* Turns the pools that have left the file into run-time pools. */
void pools_detach_from_config(const struct config *config);
/* Marks the pool as coming from the file, and remembers what the file says of it. */
void pool_tie_to_file(struct pool *pool, const struct pool_config *given);
/* Merges the file's pools with the inherited ones. What cannot be done is only logged, since the
 * pools that are in use come first. */
void pools_merge_config(const struct config *file);
