/* Making the templates and the channels that a config has. With `keeps_changes`, as at a restart,
 * what has been changed live stays so. */
#pragma once

#include "daemon/config/config.h"

int define_templates(const struct config *config, bool keeps_changes, struct failure *failure);
/* Goes on past one that cannot be changed, and returns the last failure. */
int define_channels(const struct config *config, bool keeps_changes, struct failure *failure);
