#include "tests/fuzz/harness/ledger_fixture.h"

#include <inttypes.h>
#include <string.h>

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
