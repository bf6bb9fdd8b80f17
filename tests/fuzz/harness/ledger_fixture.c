#include "tests/fuzz/harness/ledger_fixture.h"

#include <inttypes.h>
#include <string.h>

#include "proto/channel/circuit_delivery.h"
#include "proto/ledger/cache.h"
#include "proto/ledger/handoff.h"
#include "tests/fuzz/harness/config.h"

#define must(call) expect((call) == 0, "%s: %s", #call, poold_last_error())

#define SLOTS_EACH 4 /* in the cache, and in each way of a circuit */

struct ledger_fixture fixture;

static poold_slot take(poold_pool *pool, int ttl_ms)
{
    poold_slot slot;
    must(poold_acquire_with(
        pool, &slot, 1, &(poold_acquire_options){sizeof(poold_acquire_options), .ttl_ms = ttl_ms}));
    fixture.handles[fixture.handle_count++] = slot.handle;
    return slot;
}

static void view_ledger(struct ledger *ledger, const char *memfd)
{
    ledger_attach(ledger, &(struct geometry){.reserve = FIXTURE_RESERVE}, daemon_map_stored(memfd),
                  NULL);
}

static void use_every_state(poold_client *client, poold_client *reader, const char *name)
{
    poold_pool *pool;
    poold_handle *tickets = &fixture.handles[fixture.handle_count];
    fixture.handle_count += 3;
    must(poold_open(client, name, &pool));
    take(pool, 0);
    take(pool, 500);
    must(poold_release_after(client, take(pool, 0).handle, 500));
    must(poold_offer(client, take(pool, 0).handle, 1, &tickets[0]));
    poold_slot slot = take(pool, 0);
    must(poold_share(client, &slot, &tickets[1], 2));
    must(poold_claim(reader, tickets[1], &slot));
    must(poold_send(fixture.channels[FIXTURE_QUEUE], take(pool, 0).handle, 1, 0));
    must(poold_send(fixture.channels[FIXTURE_BROADCAST], take(pool, 0).handle, 1, 0));
    slot = take(pool, 0);
    must(poold_release(client, slot.handle));
}

/* Under ASan the library opens no cache or circuit, so these do what it would. */

/* Returns the index of a slot that has just been acquired. */
static uint32_t take_index(poold_pool *pool)
{
    return handle_index(&fixture.ledgers[0], take(pool, 0).handle);
}

/* It has an idle slot, a held one, and a batch of two that is held for the second time. */
static void fill_cache(struct ledger_context *context, const uint32_t *indexes)
{
    const struct ledger *ledger = context->ledger;
    struct cache *cache = ledger->caches;
    context->own_cache = (uint8_t)(cache_claim(context) + 1);
    expect(cache_open(context), "the cache cannot be opened");
    for (size_t i = 0; i < SLOTS_EACH; i++)
        expect(cache_admit(context, indexes[i], ledger_raw_word(ledger, indexes[i])),
               "the cache cannot be filled");
    cache->acquired[indexes[1]] += ledger->generation_unit + context->site;
    cache->is_in_batch[indexes[2]] = cache->is_in_batch[indexes[3]] = true;
    cache->batch_acquired_before = cache->batch_released = ledger->generation_unit + context->site;
    cache->batch_acquired = cache->batch_released + ledger->generation_unit;
}

/* It has a slot that was retaken, an idle one, one that the receiver has, and a queued. */
static void fill_way(const struct ledger_context *context, uint32_t number, unsigned which,
                     const struct channel_view *view, const uint32_t *indexes)
{
    const struct ledger *ledger = context->ledger;
    struct circuit *circuit = &ledger->circuits[number];
    struct circuit_way *way = &circuit->ways[which];
    struct circuit_ring ring = channel_ring_for_circuit(view);
    struct circuit_counts counts = {.retaken = 1, .freed = 2, .received = 3, .sent = 4};
    circuit_set_ring(way, &ring);
    for (uint32_t at = 0; at < counts.sent; at++) {
        uint64_t word = ledger_raw_word(ledger, indexes[at]);
        way->entries[at].handle = handle_make(ledger, indexes[at], word) + ledger->generation_unit;
        way->entries[at].length = at % 2 ? ENTRY_HAS_TAG | 1 : 1;
        expect(circuit_admit(context, number, indexes[at], word), "a slot cannot join the circuit");
    }
    way->sender_word = counts.retaken * RETAKEN_ONE + counts.sent * (ADMITTED_ONE + SENT_ONE);
    way->receiver_word = counts.freed * FREED_ONE + counts.received * RECEIVED_ONE;
    view->header->circuit = circuit_name(handle_pool(ledger->geometry.salt), number, which,
                                         gate_epoch(circuit->gate.word));
}

static void open_circuit(const struct ledger_context *context, bool is_two_way, uint16_t peer)
{
    const struct ledger *ledger = context->ledger;
    const struct circuit *circuit = circuit_open(context, is_two_way);
    expect(circuit &&
               circuit_join(&(struct ledger_context){ledger, .owner = peer},
                            (uint32_t)(circuit - ledger->circuits), gate_epoch(circuit->gate.word)),
           "the circuit cannot be opened");
}

/* Sends a slot, whose record then says which channel that is. */
static void learn_channel_id(size_t which, poold_pool *pool)
{
    const struct ledger *ledger = &fixture.ledgers[0];
    poold_handle handle = take(pool, 0).handle;
    must(poold_send(fixture.channels[which], handle, 1, 0));
    fixture.views[which].id =
        route_channel(record_route(&ledger->records[handle_index(ledger, handle)]));
}

