/* Both ends of a circuit and a thread with a cache share a pool at full speed: a stream and single
 * slots, or a two-way circuit and a batch. At random moments they and the daemon are killed or
 * stopped, or a report or an acquirer evicts them. Each round first waits until the circuit and the
 * cache are in use again. POOLD_TORTURE makes it 600 rounds.
 */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/cache_helpers.h"
#include "tests/support/circuit_helpers.h"
#include "tests/support/stage.h"
#include <poolclient_inline.h>

#define SLOTS 400
#define BATCH 3
#define IN_FLIGHT 48 /* on the two-way circuit */

enum role {
    SENDER,
    RECEIVER,
    CYCLER,
    ROLES
};

/* These count the messages that one role sends. */
struct flow {
    _Atomic uint64_t begun, arrived; /* the numbers of the last that have */
    _Atomic uint64_t missing;
};

static struct shared {
    struct channel_fixture fixture;
    atomic_bool is_over;
    struct flow flows[2];
    _Atomic uint64_t kills;      /* of the circuit's ends, each of which may lose a message */
    _Atomic uint64_t hot[ROLES]; /* steps that were taken on a circuit, or in a cache */
} * shared;

static const char *const sends_on[] = {"line", "back"};

static void note_arrival(struct flow *flow, const poold_slot *slot)
{
    uint64_t number = number_read(slot);
    assert_true(number > flow->arrived);
    flow->missing += number - atomic_exchange(&flow->arrived, number) - 1;
}

static void keep_sending(struct child *parent, void *unused)
{
    (void)parent;
    (void)unused;
    struct endpoint end = sender_open(shared->fixture, NULL);
    const _Atomic uint64_t *circuit = circuit_word("line");
    while (!shared->is_over) {
        poold_slot slot;
        int error = 0;
        assert_ok(poold_acquire(end.user.pool, &slot, AWAIT_MS));
        number_write(&slot, ++shared->flows[SENDER].begun);
        while ((error = poold_send_slot(end.channel, &slot, 0)) == POOLD_E_TIMEOUT)
            sched_yield();
        assert_ok(error);
        shared->hot[SENDER] += *circuit != 0;
    }
    endpoint_close(&end);
}

static void keep_receiving(struct child *parent, void *unused)
{
    (void)unused;
    struct endpoint end = receiver_open(shared->fixture, NULL);
    for (bool is_last = false;; sched_yield()) {
        poold_slot slot;
        int error = 0;
        while (!(error = endpoint_recv(&end, &slot, 0))) {
            note_arrival(&shared->flows[SENDER], &slot);
            endpoint_release(&end, &slot);
            shared->hot[RECEIVER] += poold_thread_of_(end.user.pool)->circuit.receiving.way != NULL;
        }
        assert_error(error, POOLD_E_TIMEOUT);
        if (is_last)
            break;
        is_last = is_readable(parent->in);
    }
    endpoint_close(&end);
}

static void number_and_verify(poold_slot *slots, uint64_t round)
{
    for (size_t i = 0; i < BATCH; i++)
        number_write(&slots[i], round + i);
    for (size_t i = 0; i < BATCH; i++)
        assert_int_equal(number_read(&slots[i]), round + i);
}

static void keep_cycling(struct child *parent, void *unused)
{
    (void)parent;
    (void)unused;
    struct user user = frames_open(shared->fixture.daemon, "cycler");
    for (uint64_t round = 0; !shared->is_over; round++) {
        poold_slot slots[BATCH];
        assert_ok(poold_acquire(user.pool, slots, AWAIT_MS));
        assert_ok(poold_acquire_many(user.pool, slots + 1, BATCH - 1, AWAIT_MS));
        number_and_verify(slots, round);
        assert_ok(poold_release_many(user.client, slots + 1, BATCH - 1));
        assert_ok(poold_release(user.client, slots[0].handle));
        shared->hot[CYCLER] += poold_thread_of_(user.pool)->cache.head != NULL;
        if (round % 1024 == 0)
            sched_yield();
    }
    poold_disconnect(user.client);
}

static int64_t count_in_flight(void)
{
    const struct flow *flows = shared->flows;
    return (int64_t)(flows[0].begun - flows[0].arrived + flows[1].begun - flows[1].arrived);
}

static void keep_answering(struct child *parent, void *argument)
{
    enum role role = *(const enum role *)argument;
    struct flow *flow = &shared->flows[role];
    struct stage stage =
        stage_open(frames_open(shared->fixture.daemon, "stage"), sends_on[!role], sends_on[role]);
    const _Atomic uint64_t *circuit = circuit_word(sends_on[role]);
    size_t owed =
        flow->begun ? count_in_flight() < IN_FLIGHT : IN_FLIGHT / 2; /* a kill may cost one */
    for (bool is_last = false, has_stopped = false;; sched_yield()) {
        int error = 0;
        do {
            for (; owed && !shared->is_over; owed--) {
                assert_ok(poold_acquire(stage.user.pool, &stage.slot, AWAIT_MS));
                number_write(&stage.slot, ++flow->begun);
                assert_ok(stage_call(&stage, STAGE_SEND));
                shared->hot[role] += *circuit && circuit_is_two_way(stage.user.pool);
            }
            if (!(error = stage_call(&stage, STAGE_RECEIVE))) {
                note_arrival(&shared->flows[!role], &stage.slot);
                stage_refuse_one_way(&stage);
                stage_step(&stage, STAGE_RELEASE);
                owed = 1;
            }
        } while (!error);
        assert_error(error, POOLD_E_TIMEOUT);
        if (is_last)
            break;
        if (shared->is_over && !has_stopped)
            child_post(parent, has_stopped = true);
        is_last = is_readable(parent->in);
    }
    poold_disconnect(stage.user.client);
}

