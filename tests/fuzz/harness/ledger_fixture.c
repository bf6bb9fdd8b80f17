#include "tests/fuzz/harness/ledger_fixture.h"

#include <inttypes.h>
#include <string.h>

#include "proto/channel/circuit_delivery.h"
#include "proto/ledger/cache.h"
#include "proto/ledger/handoff.h"
#include "tests/fuzz/harness/config.h"

#define must(call) expect((call) == 0, "%s: %s", #call, poold_last_error())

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
    must(poold_send(fixture.channels[0], take(pool, 0).handle, 1, 0));
    must(poold_send(fixture.channels[1], take(pool, 0).handle, 1, 0));
    slot = take(pool, 0);
    must(poold_release(client, slot.handle));
}

/* Under ASan the library opens no cache or circuit, so these do what it would. */

static void fill_cache(struct ledger_context *context)
{
    const struct ledger *ledger = context->ledger;
    uint32_t idle = handle_index(ledger, fixture.handles[fixture.handle_count - 6]);
    uint32_t held = handle_index(ledger, fixture.handles[fixture.handle_count - 5]);
    context->own_cache = (uint8_t)(cache_claim(context) + 1);
    expect(cache_open(context) && cache_admit(context, idle, ledger_raw_word(ledger, idle)) &&
               cache_admit(context, held, ledger_raw_word(ledger, held)),
           "the cache cannot be filled");
    ledger->caches->acquired[held] += ledger->generation_unit + context->site;
}

/* It has a slot that is the sender's again, an idle one, one that the receiver has, and a queued.
 */
static void fill_circuit(const struct ledger_context *context, uint16_t receiver)
{
    const struct ledger *ledger = context->ledger;
    struct circuit *circuit = ledger->circuits;
    struct circuit_ring ring = channel_ring_for_circuit(&fixture.views[0]);
    struct circuit_way *way = &circuit->ways[WAY_OUT];
    struct circuit_counts counts = {.retaken = 1, .freed = 2, .received = 3, .sent = 4};
    expect(circuit_open(context, false, &(uint8_t){0}), "the circuit cannot be opened");
    circuit_set_ring(way, &ring);
    uint32_t epoch = gate_epoch(circuit->gate.word);
    for (uint32_t number = 0; number < counts.sent; number++) {
        uint32_t index = handle_index(ledger, fixture.handles[fixture.handle_count - 1 - number]);
        uint64_t word = ledger_raw_word(ledger, index);
        way->entries[number].handle = handle_make(ledger, index, word) + ledger->generation_unit;
        expect(circuit_admit(context, 0, index, word), "a slot cannot join the circuit");
    }
    circuit_join(&(struct ledger_context){ledger, .owner = receiver}, 0, epoch);
    way->sender_word = counts.retaken * RETAKEN_ONE + counts.sent * (ADMITTED_ONE + SENT_ONE);
    way->receiver_word = counts.freed * FREED_ONE + counts.received * RECEIVED_ONE;
    fixture.views[0].header->circuit =
        circuit_name(handle_pool(ledger->geometry.salt), 0, WAY_OUT, epoch);
}

static void cache_some_slots(void)
{
    struct ledger *ledger = &fixture.ledgers[0];
    poold_pool *pool, *readers_pool;
    must(poold_open(fixture.clients[0], "d", &pool));
    must(poold_open(fixture.clients[1], "d", &readers_pool));
    uint64_t readers = ledger_raw_word(ledger, handle_index(ledger, take(readers_pool, 0).handle));
    poold_handle handle = 0;
    for (int i = 0; i < 6; i++)
        handle = take(pool, 0).handle;
    uint32_t index = handle_index(ledger, handle);
    uint64_t word = ledger_raw_word(ledger, index);
    ledger->geometry.salt = handle - handle_make(ledger, index, word);
    ledger_attach_caches(ledger);
    for (index = 0; !word_is_queued(ledger_raw_word(ledger, index));)
        index++;
    fixture.views[0].id = route_channel(record_route(&ledger->records[index]));
    struct ledger_context context = {ledger, .owner = word_owner(word), .site = 1};
    fill_cache(&context);
    fill_circuit(&context, word_owner(readers));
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
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "all" : "queue";
        int mode = i ? POOLD_BROADCAST : POOLD_QUEUE;
        library_open_channel(fixture.clients[1], name, POOLD_RECV, mode);
        fixture.channels[i] = library_open_channel(fixture.clients[0], name, POOLD_SEND, mode);
        fixture.views[i] = (struct channel_view){
            daemon_map_stored(i ? "poold-channel:all" : "poold-channel:queue"),
            .cell_bits = channel_cell_bits(16)};
    }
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
