/* Making the templates and the channels that a config has. With `is_restart`, as at a restart,
 * what has been changed live stays so. */
#pragma once

#include "daemon/config/config.h"

int define_templates(const struct config *config, bool is_restart, struct failure *failure);
/* Goes on past one that cannot be changed, and returns the last failure. */
int define_channels(const struct config *config, bool is_restart, struct failure *failure);
