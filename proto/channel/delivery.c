#include "proto/channel/delivery.h"

#include <sys/eventfd.h>

#include "proto/base/cancel.h"
#include "proto/channel/calls.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/release.h"
#include "proto/ledger/share.h"

/* A sender that makes room may lose it to another sender this many times. */
#define QUEUE_TRIES 64
#define BROADCAST_TRIES 4

/* Receives the oldest slot into `out`, or drops it if `to_hold` is false. */
static int take_oldest(struct channel_context *channel, uint32_t own_ring, bool to_hold,
                       struct slot_message *out)
{
    struct channel_view *view = channel->view;
    uint64_t position = 0;
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint32_t ring = channel_ring_for(view, own_ring);
        if (!ring_peek(view, ring, 0, &position, &out->handle))
            break;
        channel_follow_mode(view, to_hold);
        if (ring != channel_ring_for(view, own_ring))
            continue;
        channel->position = position;
        struct ledger_context context;
        int error = channel->context_for(channel, out->handle, to_hold, &context);
        if (error && error != E_INVALID)
            return error;
        uint32_t index = error ? 0 : handle_index(context.ledger, out->handle);
        uint64_t word = 0;
        if (!error && ledger_has_record(context.ledger, index))
            word = cell_word(view, ring, position, out->handle, context.ledger);
        if (!word) {
            ring_pass(view, ring, position, 1);
            continue;
        }
        if (slot_needs_daemon(&context, index, word))
            return ASK_DAEMON;
        bool is_taken;
        if (to_hold)
            is_taken = slot_arrive(&context, index, word, out);
        else
            is_taken = slot_take_back(&context, index, word, NO_DELAY);
        if (is_taken) {
            ring_pass(view, ring, position, 1);
            return 0;
        }
    }
    return E_TIMEOUT;
}

int channel_receive(struct channel_context *channel, uint32_t ring, struct slot_message *out)
{
    channel_follow_mode(channel->view, false);
    return take_oldest(channel, ring, true, out);
}

int channel_drop(struct channel_context *channel, uint32_t ring)
{
    struct slot_message ignored;
    return take_oldest(channel, ring, false, &ignored);
}

bool channel_pass_taken(struct channel_context *channel, uint32_t ring)
{
    uint64_t position = 0, cell = 0;
    int passed = 0;
    for (; passed < SWAP_TRIES && ring_peek(channel->view, ring, 0, &position, &cell); passed++) {
        struct ledger_context context;
        if (channel->context_for(channel, cell, false, &context) ||
            cell_word(channel->view, ring, position, cell, context.ledger))
            break;
        ring_pass(channel->view, ring, position, 1);
    }
    return passed;
}

static uint32_t policy_of(const struct channel_view *view, uint32_t ring)
{
    return atomic_load(&channel_ring(view, ring)->when_full); /* ordered as in ring_depth() */
}

/* Returns 0, or the reason why no slot can be sent to these rings now. */
static int check_room(struct channel_view *view, uint64_t rings)
{
    int error = 0;
    for_each_bit(ring, rings) {
        uint32_t policy = policy_of(view, ring);
        if (policy != WHEN_FULL_DROP_OLDEST && error != E_FULL && ring_is_full(view, ring))
            error = policy == WHEN_FULL_FAIL ? E_FULL : E_TIMEOUT;
    }
    return error;
}

bool channel_has_room(struct channel_view *view)
{
    return check_room(view, channel_is_broadcast(view) ? channel_open_rings(view) : 1) != E_TIMEOUT;
}

void channel_set_at_cap(const struct channel_context *channel, uint32_t ring, bool is_at_cap)
{
    struct ring_header *header = channel_ring(channel->view, ring);
    if (atomic_load(&header->is_at_cap) == is_at_cap)
        return;
    atomic_store(&header->when_full,
                 is_at_cap ? WHEN_FULL_DROP_OLDEST : atomic_load(&header->own_when_full));
    atomic_store(&header->is_at_cap, is_at_cap);
    channel_wake_senders(channel);
}

