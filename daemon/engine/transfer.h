/* A transfer is a send or a receive that the daemon makes for a client. Those that have to wait are
 * served in the order in which they came. A wait for peers shares their queue and their timers. */
#pragma once

#include "daemon/engine/transfer_step.h"

/* The caller fills in what is to be sent, and submits it. Returns NULL with the call's failure
 * filled. */
struct transfer *transfer_new(struct call *call, struct transfer_request request);
void transfer_submit(struct transfer *transfer, int64_t timeout_ms);
void transfers_serve(struct channel *channel);
/* Answers the endpoint's waiting transfers with `interrupted`. */
void transfers_interrupt(const struct endpoint *endpoint);
