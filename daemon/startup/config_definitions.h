/* Creates and updates the templates and the channels that a config defines. With `is_restart`, what
 * has been changed live stays so. */
#pragma once

#include "daemon/config/config.h"

int config_define_templates(const struct config *config, bool is_restart, struct failure *failure);
/* Goes on past a channel that cannot be changed, and returns the last failure. */
int config_define_channels(const struct config *config, bool is_restart, struct failure *failure);
