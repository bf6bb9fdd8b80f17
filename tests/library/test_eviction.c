/* Evictions at awkward moments, and thread caches through forks, exits and closes. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/membarrier.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "proto/ledger/word.h"
#include "tests/support/cache_helpers.h"
#include "tests/support/pool_helpers.h"
#include <poolclient_inline.h>

#define SLOTS 8

static void a_client_can_evict_slots_that_were_added_since_it_opened(void **state)
{
    (void)state;
    struct daemon *daemon =
        daemon_start("[pool frames]\nslot_size = 64K\nslots = 1\nmax_slots = 8\ngrow_by = 7\n");
    struct user early = frames_open(daemon, "early"), hot = frames_open(daemon, "hot");
    poold_slot slots[SLOTS];
    cache_await_first_sweep(hot);
    cache_fill(hot, SLOTS);
    for (size_t i = 0; i < SLOTS; i++)
        slots[i] = frames_take(early, 'e');
    assert_ok(poold_release_many(early.client, slots, SLOTS));
    poold_disconnect(early.client);
    finish_all_free(daemon, hot.client);
}

static poold_slot take(struct user user)
{
    poold_slot slot;
    assert_ok(poold_acquire(user.pool, &slot, 0));
    return slot;
}

static void give(struct user user, poold_slot slot)
{
    assert_ok(poold_release(user.client, slot.handle));
}

static void an_acquire_that_meets_an_eviction_has_its_own_time(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "leak_after = never");
    struct user user = frames_open(daemon, "hot");
    give(user, take(user));
    cache_await_first_sweep(user);
    cache_fill(user, 1);
    uint32_t opened = cache_tick(user);
    AWAIT(cache_tick(user) - opened >= 6);
    int64_t before = now_ms();
    uint32_t tick = cache_tick(user);
    AWAIT(cache_tick(user) != tick); /* so the tick is no older than `before` */
    cache_close_gate(user);
    poold_slot slot = take(user);
    int64_t age = value_int(report_inspect(daemon, slot.handle), "age_ms");
    assert_in_range(age, 0, now_ms() - before + 200);
    give(user, slot);
    finish_all_free(daemon, user.client);
}

/* The pools with the lowest ids have the handles that are nearest to 0. */
static void a_slot_survives_an_eviction_as_its_handle_comes_round(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start("[pool a]\nslot_size = 8\nslots = 1\n"
                                         "[pool b]\nslot_size = 8\nslots = 1\n");
    struct user user = {.client = daemon_connect(daemon, "hot")};
    for (const char *const *name = WORDS("a", "b"); *name; name++) {
        for (uint64_t run = 0; run < 6; run++) {
            assert_ok(poold_open(user.client, *name, &user.pool));
            const struct poold_fast_ *fast = (const void *)user.pool;
            give(user, take(user));
            poold_slot slot = cache_earn(user);
            /* It is as if the slot had been issued so often that its handle is about to wrap. */
            uint64_t ahead =
                (fast->generation_unit - 1 - slot.handle) / fast->generation_unit - run % 3;
            poold_record_of_(fast, 0)->word += ahead * WORD_GENERATION_ONE;
            slot.handle += ahead * fast->generation_unit;
            give(user, slot);
            if (run >= 3)
                give(user, slot = take(user));
            assert_ledgers_sound(daemon);
            assert_error(poold_release(user.client, slot.handle), POOLD_E_DOUBLE_RELEASE);
            give(user, take(user));
            assert_ok(poold_close(user.pool));
        }
    }
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void refuse_barriers(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                  &(struct sock_fprog){COUNT_OF(filter), filter}) == 0);
}

struct errand {
    struct user user;
    size_t count;
    poold_slot slot;
};

static void *fill_and_take(void *argument)
{
    struct errand *errand = argument;
    give(errand->user, take(errand->user));
    cache_fill(errand->user, errand->count);
    errand->slot = take(errand->user);
    return NULL;
}

/* Has a thread put `count` slots into its cache, and exit. Returns one that it holds from there. */
static poold_slot take_on_a_thread(struct user user, size_t count)
{
    struct errand errand = {.user = user, .count = count};
    pthread_t thread;
    require(pthread_create(&thread, NULL, fill_and_take, &errand) == 0);
    pthread_join(thread, NULL);
    return errand.slot;
}

