#include "proto/channel/delivery.h"

#include <sys/eventfd.h>

#include "proto/ledger/attributes.h"
#include "proto/ledger/release.h"
#include "proto/ledger/share.h"

/* How often a sender that makes room may lose it to another sender. */
#define QUEUE_TRIES 64
#define BROADCAST_TRIES 4

/* Receives the oldest slot into `out`, or without `to_hold`, gives it up. */
static int take_oldest(struct courier *courier, uint32_t ring, bool to_hold, struct parcel *out)
{
    const struct channel_view *view = courier->view;
    uint64_t position = 0;
    for (int tries = 0; tries < SWAP_TRIES && ring_peek(view, ring, 0, &position, &out->handle);
         tries++) {
        struct party party;
        int error = courier->party_for(courier, out->handle, to_hold, &party);
        if (error && error != E_INVALID)
            return error;
        uint32_t index = error ? 0 : handle_index(party.ledger, out->handle);
        uint64_t word = !error && ledger_has_record(party.ledger, index)
                            ? cell_word(view, ring, position, out->handle, party.ledger)
                            : 0;
        if (!word) {
            ring_pass(view, ring, position, 1);
            continue;
        }
        if (slot_needs_daemon(&party, index, word))
            return ASK_DAEMON;
        if (to_hold ? slot_arrive(&party, index, word, out)
                    : slot_take_back(&party, index, word, NO_DELAY)) {
            ring_pass(view, ring, position, 1);
            return 0;
        }
    }
    return E_TIMEOUT;
}

int channel_receive(struct courier *courier, uint32_t ring, struct parcel *out)
{
    return take_oldest(courier, ring, true, out);
}

int channel_drop(struct courier *courier, uint32_t ring)
{
    struct parcel ignored;
    return take_oldest(courier, ring, false, &ignored);
}

bool channel_pass_taken(struct courier *courier, uint32_t ring)
{
    uint64_t position = 0, cell = 0;
    int passed = 0;
    for (; passed < SWAP_TRIES && ring_peek(courier->view, ring, 0, &position, &cell); passed++) {
        struct party party;
        if (courier->party_for(courier, cell, false, &party) ||
            cell_word(courier->view, ring, position, cell, party.ledger))
            break;
        ring_pass(courier->view, ring, position, 1);
    }
    return passed;
}

static uint32_t policy_of(const struct channel_view *view, uint32_t ring)
{
    return atomic_load(&channel_ring(view, ring)->when_full); /* as in ring_depth() */
}

/* 0, or why no slot can be sent to these rings now. */
static int check_room(struct channel_view *view, uint64_t rings)
{
    int error = 0;
    for_each_ring(ring, rings) {
        uint32_t policy = policy_of(view, ring);
        if (policy != WHEN_FULL_DROP_OLDEST && error != E_FULL && ring_is_full(view, ring))
            error = policy == WHEN_FULL_FAIL ? E_FULL : E_TIMEOUT;
    }
    return error;
}

bool channel_has_room(struct channel_view *view)
{
    return check_room(view, channel_open_rings(view)) != E_TIMEOUT;
}

/* Returns 0 or ASK_DAEMON. */
static int drop_and_count(struct courier *courier, uint32_t ring, bool *is_empty)
{
    int error = channel_drop(courier, ring);
    *is_empty = error == E_TIMEOUT;
    if (!error)
        atomic_fetch_add(&channel_ring(courier->view, ring)->dropped, 1);
    return error && !*is_empty ? ASK_DAEMON : 0;
}

static int make_room(struct courier *courier, uint64_t rings)
{
    int error = check_room(courier->view, rings);
    for_each_ring(ring, error ? 0 : rings) {
        bool is_done = policy_of(courier->view, ring) != WHEN_FULL_DROP_OLDEST;
        for (int tries = 0; !is_done && tries < SWAP_TRIES && ring_is_full(courier->view, ring);
             tries++)
            if (drop_and_count(courier, ring, &is_done))
                return ASK_DAEMON;
    }
    return error;
}

static int publish(struct courier *courier, const struct party *party, uint32_t ring,
                   const struct parcel *parcel, bool beyond_depth)
{
    struct departure departure;
    int error = slot_depart(party, parcel, SLOT_SENDING, &departure);
    if (error)
        return error;
    party_leave_slot(party, departure.index);
    if (!ring_publish(courier->view, ring, &party->ledger->records[departure.index], parcel->handle,
                      beyond_depth)) {
        slot_undo_departure(party, &departure);
        return E_TIMEOUT;
    }
    if (party->is_daemon) /* it keeps no slot in its hand between requests */
        ledger_swap(party->ledger, departure.index, departure.word, word_queued(departure.word));
    return 0;
}

