#include "client/src/channel/circuit.h"

#include <sched.h>

#include "client/src/model/context.h"
#include "client/src/slots/circuit_end.h"
#include "proto/ledger/handoff.h"

#define MOST_LOOKS_TO_WAIT 1024
#define PREFETCH_AHEAD 8

/* Returns this thread's end if it is in use for the channel's circuit, and sets *pool; else NULL.
 */
ALWAYS_INLINE struct circuit_end *end_of(const poold_channel *channel, uint64_t name,
                                         poold_pool **pool)
{
    if (!(*pool = channel->client->pools[circuit_name_pool(name)]))
        return NULL;
    struct thread_cache *own = pool_own_cache(*pool);
    struct circuit_end *end = channel->sends ? &own->sending : &own->receiving;
    return name && end->name == name ? end : NULL;
}

void channel_end_named_circuit(poold_channel *channel, uint64_t name)
{
    poold_pool *pool = NULL;
    struct circuit_end *end = end_of(channel, name, &pool);
    if (end)
        circuit_give_up(pool, end);
    if (!pool || !pool->is_direct) {
        struct exchange exchange;
        channel_begin_exchange(channel, &exchange, "ring");
        exchange_finish(&exchange);
        return;
    }
    struct ledger_context context = pool_context(pool, 0);
    while (!circuit_end(&channel->view, &context, name))
        sched_yield();
}

void circuit_note_new_sender(poold_channel *channel)
{
    uint32_t none = 0;
    /* This precedes the look for a circuit, and the opener's look at this follows its opening. */
    if (!poold_cache_v2 ||
        !atomic_compare_exchange_strong(&channel->sending_thread, &none, poold_cache_v2))
        channel->sending_thread = MANY_THREADS;
}

static bool allows_circuit(const poold_channel *channel)
{
    const struct channel_view *view = &channel->view;
    return channel_flags(view) == CHANNEL_ALLOWS_CIRCUIT &&
           channel->sending_thread == poold_cache_v2 &&
           !(atomic_load(&channel_ring(view, 0)->wanted) & WANTED_BY_ANY);
}

/* Lets the sender send until the ring and the circuit together are at the queue's depth. */
static void update_limit(const poold_channel *channel, struct circuit_end *end)
{
    const struct ring_header *ring = channel_ring(&channel->view, 0);
    uint32_t in_ring = end->counts.received ? 0 : ring_length(&channel->view, 0);
    uint32_t depth = ring_depth(&channel->view, ring);
    end->send_limit = end->counts.received + (depth > in_ring ? depth - in_ring : 0);
}

static void open_circuit(poold_channel *channel, poold_pool *pool, struct circuit_end *end)
{
    struct ledger_context context = pool_context(pool, 0);
    struct circuit_ring ring = channel_ring_for_circuit(&channel->view);
    if (!circuit_open(&context, &ring, &end->number))
        return;
    struct circuit *shared = &pool->ledger.circuits[end->number - 1];
    uint64_t name =
        circuit_name(pool->id, end->number - 1u, gate_epoch(atomic_load(&shared->gate.word)));
    *end = (struct circuit_end){
        .shared = shared, .name = name, .number = end->number, .may_grow = true};
    atomic_store(&channel->view.header->circuit, name);
    /* A sleeper, another thread or the daemon says so, and then looks for a circuit. */
    if (!allows_circuit(channel) || !channel_ring_is_still(&channel->view, &ring))
        channel_end_named_circuit(channel, name);
}

void circuit_consider(poold_channel *channel, poold_pool *pool)
{
    struct circuit_policy *policy = &channel->circuit_policy;
    struct circuit_end *end = &pool_own_cache(pool)->sending;
    const struct channel_view *view = &channel->view;
    if (!pool->may_cache || !poold_cache_v2 || !allows_circuit(channel))
        return;
    uint32_t now = load_relaxed(&view->header->tick), ticks = now - policy->looked_at;
    uint32_t sleeps = load_relaxed(&channel_ring(view, 0)->wanted) / (WANTED_BY_ANY + 1) +
                      load_relaxed(&view->header->wanted) / (WANTED_BY_ANY + 1);
    bool is_busy = ticks < 2 && sleeps == policy->sleeps;
    policy->looks_to_wait = ticks < 32 ? policy->looks_to_wait >> ticks : 0;
    policy->looks = is_busy ? policy->looks + 1 : 0;
    policy->looked_at = now;
    policy->sleeps = sleeps;
    if (policy->looks <= policy->looks_to_wait)
        return;
    policy->looks = 0;
    if (policy->looks_to_wait < MOST_LOOKS_TO_WAIT)
        policy->looks_to_wait = 2 * policy->looks_to_wait + 1;
    if (end->name && !gate_is_open(&end->shared->gate))
        circuit_give_up(pool, end);
    if (!end->name)
        open_circuit(channel, pool, end);
}

