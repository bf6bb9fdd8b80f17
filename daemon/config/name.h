/* Checks the name of a pool, a template or a channel. */
#pragma once

#include "proto/base/refusal.h"

/* A name is 1 to 63 of A-Z a-z 0-9 _ . -, and does not start with - or a dot. */
bool name_check(const char *name, struct cause *cause);
/* A channel's name may have slashes too. */
bool name_check_channel(const char *name, struct cause *cause);
/* A type's name is printable ASCII, as in sensor_msgs/Image or std::array<float, 3>. */
bool name_check_type(const char *name, struct cause *cause);
