/* Runs the robot example, whose parts are started in every order, and killed in every combination.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/clock.h"
#include "tests/support/await.h"
#include "tests/support/report.h"
#include "tests/support/scratch.h"

#define CONFIG "[pool unused]\nslot_size = 64\nslots = 1\n"
#define FRAME_MS 33

enum part {
    CAMERA,
    LOCATOR,
    PLANNER,
    DRIVER,
    PARTS
};

static const char *const names[] = {"camera", "locator", "planner", "driver"};

struct robot {
    struct daemon *daemon;
    struct program *parts[PARTS];
};

static size_t count_endpoints(const struct robot *robot, pid_t pid)
{
    size_t count = 0;
    json_t *channels = value_array(report(robot->daemon, "channels", NULL), "channels");
    for (size_t i = 0; i < 2 * json_array_size(channels); i++) {
        json_t *ends =
            value_array(json_array_get(channels, i / 2), i % 2 ? "senders" : "receivers");
        for (size_t j = 0; j < json_array_size(ends); j++)
            count += value_int(json_array_get(ends, j), "pid") == pid;
    }
    return count;
}

/* Returns once the part has opened its channels, so that the order is the one asked for. */
static void start(struct robot *robot, enum part part)
{
    robot->parts[part] = program_start(
        &(struct program_options){.argv = WORDS(build_path("examples/robot"), names[part]),
                                  .env = WORDS(text_of("POOLD_SOCKET=%s", robot->daemon->socket))});
    AWAIT(count_endpoints(robot, robot->parts[part]->child->pid) == (part == LOCATOR ? 2 : 1));
}

static bool has_said(const struct robot *robot, enum part part, const char *text)
{
    return strstr(scratch_read(robot->parts[part]->out_path), text);
}

/* Requires that each plan is right for its frame, and that they never go back. Returns the last
 * frame, or 0. */
static int64_t last_plan(const struct robot *robot)
{
    static const char start[] = "driver: frame ";
    int64_t last = 0;
    const char *line = scratch_read(robot->parts[DRIVER]->out_path);
    while ((line = strstr(line, start)) && strchr(line, '\n')) {
        char *rest = NULL;
        int64_t frame = strtoll(line + strlen(start), &rest, 10);
        int x = (int)(frame % 320), y = (int)(frame % 240);
        assert_string_equal(text_of("%.*s", (int)strcspn(rest, "\n"), rest),
                            text_of(" at %d,%d, step %d,%d", x, y, 160 - x, 120 - y));
        assert_true(frame >= last);
        last = frame;
        line = rest;
    }
    return last;
}

/* A picture that is taken after this call must pass through all four parts. */
static void await_working(const struct robot *robot)
{
    int64_t frame = clock_ms() / FRAME_MS;
    AWAIT(last_plan(robot) > frame);
}

static void finish(struct robot *robot)
{
    for (enum part part = 0; part < PARTS; part++)
        kill(robot->parts[part]->child->pid, SIGTERM);
    for (enum part part = 0; part < PARTS; part++)
        assert_status(program_finish(robot->parts[part]), 0);
    AWAIT(report_stat(robot->daemon, "robot-pictures", "in_use") == 0);
    AWAIT(report_stat(robot->daemon, "robot-plans", "in_use") == 0);
    AWAIT(report_stat(robot->daemon, "robot-poses", "in_use") == 1);
    assert_ledgers_sound(robot->daemon);
    assert_int_equal(report_count(robot->daemon, "double_release"), 0);
    daemon_stop(robot->daemon);
}

static void the_parts_start_in_any_order(void **state)
{
    (void)state;
    for (int order = 0; order < 4 * 3 * 2; order++) {
        struct robot robot = {.daemon = daemon_start(CONFIG)};
        enum part waiting[] = {CAMERA, LOCATOR, PLANNER, DRIVER};
        for (int left = PARTS, choices = order; left > 0; choices /= left--) {
            start(&robot, waiting[choices % left]);
            waiting[choices % left] = waiting[left - 1];
        }
        await_working(&robot);
        finish(&robot);
    }
}

static struct robot start_all(void)
{
    struct robot robot = {.daemon = daemon_start_supervised(CONFIG)};
    for (enum part part = 0; part < PARTS; part++)
        start(&robot, part);
    await_working(&robot);
    return robot;
}

static void any_parts_can_be_killed_and_so_can_the_daemon(void **state)
{
    (void)state;
    struct robot robot = start_all();
    for (unsigned victims = 0; victims < 1U << PARTS; victims++) {
        for (enum part part = 0; part < PARTS; part++)
            if (victims >> part & 1)
                child_kill(robot.parts[part]->child);
        if (victims % 3 == 0)
            daemon_restart(robot.daemon, SIGKILL);
        for (unsigned i = 0; i < PARTS; i++) {
            enum part part = (i + victims) % PARTS;
            if (victims >> part & 1)
                start(&robot, part);
        }
        await_working(&robot);
    }
    finish(&robot);
}

static void each_part_learns_what_became_of_its_peer(void **state)
{
    (void)state;
    struct robot robot = start_all();
    child_kill(robot.parts[CAMERA]->child);
    AWAIT(has_said(&robot, LOCATOR, "the camera has died"));
    start(&robot, CAMERA);
    kill(robot.parts[CAMERA]->child->pid, SIGTERM);
    assert_status(program_finish(robot.parts[CAMERA]), 0);
    AWAIT(has_said(&robot, LOCATOR, "the camera has finished"));

    int64_t known = last_plan(&robot);
    child_kill(robot.parts[LOCATOR]->child);
    child_kill(robot.parts[PLANNER]->child);
    AWAIT(has_said(&robot, DRIVER, "no planner"));
    child_kill(robot.parts[DRIVER]->child);
    start(&robot, DRIVER);
    start(&robot, PLANNER);
    AWAIT(last_plan(&robot) >= known);
    start(&robot, LOCATOR);
    start(&robot, CAMERA);
    finish(&robot);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(the_parts_start_in_any_order),
        TEST(any_parts_can_be_killed_and_so_can_the_daemon),
        TEST(each_part_learns_what_became_of_its_peer),
    };
    return RUN_TESTS(tests, argc, argv);
}