/* Has a slot that was acquired outside the circuit join it. Returns it as an entry has it, or 0. */
static __attribute__((noinline)) uint64_t admit(poold_pool *pool, struct circuit_end *end,
                                                poold_handle handle, struct circuit_entry *entry)
{
    const struct ledger *ledger = &pool->ledger;
    uint64_t bits = handle & ledger->index_field;
    if (bits >= ledger->index_limit || end->counts.sent - end->counts.resent >= CIRCUIT_MOST_SLOTS)
        return 0;
    uint32_t index = handle_index(ledger, handle);
    uint64_t word = ledger_raw_word(ledger, index), slot = word_with(word, 0, 0) | index;
    /* One that was handed to this client has a tag and an origin, which an entry has no room for.
     */
    if (!poold_fits_(&pool->fast, handle, bits, word, pool->fast.held_offset) ||
        message_has_arrived(load_relaxed(&ledger->records[index].message), word))
        return 0;
    struct ledger_context context = pool_context(pool, 0);
    store_relaxed(&entry->slot, slot);
    store_relaxed(&entry->acquired, 0);
    return circuit_admit(&context, end->number - 1u, index, word) ? slot : 0;
}

/* Writes the next entry, and counts it in private. Returns false if the slot cannot go this way. */
ALWAYS_INLINE bool write_entry(poold_pool *pool, struct circuit_end *end, const poold_slot *slot,
                               bool reuses_tag, uint16_t site)
{
    struct circuit_counts *counts = &end->counts;
    struct circuit *shared = end->shared;
    struct circuit_entry *entry = &shared->entries[counts->sent % CIRCUIT_ENTRIES];
    uint32_t oldest = counts->resent % CIRCUIT_ENTRIES;
    uint64_t again = load_relaxed(&shared->entries[oldest].slot) + 2 * WORD_GENERATION_ONE;
    if (slot->size > pool->fast.slot_size)
        return false;
    if (counts->resent != counts->retaken &&
        slot->handle == circuit_slot_handle(&pool->ledger, again)) {
        store_relaxed(&entry->slot, again);
        store_relaxed(&entry->acquired, load_relaxed(&shared->retaken[oldest]));
        counts->resent++;
    } else if (!admit(pool, end, slot->handle, entry)) {
        return false;
    }
    store_relaxed(&entry->length, (uint32_t)slot->size);
    store_relaxed(&entry->tag, reuses_tag ? 0 : slot->tag);
    store_relaxed(&entry->sent_at, site);
    counts->sent++;
    return true;
}

static __attribute__((noinline)) void look_for_room(const poold_channel *channel,
                                                    struct circuit_end *end)
{
    circuit_refresh(end);
    update_limit(channel, end);
}

ALWAYS_INLINE bool has_room(const poold_channel *channel, struct circuit_end *end)
{
    if ((int32_t)(end->send_limit - end->counts.sent) <= 0)
        look_for_room(channel, end);
    return (int32_t)(end->send_limit - end->counts.sent) > 0;
}

size_t circuit_send(poold_channel *channel, const poold_slot *slots, size_t count, bool reuses_tag,
                    const poold_site *site)
{
    poold_pool *pool = NULL;
    uint64_t name = channel_circuit(&channel->view);
    struct circuit_end *end = end_of(channel, name, &pool);
    if (!end || !site || !poold_site_is_open_(&pool->fast, site_cached_id(site)) ||
        end->counts.sent > CIRCUIT_MOST_SENT || load_relaxed(&channel->poller.fd) >= 0)
        return CIRCUIT_UNFIT;
    struct circuit *shared = end->shared;
    size_t done = 0;
    for (; done < count; done++) {
        if (!has_room(channel, end))
            return done || gate_is_open(&shared->gate) ? done : CIRCUIT_UNFIT;
        uint32_t number = end->counts.sent;
        if (!write_entry(pool, end, &slots[done], reuses_tag, site_cached_id(site)))
            break;
        if (!circuit_commit(end, &shared->sender_word, circuit_sender_word(&end->counts))) {
            done += circuit_give_up(pool, end);
            channel_end_named_circuit(channel, name);
            break;
        }
        /* Release: pairs with circuit_receive(). */
        store_release(&shared->entries[number % CIRCUIT_ENTRIES].stamp, number + 1);
        prefetch_to_write(&shared->entries[(number + PREFETCH_AHEAD) % CIRCUIT_ENTRIES]);
    }
    return done ? done : CIRCUIT_UNFIT;
}

