#include "tests/crash/support/sequence_fixture.h"

struct sequence sequence;

static const char *const pool_names[MODEL_POOLS] = {"frames", "rationed"};
static const char *const channel_names[CHANNELS] = {"failing", "dropping", "news"};
static const struct {
    int error;
    const char *event;
} refusals[COUNT_OF(sequence.refusals)] = {{POOLD_E_DOUBLE_RELEASE, "double_release"},
                                           {POOLD_E_STALE, "stale_release"},
                                           {POOLD_E_NOT_OWNER, "foreign_release"},
                                           {POOLD_E_INVALID, "invalid_release"}};

struct model_queue *sequence_queue(const struct caller *caller, int channel)
{
    return &sequence.queues[channel == BROADCAST ? BROADCAST + caller->number : channel];
}

static void join(struct caller *caller)
{
    caller->client = daemon_connect(sequence.daemon, text_of("caller%d", caller->number));
    for (size_t pool = 0; pool < MODEL_POOLS; pool++)
        caller->pools[pool] = open_pool(caller->client, pool_names[pool]);
    for (int channel = 0; channel < CHANNELS; channel++) {
        const struct model_queue *queue = sequence_queue(caller, channel);
        const char *name = channel_names[channel];
        const poold_channel_options *how =
            CHANNEL_OPTIONS(.mode = channel == BROADCAST ? POOLD_BROADCAST : POOLD_QUEUE,
                            .when_full = queue->when_full, .depth = queue->depth);
        assert_ok(poold_channel_open_with(caller->client, name, POOLD_RECV, how,
                                          &caller->receivers[channel]));
        assert_ok(poold_channel_open(caller->client, name, POOLD_SEND, &caller->senders[channel]));
        caller->dropped_before[channel] = queue->dropped;
    }
}

void sequence_start(const char *first, const char *second)
{
    const char *size = text_of("slot_size = %d\nslots = %d", FRAME_SIZE, MODEL_SLOTS);
    model = (struct reference_model){0};
    sequence = (struct sequence){
        .daemon =
            daemon_start("[pool frames]\n%s\n%s\n[pool rationed]\n%s\n%s\nper_client_max = %d\n",
                         size, first, size, second, SEQUENCE_QUOTA),
        .queues = {{POOLD_FULL_FAIL, .depth = 3},
                   {POOLD_FULL_DROP_OLDEST, .depth = 2},
                   {POOLD_FULL_WAIT, .depth = 3},
                   {POOLD_FULL_DROP_OLDEST, .depth = 1},
                   {POOLD_FULL_DROP_OLDEST, .depth = 2}}};
    for (int number = 0; number < MODEL_CLIENTS; number++) {
        sequence.callers[number].number = number;
        join(&sequence.callers[number]);
    }
}

void sequence_reconnect(struct caller *caller)
{
    poold_disconnect(caller->client);
    model_disconnect(caller->number);
    for (struct capability *entry; (entry = model_pop(sequence_queue(caller, BROADCAST)));)
        model_end(entry);
    AWAIT(value_length(report(sequence.daemon, "clients", NULL), "clients") == MODEL_CLIENTS - 1);
    join(caller);
}

size_t sequence_follow_drops(void)
{
    size_t count = 0;
    for (const struct caller *caller = sequence.callers; caller < sequence.callers + MODEL_CLIENTS;
         caller++) {
        for (int channel = DROPPING_QUEUE; channel < CHANNELS; channel++) {
            struct model_queue *queue = sequence_queue(caller, channel);
            uint64_t dropped = poold_channel_dropped(caller->receivers[channel]);
            for (; queue->dropped - caller->dropped_before[channel] < dropped; count++) {
                assert_true(queue->when_full == POOLD_FULL_DROP_OLDEST && queue->length);
                model_end(model_pop(queue));
                queue->dropped++;
            }
        }
    }
    return count;
}

bool sequence_could_drop(size_t pool)
{
    int lossy[COUNT_OF(model.slots)] = {0};
    for (const struct model_queue *queue = sequence.queues;
         queue < sequence.queues + COUNT_OF(sequence.queues); queue++) {
        for (size_t i = 0; queue->when_full == POOLD_FULL_DROP_OLDEST && i < queue->length; i++) {
            const struct model_slot *slot = queue->entries[i]->slot;
            if (model_pool_of(slot) == pool && ++lossy[slot - model.slots] == slot->capabilities)
                return true;
        }
    }
    return false;
}

void sequence_finish(void)
{
    for (size_t i = 0; i < MODEL_CLIENTS; i++)
        poold_disconnect(sequence.callers[i].client);
    AWAIT(value_length(report(sequence.daemon, "clients", NULL), "clients") == 0);
    assert_ledgers_sound(sequence.daemon);
    daemon_stop(sequence.daemon);
}

struct model_slot *sequence_locate(const struct caller *caller, const poold_slot *slot)
{
    for (size_t pool = 0; pool < MODEL_POOLS; pool++) {
        poold_pool_info info = {.size = sizeof info};
        assert_ok(poold_pool_get_info(caller->pools[pool], &info));
        size_t offset = (uintptr_t)slot->data - (uintptr_t)info.base;
        if (offset < MODEL_SLOTS * info.stride && offset % info.stride == 0)
            return &model.slots[pool * MODEL_SLOTS + offset / info.stride];
    }
    FAIL("%p is no slot's start", slot->data);
}

void sequence_verify(const struct caller *caller, const struct capability *capability,
                     const poold_slot *slot)
{
    assert_ptr_equal(sequence_locate(caller, slot), capability->slot);
    assert_int_equal(slot->handle, capability->handle);
    assert_int_equal(slot->size, capability->length);
    assert_int_equal(slot->tag, capability->tag);
    assert_int_equal(poold_is_shared(caller->client, slot->handle), capability->is_reference);
    assert_filled(&(poold_slot){.data = slot->data, .size = FRAME_SIZE}, capability->slot->fill);

    poold_slot parts[MODEL_SLOTS];
    size_t count = 0;
    if (model_count_parts(capability->slot))
        assert_ok(poold_parts(caller->client, slot->handle, parts, COUNT_OF(parts), &count));
    assert_int_equal(count, model_count_parts(capability->slot));
    for (size_t i = 0; i < count; i++) {
        const struct model_slot *part = sequence_locate(caller, &parts[i]);
        assert_ptr_equal(part->parent, capability->slot);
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

void sequence_check_reports(void)
{
    json_t *stats = report(sequence.daemon, "stats", NULL);
    for (size_t i = 0; i < MODEL_POOLS; i++) {
        json_t *pool = value_only(value_select(value_array(stats, "pools"), "name", pool_names[i]));
        assert_int_at(pool, "idle", model_count_free(i));
        assert_int_at(pool, "references", model_count_references(i));
    }
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        assert_event_count(stats, refusals[i].event, sequence.refusals[i]);
    assert_event_count(stats, "leak", model.leaks);
    assert_event_count(stats, "overrun", 0);
    assert_event_count(stats, "write_after_release", 0);
    assert_ledgers_sound(sequence.daemon);
}
