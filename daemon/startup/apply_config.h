/* Applies the config file to the running daemon, at the start and again at each reload.
 *
 * A reload checks everything before it changes anything. Then the file wins: settings that were
 * changed live go back to it. Pools made at run time are left alone, and a pool that has left the
 * file becomes one of those, since only `destroy` takes memory from under its users. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/model/client.h"

/* Takes over the config. `path` is what --config said, or NULL. */
void config_adopt(struct config *config, const char *path);
/* Commits the pools, and defines the templates and channels. With inherited state, the pools are
 * merged with the file's instead; see store/settings.h. */
int config_apply_at_start(struct failure *failure);
/* Applies the file anew, reopens the audit log, and audits the outcome. Pools grow afterwards. A
 * lock, template or channel that fails once the file is in force is logged, and put in any
 * `shortfall`. */
int config_reload(struct client *by, struct failure *shortfall, struct failure *failure);