static void work_in_a_sandbox(struct child *parent, void *daemon)
{
    (void)parent;
    struct user user = frames_open(daemon, "sandboxed");
    poold_slot slots[SLOTS];
    frames_cycle(user);
    refuse_barriers();
    give(user, take_on_a_thread(user, SLOTS));
    slots[0] = take_on_a_thread(user, SLOTS);
    for (size_t i = 1; i < SLOTS; i++)
        assert_ok(poold_try_acquire(user.pool, &slots[i]));
    assert_ok(poold_release_many(user.client, slots, SLOTS));
    poold_disconnect(user.client);
}

static void a_client_that_is_refused_the_barrier_has_the_daemon_make_it(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    child_join(child_start(work_in_a_sandbox, daemon));
    assert_length_at(report_events(daemon, NULL), "", 0);
    assert_frames_drain(daemon, SLOTS);
    daemon_stop(daemon);
}

static void hold_one_and_linger(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "hot");
    cache_await_first_sweep(user);
    fill_and_take(&(struct errand){.user = user, .count = SLOTS});
    child_post(parent, 0);
    child_linger();
}

static void kill_a_client_in_a_sandbox(struct child *parent, void *unused)
{
    (void)parent;
    (void)unused;
    refuse_barriers();
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct child *hot = child_start(hold_one_and_linger, daemon);
    child_take(hot);
    child_kill(hot);
    AWAIT(report_count(daemon, "leak") == 1);
    assert_frames_drain(daemon, SLOTS);
    daemon_stop(daemon);
}

static void a_dead_clients_cache_is_reclaimed_without_a_barrier(void **state)
{
    (void)state;
    child_join(child_start(kill_a_client_in_a_sandbox, NULL));
}

static void a_cache_passes_whole_to_the_lanes_next_thread(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user user = frames_open(daemon, "hot");
    poold_slot slots[SLOTS];
    frames_cycle(user);
    for (size_t i = 0; i < SLOTS; i++) {
        slots[i] = take_on_a_thread(user, SLOTS - i);
        for (size_t j = 0; j < i; j++)
            assert_ptr_not_equal(slots[i].data, slots[j].data);
    }
    assert_int_equal(frames_stat(daemon, "in_use"), SLOTS);
    assert_ok(poold_release_many(user.client, slots, SLOTS));
    finish_all_free(daemon, user.client);
}

struct inheritance {
    const struct daemon *daemon;
    struct user user;
    poold_slot slot;
};

static void use_both_clients(struct child *parent, void *context)
{
    (void)parent;
    struct inheritance *from = context;
    poold_slot slot;
    assert_error(poold_acquire(from->user.pool, &slot, 0), POOLD_E_FORKED);
    assert_error(poold_acquire_many(from->user.pool, &slot, 1, 0), POOLD_E_FORKED);
    assert_error(poold_release(from->user.client, from->slot.handle), POOLD_E_FORKED);
    assert_error(poold_release_many(from->user.client, &from->slot, 1), POOLD_E_FORKED);
    struct user own = frames_open(from->daemon, "child");
    cache_fill(own, SLOTS - 1);
    poold_disconnect(own.client);
}

static void a_forked_child_has_none_of_its_parents_cache(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct inheritance inheritance = {.daemon = daemon, .user = frames_open(daemon, "hot")};
    cache_fill(inheritance.user, 3);
    inheritance.slot = cache_take(inheritance.user);
    child_join(child_start(use_both_clients, &inheritance));
    give(inheritance.user, inheritance.slot);
    finish_all_free(daemon, inheritance.user.client);
}

static void closing_a_pool_frees_its_caches_unless_a_slot_is_held(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user user = frames_open(daemon, "hot");
    poold_slot slot = cache_take(user);
    assert_error(poold_close(user.pool), POOLD_E_BUSY);
    give(user, slot);
    for (int round = 0; round < 70; round++) { /* more than there are caches */
        cache_fill(user, 2);
        assert_ok(poold_close(user.pool));
        assert_ok(poold_open(user.client, "frames", &user.pool));
    }
    finish_all_free(daemon, user.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(an_acquire_that_meets_an_eviction_has_its_own_time),
        TEST(a_slot_survives_an_eviction_as_its_handle_comes_round),
        TEST(a_client_that_is_refused_the_barrier_has_the_daemon_make_it),
        TEST(a_dead_clients_cache_is_reclaimed_without_a_barrier),
        TEST(a_cache_passes_whole_to_the_lanes_next_thread),
        TEST(a_forked_child_has_none_of_its_parents_cache),
        TEST(closing_a_pool_frees_its_caches_unless_a_slot_is_held),
        TEST(a_client_can_evict_slots_that_were_added_since_it_opened),
    };
    return RUN_TESTS(tests, argc, argv);
}
