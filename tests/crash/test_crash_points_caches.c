/* A client is halted at each point of a call on its thread cache, or of an eviction of another's:
 * see client_harness.h. The rival's search for slots evicts the subject's cache at that point. */
#include <pthread.h>
#include <string.h>

#include "tests/crash/support/client_harness.h"
#include "tests/support/cache_helpers.h"

#define SUBJECT (trial.subject)
#define RIVAL (trial.rival)

/* A call takes its fast path only from a line that has called before, so `prepare` calls these. */

static void acquire(void)
{
    SUBJECT.count +=
        subject_succeeds(poold_acquire(SUBJECT.user.pool, &SUBJECT.slots[SUBJECT.count], 0));
}

static void release(void)
{
    if (SUBJECT.count)
        subject_succeeds(poold_release(SUBJECT.user.client, SUBJECT.slots[--SUBJECT.count].handle));
}

static void acquire_batch(void)
{
    if (subject_succeeds(poold_acquire_many(SUBJECT.user.pool, SUBJECT.slots, SCENARIO_BATCH, 0)))
        SUBJECT.count = SCENARIO_BATCH;
}

static void release_batch(void)
{
    subject_succeeds(poold_release_many(SUBJECT.user.client, SUBJECT.slots, SUBJECT.count));
    SUBJECT.count = 0;
}

static void release_later(void)
{
    subject_succeeds(
        poold_release_after(SUBJECT.user.client, SUBJECT.slots[--SUBJECT.count].handle, 1));
}

static void call_every_line(void)
{
    acquire_batch();
    release_batch();
    acquire();
    release();
}

static void fill(void)
{
    call_every_line();
    cache_fill(SUBJECT.user, SCENARIO_BATCH);
}

/* The rival must get every idle slot of the cache. */
static void fill_with_all(void)
{
    call_every_line();
    cache_fill(SUBJECT.user, trial.slots);
}

static void fill_one(void)
{
    call_every_line();
    cache_fill(SUBJECT.user, 1);
}

static void hold_one(void)
{
    fill_with_all();
    acquire();
}

static void hold_batch(void)
{
    fill_with_all();
    acquire_batch();
}

static void hold_one_from_the_ledger(void)
{
    call_every_line();
    acquire();
    cache_fill(SUBJECT.user, 2);
}

static void earn(void)
{
    call_every_line();
    acquire();
    poold_slot other = cache_earn(SUBJECT.user);
    assert_ok(poold_release_after(SUBJECT.user.client, other.handle, 0));
}

static void fill_and_close(void)
{
    fill();
    cache_close_gate(SUBJECT.user);
}

static void hold_one_and_close(void)
{
    fill();
    acquire();
    cache_close_gate(SUBJECT.user);
}

static void hold_batch_and_close(void)
{
    fill();
    acquire_batch();
    cache_close_gate(SUBJECT.user);
}

static void come_close_to_forming(void)
{
    fill_with_all();
    while (!cache_batch_is_due(SUBJECT.user)) {
        acquire_batch();
        release_batch();
    }
    acquire_batch();
}

static void form_and_acquire(void)
{
    release_batch();
    acquire_batch();
}

static bool had_whole; /* at the end of `prepare` */

static void form_whole(void)
{
    call_every_line();
    cache_fill_batch(SUBJECT.user, SUBJECT.slots, SCENARIO_BATCH);
    had_whole = true;
}

static bool holds_whole(void)
{
    return cache_batch_held(SUBJECT.user);
}

static bool has_idle_whole(void)
{
    return cache_batch_idle(SUBJECT.user);
}

static bool has_lost_whole(void)
{
    return had_whole && !holds_whole() && !has_idle_whole();
}

static void hold_whole(void)
{
    form_whole();
    acquire_batch();
    had_whole = holds_whole();
}

static void form_whole_and_close(void)
{
    form_whole();
    cache_close_gate(SUBJECT.user);
}