static __attribute__((noinline)) struct circuit_end *join(const poold_channel *channel,
                                                          poold_pool *pool, uint64_t name)
{
    uint32_t number = circuit_name_number(name);
    struct thread_cache *own = pool_own_cache(pool);
    struct circuit_end *end = &own->receiving;
    if (!poold_cache_v2 || number >= circuits_used(&pool->ledger) ||
        !circuit_serves(&pool->ledger.circuits[number], &channel->view) ||
        load_relaxed(&channel->poller.fd) >= 0 || load_relaxed(&pool->prefaulted))
        return NULL;
    if (!pool->may_cache && !barrier_register())
        return NULL;
    pool->may_cache = true;
    if (end->name && !gate_is_open(&end->shared->gate))
        circuit_give_up(pool, end);
    struct ledger_context context = pool_context(pool, 0);
    if (end->name || !circuit_join(&context, number, (uint32_t)(name >> 32)))
        return NULL;
    *end = (struct circuit_end){
        .shared = &pool->ledger.circuits[number], .name = name, .number = (uint8_t)(number + 1)};
    own->inlined.receives = true;
    return end;
}

ALWAYS_INLINE bool is_stamped(const struct circuit *shared, uint32_t number)
{
    return atomic_load_explicit(&shared->entries[number % CIRCUIT_ENTRIES].stamp,
                                memory_order_acquire) == number + 1;
}

size_t circuit_receive(poold_channel *channel, poold_slot *out, size_t capacity,
                       const poold_site *site)
{
    poold_pool *pool = NULL;
    uint64_t name = channel_circuit(&channel->view), position = 0, cell = 0;
    struct circuit_end *end = end_of(channel, name, &pool);
    if (!pool || !site || !poold_site_is_open_(&pool->fast, site_cached_id(site)))
        return CIRCUIT_UNFIT;
    /* The sender may have put more into the ring just before it opened the circuit, or someone may
     * have begun to deliver it. */
    if (!end &&
        (ring_peek(&channel->view, 0, 0, &position, &cell) || !(end = join(channel, pool, name))))
        return CIRCUIT_UNFIT;
    struct circuit *shared = end->shared;
    const struct ledger *ledger = &pool->ledger;
    uint32_t next = end->counts.received, stamp = circuit_stamp(end, site_cached_id(site));
    uint32_t writable = load_relaxed(&pool->payload.writable);
    size_t count = 0;
    for (; count < capacity && is_stamped(shared, next); count++, next++) {
        const struct circuit_entry *entry = &shared->entries[next % CIRCUIT_ENTRIES];
        uint64_t slot = load_relaxed(&entry->slot);
        if (circuit_slot_index(slot) >= writable)
            return CIRCUIT_UNFIT;
        out[count] = (poold_slot){circuit_slot_handle(ledger, slot + WORD_GENERATION_ONE),
                                  ledger_slot_data(ledger, circuit_slot_index(slot)),
                                  message_length(ledger, load_relaxed(&entry->length)),
                                  load_relaxed(&entry->tag)};
        __builtin_prefetch(out[count].data);
        store_relaxed(&shared->receipts[next % CIRCUIT_ENTRIES].received, stamp);
    }
    if (!count)
        return gate_is_open(&shared->gate) ? 0 : CIRCUIT_UNFIT;
    end->counts.received = next;
    if (circuit_commit(end, &shared->receiver_word, circuit_receiver_word(&end->counts)))
        return count;
    return circuit_give_up(pool, end) ? count : CIRCUIT_UNFIT;
}

bool circuit_is_ready(poold_channel *channel)
{
    poold_pool *pool = NULL;
    struct circuit_end *end = end_of(channel, channel_circuit(&channel->view), &pool);
    if (!end || !gate_is_open(&end->shared->gate))
        return true;
    return channel->sends ? has_room(channel, end) : is_stamped(end->shared, end->counts.received);
}