static void keep_cycling_a_batch(struct child *parent, void *unused)
{
    (void)parent;
    (void)unused;
    struct user user = frames_open(shared->fixture.daemon, "cycler");
    for (uint64_t round = 0; !shared->is_over; round++) {
        poold_slot slots[BATCH];
        assert_ok(poold_acquire_many(user.pool, slots, BATCH, AWAIT_MS));
        number_and_verify(slots, round);
        shared->hot[CYCLER] += cache_batch_held(user);
        assert_ok(poold_release_many(user.client, slots, BATCH));
        if (round % 1024 == 0)
            sched_yield();
    }
    poold_disconnect(user.client);
}

static bool is_two_way;

static struct child *start(enum role role)
{
    static child_fn *const bodies[][ROLES] = {
        {keep_sending, keep_receiving, keep_cycling},
        {keep_answering, keep_answering, keep_cycling_a_batch}};
    return child_start(bodies[is_two_way][role], &role);
}

/* Whoever receives goes on until nothing more can be sent. */
static void finish(struct child **processes)
{
    shared->is_over = true;
    child_join(processes[CYCLER]);
    if (is_two_way) {
        child_take(processes[SENDER]);
        child_take(processes[RECEIVER]);
        child_post(processes[SENDER], 0);
    }
    child_join(processes[SENDER]);
    child_post(processes[RECEIVER], 0);
    child_join(processes[RECEIVER]);
}

static bool has_passed(const struct child *process, enum role role, uint64_t steps)
{
    siginfo_t end = {0};
    waitid(P_PID, (id_t)process->pid, &end, WEXITED | WNOHANG | WNOWAIT);
    if (end.si_pid)
        FAIL("process %d has failed", role);
    return shared->hot[role] > steps;
}

/* No more than the queue's depth can be in use, besides what the processes have in their hands. */
static void take_the_idle(struct user user)
{
    poold_slot slots[SLOTS / 2];
    assert_ok(poold_acquire_many(user.pool, slots, COUNT_OF(slots), AWAIT_MS));
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        number_write(&slots[i], 0);
    assert_ok(poold_release_many(user.client, slots, COUNT_OF(slots)));
}

static void disturb(struct child **processes, struct user rival, unsigned round)
{
    enum role role = round % ROLES;
    switch (round / ROLES % 4) {
    case 0:
        shared->kills += role != CYCLER;
        child_kill(processes[role]);
        processes[role] = start(role);
        break;
    case 1:
        child_pause(processes[role]);
        take_the_idle(rival);
        assert_ledgers_sound(shared->fixture.daemon);
        child_resume(processes[role]);
        break;
    case 2:
        if (role == SENDER)
            daemon_restart(shared->fixture.daemon, SIGKILL);
        else
            assert_ledgers_sound(shared->fixture.daemon);
        break;
    default:
        take_the_idle(rival);
    }
}

static void kills_stops_and_evictions_at_full_speed_lose_nothing(void **shape)
{
    is_two_way = strcmp(*shape, "two ways") == 0;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED);
    struct daemon *daemon = daemon_start_supervised(
        "%s",
        frames_config("direct", SLOTS, "[channel line]\ndepth = 192\n[channel back]\ndepth = 192"));
    shared->fixture = (struct channel_fixture){daemon, "direct"};
    struct user rival = frames_open(daemon, "rival");
    struct child *processes[ROLES];
    for (enum role role = 0; role < ROLES; role++)
        processes[role] = start(role);
    for (unsigned round = 0; round < (getenv("POOLD_TORTURE") ? 600 : 4 * ROLES); round++) {
        for (enum role role = 0; role < ROLES; role++) {
            uint64_t steps = shared->hot[role];
            AWAIT(has_passed(processes[role], role, steps));
        }
        usleep((unsigned)random() % 1000);
        disturb(processes, rival, round);
    }
    finish(processes);
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(shared->flows[i].arrived, shared->flows[i].begun);
        assert_in_range(shared->flows[i].missing, 0, shared->kills);
    }
    for (const char *const *event =
             WORDS("double_release", "stale_release", "foreign_release", "invalid_release");
         *event; event++)
        assert_int_equal(report_count(daemon, *event), 0);
    poold_disconnect(rival.client);
    AWAIT(frames_stat(daemon, "in_use") == 0);
    assert_frames_drain(daemon, SLOTS);
    daemon_stop(daemon);
    munmap(shared, sizeof *shared);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(kills_stops_and_evictions_at_full_speed_lose_nothing, "one way"),
        TEST_WITH(kills_stops_and_evictions_at_full_speed_lose_nothing, "two ways"),
    };
    srandom((unsigned)getpid());
    return RUN_TESTS(tests, argc, argv);
}
