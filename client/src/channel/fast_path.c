#include "client/src/channel/fast_path.h"

#include "client/src/channel/circuit_opening.h"
#include "client/src/channel/message.h"
#include "client/src/model/context.h"
#include "proto/channel/calls.h"

#define LONGEST_RUN 32
#define LEAST_BURST 3
#define BURST_POLLS 256 /* some microseconds */
#define CELLS_IN_LINE 8

/* Returns NULL unless the fast path applies. In a forked child the table of pools is empty. */
ALWAYS_INLINE poold_pool *fast_pool(const poold_channel *channel, uint64_t handle,
                                    const poold_site *site)
{
    poold_pool *pool = channel->client->pools[handle_pool(handle)];
    return pool_allows_fast_path(pool, site) ? pool : NULL;
}

/* A sender with a descriptor has to rearm it, which the general path does. */
ALWAYS_INLINE bool may_send(poold_channel *channel, enum channel_mode mode)
{
    circuit_note_sender(channel);
    return channel->view.mode == mode && !channel_circuit(&channel->view) &&
           !(channel_flags(&channel->view) & ~(CHANNEL_UNDECIDED | CHANNEL_ALLOWS_CIRCUIT)) &&
           (mode == MODE_SERVICE || load_relaxed(&channel->poller.fd) < 0);
}

/* The mode is read last, since it is final only once the view is decided. */
ALWAYS_INLINE bool may_receive(const poold_channel *channel, enum channel_mode mode)
{
    return !channel->view.is_undecided && channel->view.mode == mode;
}

ALWAYS_INLINE bool is_slot_of(const poold_pool *pool, uint64_t handle)
{
    return handle_pool(handle) == pool->id &&
           (handle & pool->ledger.index_field) < pool->ledger.index_limit;
}

/* HELD -> SENDING, as slot_begin_handoff() does it for a slot without flags. */
ALWAYS_INLINE bool begin_handoff(const poold_pool *pool, const struct slot_message *message,
                                 uint16_t site, struct handoff *handoff)
{
    const struct ledger *ledger = &pool->ledger;
    if (!is_slot_of(pool, message->handle) || message->length > ledger->geometry.slot_size)
        return false;
    handoff->index = handle_index(ledger, message->handle);
    handoff->held = ledger_word(ledger, handoff->index);
    handoff->word = handoff->held - SLOT_HELD + SLOT_SENDING;
    if (!poold_fits_(&pool->fast, message->handle, message->handle & ledger->index_field,
                     handoff->held, pool->fast.held_offset) ||
        !ledger_swap(ledger, handoff->index, handoff->held, handoff->word))
        return false;
    record_handoff(ledger, message, site, handoff);
    return true;
}

/* Prefetches, all at once, the cache lines that a receiver has been reading. Returns the tail. */
ALWAYS_INLINE uint64_t fetch_for_run(const struct channel_view *view, const poold_pool *pool,
                                     const poold_slot *slots, size_t count)
{
    const struct ring_header *ring = channel_ring(view, 0);
    uint64_t tail = load_relaxed(&ring->tail);
    for (size_t i = 0; i < count; i += CELLS_IN_LINE)
        prefetch_to_write(&ring->cells[ring_cell_index(view, tail + i)]);
    for (size_t i = 1; i < count && is_slot_of(pool, slots[i].handle); i++)
        prefetch_to_write(handle_record(&pool->ledger, slots[i].handle));
    return tail;
}

ALWAYS_INLINE size_t send_run(poold_channel *channel, const poold_slot *slots, size_t count,
                              bool reuses_tag, const poold_site *site, struct handoff *handoffs)
{
    struct channel_view *view = &channel->view;
    poold_pool *pool = fast_pool(channel, slots->handle, site);
    if (!pool || !may_send(channel, MODE_QUEUE))
        return 0;
    if (circuit_is_due(channel, pool)) {
        circuit_consider(channel, pool, slots->handle);
        if (channel_circuit(view))
            return 0;
    }
    size_t room = ring_room(view, 0, (uint32_t)count), begun = 0, sent = 0;
    bool is_burst = count >= LEAST_BURST && room >= LEAST_BURST;
    uint64_t tail = fetch_for_run(view, pool, slots, room);
    if (is_burst)
        store_relaxed(&channel_ring(view, 0)->burst, (uint32_t)tail + 1);
    for (; begun < count && begun < room; begun++) {
        const poold_slot *slot = &slots[begun];
        struct slot_message message = {slot->handle, slot->size, slot->tag, reuses_tag};
        if (!begin_handoff(pool, &message, site_cached_id(site), &handoffs[begun]))
            break;
    }
    while (sent < begun && ring_publish(view, 0, &pool->ledger.records[handoffs[sent].index],
                                        slots[sent].handle, false))
        sent++;
    if (is_burst)
        store_relaxed(&channel_ring(view, 0)->burst, 0);
    while (begun > sent) {
        struct ledger_context context = pool_context(pool, 0);
        slot_undo_handoff(&context, &handoffs[--begun]);
    }
    if (sent && pool->id != load_relaxed(&view->last_pool))
        channel_note_pool(view, pool->id);
    if (tail % CIRCUIT_SENDS_BETWEEN_LOOKS + sent >= CIRCUIT_SENDS_BETWEEN_LOOKS)
        store_relaxed(&channel->circuit_policy.is_due, true);
    return sent;
}

