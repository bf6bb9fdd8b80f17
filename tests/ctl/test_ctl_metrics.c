/* poolctl metrics. test_monitoring.sh has promtool's checks. */
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/ctl_tool.h"
#include "tests/support/frames_fixture.h"

#define FRAMES "{pool=\"frames\"}"

/* In thousandths. */
static int64_t sample(const char *text, const char *series)
{
    const char *start = text_of("\n%s ", series);
    const char *found = strstr(text, start);
    if (!found)
        FAIL("no %s in:\n%s", series, text);
    return (int64_t)(strtod(found + strlen(start), NULL) * 1000 + 0.5);
}

static void figures_are_the_daemons(void **state)
{
    struct daemon *daemon =
        frames_start(*state, 4, "[channel video]\n[template blank]\npool = frames\n");
    struct ctl_holder camera = ctl_hold(daemon, "camera", "frames", 4);
    poold_slot slot;
    poold_channel *video;
    poold_pending *pending;
    assert_error(poold_acquire(camera.pool, &slot, 20), POOLD_E_EXHAUSTED);
    assert_ok(poold_channel_open(camera.client, "video", POOLD_SEND, &video));
    assert_ok(poold_send(video, camera.slots[0].handle, 1, 0));
    assert_ok(poold_acquire_start(camera.pool, 1, NULL, &pending));
    AWAIT(frames_stat(daemon, "waiters") == 1 && frames_stat(daemon, "failures") == 1);

    const json_t *before = CTL_JSON(daemon, "stats");
    const char *text = CTL_TEXT(daemon, "metrics");
    const json_t *after = CTL_JSON(daemon, "stats");
    static const char *const lines[] = {
        "poold_up 1",
        "# TYPE poold_pool_slots gauge\npoold_pool_slots" FRAMES " 4",
        "# TYPE poold_pool_acquires_total counter\npoold_pool_acquires_total" FRAMES " 4",
        "poold_pool_in_use_slots" FRAMES " 4",
        "poold_pool_waiters" FRAMES " 1",
        "poold_pool_failures_total" FRAMES " 1",
        "poold_pool_state_slots{pool=\"frames\",state=\"held\"} 3",
        "poold_pool_events_total{pool=\"frames\",event=\"double_release\"} 0",
        "poold_events_total{event=\"exhausted\"} 1",
        "poold_template_in_use_slots{template=\"blank\"} 0",
        "poold_channel_queued_slots{channel=\"video\"} 1",
        "poold_channel_senders{channel=\"video\"} 1",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_contains(text, text_of("\n%s\n", lines[i]));

    /* Each lies between two readings, or is absent as its key is. */
    static const struct {
        const char *series, *path;
        int64_t scale;
    } moving[] = {
        {"poold_uptime_seconds", "daemon.uptime_ms", 1},
        {"poold_restarts_total", "daemon.restarts", 1000},
        {"poold_memory_budget_bytes", "daemon.memory_budget", 1000},
        {"poold_pool_waits_total" FRAMES, "pools.0.waits", 1000},
        {"poold_pool_wait_seconds_total" FRAMES, "pools.0.waited_ms", 1},
        {"poold_pool_oldest_hold_seconds" FRAMES, "pools.0.oldest_hold_ms", 1},
    };
    for (size_t i = 0; i < COUNT_OF(moving); i++) {
        if (json_is_integer(value_find(before, moving[i].path)))
            assert_in_range(sample(text, moving[i].series),
                            value_int(before, moving[i].path) * moving[i].scale,
                            value_int(after, moving[i].path) * moving[i].scale);
        else
            assert_lacks(text, moving[i].series);
    }
    poold_pending_cancel(pending);
    poold_disconnect(camera.client);
    daemon_stop(daemon);
}

static void wait_for_a_slot(struct child *parent, void *daemon)
{
    (void)parent;
    struct user user = frames_open(daemon, "waiter");
    poold_slot slot;
    assert_error(poold_acquire(user.pool, &slot, 50), POOLD_E_EXHAUSTED);
    child_post(parent, 0);
    assert_ok(poold_acquire(user.pool, &slot, AWAIT_MS));
    assert_ok(poold_release(user.client, slot.handle));
    poold_disconnect(user.client);
}

static void waits_and_the_oldest_hold_are_measured(void **mode)
{
    int64_t start = now_ms();
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct ctl_holder camera = ctl_hold(daemon, "camera", "frames", 2);
    assert_int_equal(frames_stat(daemon, "waits"), 0);
    assert_int_equal(frames_stat(daemon, "waited_ms"), 0);
    struct child *waiter = child_start(wait_for_a_slot, daemon);
    child_take(waiter);
    AWAIT(frames_stat(daemon, "waiters") == 1);
    int64_t waiting_since = now_ms();
    assert_int_equal(frames_stat(daemon, "waits"), 1);
    AWAIT(now_ms() - waiting_since > 100 && frames_stat(daemon, "oldest_hold_ms") >= 200);
    int64_t oldest = sample(CTL_TEXT(daemon, "metrics"), "poold_pool_oldest_hold_seconds" FRAMES);
    assert_in_range(oldest, 200, now_ms() - start + 100);

    assert_ok(poold_keep(camera.client, camera.slots[1].handle));
    assert_ok(poold_release(camera.client, camera.slots[0].handle));
    child_join(waiter);
    const char *text = CTL_TEXT(daemon, "metrics");
    assert_int_equal(sample(text, "poold_pool_waits_total" FRAMES), 2000);
    assert_int_equal(sample(text, "poold_pool_oldest_hold_seconds" FRAMES), 0);
    int64_t waited = sample(text, "poold_pool_wait_seconds_total" FRAMES);
    assert_in_range(waited, 100, now_ms() - start);
    assert_int_equal(frames_stat(daemon, "waited_ms"), waited);
    poold_disconnect(camera.client);
    daemon_stop(daemon);
}

static size_t count_files(const char *folder)
{
    glob_t found = {0};
    size_t count = glob(text_of("%s/*", folder), 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static void the_output_is_replaced_in_one_step(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    const char *folder = scratch_folder();
    const char *path = scratch_write(folder, "poold.prom", "old\n");
    const char *link = text_of("%s/link.prom", folder);
    require(chmod(path, 0640) == 0 && symlink("poold.prom", link) == 0);
    int reader = open(path, O_RDONLY | O_CLOEXEC);

    assert_string_equal(CTL_TEXT(daemon, "metrics", "--output", link), "");
    assert_string_equal(scratch_read(text_of("/proc/self/fd/%d", reader)), "old\n");
    close(reader);
    assert_contains(scratch_read(path), "\npoold_up 1\n");
    struct stat status;
    require(stat(path, &status) == 0);
    assert_int_equal(status.st_mode & 0777, 0640);
    assert_int_equal(count_files(folder), 2);

    daemon_stop(daemon);
    assert_status(CTL(daemon, "metrics", "--output", path), 3);
    assert_contains(scratch_read(path), "\npoold_up 0\n");
    assert_lacks(scratch_read(path), "frames");
}

static void a_failed_write_changes_nothing(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    const char *folder = scratch_folder();
    const char *path = scratch_write(folder, "poold.prom", "old\n");
    struct program *limited =
        program_run(WORDS("sh", "-c", "ulimit -f 1; exec \"$@\"", "sh", build_path("poolctl"),
                          "--socket", daemon->socket, "metrics", "--output", path),
                    NULL);
    assert_contains(ctl_refusal(limited), "File too large");
    assert_string_equal(scratch_read(path), "old\n");
    assert_int_equal(count_files(folder), 1);

    const char *fifo = text_of("%s/fifo", folder);
    require(mkfifo(fifo, 0600) == 0);
    assert_contains(CTL_REFUSAL(daemon, "metrics", "--output", fifo), "not a regular file");
    assert_contains(CTL_REFUSAL(daemon, "metrics", "--output", text_of("%s/no/a.prom", folder)),
                    "No such file or directory");
    daemon_stop(daemon);
}

static void json_has_the_same_figures(void **state)
{
    struct daemon *daemon = frames_start(*state, 4, "[channel video]\n");
    const char *text = CTL_TEXT(daemon, "metrics");
    json_t *metrics = value_array(CTL_JSON(daemon, "metrics"), "metrics");
    size_t lines = 0;
    for (size_t i = 0; i < json_array_size(metrics); i++) {
        const json_t *metric = json_array_get(metrics, i);
        assert_contains(text, text_of("# TYPE %s %s\n", value_text(metric, "name"),
                                      value_text(metric, "type")));
        lines += 2 + json_array_size(value_array(metric, "samples"));
    }
    for (const char *c = text; *c; c++)
        lines -= *c == '\n';
    assert_int_equal(lines, 0);
    json_t *states = value_only(value_select(metrics, "name", "poold_pool_state_slots"));
    assert_text_at(states, "samples.0.labels.pool", "frames");
    assert_text_at(states, "samples.0.labels.state", "idle");
    assert_int_at(states, "samples.0.value", 4);
    daemon_stop(daemon);

    struct program *absent = CTL(NULL, "metrics", "--json");
    assert_status(absent, 3);
    assert_int_at(value_parse(absent->out), "metrics.0.samples.0.value", 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(figures_are_the_daemons),
        TEST_BOTH_MODES(waits_and_the_oldest_hold_are_measured),
        TEST(the_output_is_replaced_in_one_step),
        TEST(a_failed_write_changes_nothing),
        TEST_BOTH_MODES(json_has_the_same_figures),
    };
    return RUN_TESTS(tests, argc, argv);
}
