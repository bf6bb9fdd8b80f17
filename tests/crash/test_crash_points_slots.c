/* A client is halted at each point of an acquire, a release or a wait: see client_harness.h. */
#include "tests/crash/support/client_harness.h"
#include "tests/support/sizing_fixture.h"

#define CLIENT (trial.subject.user.client)
#define POOL (trial.subject.user.pool)
#define HELD (trial.subject.slots)

static struct child *waiter;
static poold_pending *pending;
static poold_template *template;

/* A call takes its fast path only from a line that has called before. So these functions also serve
 * as `prepare`. */

static void acquire_within(int timeout_ms)
{
    trial.subject.count = subject_succeeds(poold_acquire(POOL, HELD, timeout_ms));
}

static void acquire(void)
{
    acquire_within(0);
}

static void try_acquire(void)
{
    trial.subject.count = subject_succeeds(poold_try_acquire(POOL, HELD));
}

static void release(void)
{
    if (trial.subject.count)
        subject_succeeds(poold_release(CLIENT, HELD[--trial.subject.count].handle));
}

static void acquire_batch(void)
{
    trial.subject.count =
        subject_succeeds(poold_acquire_many(POOL, HELD, SCENARIO_BATCH, 0)) ? SCENARIO_BATCH : 0;
}

static void release_batch(void)
{
    subject_succeeds(poold_release_many(CLIENT, HELD, trial.subject.count));
    trial.subject.count = 0;
}

static void cycle(void)
{
    acquire();
    release();
}

static void cycle_by_trying(void)
{
    try_acquire();
    release();
}

static void cycle_batch(void)
{
    acquire_batch();
    release_batch();
}

static void cycle_and_acquire(void)
{
    cycle();
    acquire();
}

static void cycle_and_acquire_batch(void)
{
    cycle_batch();
    acquire_batch();
}

/* Has another client release the subject's slots, so that the subject has no hints and must
 * search. */
static void pass_to_another(void)
{
    poold_client *other = daemon_connect(trial.daemon, "other");
    for (size_t i = 0; i < trial.subject.count; i++) {
        poold_handle ticket = 0;
        assert_ok(poold_offer_slot(CLIENT, &HELD[i], &ticket));
        assert_ok(poold_claim(other, ticket, &HELD[i]));
        assert_ok(poold_release(other, HELD[i].handle));
    }
    trial.subject.count = 0;
    poold_disconnect(other);
}

static void acquire_and_pass(void)
{
    acquire();
    pass_to_another();
}

static void acquire_batch_and_pass(void)
{
    acquire_batch();
    pass_to_another();
}

static void fill_pool(void)
{
    rival_take_up_to(trial.slots);
}

/* A search has to clear the markers of full groups on its way to the one free slot. */
static void free_only_the_last(void)
{
    fill_pool();
    rival_release_down_to(trial.rival.count - 1);
}

static void free_too_few(void)
{
    fill_pool();
    rival_release_down_to(SCENARIO_SLOTS - SCENARIO_BATCH + 1);
}

static void acquire_batch_in_vain(void)
{
    int error = poold_acquire_many(POOL, HELD, SCENARIO_BATCH, 0);
    if (error != POOLD_E_EXHAUSTED && subject_succeeds(error))
        trial.subject.count = SCENARIO_BATCH;
}

/* Makes the subject's slot one that a search finds only through the markers. */
static void fill_half(void)
{
    rival_take_up_to(trial.slots / 2);
}

/* The failed acquire clears the markers, which the subject's release then has to set. */
static void fill_the_rest(void)
{
    rival_take_up_to(trial.slots - 1);
    assert_none_free(trial.rival.user);
}

static void release_later(void)
{
    subject_succeeds(poold_release_after(CLIENT, HELD[--trial.subject.count].handle, 1));
}

static void release_all(void)
{
    subject_succeeds(poold_release_all(CLIENT, POOL, NULL));
    trial.subject.count = 0;
}

static void renew_and_keep(void)
{
    subject_succeeds(poold_renew(CLIENT, HELD->handle, HOUR_MS / 2));
    subject_succeeds(poold_keep(CLIENT, HELD->handle));
}

static void open_template(void)
{
    template = frames_template(CLIENT, "greeting", "hello");
}

static void cycle_template(void)
{
    trial.subject.count = subject_succeeds(poold_acquire_template(template, HELD, NULL));
    release();
}

static void remove_template(void)
{
    assert_ok(poold_template_remove(trial.rival.user.client, "greeting"));
}

