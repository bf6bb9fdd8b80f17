/* A transfer is a send or a receive that the daemon makes for a client. Those that have to wait are
 * served in the order in which they came. */
#pragma once

#include <uv.h>

#include "daemon/model/endpoint.h"
#include "daemon/net/call.h"

struct transfer {
    struct pending pending;
    struct list in_channel;
    struct endpoint *endpoint;
    uv_timer_t timer; /* runs while it waits with a timeout */
    uint16_t site;
    size_t count; /* to send, or the most to receive */
    size_t done;
    struct slot_message messages[];
};

/* The caller fills the transfer in and submits it. Returns NULL with the call's failure filled. */
struct transfer *transfer_new(struct call *call, struct endpoint *endpoint, size_t count);
void transfer_submit(struct transfer *transfer, int64_t timeout_ms);
void transfers_serve(struct channel *channel);
/* Answers the endpoint's waiting transfers with `interrupted`. */
void transfers_interrupt(const struct endpoint *endpoint);
