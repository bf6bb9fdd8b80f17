/* Tests the memory behind the slots: prefault, lock, huge pages, and pins for devices. */
#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/support/procfs.h"
#include "tests/support/scratch.h"
#include "tests/support/sizing_fixture.h"

#define BATCH 16
#define FEW_FAULTS 4

/* ASan is off here, since its shadow memory would add page faults. */
__attribute__((no_sanitize("address"))) static void touch(const poold_slot *slots)
{
    for (size_t i = 0; i < BATCH; i++)
        for (size_t at = 0; at < slots[i].size; at += 4096)
            ((volatile char *)slots[i].data)[at] = 1;
}

/* Acquires a batch, and counts the page faults of writing to all of it. */
static long first_touch_faults(struct user user)
{
    poold_slot slots[BATCH];
    struct rusage before = {0}, after = {0};
    assert_ok(poold_acquire_many(user.pool, slots, BATCH, 0));
    require(getrusage(RUSAGE_THREAD, &before) == 0);
    touch(slots);
    require(getrusage(RUSAGE_THREAD, &after) == 0);
    return after.ru_minflt - before.ru_minflt;
}

static void assert_never_faults(const struct daemon *daemon, struct user user)
{
    struct user other = frames_open(daemon, "other");
    assert_in_range(first_touch_faults(user), 0, FEW_FAULTS);
    assert_in_range(first_touch_faults(user), 0, FEW_FAULTS); /* grown on demand */
    assert_ok(poold_prewarm(other.pool, (size_t)3 * BATCH));
    assert_in_range(first_touch_faults(user), 0, FEW_FAULTS); /* grown by another */
    assert_ok(poold_release_all(user.client, NULL, NULL));
    assert_ok(poold_clear(other.pool));
    assert_size(daemon, "frames", 0);
    assert_ok(poold_prewarm(other.pool, (size_t)3 * BATCH));
    assert_in_range(first_touch_faults(user), 0, FEW_FAULTS); /* trimmed and regrown */
    poold_disconnect(other.client);
}

static void prefault_spares_first_touch_faults(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 16\nmax_slots = 64\nprefault = yes");
    struct user user = frames_open(daemon, "user");
    assert_never_faults(daemon, user);
    sizing_finish(daemon, user);
}

static void a_hint_from_before_a_trim_does_not_skip_prefaulting(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 16\nprefault = yes");
    struct user user = frames_open(daemon, "user"), other = frames_open(daemon, "other");
    poold_slot slots[BATCH];
    for (int round = 0; round < 2; round++) { /* the second has the first one's hints */
        struct rusage before = {0}, after = {0};
        for (size_t i = 0; i < BATCH; i++)
            assert_ok(poold_acquire(user.pool, &slots[i], 0));
        require(getrusage(RUSAGE_THREAD, &before) == 0);
        touch(slots);
        require(getrusage(RUSAGE_THREAD, &after) == 0);
        assert_in_range(after.ru_minflt - before.ru_minflt, 0, FEW_FAULTS);
        assert_ok(poold_release_many(user.client, slots, BATCH));
        assert_ok(poold_clear(other.pool));
        assert_ok(poold_prewarm(other.pool, BATCH));
    }
    poold_disconnect(other.client);
    sizing_finish(daemon, user);
}

static void prefault_can_be_switched_on_live(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 32");
    struct user user = frames_open(daemon, "user");
    long cold = first_touch_faults(user);
    assert_ok(poold_set(user.client, "frames", "prefault", "yes"));
    long warm = first_touch_faults(user);
    assert_in_range(warm, 0, FEW_FAULTS);
    assert_true(warm < cold);
    sizing_finish(daemon, user);
}

static void prefault_reaches_slots_above_a_gap_and_leaves_the_gap(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 32\nprefault = yes");
    struct user first = frames_open(daemon, "first");
    poold_slot *slots = sizing_take(first, 32);
    sizing_release(first, slots, 16);
    assert_ok(poold_clear(first.pool));
    sizing_release(first, slots + 16, 16);
    struct user user = frames_open(daemon, "user");
    assert_in_range(first_touch_faults(user), 0, FEW_FAULTS);
    assert_size(daemon, "frames", 16);
    poold_disconnect(first.client);
    sizing_finish(daemon, user);
}

static void limit_locking(struct child *parent, void *context)
{
    (void)parent;
    (void)context;
    require(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 * BIG, 64 * BIG}) == 0);
    prctl(PR_CAPBSET_DROP, CAP_IPC_LOCK, 0, 0, 0); /* the limit then binds root too */
}

