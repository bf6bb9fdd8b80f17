/* Sends and receives slots on a channel, for the library and the daemon. Nothing here waits. */
#pragma once

#include "proto/channel/ring.h"
#include "proto/ledger/envelope.h"
#include "proto/ledger/handoff.h"

/* A channel context says who uses a channel. The slots may be of any pool. */
struct channel_context {
    struct channel_view *view;
    /* Gives the ledger context for the pool that a handle or a cell names, to hold the slot or only
     * to drop it. Returns 0, ASK_DAEMON, E_NOT_OPEN, or E_INVALID if there is no such pool. */
    int (*context_for)(struct channel_context *channel, uint64_t handle, bool to_hold,
                       struct ledger_context *out);
    /* Asks the daemon to look at the channel. Returns false if that could not be done now. */
    bool (*notify_daemon)(const struct channel_context *channel);
    /* If set, this goes with each slot that is sent, whose pool's envelopes must be mapped. */
    const struct envelope *envelope;
    uint64_t position; /* in its ring, of the cell that is being taken or was taken last */
};

/* Returns E_TIMEOUT if the sender has to wait for room, and E_FULL if it may not. Otherwise it
 * fails like slot_share(). After any failure the sender still holds the slot. */
int channel_send(struct channel_context *channel, const struct ledger_context *context,
                 const struct slot_message *message);
/* Queues one subscriber's reference, as the last step of a broadcast. This cannot be refused, since
 * other subscribers may have theirs already. */
void channel_deliver(struct channel_context *channel, const struct ledger_context *context,
                     uint32_t ring, const struct slot_message *message);
/* Returns E_TIMEOUT if the ring is empty, or `context_for`'s error with the cell in out->handle.
 * `ring` is the endpoint's own; see channel_ring_for(). */
int channel_receive(struct channel_context *channel, uint32_t ring, struct slot_message *out);
/* Drops the oldest slot. Fails like channel_receive(). */
int channel_drop(struct channel_context *channel, uint32_t ring);
/* Does the same for a lossy receiver, whose count of drops goes up. */
int channel_drop_counted(struct channel_context *channel, uint32_t ring);
/* The daemon calls this to move the head past slots that a receiver took before it was stopped or
 * killed. Returns true if the head moved. */
bool channel_pass_taken(struct channel_context *channel, uint32_t ring);
/* Records that the channel carries the pool, and returns true if that is new. Call it after a send,
 * unless the pool is `last_pool`. */
bool channel_note_pool(struct channel_view *view, uint32_t pool);
bool channel_has_room(struct channel_view *view);
/* A subscriber that holds its max_held is lossy meanwhile, so that it holds up nobody. */
void channel_set_at_cap(const struct channel_context *channel, uint32_t ring, bool is_at_cap);

/* Call these once after a batch of sends, or of receives or drops. If a client is killed or stopped
 * before that, the timeout on every sleep and the daemon's tick end the wait. */
void channel_wake_receivers(const struct channel_context *channel);
void channel_wake_ring(const struct channel_context *channel, uint32_t ring);
void channel_wake_senders(const struct channel_context *channel);
void channel_wake_peer_waiters(const struct channel_context *channel);

/* Holds what a receiver needs to tell that no sender is left. */
struct sender_watch {
    uint32_t joins; /* the channel's sender_joins when the receiver opened it */
    bool saw_sender;
};

/* Call this before reading the ring. If it is true and the ring is empty, nothing will come. */
static inline bool senders_are_gone(const struct channel_view *view, struct sender_watch watch)
{
    bool came = watch.saw_sender || atomic_load(&view->header->sender_joins) != watch.joins;
    return came && atomic_load(&view->header->senders) == 0;
}
