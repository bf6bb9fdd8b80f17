/* Sending and receiving, for the library and the daemon alike. Nothing here waits. */
#pragma once

#include "proto/channel/ring.h"
#include "proto/ledger/handoff.h"

/* One who uses a channel, for slots of any pool. */
struct channel_context {
    struct channel_view *view;
    /* Its party to the pool that a handle or a cell names: to hold the slot, or only to drop it.
     * Else ASK_DAEMON, E_NOT_OPEN, or E_INVALID if there is no such pool. */
    int (*context_for)(struct channel_context *channel, uint64_t handle, bool to_hold,
                       struct ledger_context *out);
    /* Asks the daemon to look at the channel. False if that could not be done now. */
    bool (*notify_daemon)(const struct channel_context *channel);
};

/* E_TIMEOUT if it has to wait for room, E_FULL if it may not; otherwise fails as slot_share() does.
 * On any failure the party still holds the slot. */
int channel_send(struct channel_context *channel, const struct ledger_context *context,
                 const struct slot_message *message);
/* The last step of a broadcast, for each subscriber's reference. It cannot be refused any more,
 * since the others may have theirs already. */
void channel_deliver(struct channel_context *channel, const struct ledger_context *context,
                     uint32_t ring, const struct slot_message *message);
/* E_TIMEOUT if the ring is empty; or what `context_for` says, with the cell in out->handle. */
int channel_receive(struct channel_context *channel, uint32_t ring, struct slot_message *out);
/* Gives up the oldest slot. Fails as channel_receive() does. */
int channel_drop(struct channel_context *channel, uint32_t ring);
/* For the daemon: moves the head past slots that a receiver took before it was stopped or killed.
 * True if it moved. */
bool channel_pass_taken(struct channel_context *channel, uint32_t ring);
/* Call after sending a slot of another pool than `last_pool`. */
void channel_note_pool(struct channel_view *view, uint32_t pool);
bool channel_has_room(struct channel_view *view);

/* Call after sending, and after receiving or dropping: once for a batch. A client killed or stopped
 * before that is made up for by the bound on every sleep, and by the daemon's tick. */
void channel_wake_receivers(const struct channel_context *channel);
void channel_wake_senders(const struct channel_context *channel);

/* What a receiver needs to tell that no sender is left. */
struct sender_watch {
    uint32_t joins; /* when it opened */
    bool saw_sender;
};

/* Call before looking at the ring: if this is true and the ring is then empty, nothing will come.
 */
static inline bool senders_are_gone(const struct channel_view *view, struct sender_watch watch)
{
    bool came = watch.saw_sender || atomic_load(&view->header->sender_joins) != watch.joins;
    return came && atomic_load(&view->header->senders) == 0;
}
