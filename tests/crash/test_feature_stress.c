/* Clients that use every feature at once are killed at random, while an operator interferes. No
 * slot may be issued twice or without its reset, and all slots must come back. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/pool_helpers.h"

#define SLOTS 24
#define WORKERS 3
#define KILLS 150
#define HELD 3

struct worker {
    const struct daemon *daemon;
    unsigned seed;
    struct user user;
    poold_pool *other;
    poold_template *spark, *blast;
    poold_channel *news, *listener, *caller, *server;
    poold_slot held[HELD];
};

static int roll(struct worker *worker, int sides)
{
    return rand_r(&worker->seed) % sides;
}

static int take_plain(struct worker *worker, poold_slot *out, const poold_acquire_options *options)
{
    return poold_acquire_with(worker->user.pool, out, 1, options);
}

static int take_template(struct worker *worker, poold_slot *out,
                         const poold_acquire_options *options)
{
    int error =
        poold_acquire_template(roll(worker, 2) ? worker->spark : worker->blast, out, options);
    if (!error) {
        assert_int_equal(*(char *)out->data, 'T');
        *(char *)out->data = 0;
    }
    return error;
}

static int take_assembly(struct worker *worker, poold_slot *out,
                         const poold_acquire_options *options)
{
    const poold_source sources[] = {
        {.pool = worker->user.pool}, {.pool = worker->other}, {.from = worker->spark}};
    poold_slot slots[3] = {0};
    int error = poold_acquire_assembly(worker->user.client, sources, 3, slots, options);
    *out = slots[0];
    return error;
}

static int take_pending(struct worker *worker, poold_slot *out,
                        const poold_acquire_options *options)
{
    poold_pending *pending = NULL;
    int error = poold_acquire_start(worker->user.pool, 1, options, &pending);
    if (error)
        return error;
    if (roll(worker, 2))
        await_readable(poold_pending_fd(pending));
    if ((error = poold_pending_finish(pending, out)) == POOLD_E_PENDING)
        poold_pending_cancel(pending);
    return error;
}

static int (*const ways_in[])(struct worker *, poold_slot *, const poold_acquire_options *) = {
    take_plain, take_plain, take_template, take_assembly, take_pending};

static void take(struct worker *worker, poold_slot *slot, int fill)
{
    int error = ways_in[roll(worker, COUNT_OF(ways_in))](
        worker, slot, OPTIONS(.timeout_ms = roll(worker, 3), .ttl_ms = roll(worker, 3)));
    if (error == POOLD_E_EXHAUSTED || error == POOLD_E_QUOTA || error == POOLD_E_PENDING) {
        slot->handle = 0;
        return;
    }
    assert_ok(error);
    assert_filled(slot, 0);
    memset(slot->data, fill, slot->size);
}

static bool was_taken_back(int error)
{
    if (error != POOLD_E_REVOKED)
        assert_ok(error);
    return error;
}

/* The slot is shared with every worker's lossy subscription, and with the history. */
static int publish(struct worker *worker, poold_slot *slot)
{
    poold_message message = {.slot = *slot, .header_size = 1, .keep = roll(worker, 2)};
    message.header[0] = *(unsigned char *)slot->data;
    int error = poold_send_message(worker->news, &message, 0);
    if (error == POOLD_E_INVALID) /* an assembly cannot be shared */
        return poold_release(worker->user.client, slot->handle);
    if (error || !message.keep)
        return error;
    error = poold_take_over(worker->user.client, &message.slot);
    if (error != POOLD_E_BUSY && was_taken_back(error))
        return error;
    return poold_release(worker->user.client, message.slot.handle);
}

static int call(struct worker *worker, poold_slot *slot)
{
    poold_message message = {.slot = *slot, .header_size = 1};
    message.header[0] = *(unsigned char *)slot->data;
    int error = poold_call(worker->caller, &message, &message, roll(worker, 2));
    if (error != POOLD_E_TIMEOUT && error != POOLD_E_NO_SERVER && was_taken_back(error))
        return error;
    return message.slot.handle ? poold_release(worker->user.client, message.slot.handle) : 0;
}

static void listen_and_serve(struct worker *worker)
{
    poold_message message;
    int way = roll(worker, 3);
    int error = way ? poold_recv_message(way == 1 ? worker->listener : worker->server, &message, 0)
                    : poold_latest(worker->user.client, "news", &message);
    if (error == POOLD_E_TIMEOUT)
        return;
    assert_ok(error);
    assert_int_equal(message.header_size, 1);
    assert_filled(&message.slot, message.header[0]);
    was_taken_back(way == 2 ? poold_reply(worker->server, &message)
                            : poold_release(worker->user.client, message.slot.handle));
}

static poold_channel *open_channel(struct worker *worker, int role, int mode)
{
    poold_channel *channel = NULL;
    poold_channel_options options = {.size = sizeof options,
                                     .mode = mode,
                                     .depth = 4,
                                     .when_full = POOLD_FULL_DROP_OLDEST,
                                     .spin_us = -1};
    options.history = mode == POOLD_BROADCAST;
    assert_ok(poold_channel_open_with(worker->user.client, options.history ? "news" : "echo", role,
                                      &options, &channel));
    return channel;
}

