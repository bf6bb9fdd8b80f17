/* Applies the config file to the running daemon, at the start and again at each reload.
 *
 * A reload checks everything before it changes anything. Then the file wins: settings that were
 * changed live go back to it. Pools made at run time are left alone, and a pool that has left the
 * file becomes one of those, since only `destroy` takes memory from under its users. */
#pragma once

#include "daemon/config/config.h"
#include "proto/wire/errors.h"

/* Commits the pools, and defines the templates and channels. With inherited state, the pools are
 * merged with the file's instead; see store/settings.h. */
int config_apply_at_start(struct failure *failure);
/* Applies a file that was read again, and takes it over unless it fails. Pools grow afterwards. A
 * lock, template or channel that fails once it is in force is logged, and put in `shortfall`. */
int config_apply_anew(struct config *config, struct failure *shortfall, struct failure *failure);
