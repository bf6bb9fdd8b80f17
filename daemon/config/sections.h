/* Declares the four types of section. Each is defined in section_NAME.c. */
#pragma once

#include "daemon/config/reader.h"

extern const struct section_type daemon_section, pool_section, template_section, channel_section;