int channel_drop_counted(struct channel_context *channel, uint32_t ring)
{
    int error = channel_drop(channel, ring);
    if (!error)
        atomic_fetch_add(&channel_ring(channel->view, ring)->dropped, 1);
    return error;
}

static int make_room(struct channel_context *channel, uint64_t rings)
{
    int error = check_room(channel->view, rings);
    for_each_bit(ring, error ? 0 : rings) {
        if (policy_of(channel->view, ring) != WHEN_FULL_DROP_OLDEST)
            continue;
        int dropping = 0;
        for (int tries = 0; !dropping && tries < SWAP_TRIES && ring_is_full(channel->view, ring);
             tries++)
            dropping = channel_drop_counted(channel, ring);
        if (dropping && dropping != E_TIMEOUT)
            return ASK_DAEMON;
    }
    return error;
}

static int publish(struct channel_context *channel, const struct ledger_context *context,
                   uint32_t ring, const struct slot_message *message, bool beyond_depth)
{
    struct handoff handoff;
    int error = slot_begin_handoff(context, message, SLOT_SENDING, &handoff);
    if (error)
        return error;
    context_leave_slot(context, handoff.index);
    if (channel->envelope)
        envelope_write(context->ledger, message->handle, channel->envelope);
    if (!ring_publish(channel->view, ring, &context->ledger->records[handoff.index],
                      message->handle, beyond_depth)) {
        envelope_erase(context->ledger, message->handle);
        slot_undo_handoff(context, &handoff);
        return E_TIMEOUT;
    }
    if (context->is_daemon) /* no slot may name the daemon between requests */
        ledger_swap(context->ledger, handoff.index, handoff.word, word_queued(handoff.word));
    return 0;
}

/* Checks the message first, so that a bad one neither drops a slot nor waits. */
static int check_message(const struct ledger_context *context, const struct slot_message *message)
{
    uint64_t word = 0;
    int error = slot_verify_giving(context, message->handle, &word);
    return !error && message->length > context->ledger->geometry.slot_size ? E_LIMIT : error;
}

static int send_to_queue(struct channel_context *channel, const struct ledger_context *context,
                         const struct slot_message *message)
{
    int error = E_TIMEOUT;
    for (int tries = 0; error == E_TIMEOUT && tries < QUEUE_TRIES; tries++) {
        if (ring_is_full(channel->view, 0) &&
            ((error = check_message(context, message)) || (error = make_room(channel, 1))))
            return error;
        error = publish(channel, context, 0, message, false);
    }
    return error;
}

void channel_deliver(struct channel_context *channel, const struct ledger_context *context,
                     uint32_t ring, const struct slot_message *message)
{
    struct channel_view *view = channel->view;
    bool drops = policy_of(view, ring) == WHEN_FULL_DROP_OLDEST;
    int error = E_TIMEOUT;
    if (drops)
        error = publish(channel, context, ring, message, false);
    for (int tries = 0; drops && error == E_TIMEOUT && tries < BROADCAST_TRIES; tries++) {
        if (make_room(channel, UINT64_C(1) << ring))
            break;
        error = publish(channel, context, ring, message, false);
    }
    if (error == E_TIMEOUT)
        error = publish(channel, context, ring, message, true);
    if (error) {
        slot_release(context, message->handle, NO_DELAY);
        atomic_fetch_add(&channel_ring(view, ring)->dropped, 1);
    } else if (!(channel_open_rings(view) >> ring & 1)) {
        /* The subscriber has just closed, and the daemon may have emptied the ring before this. */
        channel->notify_daemon(channel);
    }
}

