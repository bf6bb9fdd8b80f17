/* Defines a transfer (transfer.h), and sends or receives its next message. */
#pragma once

#include <uv.h>

#include "daemon/engine/channel_context.h"
#include "daemon/model/endpoint.h"
#include "daemon/net/call.h"

enum transfer_kind {
    TRANSFER_RECEIVE,
    TRANSFER_SEND,
    TRANSFER_PEERS,
};

/* Says what a client asks for. */
struct transfer_request {
    enum transfer_kind kind;
    struct endpoint *endpoint;
    uint16_t site;
    size_t count;       /* to send, or the most to receive */
    bool has_envelope;  /* to send, or to describe in the reply */
    uint64_t last_seen; /* of a wait for peers: see peers_changes() */
};

struct transfer {
    struct pending pending;
    struct list in_channel;
    struct transfer_request request;
    uv_timer_t timer; /* runs while it waits with a timeout */
    size_t done;
    struct envelope envelope;
    struct slot_message messages[];
};

/* These return E_TIMEOUT if the transfer has to wait. Only E_SYSTEM fills `failure`. */
int transfer_send_next(struct transfer *transfer, struct daemon_channel_context *daemon,
                       struct failure *failure);
int transfer_receive_next(struct transfer *transfer, struct daemon_channel_context *daemon);
/* Updates a service's table of calls at the end of a transfer. Doing it again is harmless. */
void transfer_settle_calls(const struct transfer *transfer, int error);
