/* Times poold's hand-off of whole messages: with a header, or as requests and replies. */
#pragma once

#include "tests/bench/peers/peer.h"

struct message_link {
    poold_client *client;
    poold_pool *pool;
    poold_channel *outbox, *inbox; /* Calls use only the leader's outbox. */
    int timeout_ms;
    size_t header_size;
    bool calls;
};

void messages_hand_off(const struct message_link *link, const struct handoff_job *job);
