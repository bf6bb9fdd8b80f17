/* Tests acquiring and releasing, with threads on one ledger and no daemon. The suite also runs
 * under TSan, and on aarch64. */
#include <sched.h>
#include <string.h>

#include "proto/base/clock.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/markers.h"
#include "proto/ledger/release.h"
#include "proto/ledger/wake.h"
#include "tests/support/await.h"
#include "tests/unit/support/ledger_fixture.h"

#define THREADS 4
#define ROUNDS 5000
#define BATCH 5
#define THREE_LAYERS 4200 /* slots */

static void use_and_release(struct worker *worker, uint64_t handle)
{
    worker_write(worker, handle, handle);
    if (worker->uses % 512 == 0) /* so that the threads overlap even on one core */
        sched_yield();
    expect(worker_read(worker, handle) == handle);
    worker_release(worker, handle);
}

static void churn(struct worker *worker)
{
    for (int round = 0; round < ROUNDS; round++)
        use_and_release(worker, worker_acquire(worker));
}

static void a_slot_has_one_holder(void **state)
{
    uint32_t features = 0;
    if (strcmp(*state, "strict") == 0)
        features = FEATURE_STRICT;
    else if (strcmp(*state, "fifo") == 0)
        features = FEATURE_FIFO | FEATURE_COUNTED;
    struct ledger_fixture *fixture = fixture_new(THREADS - 1, features);
    fixture_run(fixture, THREADS, churn);
    assert_int_equal(fixture_generations(fixture), THREADS * ROUNDS);
    assert_int_equal(fixture->findings, 0);
    fixture_drain(fixture);
}

static void churn_batches(struct worker *worker)
{
    for (int round = 0; round < ROUNDS / BATCH; round++) {
        uint64_t handles[BATCH] = {0};
        while (
            !slots_take(&worker->context, (struct handle_array){handles, sizeof *handles, BATCH})) {
            for (int i = 0; i < BATCH; i++)
                expect(handles[i] == 0);
            sched_yield();
        }
        for (int i = 0; i < BATCH; i++)
            use_and_release(worker, handles[i]);
    }
}

static void a_batch_is_all_or_none(void **state)
{
    (void)state;
    struct ledger_fixture *fixture = fixture_new(3 * BATCH - 1, 0);
    fixture_run(fixture, THREADS, churn_batches);
    assert_int_equal(fixture_generations(fixture),
                     THREADS * ROUNDS); /* what was put back was not issued */
    fixture_drain(fixture);
}

/* The first workers each release one slot and take it again, while the rest search. */
static void release_or_search(struct worker *worker)
{
    const struct ledger *ledger = &worker->fixture->ledger;
    static const uint32_t indexes[] = {0, 1, THREE_LAYERS - 1};
    if (worker->number >= COUNT_OF(indexes)) {
        for (uint32_t from = 0; worker->fixture->finished < COUNT_OF(indexes); from ^= 16)
            markers_find(ledger, from, worker->context.token);
        return;
    }
    uint32_t index = indexes[worker->number];
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t handle = slot_take_at(&worker->context, index);
        expect(handle);
        markers_find(ledger, 0, worker->context.token);
        worker_release(worker, handle);
        expect(markers_find(ledger, index, worker->context.token) == index);
    }
}

static struct ledger_fixture *fixture_with_all_held(uint32_t slots)
{
    struct ledger_fixture *fixture = fixture_new(slots, 0);
    for (uint32_t index = 0; index < slots; index++)
        assert_true(slot_take(&fixture->workers[0].context));
    return fixture;
}

static void release_index(struct ledger_fixture *fixture, uint32_t index)
{
    worker_release(&fixture->workers[0],
                   handle_make(&fixture->ledger, index, ledger_word(&fixture->ledger, index)));
}

static void no_search_hides_a_released_slot(void **state)
{
    (void)state;
    struct ledger_fixture *fixture = fixture_with_all_held(THREE_LAYERS);
    assert_int_equal(fixture->ledger.layers, 3);
    release_index(fixture, 0);
    release_index(fixture, 1);
    release_index(fixture, THREE_LAYERS - 1);
    fixture_run(fixture, FIXTURE_WORKERS, release_or_search);
    for (uint32_t index = 2; index < THREE_LAYERS - 1; index++)
        release_index(fixture, index);
    fixture_drain(fixture);
}

/* A searcher has seen no free slot, and is about to clear the marker. A client then frees a slot,
 * is killed before it marks it, and is reclaimed. */
static void a_repair_outlasts_a_search_that_began_before_it(void **state)
{
    (void)state;
    struct ledger_fixture *fixture = fixture_with_all_held(1);
    const struct ledger *ledger = &fixture->ledger;
    uint64_t searcher = fixture->workers[1].context.token, held = ledger_word(ledger, 0);
    ledger->markers[0][0] = searcher;
    assert_true(record_free(&ledger->records[0], held, word_with(held, OWNER_NONE, SLOT_FREE), 1));

    markers_repair(ledger, 0, marker_token(OWNER_DAEMON, 0));
    atomic_compare_exchange_strong(&ledger->markers[0][0], &searcher, MARKER_CLEAR);
    fixture_drain(fixture);
}

