/* Makes the pools that exist follow the config file's [pool] sections. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/model/pool.h"

/* Makes the pool the file's, with these settings. `shortfall` is as for config_reload(). */
void pool_follow_config(struct pool *pool, const struct pool_config *given,
                        const struct pool_settings *settings, struct failure *shortfall);
/* Makes run-time pools of those that have left the file. */
void pools_detach_from_config(const struct config *config);
/* Marks the pool as the file's, and remembers what the file says of it. */
void pool_tie_to_file(struct pool *pool, const struct pool_config *given);
/* Brings the file's pools together with the inherited ones. What cannot be done is logged, since
 * the pools that are in use come first. */
void pools_merge_config(const struct config *file);
