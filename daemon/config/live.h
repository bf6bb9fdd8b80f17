/* Holds the config that is in force. */
#pragma once

#include "daemon/config/config.h"

/* Takes over the config, and frees the one before it. */
void live_config_replace(struct config *config);
/* Returns the file as it was last read. */
const struct config *live_config_as_loaded(void);
/* Returns the daemon's own settings, with what `set` has changed. Its pointers are the file's. */
struct config *live_config(void);
uid_t daemon_uid(void);
