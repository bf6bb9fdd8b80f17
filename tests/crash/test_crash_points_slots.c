/* A client is halted anywhere in an acquire, a release or a wait: see step_scene.h. */
#include "tests/crash/support/client_harness.h"
#include "tests/support/sizing_fixture.h"

#define CLIENT (trial.victim.user.client)
#define POOL (trial.victim.user.pool)
#define HELD (trial.victim.slots)

static struct child *waiter;
static poold_pending *pending;
static poold_template *template;

/* A call takes its fast path only from a line that has called before, so these also rehearse. */

static void acquire_within(int timeout_ms)
{
    trial.victim.count = victim_succeeds(poold_acquire(POOL, HELD, timeout_ms));
}

static void acquire(void)
{
    acquire_within(0);
}

static void try_acquire(void)
{
    trial.victim.count = victim_succeeds(poold_try_acquire(POOL, HELD));
}

static void release(void)
{
    if (trial.victim.count)
        victim_succeeds(poold_release(CLIENT, HELD[--trial.victim.count].handle));
}

static void acquire_batch(void)
{
    trial.victim.count =
        victim_succeeds(poold_acquire_many(POOL, HELD, STEP_BATCH, 0)) ? STEP_BATCH : 0;
}

static void release_batch(void)
{
    victim_succeeds(poold_release_many(CLIENT, HELD, trial.victim.count));
    trial.victim.count = 0;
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

/* The victim is left without hints, and has to search. */
static void pass_to_another(void)
{
    poold_client *other = daemon_connect(trial.daemon, "other");
    for (size_t i = 0; i < trial.victim.count; i++) {
        poold_handle ticket = 0;
        assert_ok(poold_offer_slot(CLIENT, &HELD[i], &ticket));
        assert_ok(poold_claim(other, ticket, &HELD[i]));
        assert_ok(poold_release(other, HELD[i].handle));
    }
    trial.victim.count = 0;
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
    rival_release_down_to(STEP_SLOTS - STEP_BATCH + 1);
}

static void acquire_batch_in_vain(void)
{
    int error = poold_acquire_many(POOL, HELD, STEP_BATCH, 0);
    if (error != POOLD_E_EXHAUSTED && victim_succeeds(error))
        trial.victim.count = STEP_BATCH;
}

/* Puts the victim's slot where only the markers lead a search. */
static void fill_half(void)
{
    rival_take_up_to(trial.slots / 2);
}

/* The victim's release has to set the markers that this clears. */
static void fill_the_rest(void)
{
    rival_take_up_to(trial.slots - 1);
    assert_none_free(trial.rival.user);
}

static void release_later(void)
{
    victim_succeeds(poold_release_after(CLIENT, HELD[--trial.victim.count].handle, 1));
}

static void release_all(void)
{
    victim_succeeds(poold_release_all(CLIENT, POOL, NULL));
    trial.victim.count = 0;
}

static void renew_and_keep(void)
{
    victim_succeeds(poold_renew(CLIENT, HELD->handle, HOUR_MS / 2));
    victim_succeeds(poold_keep(CLIENT, HELD->handle));
}

static void open_template(void)
{
    template = life_template(CLIENT, "greeting", "hello");
}

static void cycle_template(void)
{
    trial.victim.count = victim_succeeds(poold_acquire_template(template, HELD, NULL));
    release();
}

static void remove_template(void)
{
    assert_ok(poold_template_remove(trial.rival.user.client, "greeting"));
}

static void cycle_assembly(void)
{
    poold_source sources[STEP_BATCH] = {{.pool = POOL}, {.pool = POOL}, {.pool = POOL}};
    trial.victim.count =
        victim_succeeds(poold_acquire_assembly(CLIENT, sources, STEP_BATCH, HELD, NULL));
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
    waiter = size_waiter(trial.daemon, "frames", 0);
    release_one();
    child_join(waiter);
}

static void start_sleeper(void)
{
    fill_the_rest();
    waiter = size_waiter(trial.daemon, "frames", 0);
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
    static const struct act acts[] = {
        {"first acquire", NULL, acquire, .reach = 1},
        {"hinted acquire", cycle, acquire, .reach = 1},
        {"hinted try_acquire", cycle_by_trying, try_acquire, .reach = 1},
        {"acquire of a returned slot", acquire_and_pass, acquire, .reach = 1},
        {"acquire by a search", NULL, acquire, .reach = 1, .slots = 130, .cue = free_only_the_last},
        {"first release", acquire, release, .reach = 1},
        {"fast release", cycle_and_acquire, release, .reach = 1},
        {"release into a full pool", cycle_and_acquire, release, .reach = 1, .slots = 130,
         .set = fill_half, .cue = fill_the_rest},
        {"delayed release", acquire, release_later, .reach = 1},
        {"release of all", acquire_batch, release_all, .reach = STEP_BATCH},
        {"first batch", NULL, acquire_batch, .reach = STEP_BATCH},
        {"hinted batch", cycle_batch, acquire_batch, .reach = STEP_BATCH},
        {"batch of returned slots", acquire_batch_and_pass, acquire_batch, .reach = STEP_BATCH},
        {"batch that is put back", NULL, acquire_batch_in_vain, .reach = STEP_BATCH,
         .cue = free_too_few},
        {"batch release", cycle_and_acquire_batch, release_batch, .reach = STEP_BATCH},
        {"strict cycle", cycle, cycle, .reach = 1, "audit=strict"},
        {"fifo cycle with a quota", cycle, cycle, .reach = 1, "order=fifo", "per_client_max=9"},
        {"acquire with a reset", NULL, acquire, .reach = 1, "reset=zero"},
        {"release into quarantine", acquire, release, .reach = 1, "quarantine=1ms"},
        {"cycle with a lifetime", NULL, cycle, .reach = 1, "ttl=1h"},
        {"renew and keep", acquire, renew_and_keep, .reach = 1, "ttl=1h"},
        {"template cycle", open_template, cycle_template, .reach = 1, .judge = remove_template},
        {"assembly cycle", cycle_assembly, cycle_assembly, .reach = STEP_BATCH},
        {"brokered cycle", cycle, cycle, .reach = 1, "mode=brokered"},
        {"wait", NULL, wait_for_a_slot, .reach = 1, .cue = fill_pool, .wake = release_one,
         .overtake = serve_another_waiter},
        {"wake of a sleeper", cycle_and_acquire, release, .reach = 1, .cue = start_sleeper,
         .overtake = serve_sleeper, .judge = join_sleeper},
        {"wake of the daemon", cycle_and_acquire, release, .reach = 1, .cue = start_pending,
         .overtake = serve_pending, .judge = finish_pending},
    };
    return steps_main(acts, COUNT_OF(acts), argc, argv);
}
