/* What a report shows to one who is no administrator. All reports pass through here, so that none
 * can forget: other users' events, leaks and clients are left out, and wherever else another user
 * is named, the name and the site are. */
#pragma once

#include <sys/types.h>

#include "proto/writer.h"

/* Starts `shown`, and copies the reply into it. */
void privacy_filter(const struct writer *reply, uid_t viewer, struct writer *shown);