/* A bad parcel must drop nothing, and is refused rather than kept waiting. */
static int check_parcel(const struct party *party, const struct parcel *parcel)
{
    uint64_t word = 0;
    int error = slot_verify_giving(party, parcel->handle, &word);
    return !error && parcel->length > party->ledger->geometry.slot_size ? E_LIMIT : error;
}

static int send_to_queue(struct courier *courier, const struct party *party,
                         const struct parcel *parcel)
{
    int error = E_TIMEOUT;
    for (int tries = 0; error == E_TIMEOUT && tries < QUEUE_TRIES; tries++) {
        if (ring_is_full(courier->view, 0) &&
            ((error = check_parcel(party, parcel)) || (error = make_room(courier, 1))))
            return error;
        error = publish(courier, party, 0, parcel, false);
    }
    return error;
}

void channel_deliver(struct courier *courier, const struct party *party, uint32_t ring,
                     const struct parcel *parcel)
{
    struct channel_view *view = courier->view;
    bool drops = policy_of(view, ring) == WHEN_FULL_DROP_OLDEST;
    int error = drops ? publish(courier, party, ring, parcel, false) : E_TIMEOUT;
    for (int tries = 0; drops && error == E_TIMEOUT && tries < BROADCAST_TRIES; tries++) {
        if (make_room(courier, UINT64_C(1) << ring))
            break;
        error = publish(courier, party, ring, parcel, false);
    }
    if (error == E_TIMEOUT)
        error = publish(courier, party, ring, parcel, true);
    if (error) {
        slot_release(party, parcel->handle, NO_DELAY);
        atomic_fetch_add(&channel_ring(view, ring)->dropped, 1);
    } else if (!(channel_open_rings(view) >> ring & 1)) {
        /* Its subscriber has just gone, and the daemon may have emptied the ring before this. */
        courier->ring(courier);
    }
}

static int broadcast(struct courier *courier, const struct party *party,
                     const struct parcel *parcel)
{
    uint64_t references[LIMIT_SUBSCRIBERS];
    uint64_t rings = channel_open_rings(courier->view);
    uint32_t index = handle_index(party->ledger, parcel->handle);
    int error = check_parcel(party, parcel);
    if (error == ASK_DAEMON ||
        (!error &&
         slot_note(party->ledger, index, ledger_word(party->ledger, index)) & NOTE_PARENT))
        return E_DENIED;
    if (error || (error = make_room(courier, rings)) ||
        (rings &&
         (error = slot_share(party, parcel, references, (size_t)__builtin_popcountll(rings)))))
        return error;

    if (!rings || ledger_is_reference(party->ledger, index))
        slot_release(party, parcel->handle, NO_DELAY);
    else
        party_leave_slot(party, index);
    struct parcel copy = {.length = parcel->length, .keeps_tag = true};
    size_t next = 0;
    for_each_ring(ring, rings) {
        copy.handle = references[next++];
        channel_deliver(courier, party, ring, &copy);
    }
    atomic_fetch_add_explicit(&courier->view->header->sent, 1, memory_order_relaxed);
    return 0;
}

void channel_note_pool(struct channel_view *view, uint32_t pool)
{
    _Atomic uint64_t *carries = &view->header->carries[pool / 64];
    store_relaxed(&view->last_pool, pool);
    if (!(atomic_load(carries) >> pool % 64 & 1)) {
        atomic_fetch_or(carries, UINT64_C(1) << pool % 64);
        atomic_store(&view->header->carries_more, 1);
    }
}

int channel_send(struct courier *courier, const struct party *party, const struct parcel *parcel)
{
    struct channel_view *view = courier->view;
    int error = view->is_broadcast ? broadcast(courier, party, parcel)
                                   : send_to_queue(courier, party, parcel);
    if (!error && handle_pool(parcel->handle) != load_relaxed(&view->last_pool))
        channel_note_pool(view, handle_pool(parcel->handle));
    return error;
}

static bool tell(const void *context, uint32_t who)
{
    const struct courier *courier = context;
    /* Adding 0 is an edge for every epoll that watches the eventfd. */
    return who == WANTED_BY_DAEMON ? courier->ring(courier)
                                   : eventfd_write(courier->view->poll_fd, 0) == 0;
}

static void ring_if_wanted(const struct courier *courier, struct bell bell)
{
    if (atomic_load(bell.wanted) & WANTED_BY_ANY)
        bell_ring(bell, tell, courier);
}

void channel_wake_receivers(const struct courier *courier)
{
    for_each_ring(ring, channel_open_rings(courier->view))
        ring_if_wanted(courier, ring_bell(channel_ring(courier->view, ring)));
}

void channel_wake_senders(const struct courier *courier)
{
    ring_if_wanted(courier, channel_room_bell(courier->view));
}
