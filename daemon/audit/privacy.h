/* Hides other users from a client that is no administrator. Every report passes through here, so
 * none can forget to. Other users' events, leaks and clients are left out. Anywhere else, a map
 * with another user's `uid` keeps only the keys that are listed as public. */
#pragma once

#include "daemon/model/client.h"
#include "proto/wire/writer.h"

#define CLIENT_TEXT_SIZE 320

/* These two are for error messages, which are not filtered. `client` is NULL if it has departed. */
bool privacy_hides(const struct client *client, const struct client *viewer);
const char *privacy_client_text(const struct client *client, const struct client *viewer,
                                char out[CLIENT_TEXT_SIZE]);

/* Initialises `shown`, and copies into it what the viewer may see of the reply. */
void privacy_filter(const struct writer *reply, uid_t viewer, struct writer *shown);
