/* The scene of the random sequences: clients of two pools and three channels, beside the model that
 * oracle.h describes. Every client can send to and receive from every channel. */
#pragma once

#include "tests/crash/support/reference_model.h"
#include "tests/support/channel_fixture.h"

#define SEQUENCE_QUOTA 4 /* in the second pool */

enum {
    FAILING_QUEUE,
    DROPPING_QUEUE,
    BROADCAST,
    CHANNELS
};

struct caller {
    int number;
    poold_client *client;
    poold_pool *pools[MODEL_POOLS];
    poold_channel *senders[CHANNELS], *receivers[CHANNELS];
    uint64_t dropped_before[CHANNELS];
};

extern struct sequence {
    struct daemon *daemon;
    struct caller callers[MODEL_CLIENTS];
    struct model_queue queues[BROADCAST + MODEL_CLIENTS]; /* one for each subscriber */
    int64_t refusals[4]; /* the audit's counts, in the order of their errors */
} sequence;

/* `first` and `second` are config text for the pools. */
void sequence_start(const char *first, const char *second);
void sequence_finish(void);
/* Leaves with all that it holds, and comes back as a new client. */
void sequence_reconnect(struct caller *caller);
struct model_queue *sequence_queue(const struct caller *caller, int channel);

/* The model's slot for one that the library has given. */
struct model_slot *sequence_locate(const struct caller *caller, const poold_slot *slot);
/* Requires that the slot is the right's, with its length, tag, bytes and parts. */
void sequence_verify(const struct caller *caller, const struct capability *capability,
                     const poold_slot *slot);
/* Counts a bad release, if that is what the error stands for. */
void sequence_count_refusal(int error);
/* Requires that the daemon's reports agree with the model, and that `check` passes. */
void sequence_check_reports(void);