static void give_back(struct worker *worker, poold_slot *slot, int fill)
{
    poold_client *client = worker->user.client;
    assert_filled(slot, fill);
    int way = roll(worker, 6);
    int error;
    if (way == 0)
        error = poold_release_after(client, slot->handle, roll(worker, 3));
    else if (way == 1)
        error = poold_release_pointer(client, slot->data);
    else if (way == 2)
        error = poold_release(client, slot->handle);
    else if (way == 3)
        error = poold_renew(client, slot->handle, 1);
    else
        error = way == 4 ? publish(worker, slot) : call(worker, slot);
    if (was_taken_back(error) || way != 3)
        slot->handle = 0;
}

static int accept_slot(const poold_slot *slot, void *context)
{
    (void)context;
    return !slot->data;
}

static void work(struct child *parent, void *context)
{
    struct worker *worker = context;
    int fill = 1 + (int)(worker->seed % 250);
    worker->user = frames_open(worker->daemon, "worker");
    worker->other = open_pool(worker->user.client, "other");
    assert_ok(poold_template_open(worker->user.client, "spark", &worker->spark));
    assert_ok(poold_template_open(worker->user.client, "blast", &worker->blast));
    worker->listener = open_channel(worker, POOLD_RECV, POOLD_BROADCAST);
    worker->news = open_channel(worker, POOLD_SEND, POOLD_BROADCAST);
    worker->server = open_channel(worker, POOLD_RECV, POOLD_SERVICE);
    worker->caller = open_channel(worker, POOLD_SEND, POOLD_SERVICE);
    if (roll(worker, 2))
        assert_ok(poold_set_hooks(
            worker->user.pool, &(poold_hooks){.size = sizeof(poold_hooks), .create = accept_slot}));
    for (int step = 0, steps = roll(worker, 80);; step++) {
        poold_slot *slot = &worker->held[roll(worker, HELD)];
        if (step == steps)
            child_post(parent, 0);
        if (!roll(worker, 4))
            listen_and_serve(worker);
        if (slot->handle)
            give_back(worker, slot, fill);
        else
            take(worker, slot, fill);
    }
}

static void interfere(struct user admin, unsigned round)
{
    if (round % 7 == 0)
        assert_ok(report_try(admin.client, "reclaim", frames_named(), NULL));
    if (round % 5 == 0)
        assert_ok(poold_clear(admin.pool));
    if (round % 11 == 0)
        assert_ok(poold_set(admin.client, "frames", "quarantine", round % 2 ? "1ms" : "never"));
    if (round % 13 == 0)
        assert_ok(poold_set(admin.client, "frames", "order", round % 2 ? "fifo" : "lifo"));
    if (round % 17 == 0)
        assert_ok(poold_set(admin.client, "frames", "per_client_max", round % 2 ? "4" : "24"));
}

static void random_kills_lose_no_slot(void **state)
{
    struct daemon *daemon = daemon_start("%smax_slots = %d\ngrow_by = 2\nreset = zero\n%s",
                                         pool_config("frames", *state, 4096, 2), SLOTS,
                                         pool_config("other", *state, 8, 4));
    struct user admin = frames_open(daemon, "admin");
    struct child *workers[WORKERS] = {0};
    frames_template(admin.client, "spark", "T");
    assert_ok(poold_template_define(admin.client, "blast",
                                    TEMPLATE(.pool_name = "frames", .bytes = "T", .length = 1,
                                             .parts = WORDS("spark", "spark"))));
    for (unsigned round = 0; round < KILLS; round++) {
        struct child **worker = &workers[round % WORKERS];
        if (*worker)
            child_kill(*worker);
        *worker = child_start(work, &(struct worker){.daemon = daemon, .seed = round});
        child_take(*worker);
        interfere(admin, round);
        if (round % 10 == 0)
            assert_ledgers_sound(daemon);
    }
    for (size_t i = 0; i < WORKERS; i++)
        child_kill(workers[i]);

    AWAIT(value_length(report(daemon, "clients", NULL), "clients") == 1);
    report(daemon, "purge", value_of("{s:s}", "channel", "news"));
    AWAIT(frames_stat(daemon, "in_use") == 0);
    AWAIT(value_int(report_template(daemon, "spark"), "in_use") == 0);
    assert_true(value_int(report_template(daemon, "blast"), "peak") <= SLOTS);
    assert_true(report_count(daemon, "revoked") > 0);
    assert_ok(poold_set(admin.client, "frames", "per_client_max", "unlimited"));
    assert_ok(poold_set(admin.client, "frames", "quarantine", "never"));
    assert_ok(poold_prewarm(admin.pool, SLOTS));
    assert_frames_drain(daemon, SLOTS);
    finish_all_free(daemon, admin.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(random_kills_lose_no_slot),
    };
    return RUN_TESTS(tests, argc, argv);
}