static void cycle_assembly(void)
{
    poold_source sources[SCENARIO_BATCH] = {{.pool = POOL}, {.pool = POOL}, {.pool = POOL}};
    trial.subject.count =
        subject_succeeds(poold_acquire_assembly(CLIENT, sources, SCENARIO_BATCH, HELD, NULL));
    release();
}

static void wait_for_a_slot(void)
{
    acquire_within(AWAIT_MS);
}

static void release_one(void)
{
    rival_release_down_to(trial.rival.count - 1);
}

static void serve_another_waiter(void)
{
    rival_take_the_rest();
    waiter = sizing_waiter(trial.daemon, "frames", 0);
    release_one();
    child_join(waiter);
}

static void start_sleeper(void)
{
    fill_the_rest();
    waiter = sizing_waiter(trial.daemon, "frames", 0);
}

static void join_sleeper(void)
{
    if (waiter->pid)
        child_join(waiter);
}

static void serve_sleeper(void)
{
    release_one();
    join_sleeper();
}

static void start_pending(void)
{
    fill_the_rest();
    assert_ok(poold_acquire_start(trial.rival.user.pool, 1, NULL, &pending));
    AWAIT(frames_stat(trial.daemon, "waiters") == 1);
}

static void finish_pending(void)
{
    poold_slot slot;
    int error = 0;
    if (!pending)
        return;
    AWAIT((error = poold_pending_finish(pending, &slot)) != POOLD_E_PENDING);
    pending = NULL;
    assert_ok(error);
    assert_ok(poold_release(trial.rival.user.client, slot.handle));
}

static void serve_pending(void)
{
    release_one();
    finish_pending();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"first acquire", NULL, acquire, .most_in_use = 1},
        {"hinted acquire", cycle, acquire, .most_in_use = 1},
        {"hinted try_acquire", cycle_by_trying, try_acquire, .most_in_use = 1},
        {"acquire of a returned slot", acquire_and_pass, acquire, .most_in_use = 1},
        {"acquire by a search", NULL, acquire, .most_in_use = 1, .slots = 130,
         .before_run = free_only_the_last},
        {"first release", acquire, release, .most_in_use = 1},
        {"fast release", cycle_and_acquire, release, .most_in_use = 1},
        {"release into a full pool", cycle_and_acquire, release, .most_in_use = 1, .slots = 130,
         .set_up = fill_half, .before_run = fill_the_rest},
        {"delayed release", acquire, release_later, .most_in_use = 1},
        {"release of all", acquire_batch, release_all, .most_in_use = SCENARIO_BATCH},
        {"first batch", NULL, acquire_batch, .most_in_use = SCENARIO_BATCH},
        {"hinted batch", cycle_batch, acquire_batch, .most_in_use = SCENARIO_BATCH},
        {"batch of returned slots", acquire_batch_and_pass, acquire_batch,
         .most_in_use = SCENARIO_BATCH},
        {"batch that is put back", NULL, acquire_batch_in_vain, .most_in_use = SCENARIO_BATCH,
         .before_run = free_too_few},
        {"batch release", cycle_and_acquire_batch, release_batch, .most_in_use = SCENARIO_BATCH},
        {"strict cycle", cycle, cycle, .most_in_use = 1, "audit=strict"},
        {"fifo cycle with a quota", cycle, cycle, .most_in_use = 1, "order=fifo",
         "per_client_max=9"},
        {"acquire with a reset", NULL, acquire, .most_in_use = 1, "reset=zero"},
        {"release into quarantine", acquire, release, .most_in_use = 1, "quarantine=1ms"},
        {"cycle with a lifetime", NULL, cycle, .most_in_use = 1, "ttl=1h"},
        {"renew and keep", acquire, renew_and_keep, .most_in_use = 1, "ttl=1h"},
        {"template cycle", open_template, cycle_template, .most_in_use = 1,
         .verify = remove_template},
        {"assembly cycle", cycle_assembly, cycle_assembly, .most_in_use = SCENARIO_BATCH},
        {"brokered cycle", cycle, cycle, .most_in_use = 1, "mode=brokered"},
        {"wait", NULL, wait_for_a_slot, .most_in_use = 1, .before_run = fill_pool,
         .on_sleep = release_one, .while_halted = serve_another_waiter},
        {"wake of a sleeper", cycle_and_acquire, release, .most_in_use = 1,
         .before_run = start_sleeper, .while_halted = serve_sleeper, .verify = join_sleeper},
        {"wake of the daemon", cycle_and_acquire, release, .most_in_use = 1,
         .before_run = start_pending, .while_halted = serve_pending, .verify = finish_pending},
    };
    return client_harness_main(scenarios, COUNT_OF(scenarios), argc, argv);
}
