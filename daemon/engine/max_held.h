/* Holds a protocol client's subscriber to its max_held. A library counts for itself.
 *
 * Each reference that the subscriber receives is marked in the ledger, and they are counted there,
 * so a release costs nothing and a new daemon needs no state. */
#pragma once

#include "daemon/model/endpoint.h"

/* Returns how many more messages the endpoint may receive now, and publishes whether that is none.
 */
uint32_t max_held_room(const struct endpoint *endpoint);
void max_held_count_arrival(const struct endpoint *endpoint, uint64_t handle);
