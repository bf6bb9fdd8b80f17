#include "tests/crash/support/sequence_fixture.h"

struct sequence sequence;

static const char *const pool_names[ORACLE_POOLS] = {"frames", "rationed"};
static const char *const channel_names[CHANNELS] = {"failing", "dropping", "news"};
static const struct {
    int error;
    const char *event;
} refusals[COUNT_OF(sequence.refusals)] = {{POOLD_E_DOUBLE_RELEASE, "double_release"},
                                           {POOLD_E_STALE, "stale_release"},
                                           {POOLD_E_NOT_OWNER, "foreign_release"},
                                           {POOLD_E_INVALID, "invalid_release"}};

struct model_queue *sequence_queue(const struct player *player, int channel)
{
    return &sequence.queues[channel == BROADCAST ? BROADCAST + player->number : channel];
}

static void join(struct player *player)
{
    player->client = daemon_connect(sequence.daemon, text_of("player%d", player->number));
    for (size_t pool = 0; pool < ORACLE_POOLS; pool++)
        player->pools[pool] = life_open(player->client, pool_names[pool]);
    for (int channel = 0; channel < CHANNELS; channel++) {
        const struct model_queue *queue = sequence_queue(player, channel);
        const char *name = channel_names[channel];
        const poold_channel_options *how =
            HOW(.mode = channel == BROADCAST ? POOLD_BROADCAST : POOLD_QUEUE,
                .when_full = queue->when_full, .depth = queue->depth);
        assert_ok(poold_channel_open_with(player->client, name, POOLD_RECV, how,
                                          &player->receivers[channel]));
        assert_ok(poold_channel_open(player->client, name, POOLD_SEND, &player->senders[channel]));
        player->dropped_before[channel] = queue->dropped;
    }
}

void sequence_start(const char *first, const char *second)
{
    const char *size = text_of("slot_size = %d\nslots = %d", FRAME_SIZE, ORACLE_SLOTS);
    oracle = (struct oracle){0};
    sequence = (struct sequence){
        .daemon =
            daemon_start("[pool frames]\n%s\n%s\n[pool rationed]\n%s\n%s\nper_client_max = %d\n",
                         size, first, size, second, SEQUENCE_QUOTA),
        .queues = {{POOLD_FULL_FAIL, .depth = 3},
                   {POOLD_FULL_DROP_OLDEST, .depth = 2},
                   {POOLD_FULL_WAIT, .depth = 3},
                   {POOLD_FULL_DROP_OLDEST, .depth = 1},
                   {POOLD_FULL_DROP_OLDEST, .depth = 2}}};
    for (int number = 0; number < ORACLE_CLIENTS; number++) {
        sequence.players[number].number = number;
        join(&sequence.players[number]);
    }
}

void sequence_reconnect(struct player *player)
{
    poold_disconnect(player->client);
    oracle_disconnect(player->number);
    for (struct right *entry; (entry = oracle_pop(sequence_queue(player, BROADCAST)));)
        oracle_end(entry);
    AWAIT(value_length(report(sequence.daemon, "clients", NULL), "clients") == ORACLE_CLIENTS - 1);
    join(player);
}

void sequence_finish(void)
{
    for (size_t i = 0; i < ORACLE_CLIENTS; i++)
        poold_disconnect(sequence.players[i].client);
    AWAIT(value_length(report(sequence.daemon, "clients", NULL), "clients") == 0);
    assert_ledgers_sound(sequence.daemon);
    daemon_stop(sequence.daemon);
}

struct model_slot *sequence_locate(const struct player *player, const poold_slot *slot)
{
    for (size_t pool = 0; pool < ORACLE_POOLS; pool++) {
        poold_pool_info info = {.size = sizeof info};
        assert_ok(poold_pool_get_info(player->pools[pool], &info));
        size_t offset = (uintptr_t)slot->data - (uintptr_t)info.base;
        if (offset < ORACLE_SLOTS * info.stride && offset % info.stride == 0)
            return &oracle.slots[pool * ORACLE_SLOTS + offset / info.stride];
    }
    FAIL("%p is no slot's start", slot->data);
}

void sequence_verify(const struct player *player, const struct right *right, const poold_slot *slot)
{
    assert_ptr_equal(sequence_locate(player, slot), right->slot);
    assert_int_equal(slot->handle, right->handle);
    assert_int_equal(slot->size, right->length);
    assert_int_equal(slot->tag, right->tag);
    assert_int_equal(poold_is_shared(player->client, slot->handle), right->is_reference);
    assert_filled(&(poold_slot){.data = slot->data, .size = FRAME_SIZE}, right->slot->fill);

    poold_slot parts[ORACLE_SLOTS];
    size_t count = 0;
    if (oracle_count_parts(right->slot))
        assert_ok(poold_parts(player->client, slot->handle, parts, COUNT_OF(parts), &count));
    assert_int_equal(count, oracle_count_parts(right->slot));
    for (size_t i = 0; i < count; i++) {
        const struct model_slot *part = sequence_locate(player, &parts[i]);
        assert_ptr_equal(part->parent, right->slot);
        assert_filled(&parts[i], part->fill);
    }
}

void sequence_count_refusal(int error)
{
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        sequence.refusals[i] += refusals[i].error == error;
}

static void assert_event_count(const json_t *stats, const char *event, int64_t expected)
{
    int64_t count = json_integer_value(value_find(stats, text_of("events.%s", event)));
    if (count != expected)
        FAIL("the audit counts %ld of %s, and the model %ld", (long)count, event, (long)expected);
}

void sequence_audit(void)
{
    json_t *stats = report(sequence.daemon, "stats", NULL);
    for (size_t i = 0; i < ORACLE_POOLS; i++) {
        json_t *pool = value_only(value_select(value_array(stats, "pools"), "name", pool_names[i]));
        assert_int_at(pool, "idle", oracle_count_free(i));
        assert_int_at(pool, "references", oracle_count_references(i));
    }
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        assert_event_count(stats, refusals[i].event, sequence.refusals[i]);
    assert_event_count(stats, "leak", oracle.leaks);
    assert_event_count(stats, "overrun", 0);
    assert_event_count(stats, "write_after_release", 0);
    assert_ledgers_sound(sequence.daemon);
}
