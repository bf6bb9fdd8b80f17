#include "tests/fuzz/harness/ledger_fixture.h"

#include <inttypes.h>
#include <string.h>

#include "tests/fuzz/harness/config.h"

#define must(call) expect((call) == 0, "%s: %s", #call, poold_last_error())

struct stage stage;

static poold_slot take(poold_pool *pool, int ttl_ms)
{
    poold_slot slot;
    must(poold_acquire_with(
        pool, &slot, 1, &(poold_acquire_options){sizeof(poold_acquire_options), .ttl_ms = ttl_ms}));
    stage.handles[stage.handle_count++] = slot.handle;
    return slot;
}

static void view_ledger(struct ledger *ledger, const char *memfd)
{
    ledger_attach(ledger, &(struct geometry){.reserve = STAGE_RESERVE}, host_map_stored(memfd),
                  NULL);
}

static void use_every_state(poold_client *client, poold_client *reader, const char *name)
{
    poold_pool *pool;
    poold_handle *tickets = &stage.handles[stage.handle_count];
    stage.handle_count += 3;
    must(poold_open(client, name, &pool));
    take(pool, 0);
    take(pool, 500);
    must(poold_release_after(client, take(pool, 0).handle, 500));
    must(poold_offer(client, take(pool, 0).handle, 1, &tickets[0]));
    poold_slot slot = take(pool, 0);
    must(poold_share(client, &slot, &tickets[1], 2));
    must(poold_claim(reader, tickets[1], &slot));
    must(poold_send(stage.channels[0], take(pool, 0).handle, 1, 0));
    must(poold_send(stage.channels[1], take(pool, 0).handle, 1, 0));
    slot = take(pool, 0);
    must(poold_release(client, slot.handle));
}

static void set_bystander(void)
{
    poold_pool *pool;
    stage.bystander = guest_connect("bystander");
    must(poold_open(stage.bystander, "other", &pool));
    for (size_t i = 0; i < STAGE_KEPT; i++) {
        stage.kept[i] = take(pool, 0);
        memset(stage.kept[i].data, 'k', stage.kept[i].size);
    }
    stage.apart = guest_open_channel(stage.bystander, "apart", POOLD_SEND, POOLD_QUEUE);
    must(poold_send(stage.apart, stage.kept[0].handle, 1, 0));
    must(poold_release(stage.bystander, stage.kept[1].handle));
    view_ledger(&stage.other, "poold-ledger:other");
}

void stage_set(void)
{
    poold_template *whole;
    poold_slot slot;
    /* Time alone must not change the bystander's words, as being overdue would. */
    host_begin(SCENE_CONFIG "[pool other]\nslot_size = 64\nslots = 8\nreserve = 40\n"
                            "leak_after = never\n");
    stage = (struct stage){.clients = {guest_connect("writer"), guest_connect("reader")}};
    set_bystander();
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "all" : "queue";
        int mode = i ? POOLD_BROADCAST : POOLD_QUEUE;
        guest_open_channel(stage.clients[1], name, POOLD_RECV, mode);
        stage.channels[i] = guest_open_channel(stage.clients[0], name, POOLD_SEND, mode);
        stage.views[i] =
            (struct channel_view){host_map_stored(i ? "poold-channel:all" : "poold-channel:queue"),
                                  .cell_bits = channel_cell_bits(16)};
    }
    use_every_state(stage.clients[0], stage.clients[1], "d");
    use_every_state(stage.clients[0], stage.clients[1], "s");
    must(poold_template_open(stage.clients[0], "whole", &whole));
    must(poold_acquire_template(whole, &slot, NULL));
    stage.handles[stage.handle_count++] = slot.handle;
    view_ledger(&stage.ledgers[0], "poold-ledger:d");
    view_ledger(&stage.ledgers[1], "poold-ledger:s");
    memcpy(stage.records, stage.other.records, sizeof stage.records);
}

void stage_check_bystander(void)
{
    poold_slot slot;
    for (size_t i = 0; i < STAGE_KEPT; i++) {
        /* A sweep may find that a send is complete. */
        uint64_t was = stage.records[i].word, is = stage.other.records[i].word;
        expect(is == was || (word_is_queued(was) && word_is_queued(is)),
               "slot %zu of another pool has changed from %#" PRIx64 " to %#" PRIx64, i, was, is);
        for (size_t at = 0; at < stage.kept[i].size; at++)
            expect(guest_peek(&stage.kept[i], at) == 'k', "another pool's bytes have changed");
    }
    must(poold_recv(guest_open_channel(stage.bystander, "apart", POOLD_RECV, 0), &slot, 0));
    expect(slot.data == stage.kept[0].data, "another channel has lost its slot");
    must(poold_release_many(stage.bystander, &stage.kept[2], STAGE_KEPT - 2));
    poold_disconnect(stage.bystander);
}
