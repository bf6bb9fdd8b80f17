/* Receives from a channel until a count, a time or a signal ends that, and counts what was dropped.
 * Each call prints any error, and returns the exit status. */
#pragma once

#include "client/ctl/cli/command.h"
#include "client/ctl/messages/message.h"

#define INBOX_UNLIMITED (-1)

struct inbox {
    /* The caller sets these. The limits may be INBOX_UNLIMITED. */
    const struct invocation *call;
    poold_client *client;
    int64_t count;
    int64_t duration_ms;
    int64_t timeout_ms; /* A longer wait for one message is a failure. */
    size_t bytes;       /* So many of each payload are copied. */
    FILE *buffered;     /* If this is set, it is flushed before each wait. */

    poold_channel *channel;
    int64_t ends_at;
    size_t backlog; /* So many that are queued already may be taken after the end. */
    int64_t received;
    uint64_t dropped;
};

/* Opens the CHANNEL operand. From then on SIGINT, SIGTERM and SIGHUP end the receiving, and the
 * same signal a second time ends poolctl. */
int inbox_open(struct inbox *inbox, poold_channel_options options);
/* Does the same, but only as one more subscriber of a broadcast. `channel` is from lookup.h, and if
 * it is NULL, the command's --create decides. */
int inbox_subscribe(struct inbox *inbox, const json_t *channel, poold_channel_options options);
/* Returns false at the end, or once *status is a failure. */
bool inbox_next(struct inbox *inbox, struct message *message, int *status);
/* Returns how many were dropped since the last message or the last such call. */
uint64_t inbox_take_dropped(struct inbox *inbox);
/* Returns an option's number, or INBOX_UNLIMITED if it is not given. */
int64_t inbox_limit(const struct invocation *call, const char *option);