/* Reads cells from the head while they are of one pool, and prefetches their slots, since several
 * at once cost little more than one. Returns how many, or 0 if the head has moved meanwhile. */
ALWAYS_INLINE size_t look_ahead(const struct channel_view *view, const struct ring_header *ring,
                                const poold_pool *pool, uint64_t head, uint64_t *cells, size_t most)
{
    size_t count = 0;
    for (; count < most; count++) {
        cells[count] = atomic_load(&ring->cells[ring_cell_index(view, head + count)]);
        if (!cell_is_written(view, head + count, cells[count]) || !is_slot_of(pool, cells[count]))
            break;
        ledger_prefetch(&pool->ledger, handle_index(&pool->ledger, cells[count]));
    }
    return atomic_load(&ring->head) == head ? count : 0;
}

ALWAYS_INLINE void prefetch_envelope(const struct envelope *envelope, size_t header_size)
{
    for (size_t at = 0; at < ENVELOPE_FIELDS_SIZE + header_size; at += 64)
        prefetch_to_write((const char *)envelope + at);
}

/* Prefetches what the message will need if it is like the last. Returns false if the slot may have
 * an envelope that is not mapped yet. */
ALWAYS_INLINE bool fetch_envelope(const poold_channel *channel, const poold_pool *pool,
                                  uint64_t cell)
{
    const struct envelope *all = pool->ledger.envelopes;
    if (!all)
        return !atomic_load(&pool->ledger.header->has_envelopes);
    prefetch_envelope(&all[handle_index(&pool->ledger, cell)],
                      load_relaxed(&channel->last_header_size));
    if (channel->view.mode == MODE_SERVICE)
        call_prefetch(&channel->view, load_relaxed(&channel->last_call));
    return true;
}

/* The head moves once for the whole run, since a sender that waits for room is polling it. `cells`
 * has room for `capacity` + 1, to prefetch the slot that a lagging receiver will take next. A
 * caller that wants the `position` is going to read the envelope. */
ALWAYS_INLINE size_t receive_run(poold_channel *channel, uint32_t ring, poold_slot *out,
                                 size_t capacity, const poold_site *site, uint64_t *cells,
                                 uint64_t *position)
{
    const struct channel_view *view = &channel->view;
    uint64_t head = 0;
    if (!ring_peek(view, ring, 0, &head, cells))
        return 0;
    const poold_pool *pool = fast_pool(channel, *cells, site);
    if (!pool || load_relaxed(&pool->prefaulted) ||
        (position && !fetch_envelope(channel, pool, *cells)))
        return 0;
    if (position)
        *position = head;
    const struct ledger *ledger = &pool->ledger;
    uint16_t owner = channel->client->owner;
    uint32_t writable = pool->payload.writable;
    size_t there = look_ahead(view, channel_ring(view, ring), pool, head, cells, capacity + 1),
           count = 0;
    for (; count < capacity && count < there; count++) {
        uint32_t index = handle_index(ledger, cells[count]);
        uint64_t word = cell_word(view, ring, head + count, cells[count], ledger);
        uint64_t held = word_issued(word, owner_and_state(owner, SLOT_HELD));
        if (!word || word & WORD_FLAGS || index >= writable ||
            !ledger_swap(ledger, index, word, held))
            break;
        struct slot_message message = record_arrival(ledger, index, held, site_cached_id(site));
        out[count] = (poold_slot){message.handle, ledger_slot_data(ledger, index), message.length,
                                  message.tag};
    }
    if (count) {
        ledger_count_moves(ledger, owner, count);
        ring_pass(view, ring, head, (uint32_t)count);
    }
    return count;
}

int channel_report_empty(poold_channel *channel)
{
    if (channel_detect_restart(channel, false))
        return E_RESTARTED;
    return error_set(E_TIMEOUT, "the channel is empty");
}

static __attribute__((noinline)) void wake_peers(poold_channel *channel)
{
    struct channel_call call = channel_call_begin(channel, (struct caller){0});
    if (channel->sends)
        channel_wake_receivers(&call.context);
    else
        channel_wake_senders(&call.context);
}

bool fast_send_one(poold_channel *channel, const poold_slot *slot, bool reuses_tag,
                   const poold_site *site)
{
    struct handoff handoff;
    if (!channel->sends || !send_run(channel, slot, 1, reuses_tag, site, &handoff))
        return false;
    if (atomic_load(&channel_ring(&channel->view, 0)->wanted) & WANTED_BY_ANY)
        wake_peers(channel);
    return true;
}

