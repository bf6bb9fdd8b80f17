/* The rule for names. */
#pragma once

#include "proto/base/refusal.h"

/* Names of pools, templates and channels: 1 to 63 of A-Z a-z 0-9 _ . -, not starting with - or . */
bool name_check(const char *name, struct cause *cause);
