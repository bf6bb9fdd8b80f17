/* Checks what the bullets and effects examples print against the daemon's and the kernel's
 * counts. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/await.h"
#include "tests/support/report.h"
#include "tests/support/scratch.h"

#define SHOTS 360
#define KINDS 20

static const char *output_of(const struct daemon *daemon, const char *const *argv)
{
    struct program *program = program_run(argv, WORDS(text_of("POOLD_SOCKET=%s", daemon->socket)));
    assert_status(program, 0);
    return program->out;
}

static void finish_with_no_findings(struct daemon *daemon)
{
    AWAIT(value_length(report(daemon, "clients", NULL), "clients") == 0);
    assert_length_at(report(daemon, "leaks", NULL), "leaks", 0);
    json_t *events = report_events(daemon, NULL);
    assert_int_equal(json_array_size(events),
                     json_array_size(value_select(events, "event", "admin")));
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}

/* Returns the pool's stats. */
static json_t *play_bullets(const char *prewarm, const char *mode)
{
    struct daemon *daemon = daemon_start("[daemon]\n");
    const char *out = output_of(daemon, WORDS(build_path("examples/bullets"), prewarm, mode));
    json_t *pool = report_pool(daemon, "bullets");
    int peak = (int)value_int(pool, "peak");
    assert_text_at(pool, "mode", mode);
    assert_int_at(pool, "acquires", SHOTS);
    assert_int_at(pool, "in_use", 0);
    assert_in_range(peak, 12, 13);
    assert_contains(out, text_of("%d shots, at most %d at once\n", SHOTS, peak));
    assert_contains(out, text_of("slots: %s at the start, %d at the end\n", prewarm,
                                 (int)value_int(pool, "slots")));
    assert_contains(
        out, text_of("\n%d bullets reused a slot, and lived 120 to 120 frames\n", SHOTS - peak));
    finish_with_no_findings(daemon);
    return pool;
}

static void twenty_prewarmed_bullets_are_enough(void **state)
{
    json_t *pool = play_bullets("20", *state);
    assert_int_at(pool, "growths", 0);
    assert_int_at(pool, "slots", 20);
}

static void one_prewarmed_bullet_grows_without_a_leak(void **state)
{
    json_t *pool = play_bullets("1", *state);
    assert_true(value_int(pool, "growths") > 0);
    assert_int_at(pool, "slots", 1 + value_int(pool, "growths") * value_int(pool, "grow_by"));
    assert_true(value_int(pool, "slots") < value_int(pool, "peak") + value_int(pool, "grow_by"));
}

/* Returns the size of the pool's memory file as the kernel counts it, without asking the daemon. */
static int64_t kernel_bytes(const struct daemon *daemon, const char *pool)
{
    const char *wanted = text_of("/memfd:poold-slots:%s (deleted)", pool);
    struct stat status = {.st_blocks = -1};
    glob_t fds;
    require(glob(text_of("/proc/%d/fd/*", (int)daemon->pid), 0, NULL, &fds) == 0);
    for (size_t i = 0; i < fds.gl_pathc && status.st_blocks < 0; i++) {
        char target[256] = "";
        if (readlink(fds.gl_pathv[i], target, sizeof target - 1) > 0 && !strcmp(target, wanted))
            require(stat(fds.gl_pathv[i], &status) == 0);
    }
    globfree(&fds);
    if (status.st_blocks < 0)
        FAIL("the daemon has no file %s", wanted);
    return status.st_blocks * 512;
}

static int64_t printed_bytes(const char *out, const char *label)
{
    assert_contains(out, label);
    return strtoll(strstr(out, label) + strlen(label), NULL, 10) * 1024;
}

static void shared_effects_commit_the_peak_of_the_sum(void **state)
{
    struct daemon *daemon = daemon_start("[daemon]\n");
    const char *out = output_of(daemon, WORDS(build_path("examples/effects"), *state));
    json_t *pool = report_pool(daemon, "shared");
    int64_t slot = value_int(pool, "slot_size"), slab = slot * value_int(pool, "grow_by");
    int64_t peak = slot * value_int(pool, "peak"), shared = kernel_bytes(daemon, "shared");
    int64_t sum_of_peaks = 0, separate = 0, acquires = 0;
    for (int i = 0; i < KINDS; i++) {
        const char *name = text_of("kind-%d", i);
        sum_of_peaks += slot * report_stat(daemon, name, "peak");
        acquires += report_stat(daemon, name, "acquires");
        separate += kernel_bytes(daemon, name);
    }

    assert_text_at(pool, "mode", *state);
    assert_int_at(pool, "acquires", acquires);
    assert_int_equal(printed_bytes(out, "sum of the kinds' peaks"), sum_of_peaks);
    assert_int_equal(printed_bytes(out, "concurrent peak"), peak);
    assert_int_equal(printed_bytes(out, "a pool for each kind"), separate);
    assert_int_equal(printed_bytes(out, "templates over one pool"), shared);

    assert_in_range(shared, peak, peak + slab);
    assert_true(4 * peak < sum_of_peaks);
    assert_true(separate >= sum_of_peaks);
    finish_with_no_findings(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(twenty_prewarmed_bullets_are_enough),
        TEST_BOTH_MODES(one_prewarmed_bullet_grows_without_a_leak),
        TEST_BOTH_MODES(shared_effects_commit_the_peak_of_the_sum),
    };
    return RUN_TESTS(tests, argc, argv);
}
