/* Running a pool's hooks. */
#pragma once

#include "client/src/slots/take.h"

/* Runs the create and acquire hooks on slots that have been obtained, and replaces those that they
 * reject. On failure the caller holds none. */
int hooks_vet(const struct wish *wish, poold_slot *out);
/* Runs the release hooks of slots that are still held, last first. */
void hooks_release(poold_client *client, const poold_slot *slots, size_t count);
