/* Sends messages from poolctl's memory, each in a slot of the smallest size class that fits. Each
 * call prints any error, and returns the exit status. The command has CHANNEL and --timeout, which
 * limits each wait. */
#pragma once

#include "client/ctl/cli/command.h"
#include "client/ctl/messages/message.h"

struct outbox {
    const struct invocation *call;
    poold_client *client;
    poold_channel *channel; /* outbox_open() sets this. */
};

/* These are the parameters that outbox_compose() reads. */
/* clang-format off */
#define MESSAGE_PARAMETERS                                                                        \
    {"FILE", VALUE_TEXT, .help = "default, or -: standard input"},                                \
    {"--tag", VALUE_HANDLE, "NUMBER", .help = "64 bits that travel with the message; default 0"}, \
    {"--header", VALUE_TEXT, "TEXT", .help = "up to 256 bytes that travel beside the payload"},   \
    {"--empty", VALUE_FLAG, .excludes = "FILE", .help = "send no slot, only the tag and header"}
#define TIMEOUT_PARAMETER \
    {"--timeout", VALUE_TIMEOUT, "DURATION", .preset = "never", .help = "limit each wait; default never"}
#define WAIT_PARAMETER {"--wait", VALUE_FLAG, .help = "first wait until the channel has a receiver"}
/* clang-format on */

/* Makes the message that the command line describes. */
int outbox_compose(const struct outbox *outbox, struct message *message);
/* `mode` may be 0, and `type` NULL. With --wait, it then waits for a receiver. */
int outbox_open(struct outbox *outbox, int mode, const char *type);
int outbox_send(const struct outbox *outbox, const struct message *message);
/* Sends a request to a service, and replaces it with the reply. */
int outbox_call(const struct outbox *outbox, struct message *message);
/* Returns true if what is sent now would reach nobody. `channel` is from lookup.h. */
bool outbox_is_unheard(const struct outbox *outbox, const json_t *channel);
