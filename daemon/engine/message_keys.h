/* Reads and writes the keys with which the protocol describes a message's envelope, and peers. */
#pragma once

#include "daemon/model/channel.h"
#include "proto/ledger/envelope.h"
#include "proto/wire/writer.h"

/* Returns false if the request has none of the keys `header`, `empty` and `call`. */
bool envelope_from_request(struct reader from, struct envelope *out);
/* Reads the envelope of a message that has been received as `handle`. */
void envelope_of_received(uint64_t handle, struct envelope *out);
/* Adds a map for such a message to an array. A `sequence` of 0 is left out. */
void put_message_details(struct writer *writer, uint64_t handle, uint64_t sequence);

/* Returns a number that changes whenever a peer comes or goes. */
uint64_t peers_changes(const struct channel *channel);
void put_peers(struct writer *writer, const struct channel *channel);