bool fast_receive_one(poold_channel *channel, poold_slot *out, const poold_site *site)
{
    uint64_t cells[2];
    if (!may_receive(channel, MODE_QUEUE) || !receive_run(channel, 0, out, 1, site, cells, NULL))
        return false;
    if (atomic_load(&channel->view.header->wanted) & WANTED_BY_ANY)
        wake_peers(channel);
    return true;
}

/* Wakes whoever takes from the ring, and has the daemon empty it if its caller has just closed. */
static __attribute__((noinline)) void finish_message(poold_channel *channel, uint32_t ring)
{
    struct channel_call call = channel_call_begin(channel, (struct caller){0});
    channel_wake_ring(&call.context, ring);
    if (!(channel_open_rings(&channel->view) >> ring & 1))
        call.context.notify_daemon(&call.context);
}

bool fast_send_message(poold_channel *channel, const poold_slot *slot,
                       const struct envelope *envelope, const poold_site *site)
{
    if (!envelope)
        return fast_send_one(channel, slot, false, site);
    struct channel_view *view = &channel->view;
    poold_pool *pool = fast_pool(channel, slot->handle, site);
    uint32_t ring = envelope->flags & ENVELOPE_REPLY ? call_ring(envelope->call) : 0;
    struct slot_message message = {slot->handle, slot->size, .tag = slot->tag};
    struct handoff handoff;
    if (!pool || !pool->ledger.envelopes || pool->id != load_relaxed(&view->last_pool) ||
        !may_send(channel, envelope->call ? MODE_SERVICE : MODE_QUEUE) ||
        (ring && call_status(view, envelope->call) == CALL_FREE) || !ring_room(view, ring, 1))
        return false;
    const struct ledger *ledger = &pool->ledger;
    prefetch_envelope(&ledger->envelopes[handle_index(ledger, slot->handle)],
                      envelope->header_size);
    const struct ring_header *header = channel_ring(view, ring);
    prefetch_to_write(&header->cells[ring_cell_index(view, load_relaxed(&header->tail))]);
    if (!begin_handoff(pool, &message, site_cached_id(site), &handoff))
        return false;
    envelope_write(ledger, slot->handle, envelope);
    if (!ring_publish(view, ring, &ledger->records[handoff.index], slot->handle, false)) {
        struct ledger_context context = pool_context(pool, 0);
        envelope_erase(ledger, slot->handle);
        slot_undo_handoff(&context, &handoff);
        return false;
    }
    if (atomic_load(&header->wanted) & WANTED_BY_ANY || !(channel_open_rings(view) >> ring & 1))
        finish_message(channel, ring);
    return true;
}

bool fast_receive_message(poold_channel *channel, poold_message *out, const poold_site *site)
{
    uint64_t cells[2], position = 0;
    if ((!may_receive(channel, MODE_QUEUE) && !may_receive(channel, MODE_SERVICE)) ||
        !receive_run(channel, channel_own_ring(channel), &out->slot, 1, site, cells, &position))
        return false;
    message_read_direct(channel, position, out);
    store_relaxed(&channel->last_header_size, (uint32_t)out->header_size);
    store_relaxed(&channel->last_call, (uint32_t)out->call);
    if (!channel->sends && atomic_load(&channel->view.header->wanted) & WANTED_BY_ANY)
        wake_peers(channel);
    return true;
}

size_t fast_send(poold_channel *channel, const poold_slot *slots, size_t count,
                 const poold_site *site)
{
    struct handoff handoffs[LONGEST_RUN];
    return send_run(channel, slots, count < LONGEST_RUN ? count : LONGEST_RUN, false, site,
                    handoffs);
}

bool burst_is_next(const poold_channel *channel)
{
    const struct ring_header *ring = channel_ring(&channel->view, channel_own_ring(channel));
    uint32_t burst = load_relaxed(&ring->burst);
    return burst && (int32_t)((uint32_t)load_relaxed(&ring->head) + 1 - burst) >= 0;
}

void burst_wait(const poold_channel *channel)
{
    for (int polls = 1; burst_is_next(channel); polls++) {
        if (polls == BURST_POLLS) { /* the sender must be stopped or dead */
            store_relaxed(&channel_ring(&channel->view, channel_own_ring(channel))->burst, 0);
            return;
        }
        cpu_relax();
    }
}

size_t fast_receive(poold_channel *channel, poold_slot *out, size_t capacity,
                    const poold_site *site)
{
    uint64_t cells[LONGEST_RUN + 1];
    if (!may_receive(channel, MODE_QUEUE))
        return 0;
    return receive_run(channel, 0, out, capacity < LONGEST_RUN ? capacity : LONGEST_RUN, site,
                       cells, NULL);
}