/* Returns a daemon that is not launched yet, and that may lock 64 slots. */
static struct daemon *new_locking(const char *mode, const char *more)
{
    struct rlimit limit;
    require(getrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    if (TESTING_ASAN || limit.rlim_max < 64 * BIG) /* ASan makes mlock() do nothing */
        skip();
    return daemon_new(sizing_config("frames", mode, more));
}

static void lock_follows_the_size_and_spares_faults(void **mode)
{
    struct daemon *daemon = new_locking(*mode, "slots = 16\nmax_slots = 64\nlock = yes");
    daemon_launch(daemon, limit_locking, NULL);
    assert_int_equal(procfs_status(daemon->pid, "VmLck") * 1024, 16 * BIG);
    struct user user = frames_open(daemon, "user");
    assert_never_faults(daemon, user);
    assert_int_equal(procfs_status(daemon->pid, "VmLck") * 1024, 48 * BIG);
    assert_ok(poold_shrink(user.pool, 20));
    assert_int_equal(procfs_status(daemon->pid, "VmLck") * 1024, 20 * BIG);
    assert_ok(poold_set(user.client, "frames", "lock", "no"));
    assert_int_equal(procfs_status(daemon->pid, "VmLck"), 0);
    sizing_finish(daemon, user);
}

static void locking_past_the_limit_is_refused_at_start(void **mode)
{
    struct daemon *daemon = new_locking(*mode, "slots = 65\nlock = yes");
    daemon_spawn(daemon, limit_locking, NULL);
    assert_int_equal(program_finish(daemon->program)->status, 1);
    assert_contains(daemon->program->err, "RLIMIT_MEMLOCK");
    assert_contains(daemon->program->err, "frames");
}

static void locking_past_the_limit_is_refused_live(void **mode)
{
    struct daemon *daemon = new_locking(*mode, "slots = 80\ngrow_by = 8");
    daemon_launch(daemon, limit_locking, NULL);
    struct user user = frames_open(daemon, "user");
    assert_error(poold_set(user.client, "frames", "lock", "yes"), POOLD_E_SYSTEM);
    assert_contains(poold_last_error(), "RLIMIT_MEMLOCK");
    assert_string_equal(sizing_setting(user.client, "frames", "lock"), "no");

    assert_ok(poold_shrink(user.pool, 64));
    assert_ok(poold_set(user.client, "frames", "lock", "yes"));
    assert_error(poold_prewarm(user.pool, 80), POOLD_E_EXHAUSTED);
    assert_contains(poold_last_error(), "RLIMIT_MEMLOCK");
    poold_slot *slots = sizing_take(user, 64), none;
    assert_error(poold_acquire(user.pool, &none, 0), POOLD_E_EXHAUSTED);
    assert_contains(value_text(report(daemon, "why", frames_named()), "cause"), "RLIMIT_MEMLOCK");
    assert_size(daemon, "frames", 64);
    sizing_release(user, slots, 64);
    sizing_finish(daemon, user);
}

static void huge_pages_work_or_fail_with_the_cause(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 1");
    struct user user = {.client = daemon_connect(daemon, "user")};
    poold_pool_definition definition = {
        .size = sizeof definition,
        .slot_size = BIG,
        .slots = 8,
        .settings = WORDS("huge_pages=yes", text_of("mode=%s", (char *)*mode))};
    if (poold_open_or_create(user.client, "huge", &definition, &user.pool) == 0) {
        sizing_burst(user, 8);
        assert_true(sizing_kernel_bytes(daemon, "huge") > 8 * BIG);
    } else {
        assert_contains(poold_last_error(), "huge pages");
        assert_false(sizing_pool_exists(daemon, "huge"));
    }
    sizing_finish(daemon, user);
}

static void a_pin_fills_gaps_and_stops_every_trim(void **mode)
{
    const char *clock = sizing_config("clock", *mode, "max_slots = 4\nidle_timeout = 200ms");
    struct daemon *daemon = sizing_start(*mode, text_of("max_slots = 16\n%s", clock));
    struct user user = frames_open(daemon, "device");
    poold_slot *slots = sizing_take(user, 16);
    size_t committed;
    sizing_release(user, slots + 3, 12);
    assert_ok(poold_clear(user.pool));
    assert_ok(poold_committed(user.pool, &committed));
    assert_int_equal(committed, 3);
    assert_ok(poold_pin(user.pool, &committed));
    assert_int_equal(committed, 16);
    assert_ok(poold_pin(user.pool, NULL));
    assert_int_equal(frames_stat(daemon, "pins"), 1);

    assert_error(poold_clear(user.pool), POOLD_E_BUSY);
    assert_contains(poold_last_error(), "pinned");
    assert_ok(poold_set(user.client, "frames", "max_idle", "0"));
    assert_ok(poold_set(user.client, "frames", "idle_timeout", "1ms"));
    report(daemon, "prewarm", value_of("{s:s,s:i}", "pool", "clock", "slots", 4));
    AWAIT(report_stat(daemon, "clock", "slots") == 0);
    assert_size(daemon, "frames", 16);
    assert_ok(poold_unpin(user.pool));
    AWAIT(frames_stat(daemon, "slots") == 4);
    sizing_finish(daemon, user);
}

/* A pipe holds on to the pages that were spliced into it, as a device does. This returns whether
 * they are still the slot's pages after an attempt to trim it. */
static bool device_sees_the_slot_after_a_trim(struct user user, int expected)
{
    int ends[2];
    char seen[64];
    require(pipe2(ends, O_CLOEXEC) == 0);
    poold_slot slot = frames_take(user, 'a');
    require(vmsplice(ends[1], &(struct iovec){slot.data, sizeof seen}, 1, 0) == sizeof seen);
    assert_ok(poold_release(user.client, slot.handle));
    assert_error(poold_clear(user.pool), expected);
    poold_slot again = frames_take(user, 'b');
    assert_ptr_equal(again.data, slot.data);
    require(read(ends[0], seen, sizeof seen) == sizeof seen);
    close(ends[0]);
    close(ends[1]);
    bool same = memcmp(seen, again.data, sizeof seen) == 0;
    assert_ok(poold_release(user.client, again.handle));
    return same;
}

static void a_pinned_pool_keeps_the_pages_that_a_device_has(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 1");
    struct user user = frames_open(daemon, "device");
    assert_false(device_sees_the_slot_after_a_trim(user, 0));
    assert_ok(poold_pin(user.pool, NULL));
    assert_true(device_sees_the_slot_after_a_trim(user, POOLD_E_BUSY));
    sizing_finish(daemon, user);
}

static void pin_and_linger(struct child *parent, void *daemon)
{
    assert_ok(poold_pin(frames_open(daemon, "camera").pool, NULL));
    child_post(parent, 0);
    child_linger();
}

static void a_pin_ends_with_its_client_or_its_close(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 4");
    struct child *camera = child_start(pin_and_linger, daemon);
    child_take(camera);
    struct session session = frames_session(daemon, "plain");
    assert_int_at(wire_call(session.wire, "pin", frames_named()), "committed", 4);
    struct user user = frames_open(daemon, "user");
    assert_ok(poold_unpin(user.pool));
    assert_int_equal(frames_stat(daemon, "pins"), 2);
    wire_call(session.wire, "close", frames_named());
    assert_error(poold_clear(user.pool), POOLD_E_BUSY);
    assert_error(poold_destroy(user.client, "frames", 0), POOLD_E_BUSY);
    assert_contains(poold_last_error(), "camera");

    child_kill(camera);
    AWAIT(frames_stat(daemon, "pins") == 0);
    assert_ok(poold_clear(user.pool));
    assert_size(daemon, "frames", 0);
    sizing_finish(daemon, user);
}

static void a_reload_or_set_that_would_lock_too_much_changes_nothing(void **mode)
{
    const char *keys = "slots = 40\nmax_slots = 80\nlock = yes";
    struct daemon *daemon = new_locking(*mode, keys);
    daemon_launch(daemon, limit_locking, NULL);
    struct user user = frames_open(daemon, "user");
    scratch_write(
        daemon->folder, basename(daemon->config_path),
        text_of("%s%s", sizing_config("frames", *mode, keys), sizing_config("new", *mode, keys)));
    assert_error(report_try(user.client, "reload", NULL, NULL), POOLD_E_SYSTEM);
    assert_contains(poold_last_error(), "RLIMIT_MEMLOCK");
    assert_false(sizing_pool_exists(daemon, "new"));
    assert_error(poold_set(user.client, "frames", "slots", "65"), POOLD_E_SYSTEM);
    assert_string_equal(sizing_setting(user.client, "frames", "slots"), "40");
    assert_ok(poold_set(user.client, "frames", "slots", "64"));
    sizing_finish(daemon, user);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(prefault_spares_first_touch_faults),
        TEST_BOTH_MODES(a_hint_from_before_a_trim_does_not_skip_prefaulting),
        TEST_BOTH_MODES(prefault_can_be_switched_on_live),
        TEST_BOTH_MODES(prefault_reaches_slots_above_a_gap_and_leaves_the_gap),
        TEST_BOTH_MODES(lock_follows_the_size_and_spares_faults),
        TEST_BOTH_MODES(locking_past_the_limit_is_refused_at_start),
        TEST_BOTH_MODES(locking_past_the_limit_is_refused_live),
        TEST_BOTH_MODES(huge_pages_work_or_fail_with_the_cause),
        TEST_BOTH_MODES(a_pin_fills_gaps_and_stops_every_trim),
        TEST_BOTH_MODES(a_pinned_pool_keeps_the_pages_that_a_device_has),
        TEST_BOTH_MODES(a_pin_ends_with_its_client_or_its_close),
        TEST_BOTH_MODES(a_reload_or_set_that_would_lock_too_much_changes_nothing),
    };
    return RUN_TESTS(tests, argc, argv);
}
