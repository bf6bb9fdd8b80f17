/* Checks and applies new settings for an existing pool, for `set`, a reload and a restart. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/model/pool.h"

/* Finishes the settings with the pool's present reserve, and refuses a change to a key that is
 * fixed for the pool's life. */
int pool_fit_settings(const struct pool *pool, struct pool_settings *settings, enum pool_key *blame,
                      struct failure *failure);
/* Fails, and changes nothing, if memory cannot be locked. */
int pool_apply_settings(struct pool *pool, const struct pool_settings *settings,
                        struct failure *failure);
/* Fails unless the budget covers every pool's `slots`, and `more` bytes. Pools that are in
 * `config`, which may be NULL, count with the settings that they have there. */
int pools_check_minimum_sizes(uint64_t budget, const struct config *config, uint64_t more,
                              struct failure *failure);

/* Sums the bytes of huge pages and of locks that new settings will add. It starts zeroed. */
struct preflight {
    uint64_t huge;
    int64_t locked;
};

/* Fails if the pool could not get the huge pages or the locks for `settings`, on top of the pools
 * added before. Nothing is set aside, so the growth itself may still fail. */
int preflight_add(struct preflight *preflight, const struct pool *pool,
                  const struct pool_settings *settings, struct failure *failure);
