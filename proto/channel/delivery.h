/* Sending and receiving, for the library and the daemon alike. Nothing here waits. */
#pragma once

#include "proto/channel/ring.h"
#include "proto/ledger/handoff.h"

/* One who uses a channel, for slots of any pool. */
struct courier {
    struct channel_view *view;
    /* Its party to the pool that a handle or a cell names: to hold the slot, or only to drop it.
     * Else ASK_DAEMON, E_NOT_OPEN, or E_INVALID if there is no such pool. */
    int (*party_for)(struct courier *courier, uint64_t handle, bool to_hold, struct party *out);
    /* Asks the daemon to look at the channel. False if that could not be done now. */
    bool (*ring)(const struct courier *courier);
};

/* E_TIMEOUT if it has to wait for room, E_FULL if it may not; otherwise fails as slot_share() does.
 * On any failure the party still holds the slot. */
int channel_send(struct courier *courier, const struct party *party, const struct parcel *parcel);
/* The last step of a broadcast, for each subscriber's reference. It cannot be refused any more,
 * since the others may have theirs already. */
void channel_deliver(struct courier *courier, const struct party *party, uint32_t ring,
                     const struct parcel *parcel);
/* E_TIMEOUT if the ring is empty; or what `party_for` says, with the cell in out->handle. */
int channel_receive(struct courier *courier, uint32_t ring, struct parcel *out);
/* Gives up the oldest slot. Fails as channel_receive() does. */
int channel_drop(struct courier *courier, uint32_t ring);
/* For the daemon: moves the head past slots that a receiver took before it was stopped or killed.
 * True if it moved. */
bool channel_pass_taken(struct courier *courier, uint32_t ring);
/* Call after sending a slot of another pool than `last_pool`. */
void channel_note_pool(struct channel_view *view, uint32_t pool);
bool channel_has_room(struct channel_view *view);

/* Call after sending, and after receiving or dropping: once for a batch. A client killed or stopped
 * before that is made up for by the bound on every sleep, and by the daemon's tick. */
void channel_wake_receivers(const struct courier *courier);
void channel_wake_senders(const struct courier *courier);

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