/* These sleeps have no short time limit, since that would hide a lost wake-up. */
static void wait_for_turns(struct worker *worker)
{
    const struct ledger *ledger = &worker->fixture->ledger;
    for (int round = 0; round < ROUNDS;) {
        uint32_t ticket = wake_arm(ledger, WANTED_BY_CLIENT);
        uint64_t handle = slot_take(&worker->context);
        int64_t deadline = deadline_after(AWAIT_MS);
        while (!handle && ledger->header->wake_sequence == ticket) {
            expect(deadline_left(deadline) > 0);
            futex_sleep(&ledger->header->wake_sequence, ticket, AWAIT_MS);
        }
        if (handle) {
            use_and_release(worker, handle);
            round++;
        }
    }
}

static void every_release_wakes_the_waiters(void **state)
{
    (void)state;
    struct ledger_fixture *fixture = fixture_new(1, 0);
    fixture_run(fixture, THREADS, wait_for_turns);
    assert_int_equal(fixture_generations(fixture), THREADS * ROUNDS);
    fixture_drain(fixture);
}

static void release_every_handle(struct worker *worker)
{
    const uint64_t *handles = worker->fixture->shared;
    worker->context.owner = 1; /* they are threads of one client */
    for (int i = 0; i < THREE_LAYERS; i++) {
        int error = slot_release(&worker->context, handles[i], NO_DELAY);
        expect(error == 0 || error == E_DOUBLE_RELEASE);
    }
}

static void one_of_racing_releases_wins(void **state)
{
    struct ledger_fixture *fixture =
        fixture_new(THREE_LAYERS, strcmp(*state, "strict") ? 0 : FEATURE_STRICT);
    uint64_t *handles = fixture->shared = fixture_memory(THREE_LAYERS * sizeof *handles);
    for (int i = 0; i < THREE_LAYERS; i++)
        handles[i] = worker_acquire(&fixture->workers[0]);
    fixture_run(fixture, THREADS, release_every_handle);
    assert_int_equal(fixture->findings, (THREADS - 1) * THREE_LAYERS);
    fixture_drain(fixture);
}

/* A trim takes a slot's bytes away, as a holder's write would change them. */
static void trim_and_grow(struct worker *worker)
{
    const struct ledger *ledger = &worker->fixture->ledger;
    do {
        for (uint32_t index = ledger->geometry.reserve; index-- > 0;)
            if (slot_deactivate(ledger, index, ledger_word(ledger, index)))
                worker_write(worker, handle_make(ledger, index, 0), 0);
        for (uint32_t index = 0; index < ledger->geometry.reserve; index++)
            if (word_state(ledger_word(ledger, index)) == SLOT_ABSENT)
                slot_activate(ledger, index, worker->context.token);
    } while (worker->fixture->finished < THREADS - 1 || !worker->uses);
}

static void churn_or_resize(struct worker *worker)
{
    (worker->number ? churn : trim_and_grow)(worker);
}

static void a_trim_takes_no_held_slot(void **state)
{
    (void)state;
    struct ledger_fixture *fixture = fixture_new(20, 0);
    fixture_run(fixture, THREADS, churn_or_resize);
    assert_int_equal(fixture_generations(fixture), (THREADS - 1) * ROUNDS);
    fixture_drain(fixture);
}

static void revoke_what_is_held(struct worker *worker)
{
    const struct ledger *ledger = &worker->fixture->ledger;
    _Atomic int *unnoticed = worker->fixture->shared;
    worker->context.site = REASON_EXPIRED;
    for (uint32_t turn = 0; worker->fixture->finished < THREADS - 1; turn++) {
        uint32_t index = turn % ledger->geometry.reserve;
        uint64_t word = ledger_word(ledger, index);
        if (word_state(word) == SLOT_HELD && slot_revoke(&worker->context, index, word))
            ++*unnoticed;
    }
}

static void churn_while_revoked(struct worker *worker)
{
    _Atomic int *unnoticed = worker->fixture->shared;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t handle = worker_acquire(worker), word = 0;
        worker_write(worker, handle, handle);
        while (round % 1000 == 0 && slot_verify(&worker->context, handle, &word) == 0)
            sched_yield();
        expect(worker_read(worker, handle) == handle);
        int error = slot_release(&worker->context, handle, NO_DELAY);
        expect(error == 0 || error == E_REVOKED);
        if (error)
            --*unnoticed;
    }
}

static void churn_or_revoke(struct worker *worker)
{
    (worker->number ? churn_while_revoked : revoke_what_is_held)(worker);
}

static void a_revoked_slot_stays_until_its_holder_notices(void **state)
{
    (void)state;
    struct ledger_fixture *fixture = fixture_new(THREADS - 1, 0);
    _Atomic int *unnoticed = fixture->shared = fixture_memory(sizeof *unnoticed);
    fixture_run(fixture, THREADS, churn_or_revoke);
    assert_int_equal(*unnoticed, 0);
    assert_int_equal(fixture->findings, 0);
    fixture_drain(fixture);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(a_slot_has_one_holder, "plain"),
        TEST_WITH(a_slot_has_one_holder, "strict"),
        TEST_WITH(a_slot_has_one_holder, "fifo"),
        TEST(a_batch_is_all_or_none),
        TEST(no_search_hides_a_released_slot),
        TEST(a_repair_outlasts_a_search_that_began_before_it),
        TEST(every_release_wakes_the_waiters),
        TEST_WITH(one_of_racing_releases_wins, "plain"),
        TEST_WITH(one_of_racing_releases_wins, "strict"),
        TEST(a_trim_takes_no_held_slot),
        TEST(a_revoked_slot_stays_until_its_holder_notices),
    };
    return RUN_TESTS(tests, argc, argv);
}
