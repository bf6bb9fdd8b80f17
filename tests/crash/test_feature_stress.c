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

static void give_back(struct worker *worker, poold_slot *slot, int fill)
{
    poold_client *client = worker->user.client;
    assert_filled(slot, fill);
    int way = roll(worker, 4);
    int error;
    if (way == 0)
        error = poold_release_after(client, slot->handle, roll(worker, 3));
    else if (way == 1)
        error = poold_release_pointer(client, slot->data);
    else if (way == 2)
        error = poold_release(client, slot->handle);
    else
        error = poold_renew(client, slot->handle, 1);
    if (error != POOLD_E_REVOKED)
        assert_ok(error);
    if (error || way != 3)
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
    if (roll(worker, 2))
        assert_ok(poold_set_hooks(
            worker->user.pool, &(poold_hooks){.size = sizeof(poold_hooks), .create = accept_slot}));
    for (int step = 0, steps = roll(worker, 80);; step++) {
        poold_slot *slot = &worker->held[roll(worker, HELD)];
        if (step == steps)
            child_post(parent, 0);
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
