/* The fixture for random sequences has clients of two pools and three channels, and keeps the
 * reference model in step with them. Every client can send to and receive from every channel. */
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
/* Disconnects without releasing anything, and connects again as a new client. */
void sequence_reconnect(struct caller *caller);
struct model_queue *sequence_queue(const struct caller *caller, int channel);
/* The model does not predict which lossy queue an acquire drops from. This drops from its queues
 * what has been dropped from the real ones, and returns how much that is. */
size_t sequence_follow_drops(void);
/* Says whether the pool has a slot that only lossy queues keep from being free. */
bool sequence_could_drop(size_t pool);

/* Returns the model's slot for one that the library has returned. */
struct model_slot *sequence_locate(const struct caller *caller, const poold_slot *slot);
/* Requires that the slot is the capability's, with the expected length, tag, bytes and parts. */
void sequence_verify(const struct caller *caller, const struct capability *capability,
                     const poold_slot *slot);
/* Counts the event that the audit should record for this error, if there is one. */
void sequence_count_refusal(int error);
/* Requires that the daemon's reports agree with the model, and that `check` passes. */
void sequence_check_reports(void);
