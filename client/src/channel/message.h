/* Converts between a program's poold_message and an envelope, or the daemon's description of one.
 */
#pragma once

#include "client/src/channel/endpoint.h"

/* Fails if the header is too long. */
int envelope_of_message(const poold_message *message, struct envelope *out);
/* Maps the envelopes of the direct pool with this id, if it is still open. */
int envelopes_map(poold_client *client, unsigned pool_id);

/* These fill in a message whose `slot` has just arrived. If that only carries an empty message,
 * they release it. */
void message_read_direct(const poold_channel *channel, uint64_t position, poold_message *message);
void message_read_brokered(poold_client *client, struct exchange *exchange, poold_message *message);
