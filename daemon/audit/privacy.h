/* What a report shows to one who is no administrator. All reports pass through here, so that none
 * can forget: other users' events, leaks and clients are left out, and wherever else another user
 * is named, the name and the site are. */
#pragma once

#include <sys/types.h>

#include "daemon/model/client.h"
#include "proto/wire/writer.h"

#define CLIENT_TEXT_SIZE 320

/* For error messages, which no filter sees. `client` is NULL if it has departed. */
bool privacy_hides(const struct client *client, const struct client *viewer);
const char *privacy_client_text(const struct client *client, const struct client *viewer,
                                char out[CLIENT_TEXT_SIZE]);

/* Starts `shown`, and copies the reply into it. */
void privacy_filter(const struct writer *reply, uid_t viewer, struct writer *shown);