static void hold_whole_and_close(void)
{
    hold_whole();
    cache_close_gate(SUBJECT.user);
}

static void *hold_one_there(void *unused)
{
    fill();
    acquire();
    return unused;
}

static void hold_one_of_another_thread(void)
{
    pthread_t thread;
    call_every_line();
    require(pthread_create(&thread, NULL, hold_one_there, NULL) == 0);
    pthread_join(thread, NULL);
}

/* Leaves the rival holding a slot from its cache, which has `idle` more. */
static void rival_fill(size_t idle)
{
    /* A site's first call is a slow one. After a forced reclaim the rival hands its slots on. */
    for (int round = 0; round < 2; round++) {
        rival_release_down_to(0);
        cache_fill(RIVAL.user, idle + 1);
        if (trial.disruption != EVICTED_AND_RESUMED)
            rival_take_up_to(1);
    }
}

static void rival_fill_with_all(void)
{
    rival_fill(trial.slots - 1);
}

/* The evictor comes back to a cache that has opened again, with the same slots in it. */
static void rival_fill_again(void)
{
    rival_fill(trial.slots - 2);
}

/* Whatever the subject held was acquired in this file, and the slot's earlier issues elsewhere. */
static void leaks_have_no_wrong_line(void)
{
    json_t *leaks = report_events(trial.daemon, "leak");
    for (size_t i = 0; i < json_array_size(leaks); i++) {
        const char *site = json_string_value(value_find(json_array_get(leaks, i), "site"));
        if (site && strchr(site, ':'))
            assert_contains(site, "test_crash_points_caches.c:");
    }
}

#define OWNER(name, prepare, run, most)                                 \
    {                                                                   \
        name, prepare, run, .most_in_use = (most), .uses_caches = true, \
                            .verify = leaks_have_no_wrong_line          \
    }

#define WHOLE(name, prepare, run, path)                                              \
    {                                                                                \
        name, prepare, run, path, SCENARIO_BATCH, .uses_caches = true,               \
                                                  .verify = leaks_have_no_wrong_line \
    }

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        OWNER("cached acquire", fill_with_all, acquire, 1),
        OWNER("cached release", hold_one, release, 1),
        OWNER("cached batch", fill_with_all, acquire_batch, SCENARIO_BATCH),
        OWNER("cached batch release", hold_batch, release_batch, SCENARIO_BATCH),
        OWNER("batch that is partly cached", fill_one, acquire_batch, SCENARIO_BATCH),
        OWNER("admission", hold_one_from_the_ledger, release, 1),
        OWNER("opening", earn, release, 1),
        OWNER("acquire at a closed gate", fill_and_close, acquire, 1),
        OWNER("release at a closed gate", hold_one_and_close, release, 1),
        OWNER("batch at a closed gate", fill_and_close, acquire_batch, SCENARIO_BATCH),
        OWNER("batch release at a closed gate", hold_batch_and_close, release_batch,
              SCENARIO_BATCH),
        WHOLE("forming a whole batch", come_close_to_forming, form_and_acquire, holds_whole),
        WHOLE("whole batch", form_whole, acquire_batch, holds_whole),
        WHOLE("whole batch release", hold_whole, release_batch, has_idle_whole),
        WHOLE("whole batch at a closed gate", form_whole_and_close, acquire_batch, has_lost_whole),
        WHOLE("whole batch release at a closed gate", hold_whole_and_close, release_batch,
              has_lost_whole),
        WHOLE("release of one from a whole batch", hold_whole, release, has_lost_whole),
        OWNER("eviction by its own thread", hold_one, release_later, 1),
        OWNER("eviction by another thread", hold_one_of_another_thread, release, 1),
        {"eviction by an acquirer", call_every_line, acquire, .most_in_use = 1, .uses_caches = true,
         .before_run = rival_fill_with_all, .before_resume = rival_fill_again},
    };
    return client_harness_main(scenarios, COUNT_OF(scenarios), argc, argv);
}
