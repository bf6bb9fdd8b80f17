/* A channel's shared memory has one ring for a queue, or one for each subscriber of a broadcast.
 * A broadcast's last ring may hold its history, and calls.h describes a service.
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

#include "proto/base/bits.h"
#include "proto/ledger/wake.h"

#define RING_CELL_BITS 15
#define SPARE_CELLS 1024

enum when_full {
    WHEN_FULL_WAIT,
    WHEN_FULL_FAIL,
    WHEN_FULL_DROP_OLDEST,
};

enum channel_mode {
    MODE_QUEUE,
    MODE_BROADCAST,
    MODE_SERVICE,
};

/* A channel whose mode nobody has stated is an undecided queue, with the memory of a broadcast. One
 * swap of its flags decides: a receiver's, just before it takes its first slot, or the daemon's,
 * when someone states a mode. */
enum {
    CHANNEL_UNDECIDED = 1 << 0,
    CHANNEL_CONVERTED = 1 << 1, /* it was undecided, and has become a broadcast */
    CHANNEL_TIMESTAMPS = 1 << 2,
    CHANNEL_HISTORY = 1 << 3, /* the daemon makes every send, so that none races a new subscriber */
    CHANNEL_ALLOWS_CIRCUIT = 1 << 4,
    /* It is undecided, and no library has begun a send that may yet reach the queue's ring. */
    CHANNEL_UNUSED = 1 << 5,
};

#define HISTORY_RING (LIMIT_SUBSCRIBERS - 1)

/* Counts a channel's senders or its receivers. The last two wrap around. */
struct peer_counts {
    uint64_t present : 16;
    uint64_t closed : 24;
    uint64_t died : 24;
};

struct channel_header {
    /* The daemon writes these three. */
    _Atomic uint64_t open_rings; /* a bit for each */
    _Atomic uint32_t senders;
    _Atomic uint32_t sender_joins;
    /* Senders wait for room on this doorbell. */
    _Atomic uint32_t wanted;
    _Atomic uint32_t wake_sequence;
    _Atomic uint32_t flags;
    _Alignas(8) _Atomic struct peer_counts peers[2]; /* the receivers', and the senders' */
    /* Those who wait for a peer to come or go use this doorbell. */
    _Atomic uint32_t peers_wanted;
    _Atomic uint32_t peers_sequence;
    _Alignas(8) _Atomic uint64_t circuit; /* see circuit_delivery.h */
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
    _Atomic uint32_t burst;    /* a hint: 1 + where a sender is writing several cells; or 0 */
    _Atomic uint32_t max_held; /* of a subscriber; 0: no limit */
    _Atomic uint32_t is_at_cap;
    _Atomic uint32_t own_when_full;       /* `when_full` is this, except at the cap */
    _Atomic uint32_t failures;            /* of a caller's calls */
    _Alignas(8) _Atomic uint64_t skipped; /* messages that went by circuits, and had no cell */
    _Alignas(128) _Atomic uint64_t tail;
    _Alignas(128) _Atomic uint64_t head;
    _Atomic uint64_t dropped;
    _Alignas(128) _Atomic uint64_t cells[];
};

struct call_entry {
    _Atomic uint64_t state; /* call:44 | status:20 */
    _Atomic uint64_t request;
};

static_assert(sizeof(struct channel_header) == 768, "shared layout");
static_assert(offsetof(struct channel_header, peers) == 32 && sizeof(struct peer_counts) == 8,
              "shared layout");
static_assert(offsetof(struct ring_header, head) == 256, "shared layout");
static_assert(offsetof(struct ring_header, cells) == 384, "shared layout");

/* This is one process's private view of a channel. */
struct channel_view {
    struct channel_header *header;
    uint32_t id; /* 1 to LIMIT_CHANNELS */
    uint32_t cell_bits;
    _Atomic uint32_t mode;
    _Atomic bool is_undecided; /* as last seen */
    bool has_all_rings;        /* only a queue that was never undecided has just one */
    bool is_daemons;           /* the daemon changes the mode, and so takes none from the flags */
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
size_t channel_size(const struct channel_view *view);
/* Brings an undecided view up to date. With `settles`, the channel is decided afterwards. */
void channel_follow_undecided(struct channel_view *view, bool settles);

static inline void channel_follow_mode(struct channel_view *view, bool settles)
{
    if (view->is_undecided)
        channel_follow_undecided(view, settles);
}

/* Does the same for a library that is about to send. */
static inline void channel_begin_send(struct channel_view *view)
{
    if (view->is_undecided && atomic_load(&view->header->flags) & CHANNEL_UNUSED)
        atomic_fetch_and(&view->header->flags, ~CHANNEL_UNUSED);
    channel_follow_mode(view, false);
}

static inline bool channel_is_broadcast(const struct channel_view *view)
{
    return view->mode == MODE_BROADCAST;
}

/* Returns the ring that an endpoint takes from. An undecided queue only reserves `own` for it. */
static inline uint32_t channel_ring_for(const struct channel_view *view, uint32_t own)
{
    return view->mode == MODE_QUEUE ? 0 : own;
}

static inline uint32_t channel_flags(const struct channel_view *view)
{
    return atomic_load(&view->header->flags);
}

/* Returns the bit of the history's ring, or 0. */
static inline uint64_t channel_history_rings(const struct channel_view *view)
{
    return channel_flags(view) & CHANNEL_HISTORY ? UINT64_C(1) << HISTORY_RING : 0;
}

static inline bool channel_has_carried(const struct channel_view *view, uint32_t pool)
{
    return atomic_load(&view->header->carries[pool / 64]) >> pool % 64 & 1;
}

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
    return view->mode == MODE_QUEUE ? 1 : atomic_load(&view->header->open_rings);
}

static inline struct doorbell ring_doorbell(struct ring_header *ring)
{
    return (struct doorbell){&ring->wanted, &ring->wake_sequence};
}

static inline struct doorbell channel_room_doorbell(const struct channel_view *view)
{
    return (struct doorbell){&view->header->wanted, &view->header->wake_sequence};
}

static inline struct doorbell channel_peers_doorbell(const struct channel_view *view)
{
    return (struct doorbell){&view->header->peers_wanted, &view->header->peers_sequence};
}

static inline struct peer_counts channel_count_peers(const struct channel_view *view, bool senders)
{
    return atomic_load(&view->header->peers[senders]);
}

/* Returns a number that goes up whenever one of them comes or goes. */
static inline uint64_t peer_counts_changes(struct peer_counts counts)
{
    return counts.present + 2 * ((uint64_t)counts.closed + counts.died);
}

/* Returns how many messages the ring has had, up to the one that has just been taken there. */
static inline uint64_t ring_number(const struct channel_view *view, uint32_t ring,
                                   uint64_t position)
{
    return position + atomic_load(&channel_ring(view, ring)->skipped) + 1;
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