static void cache_some_slots(void)
{
    struct ledger *ledger = &fixture.ledgers[0];
    poold_pool *pool, *readers_pool;
    uint32_t indexes[4][SLOTS_EACH];
    must(poold_open(fixture.clients[0], "d", &pool));
    must(poold_open(fixture.clients[1], "d", &readers_pool));
    uint16_t reader = word_owner(ledger_raw_word(ledger, take_index(readers_pool)));
    learn_channel_id(FIXTURE_QUEUE, pool);
    learn_channel_id(FIXTURE_OUT, pool);
    learn_channel_id(FIXTURE_BACK, readers_pool);
    for (size_t i = 0; i < COUNT_OF(indexes); i++)
        for (size_t j = 0; j < SLOTS_EACH; j++)
            indexes[i][j] = take_index(pool);
    poold_handle handle = fixture.handles[fixture.handle_count - 1];
    uint32_t index = handle_index(ledger, handle);
    uint64_t word = ledger_raw_word(ledger, index);
    ledger->geometry.salt = handle - handle_make(ledger, index, word);
    ledger_attach_caches(ledger);
    struct ledger_context context = {ledger, .owner = word_owner(word), .site = 1};
    fill_cache(&context, indexes[0]);
    open_circuit(&context, false, reader);
    fill_way(&context, 0, WAY_OUT, &fixture.views[FIXTURE_QUEUE], indexes[1]);
    open_circuit(&context, true, reader);
    fill_way(&context, 1, WAY_OUT, &fixture.views[FIXTURE_OUT], indexes[2]);
    fill_way(&context, 1, WAY_BACK, &fixture.views[FIXTURE_BACK], indexes[3]);
}

static void open_channel(size_t which, const char *name, const char *memfd)
{
    int mode = which == FIXTURE_BROADCAST ? POOLD_BROADCAST : POOLD_QUEUE;
    bool is_back = which == FIXTURE_BACK;
    library_open_channel(fixture.clients[!is_back], name, POOLD_RECV, mode);
    fixture.channels[which] =
        library_open_channel(fixture.clients[is_back], name, POOLD_SEND, mode);
    fixture.views[which] =
        (struct channel_view){daemon_map_stored(memfd), .cell_bits = channel_cell_bits(16)};
}

static void set_bystander(void)
{
    poold_pool *pool;
    fixture.bystander = library_connect("bystander");
    must(poold_open(fixture.bystander, "other", &pool));
    for (size_t i = 0; i < BYSTANDER_SLOTS; i++) {
        fixture.bystander_slots[i] = take(pool, 0);
        memset(fixture.bystander_slots[i].data, 'k', fixture.bystander_slots[i].size);
    }
    fixture.bystander_channel =
        library_open_channel(fixture.bystander, "apart", POOLD_SEND, POOLD_QUEUE);
    must(poold_send(fixture.bystander_channel, fixture.bystander_slots[0].handle, 1, 0));
    must(poold_release(fixture.bystander, fixture.bystander_slots[1].handle));
    view_ledger(&fixture.bystander_ledger, "poold-ledger:other");
}

void fixture_start(void)
{
    poold_template *whole;
    poold_slot slot;
    /* The bystander's slots never become overdue, since that would change their state words. */
    daemon_begin(FUZZ_CONFIG "[pool other]\nslot_size = 64\nslots = 8\nreserve = 40\n"
                             "leak_after = never\n");
    fixture =
        (struct ledger_fixture){.clients = {library_connect("writer"), library_connect("reader")}};
    set_bystander();
    open_channel(FIXTURE_QUEUE, "queue", "poold-channel:queue");
    open_channel(FIXTURE_BROADCAST, "all", "poold-channel:all");
    open_channel(FIXTURE_OUT, "out", "poold-channel:out");
    open_channel(FIXTURE_BACK, "back", "poold-channel:back");
    must(poold_set(fixture.clients[0], "d", "slots", "32"));
    use_every_state(fixture.clients[0], fixture.clients[1], "d");
    use_every_state(fixture.clients[0], fixture.clients[1], "s");
    must(poold_template_open(fixture.clients[0], "whole", &whole));
    must(poold_acquire_template(whole, &slot, NULL));
    fixture.handles[fixture.handle_count++] = slot.handle;
    view_ledger(&fixture.ledgers[0], "poold-ledger:d");
    view_ledger(&fixture.ledgers[1], "poold-ledger:s");
    cache_some_slots();
    memcpy(fixture.records, fixture.bystander_ledger.records, sizeof fixture.records);
}

void fixture_check_bystander(void)
{
    poold_slot slot;
    for (size_t i = 0; i < BYSTANDER_SLOTS; i++) {
        /* A sweep may find that a send is complete. */
        uint64_t was = fixture.records[i].word, is = fixture.bystander_ledger.records[i].word;
        expect(is == was || (word_is_queued(was) && word_is_queued(is)),
               "slot %zu of another pool has changed from %#" PRIx64 " to %#" PRIx64, i, was, is);
        for (size_t at = 0; at < fixture.bystander_slots[i].size; at++)
            expect(library_peek(&fixture.bystander_slots[i], at) == 'k',
                   "another pool's bytes have changed");
    }
    must(poold_recv(library_open_channel(fixture.bystander, "apart", POOLD_RECV, 0), &slot, 0));
    expect(slot.data == fixture.bystander_slots[0].data, "another channel has lost its slot");
    must(poold_release_many(fixture.bystander, &fixture.bystander_slots[2], BYSTANDER_SLOTS - 2));
    poold_disconnect(fixture.bystander);
}