static int broadcast(struct channel_context *channel, const struct ledger_context *context,
                     const struct slot_message *message)
{
    uint64_t references[LIMIT_SUBSCRIBERS];
    uint64_t rings = channel_open_rings(channel->view);
    uint32_t index = handle_index(context->ledger, message->handle);
    int error = check_message(context, message);
    if (error == ASK_DAEMON ||
        (!error && slot_attributes(context->ledger, index, ledger_word(context->ledger, index)) &
                       ATTRIBUTE_PARENT))
        return E_DENIED;
    if (!error) /* the history loses its oldest only once the send cannot fail */
        error = make_room(channel, rings & ~channel_history_rings(channel->view));
    if (!error && rings)
        error = slot_share(context, message, references, (size_t)__builtin_popcountll(rings));
    if (error)
        return error;

    if (!rings || ledger_is_reference(context->ledger, index))
        slot_release(context, message->handle, NO_DELAY);
    else
        context_leave_slot(context, index);
    struct slot_message copy = {.length = message->length, .reuses_tag = true};
    size_t next = 0;
    for_each_bit(ring, rings) {
        copy.handle = references[next++];
        channel_deliver(channel, context, ring, &copy);
    }
    atomic_fetch_add_explicit(&channel->view->header->sent, 1, memory_order_relaxed);
    return 0;
}

/* A reply that nobody waits for any more is released. */
static int reply(struct channel_context *channel, const struct ledger_context *context,
                 const struct slot_message *message)
{
    uint32_t ring = call_ring(channel->envelope->call);
    int error = check_message(context, message);
    if (error)
        return error;
    if (!ring || call_status(channel->view, channel->envelope->call) == CALL_FREE)
        return slot_release(context, message->handle, NO_DELAY);
    channel_deliver(channel, context, ring, message);
    channel_wake_ring(channel, ring);
    return 0;
}

bool channel_note_pool(struct channel_view *view, uint32_t pool)
{
    store_relaxed(&view->last_pool, pool);
    if (channel_has_carried(view, pool))
        return false;
    atomic_fetch_or(&view->header->carries[pool / 64], UINT64_C(1) << pool % 64);
    atomic_store(&view->header->carries_more, 1);
    return true;
}

/* Tells the pool's other clients at once what the daemon would tell them at its next tick. */
static void hint_if_lossy(const struct channel_view *view, const struct ledger *ledger)
{
    uint32_t none = 0;
    for_each_bit(ring, channel_open_rings(view) & ~channel_history_rings(view))
        if (policy_of(view, ring) == WHEN_FULL_DROP_OLDEST)
            atomic_compare_exchange_strong(&ledger->header->can_grow, &none, CAN_DROP);
}

int channel_send(struct channel_context *channel, const struct ledger_context *context,
                 const struct slot_message *message)
{
    struct channel_view *view = channel->view;
    int error;
    if (channel_is_broadcast(view))
        error = broadcast(channel, context, message);
    else if (view->mode == MODE_SERVICE && channel->envelope &&
             channel->envelope->flags & ENVELOPE_REPLY)
        error = reply(channel, context, message);
    else
        error = send_to_queue(channel, context, message);
    if (!error && handle_pool(message->handle) != load_relaxed(&view->last_pool) &&
        channel_note_pool(view, handle_pool(message->handle)))
        hint_if_lossy(view, context->ledger);
    return error;
}

static bool wake_other(const void *data, uint32_t who)
{
    DEFER_CANCEL();
    const struct channel_context *channel = data;
    if (who == WANTED_BY_DAEMON)
        return channel->notify_daemon(channel);
    /* Adding 0 is an edge for every epoll that watches the eventfd. */
    return eventfd_write(channel->view->poll_fd, 0) == 0;
}

static void signal_if_wanted(const struct channel_context *channel, struct doorbell doorbell)
{
    if (atomic_load(doorbell.wanted) & WANTED_BY_ANY)
        doorbell_signal(doorbell, wake_other, channel);
}

void channel_wake_ring(const struct channel_context *channel, uint32_t ring)
{
    signal_if_wanted(channel, ring_doorbell(channel_ring(channel->view, ring)));
}

void channel_wake_receivers(const struct channel_context *channel)
{
    const struct channel_view *view = channel->view;
    for_each_bit(ring, channel_is_broadcast(view) ? channel_open_rings(view) : 1)
        channel_wake_ring(channel, ring);
}

void channel_wake_senders(const struct channel_context *channel)
{
    signal_if_wanted(channel, channel_room_doorbell(channel->view));
}

void channel_wake_peer_waiters(const struct channel_context *channel)
{
    signal_if_wanted(channel, channel_peers_doorbell(channel->view));
}
