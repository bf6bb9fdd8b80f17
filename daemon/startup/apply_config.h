/* The config as the running daemon has it: applied at the start, and again at each reload.
 *
 * A reload checks everything before it changes anything. Then the file wins: settings that were
 * changed live go back to it. Pools made at run time are left alone, and a pool that has left the
 * file becomes one of those, since only `destroy` takes memory from under its users. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/model/client.h"
#include "daemon/model/pool.h"

/* Takes over the config. `path` is what --config said, or NULL. */
void setup_adopt(struct config *config, const char *path);
/* Commits the pools, and defines the templates and channels. With inherited state, the pools are
 * merged with the file's instead; see state/settings.h. */
int setup_start(struct failure *failure);
/* Also reopens the audit log, and audits the outcome. A lock or a template that fails once the file
 * is in force is logged, and left in `shortfall` unless that is NULL. The pools grow afterwards. */
int setup_reload(struct client *by, struct failure *shortfall, struct failure *failure);

/* Puts the file's name and a line before the failure's message, and returns its code. */
int setup_blame_line(const struct config *config, unsigned line, struct failure *failure);
int64_t setup_uptime_ms(void);
uid_t setup_uid(void);
/* The file as it was last read. */
const struct config *setup_file(void);
/* The daemon's own settings, with what `set` has changed. Its pointers are the file's. */
struct config *setup_live(void);

/* Finishes settings for a pool that exists, whose reserve stays, and refuses a change to a key that
 * is fixed for its life. */
int setup_fit_settings(const struct pool *pool, struct pool_settings *settings,
                       enum pool_key *blame, struct failure *failure);
/* Fails, and changes nothing, if memory cannot be locked. */
int setup_apply_settings(struct pool *pool, const struct pool_settings *settings,
                         struct failure *failure);
/* Makes the pool the file's, with these settings. `shortfall` is as for setup_reload(). */
void setup_follow_file(struct pool *pool, const struct pool_config *given,
                       const struct pool_settings *settings, struct failure *shortfall);
/* Makes run-time pools of those that have left the file. */
void setup_release_pools(const struct config *config);
/* Fails unless the budget covers every pool's `slots`, and `more` bytes. Pools that are in
 * `config`, which may be NULL, count as it has them. */
int setup_check_floors(uint64_t budget, const struct config *config, uint64_t more,
                       struct failure *failure);
