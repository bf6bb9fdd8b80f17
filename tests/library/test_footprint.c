/* Tests what a pool costs a client that locks its memory, runs under valgrind, or has limits. */
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/channel_fixture.h"
#include "tests/support/procfs.h"
#include "tests/support/scratch.h"
#include "tests/support/sizing_fixture.h"

#define MIB ((int64_t)1 << 20)
#define FOUR_MIB "slots = 64\nmax_slots = 128" /* the reserve is 1 GiB */

static void need_plain_build(void)
{
    if (TESTING_ASAN) /* it ignores mlockall(), and needs terabytes of address space */
        skip();
}

static void need_to_lock(void)
{
    struct rlimit limit;
    need_plain_build();
    require(getrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    if (geteuid() != 0 && limit.rlim_cur != RLIM_INFINITY)
        skip();
}

static int64_t own_status(const char *key)
{
    return (int64_t)procfs_status(getpid(), key) << 10;
}

static void set_limit(int resource, int64_t bytes)
{
    require(setrlimit(resource, &(struct rlimit){(rlim_t)bytes, (rlim_t)bytes}) == 0);
}

static void in_child(child_fn *body, struct daemon *daemon)
{
    child_join(child_start(body, daemon));
    daemon_stop(daemon);
}

static void lock_then_open(struct child *parent, void *daemon)
{
    (void)parent;
    require(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    int64_t locked = own_status("VmLck");
    struct user user = frames_open(daemon, "locked");
    poold_channel *channel;
    assert_ok(
        poold_channel_open_with(user.client, "line", POOLD_RECV, SUBSCRIBER(16384, 0), &channel));
    assert_in_range(own_status("RssShmem"), 4 * MIB, 6 * MIB);
    assert_in_range(own_status("VmLck") - locked, 4 * MIB, 64 * MIB);
    assert_ok(poold_prewarm(user.pool, 128));
    assert_in_range(own_status("RssShmem"), 8 * MIB, 10 * MIB);
    sizing_burst(user, 128);
}

static void locking_before_an_open_takes_only_the_committed_slots(void **mode)
{
    need_to_lock();
    in_child(lock_then_open, sizing_start(*mode, FOUR_MIB));
}

static _Atomic int discards;

/* Takes the place of libc's. The library discards a new page to see whether it is locked. */
__attribute__((visibility("default"))) int madvise(void *addr, size_t len, int advice)
{
    discards += advice == MADV_DONTNEED;
    return (int)syscall(SYS_madvise, addr, len, advice);
}

static void connect_lock_open(struct child *parent, void *argument)
{
    (void)parent;
    struct daemon *daemon = argument;
    poold_client *client;
    poold_pool *pool;
    discards = 0;
    assert_ok(poold_connect(daemon->socket, "locked", &client));
    assert_int_equal(discards, 1);
    require(mlockall(MCL_FUTURE) == 0);
    assert_ok(poold_open(client, "frames", &pool));
    assert_int_equal(discards, 2);
    assert_in_range(own_status("VmLck"), 4 * MIB, 64 * MIB);
}

static void a_connect_and_an_open_each_look_once_whether_memory_is_locked(void **mode)
{
    need_to_lock();
    in_child(connect_lock_open, sizing_start(*mode, FOUR_MIB));
}

static void open_then_lock(struct child *parent, void *argument)
{
    (void)parent;
    struct daemon *daemon = argument;
    struct user user = frames_open(daemon, "locked");
    int fd = sizing_descriptor(daemon, "frames");
    int64_t ledger = frames_stat(daemon, "ledger_bytes");
    require(kill(daemon->pid, SIGSTOP) == 0); /* so that it gives nothing back yet */
    AWAIT(procfs_state(daemon->pid) == 'T');
    require(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    int64_t bytes = sizing_allocated_bytes(fd);
    require(kill(daemon->pid, SIGCONT) == 0);
    assert_int_equal(bytes, 4 * MIB);
    poold_disconnect(user.client);
    AWAIT(frames_stat(daemon, "ledger_bytes") < ledger + MIB / 4);
}

static void locking_after_an_open_leaves_the_reserve_and_the_ledger_goes_back(void **mode)
{
    need_to_lock();
    in_child(open_then_lock, sizing_start(*mode, FOUR_MIB));
}

static void lock_within_a_limit(struct child *parent, void *daemon)
{
    (void)parent;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {0};
    poold_pool *large;
    set_limit(RLIMIT_MEMLOCK, 8 * MIB);
    require(syscall(SYS_capset, &header, none) == 0);
    require(mlockall(MCL_FUTURE) == 0);
    struct user user = frames_open(daemon, "locked");
    assert_in_range(own_status("VmLck"), 4 * MIB, 7 * MIB);
    assert_error(poold_open(user.client, "large", &large), POOLD_E_SYSTEM);
    assert_contains(poold_last_error(), "memlock limit (RLIMIT_MEMLOCK, ulimit -l) of 8 MiB");
    sizing_burst(user, 128); /* what it grows to is usable, though it cannot all be locked */
}

static void the_memlock_limit_is_charged_for_committed_slots_and_named(void **mode)
{
    struct rlimit limit;
    need_plain_build();
    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_max < 8 * MIB)
        skip();
    char *large = sizing_config("large", *mode, "slots = 128");
    in_child(lock_within_a_limit, sizing_start(*mode, text_of(FOUR_MIB "\n%s", large)));
}

static void open_in_little_space(struct child *parent, void *daemon)
{
    (void)parent;
    poold_pool_info info = {.size = sizeof info};
    poold_pool *large;
    poold_slot slot;
    struct user other = frames_open(daemon, "other");
    poold_channel *in, *out;
    assert_ok(poold_channel_open(other.client, "line", POOLD_SEND, &out));
    set_limit(RLIMIT_AS, own_status("VmSize") + 20 * MIB);
    struct user user = frames_open(daemon, "cramped");
    assert_ok(poold_channel_open(user.client, "line", POOLD_RECV, &in));
    assert_ok(poold_pool_get_info(user.pool, &info));
    assert_int_equal(info.reserve, 128);

    poold_slot *slots = sizing_take(user, 100);
    assert_error(poold_acquire(user.pool, &slot, 0), POOLD_E_QUOTA);
    sizing_take(other, 28);
    assert_ok(poold_set(user.client, "frames", "per_client_max", "unlimited"));
    assert_error(poold_acquire(user.pool, &slot, 0), POOLD_E_SYSTEM);
    assert_contains(poold_last_error(), "the 128 slots that this process had the address space");
    assert_ok(poold_send_slot(out, sizing_take(other, 1), 0));
    assert_error(poold_recv(in, &slot, 0), POOLD_E_SYSTEM);
    assert_contains(poold_last_error(), "of a reserve of 8192");
    assert_int_equal(frames_stat(daemon, "in_use"), 128);
    sizing_release(user, slots, 100);

    assert_error(poold_open(user.client, "large", &large), POOLD_E_SYSTEM);
    assert_contains(poold_last_error(), "with a reserve of 16384 slots");
    assert_contains(poold_last_error(), "address space limit (RLIMIT_AS, ulimit -v)");
}

static void a_reserve_that_does_not_fit_is_mapped_in_part(void **mode)
{
    need_plain_build();
    char *large = sizing_config("large", *mode, "slots = 512");
    char *keys = text_of("max_slots = unlimited\nreserve = 8192\nper_client_max = 100\n%s", large);
    in_child(open_in_little_space, sizing_start(*mode, keys));
}

static void valgrind_opens_unlimited_pools_and_commits_no_reserve(void **state)
{
    (void)state;
    need_plain_build();
    struct daemon *daemon =
        sizing_start("direct", text_of(FOUR_MIB "\n%s%s",
                                       sizing_config("one", "direct", "max_slots = unlimited"),
                                       sizing_config("two", "direct", "max_slots = unlimited")));
    struct program *run =
        program_run(WORDS("valgrind", "-q", "--leak-check=full", "--errors-for-leak-kinds=definite",
                          "--error-exitcode=9", build_path("tests/programs/checked_client"),
                          "frames", "one", "two"),
                    WORDS(text_of("POOLD_SOCKET=%s", daemon->socket)));
    assert_status(run, 0);
    assert_int_equal(sizing_kernel_bytes(daemon, "frames"), 4 * MIB);
    assert_lacks(daemon_log(daemon), "outside the committed slots");
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(locking_before_an_open_takes_only_the_committed_slots),
        TEST_BOTH_MODES(a_connect_and_an_open_each_look_once_whether_memory_is_locked),
        TEST_BOTH_MODES(locking_after_an_open_leaves_the_reserve_and_the_ledger_goes_back),
        TEST_BOTH_MODES(the_memlock_limit_is_charged_for_committed_slots_and_named),
        TEST_BOTH_MODES(a_reserve_that_does_not_fit_is_mapped_in_part),
        TEST(valgrind_opens_unlimited_pools_and_commits_no_reserve),
    };
    return RUN_TESTS(tests, argc, argv);
}
