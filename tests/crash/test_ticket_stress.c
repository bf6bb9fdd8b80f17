/* Clients are killed and stopped at random while they offer, claim and share checksummed slots. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/ticket_helpers.h"

#define WORKERS 4
#define SLOTS 24
#define MAILBOXES 16
#define ROUNDS 60

/* Tickets are passed through these mailboxes. Reading one does not empty it, so claims race. */
struct shared {
    const struct daemon *daemon;
    _Atomic uint64_t mailboxes[MAILBOXES];
    _Atomic uint64_t claims, seed;
    atomic_bool ending;
};

struct worker {
    struct shared *shared;
    struct user user;
    unsigned seed;
};

static unsigned pick(struct worker *worker, unsigned choices)
{
    return (unsigned)rand_r(&worker->seed) % choices;
}

/* The length and every byte are computed from the tag. */
static void stamp(struct worker *worker, poold_slot *slot)
{
    slot->tag = (uint64_t)pick(worker, RAND_MAX) << 32 | pick(worker, RAND_MAX);
    slot->size = 1 + slot->tag % FRAME_SIZE;
    memset(slot->data, (int)(slot->tag % 251), slot->size);
}

static void verify(const poold_slot *slot)
{
    assert_int_equal(slot->size, 1 + slot->tag % FRAME_SIZE);
    assert_filled(slot, (int)(slot->tag % 251));
}

static bool try_claim(struct worker *worker, poold_handle ticket, poold_slot *slot)
{
    int error = ticket ? poold_claim(worker->user.client, ticket, slot) : POOLD_E_STALE;
    if (error == POOLD_E_STALE || error == POOLD_E_REVOKED)
        return false;
    assert_ok(error);
    verify(slot);
    worker->shared->claims++;
    return true;
}

static void post(struct worker *worker, poold_handle ticket)
{
    poold_slot slot;
    ticket = atomic_exchange(&worker->shared->mailboxes[pick(worker, MAILBOXES)], ticket);
    if (try_claim(worker, ticket, &slot))
        assert_ok(poold_release(worker->user.client, slot.handle));
}

static bool obtain(struct worker *worker, poold_slot *slot)
{
    if (pick(worker, 4))
        return try_claim(worker, worker->shared->mailboxes[pick(worker, MAILBOXES)], slot);
    int error = poold_try_acquire(worker->user.pool, slot);
    if (error == POOLD_E_EXHAUSTED)
        return false;
    assert_ok(error);
    stamp(worker, slot);
    return true;
}

static void pass_on(struct worker *worker, poold_slot *slot)
{
    poold_client *client = worker->user.client;
    poold_handle tickets[3];
    if (!poold_is_shared(client, slot->handle))
        stamp(worker, slot);
    if (pick(worker, 2)) {
        assert_ok(poold_offer_slot(client, slot, tickets));
        post(worker, tickets[0]);
        return;
    }
    size_t count = pick(worker, 2) ? 0 : 1 + pick(worker, COUNT_OF(tickets));
    int error = count ? poold_share(client, slot, tickets, count) : 0;
    assert_ok(error == POOLD_E_EXHAUSTED ? 0 : error);
    for (size_t i = 0; !error && i < count; i++)
        post(worker, tickets[i]);
    verify(slot);
    assert_ok(poold_release(client, slot->handle));
}

static void work(struct child *parent, void *context)
{
    struct shared *shared = context;
    struct worker worker = {shared, frames_open(shared->daemon, "worker"),
                            (unsigned)shared->seed++};
    child_post(parent, 0);
    for (poold_slot slot; !shared->ending;)
        if (obtain(&worker, &slot))
            pass_on(&worker, &slot);
    poold_disconnect(worker.user.client);
}

static struct child *start_worker(struct shared *shared)
{
    struct child *worker = child_start(work, shared);
    child_take(worker);
    return worker;
}

static void await_progress(struct shared *shared)
{
    uint64_t before = shared->claims;
    AWAIT(shared->claims > before + 20);
}

static void disturb(struct shared *shared, struct child *workers[WORKERS], unsigned *seed)
{
    int stopped = rand_r(seed) % WORKERS, killed = rand_r(seed) % WORKERS;
    child_pause(workers[stopped]);
    await_progress(shared);
    child_kill(workers[killed]);
    workers[killed] = start_worker(shared);
    if (stopped != killed)
        child_resume(workers[stopped]);
}

static void stress(const char *mode, const char *more)
{
    struct shared *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED);
    struct daemon *daemon = frames_start(mode, SLOTS, more);
    shared->daemon = daemon;
    unsigned seed = (unsigned)getpid();
    shared->seed = seed;
    struct child *workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        workers[i] = start_worker(shared);
    for (int round = 0; round < ROUNDS; round++) {
        disturb(shared, workers, &seed);
        if (round % 10 == 0)
            assert_ledgers_sound(daemon);
    }
    shared->ending = true;
    for (int i = 0; i < WORKERS; i++)
        child_join(workers[i]);
    munmap(shared, sizeof *shared);

    AWAIT(frames_stat(daemon, "in_use") == 0 && frames_stat(daemon, "references") == 0);
    assert_frames_drain(daemon, SLOTS);
    static const char *const misuses[] = {"double_release",  "stale_release",
                                          "foreign_release", "invalid_release",
                                          "overrun",         "write_after_release"};
    for (size_t i = 0; i < COUNT_OF(misuses); i++)
        assert_length_at(report_events(daemon, misuses[i]), "", 0);
    daemon_stop(daemon);
}

static void no_slot_is_lost_or_delivered_twice(void **mode)
{
    stress(*mode, "offer_ttl = 100ms");
}

static void no_slot_is_lost_when_claims_race_expiry_in_a_strict_pool(void **mode)
{
    stress(*mode, "offer_ttl = 1ms\naudit = strict");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(no_slot_is_lost_or_delivered_twice),
        TEST_BOTH_MODES(no_slot_is_lost_when_claims_race_expiry_in_a_strict_pool),
    };
    return RUN_TESTS(tests, argc, argv);
}
