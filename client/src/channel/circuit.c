#include "client/src/channel/circuit.h"

#include <sched.h>

#include "client/src/channel/circuit_step.h"
#include "client/src/model/context.h"
#include "proto/ledger/handoff.h"

#define MOST_LOOKS_TO_WAIT 1024

void channel_end_named_circuit(poold_channel *channel, uint64_t name)
{
    poold_pool *pool = NULL;
    struct circuit_end *end = circuit_own_end(channel, name, &pool);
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

/* Begins the next entry with a slot that was acquired outside the circuit, if that can join it. */
static bool admit(poold_pool *pool, struct circuit_end *end, poold_handle handle)
{
    const struct ledger *ledger = &pool->ledger;
    uint64_t bits = handle & ledger->index_field;
    if (bits >= ledger->index_limit || end->counts.sent - end->counts.resent >= CIRCUIT_MOST_SLOTS)
        return false;
    uint32_t index = handle_index(ledger, handle);
    uint64_t word = ledger_raw_word(ledger, index);
    /* One that was handed to this client has a tag and an origin, which an entry has no room for.
     */
    if (!poold_fits_(&pool->fast, handle, bits, word, pool->fast.held_offset) ||
        message_has_arrived(load_relaxed(&ledger->records[index].message), word))
        return false;
    struct ledger_context context = pool_context(pool, 0);
    struct circuit_entry *entry = &end->shared->entries[end->counts.sent % CIRCUIT_ENTRIES];
    store_relaxed(&entry->slot, word_with(word, 0, 0) | index);
    store_relaxed(&entry->acquired, 0);
    return circuit_admit(&context, end->number - 1u, index, word);
}

static bool has_room(const poold_channel *channel, struct circuit_end *end)
{
    if (circuit_knows_of_room(end))
        return true;
    circuit_refresh(end);
    update_limit(channel, end);
    return circuit_knows_of_room(end);
}

bool circuit_settle_step(poold_channel *channel, poold_handle handle)
{
    poold_pool *pool = channel->client->pools[handle_pool(handle)];
    struct thread_cache *own = pool_own_cache(pool);
    struct circuit_end *end = channel->sends ? &own->sending : &own->receiving;
    uint64_t name = end->name;
    bool has_counted = circuit_give_up(pool, end);
    if (channel->sends)
        channel_end_named_circuit(channel, name);
    return has_counted;
}

size_t circuit_send(poold_channel *channel, const poold_slot *slots, size_t count, bool reuses_tag,
                    const poold_site *site)
{
    poold_pool *pool = NULL;
    struct circuit_end *end = circuit_own_end(channel, channel_circuit(&channel->view), &pool);
    if (!circuit_may_send(channel, pool, end, site))
        return CIRCUIT_UNFIT;
    size_t done = 0;
    for (; done < count; done++) {
        const poold_slot *slot = &slots[done];
        if (!has_room(channel, end))
            return done || gate_is_open(&end->shared->gate) ? done : CIRCUIT_UNFIT;
        if (slot->size > pool->fast.slot_size ||
            !(circuit_resend(pool, end, slot->handle) || admit(pool, end, slot->handle)))
            break;
        if (circuit_publish(end, (uint32_t)slot->size, reuses_tag ? 0 : slot->tag,
                            site_cached_id(site)) == STEP_IN_DOUBT) {
            done += circuit_settle_step(channel, slot->handle);
            break;
        }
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

size_t circuit_receive(poold_channel *channel, poold_slot *out, size_t capacity,
                       const poold_site *site)
{
    poold_pool *pool = NULL;
    uint64_t name = channel_circuit(&channel->view), position = 0, cell = 0;
    struct circuit_end *end = circuit_own_end(channel, name, &pool);
    if (!pool || !circuit_allows_site(pool, site))
        return CIRCUIT_UNFIT;
    /* The sender may have put more into the ring just before it opened the circuit, or someone may
     * have begun to deliver it. */
    if (!end &&
        (ring_peek(&channel->view, 0, 0, &position, &cell) || !(end = join(channel, pool, name))))
        return CIRCUIT_UNFIT;
    struct circuit *shared = end->shared;
    uint32_t first = end->counts.received, count = 0;
    for (; count < capacity && circuit_is_stamped(shared, first + count); count++)
        if (!circuit_take(pool, shared, first + count, site_cached_id(site), &out[count]))
            return CIRCUIT_UNFIT;
    if (!count)
        return gate_is_open(&shared->gate) ? 0 : CIRCUIT_UNFIT;
    end->counts.received = first + count;
    if (circuit_commit_receiver(end) == STEP_MADE || circuit_give_up(pool, end))
        return count;
    return CIRCUIT_UNFIT;
}

bool circuit_is_ready(poold_channel *channel)
{
    poold_pool *pool = NULL;
    struct circuit_end *end = circuit_own_end(channel, channel_circuit(&channel->view), &pool);
    if (!end || !gate_is_open(&end->shared->gate))
        return true;
    return channel->sends ? has_room(channel, end)
                          : circuit_is_stamped(end->shared, end->counts.received);
}
