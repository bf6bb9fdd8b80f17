/* A channel's shared memory has one ring for a queue, or one for each subscriber of a broadcast.
 *
 * A cell holds a handle, whose top bit is replaced by the parity of the lap in which it was
 * written. To send, a client swaps its slot to SENDING, and then swaps the cell at the tail: that
 * is the commit. To receive, it swaps the slot that the cell at the head names. In both cases the
 * counter moves last, and anyone who finds that step undone does it, so a stopped client blocks
 * nobody.
 *
 * A slot's record says which cell it went to. That is how the daemon tells what a dead sender had
 * committed, and why a cell that has been scribbled on cannot take another channel's slot. */
#pragma once

#include "proto/ledger/wake.h"

#define RING_CELL_BITS 15
#define SPARE_CELLS 1024

enum when_full {
    WHEN_FULL_WAIT,
    WHEN_FULL_FAIL,
    WHEN_FULL_DROP_OLDEST,
};

struct channel_header {
    /* The daemon writes these three. */
    _Atomic uint64_t open_rings; /* a bit for each */
    _Atomic uint32_t senders;
    _Atomic uint32_t sender_joins;
    /* Senders wait for room on this doorbell. */
    _Atomic uint32_t wanted;
    _Atomic uint32_t wake_sequence;
    /* `carries` has a bit for each pool whose slots were sent, for the daemon's depth warning. */
    _Alignas(128) _Atomic uint32_t carries_more;
    _Atomic uint32_t tick; /* the daemon's, by which a client can tell that it is still there */
    _Atomic uint64_t sent; /* of a broadcast; a queue's is its tail */
    _Alignas(128) _Atomic uint64_t carries[POOL_IDS / 64];
};

struct ring_header {
    _Atomic uint32_t depth;
    _Atomic uint32_t when_full;
    /* Receivers wait for slots on this doorbell. */
    _Atomic uint32_t wanted;
    _Atomic uint32_t wake_sequence;
    _Atomic uint32_t burst; /* a hint: 1 + where a sender is writing several cells; or 0 */
    _Alignas(128) _Atomic uint64_t tail;
    _Alignas(128) _Atomic uint64_t head;
    _Atomic uint64_t dropped;
    _Alignas(128) _Atomic uint64_t cells[];
};

static_assert(sizeof(struct channel_header) == 768, "shared layout");
static_assert(offsetof(struct ring_header, head) == 256, "shared layout");
static_assert(offsetof(struct ring_header, cells) == 384, "shared layout");

/* Loops over the set bits of `rings`. */
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define for_each_ring(ring, rings)                                                        \
    for (uint64_t left_ = (rings), ring = 0; left_ && (ring = __builtin_ctzll(left_), 1); \
         left_ &= left_ - 1)
// NOLINTEND(bugprone-macro-parentheses)

/* This is one process's private view of a channel. */
struct channel_view {
    struct channel_header *header;
    uint32_t id; /* 1 to LIMIT_CHANNELS */
    uint32_t cell_bits;
    bool is_broadcast;
    int poll_fd; /* an eventfd that nobody reads, and that stays at 1 so that no write can block */
    _Atomic uint32_t last_pool;
    _Atomic uint64_t heads[LIMIT_SUBSCRIBERS]; /* as last seen, which saves senders a read */
};

/* A route says where a slot is queued, as  channel:11 | ring:6 | cell:15. */
static inline uint32_t route_make(uint32_t channel, uint32_t ring, uint32_t cell)
{
    return (channel * LIMIT_SUBSCRIBERS + ring) << RING_CELL_BITS | cell;
}

static inline uint32_t route_channel(uint32_t route)
{
    return (route >> RING_CELL_BITS) / LIMIT_SUBSCRIBERS;
}

/* Returns the route of a SENDING or QUEUED slot, or 0 if it has none yet. */
static inline uint32_t record_route(const struct record *record)
{
    uint64_t message = atomic_load(&record->message);
    return message & MESSAGE_ARRIVED ? 0 : (uint32_t)(message >> 32);
}

/* Senders that race can each pass the depth by one, so a ring has cells to spare. */
uint32_t channel_cell_bits(uint32_t depth);
size_t channel_size(uint32_t cell_bits, bool is_broadcast);

static inline uint32_t channel_most_depth(const struct channel_view *view)
{
    uint32_t most = (UINT32_C(1) << view->cell_bits) - SPARE_CELLS;
    return most < LIMIT_CHANNEL_DEPTH ? most : LIMIT_CHANNEL_DEPTH;
}

static inline struct ring_header *channel_ring(const struct channel_view *view, uint32_t ring)
{
    size_t ring_size = sizeof(struct ring_header) + (sizeof(uint64_t) << view->cell_bits);
    return (struct ring_header *)(void *)((char *)(view->header + 1) + ring * ring_size);
}

static inline uint64_t channel_open_rings(const struct channel_view *view)
{
    return view->is_broadcast ? atomic_load(&view->header->open_rings) : 1;
}

static inline struct doorbell ring_doorbell(struct ring_header *ring)
{
    return (struct doorbell){&ring->wanted, &ring->wake_sequence};
}

static inline struct doorbell channel_room_doorbell(const struct channel_view *view)
{
    return (struct doorbell){&view->header->wanted, &view->header->wake_sequence};
}

uint32_t ring_length(const struct channel_view *view, uint32_t ring);
/* Returns true if the cell that `route` names holds this handle, and its ring is open. */
bool channel_has(const struct channel_view *view, uint32_t route, uint64_t handle);

static inline bool cell_names(uint64_t cell, uint64_t handle)
{
    return (cell ^ handle) << 1 == 0;
}

static inline uint32_t ring_cell_index(const struct channel_view *view, uint64_t position)
{
    return (uint32_t)position & ((UINT32_C(1) << view->cell_bits) - 1);
}

#define LAP_BIT (UINT64_C(1) << 63)

/* Returns a position's lap bit. It is set in the first lap, so that a new ring reads as empty. */
static inline uint64_t cell_lap(const struct channel_view *view, uint64_t position)
{
    return ~position >> view->cell_bits << 63;
}

static inline bool cell_is_written(const struct channel_view *view, uint64_t position,
                                   uint64_t cell)
{
    return (cell & LAP_BIT) == cell_lap(view, position);
}
