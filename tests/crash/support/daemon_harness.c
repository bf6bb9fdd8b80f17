#include "tests/crash/support/daemon_harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/crash_injector.h"

#define MARK 0x5a
#define QUICK_POINTS 2
#define QUICK_ATTEMPTS 4
#define MOST_TESTS 128

struct fixture fixture;
static struct crash_path first, second;
static char trial_description[256]; /* of the trial in progress, for a failure's message */

poold_slot *client_next_slot(struct test_client *user)
{
    return &user->slots[user->count];
}

void client_mark(struct test_client *user, size_t count)
{
    for (; count; count--)
        memset(user->slots[user->count++].data, MARK, SCENARIO_BYTES);
}

void client_acquire(struct test_client *user, size_t count)
{
    assert_ok(poold_acquire_many(user->frames, client_next_slot(user), count, AWAIT_MS));
    client_mark(user, count);
}

static void verify(const poold_slot *slot)
{
    for (size_t i = 0; i < SCENARIO_BYTES; i++)
        assert_int_equal(((const unsigned char *)slot->data)[i], MARK);
}

void client_accept(struct test_client *user, size_t count)
{
    for (; count; count--)
        verify(&user->slots[user->count++]);
}

poold_slot *client_give_up(struct test_client *user, size_t count)
{
    user->count -= count;
    return client_next_slot(user);
}

static void disconnect_client(void *object)
{
    struct test_client *user = object;
    poold_disconnect(user->client);
    user->client = NULL;
}

static void connect_client(struct test_client *user, const char *name)
{
    *user = (struct test_client){.client = daemon_connect(fixture.daemon, name)};
    testing_defer(disconnect_client, user);
    assert_ok(poold_open(user->client, "frames", &user->frames));
    assert_ok(poold_open(user->client, "parts", &user->parts));
}

static void start_fixture(const struct scenario *scenario)
{
    const char *mode = scenario->is_direct ? "direct" : "brokered";
    fixture.daemon = daemon_start_supervised(
        "[pool frames]\nslot_size = %d\nslots = %d\nmode = %s\n%s\n"
        "[pool parts]\nslot_size = %d\nslots = %d\nmode = %s\n"
        "[pool spare]\nslot_size = 4K\nslots = 2\nmax_slots = 8\ngrow_by = 2\nmode = %s\n",
        SCENARIO_BYTES, SCENARIO_SLOTS, mode, scenario->setting ? scenario->setting : "",
        SCENARIO_BYTES, SCENARIO_SLOTS, mode, mode);
    connect_client(&fixture.subject, "subject");
    connect_client(&fixture.peer, "peer");
    client_acquire(&fixture.peer, 1);
    if (scenario->set_up)
        scenario->set_up();
}

static json_t *ask(const char *method, const json_t *arguments)
{
    json_t *result = NULL;
    assert_ok(report_try(fixture.peer.client, method, arguments, &result));
    return result;
}

/* Counts the elements of an array, grouped by their values at `paths`. */
static void count_by_values(json_t *summary, const json_t *array, const char *const *paths)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *line = "";
        for (const char *const *path = paths; *path; path++) {
            json_t *value = value_find(json_array_get(array, i), *path);
            char *text = value ? json_dumps(value, JSON_ENCODE_ANY | JSON_SORT_KEYS) : NULL;
            line = text ? text_of("%s%s=%s ", line, *path, text) : line;
            free(text);
        }
        json_int_t count = json_integer_value(json_object_get(summary, line));
        json_object_set_new(summary, line, json_integer(count + 1));
    }
}

static json_t *summarize(void)
{
    json_t *summary = value_keep(json_object()), *stats = ask("stats", NULL);
    for (size_t i = 0; i < value_length(stats, "pools"); i++) {
        json_t *pool = json_array_get(value_array(stats, "pools"), i);
        if (*value_text(pool, "name") == '.') /* a channel's own, whose name has the time in it */
            json_object_del(pool, "name");
    }
    count_by_values(summary, value_array(stats, "pools"),
                    WORDS("name", "slots", "max_slots", "states", "references", "acquires",
                          "clients", "pins", "waiters", "committed_bytes", "draining"));
    count_by_values(summary, value_find(stats, "templates"),
                    WORDS("name", "pool", "in_use", "template_bytes"));
    count_by_values(summary, value_array(ask("clients", NULL), "clients"),
                    WORDS("name", "held", "pool_count"));
    count_by_values(summary, value_array(ask("channels", NULL), "channels"),
                    WORDS("name", "queued", "dropped", "sent", "senders.0.client",
                          "senders.1.client", "receivers.0.client", "receivers.1.client",
                          "receivers.2.client"));
    count_by_values(summary,
                    value_array(ask("slots", value_of("{s:s}", "pool", "frames")), "slots"),
                    WORDS("state", "client", "site", "channel", "acquired.site", "sent.site"));
    return summary;
}

static void show_differences(const char *label, json_t *these, const json_t *others)
{
    const char *line;
    json_t *count;
    json_object_foreach(these, line, count)
    {
        if (!json_equal(count, json_object_get(others, line)))
            print_error("%s %lld of: %s\n", label, json_integer_value(count), line);
    }
}

static void await_summary(json_t *expected)
{
    int64_t deadline = now_ms() + AWAIT_MS;
    for (json_t *found; !json_equal(found = summarize(), expected); usleep(2000)) {
        if (now_ms() < deadline)
            continue;
        show_differences("expected", expected, found);
        show_differences("found", found, expected);
        FAIL("the reports differ from those of a run with no kill");
    }
}

static void drain(poold_pool *pool, size_t count)
{
    poold_slot slots[SCENARIO_SLOTS + 1];
    assert_ok(poold_acquire_many(pool, slots, count, AWAIT_MS));
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < i; j++)
            assert_ptr_not_equal(slots[i].data, slots[j].data);
    assert_error(poold_try_acquire(pool, &slots[count]), POOLD_E_EXHAUSTED);
}

static void release_held(const struct test_client *user)
{
    for (size_t i = 0; i < user->count; i++)
        verify(&user->slots[i]);
    assert_ok(poold_release_many(user->client, user->slots, user->count));
}

static void finish_fixture(const struct scenario *scenario)
{
    assert_ledgers_sound(fixture.daemon);
    if (scenario->after_kill)
        scenario->after_kill();
    release_held(&fixture.subject);
    release_held(&fixture.peer);
    const char *event;
    json_t *count, *events = value_find(ask("stats", NULL), "events");
    json_object_foreach(events, event, count)
    {
        if (json_integer_value(count) && strcmp(event, "admin") != 0 &&
            !(scenario->event && strcmp(event, scenario->event) == 0))
            FAIL("the audit has a false %s", event);
    }
    drain(fixture.peer.frames, SCENARIO_SLOTS - scenario->delayed);
    drain(fixture.peer.parts, SCENARIO_SLOTS);
    assert_ledgers_sound(fixture.daemon);
    daemon_stop(fixture.daemon);
}

static json_t *run_without_kill(const struct scenario *scenario)
{
    const void *mark = testing_mark();
    start_fixture(scenario);
    scenario->run();
    AWAIT(value_int(ask("stats", NULL), "pools.0.in_use") == scenario->in_use + 1);
    json_t *summary = json_incref(summarize());
    finish_fixture(scenario);
    testing_rewind(mark);
    return value_keep(summary);
}

static void show_trial(void *unused)
{
    (void)unused;
    if (*trial_description)
        print_error("the daemon was killed at %s\n", trial_description);
    *trial_description = '\0';
}

/* Runs the scenario with a kill at `point`, and one of the successor at `successor_point` unless
 * that is NULL. Returns false if either point was not reached. */
static bool run_trial(const struct scenario *scenario, json_t *expected, struct crash_point point,
                      const struct crash_point *successor_point)
{
    const void *mark = testing_mark();
    snprintf(trial_description, sizeof trial_description, "%s%s%s", crash_point_describe(point),
             successor_point ? ", and its successor at " : "",
             successor_point ? crash_point_describe(*successor_point) : "");
    testing_defer(show_trial, NULL);
    start_fixture(scenario);
    first.target = point;
    second.target = successor_point ? *successor_point : point;
    struct crash_injector *injector =
        crash_injector_start(fixture.daemon, &first, successor_point ? &second : NULL);
    scenario->run();
    crash_injector_finish(injector);
    await_summary(expected);
    finish_fixture(scenario);
    *trial_description = '\0';
    testing_rewind(mark);
    return first.is_hit && (!successor_point || second.is_hit);
}

static struct crash_path *copy_of(const struct crash_path *path)
{
    struct crash_path *copy = malloc(sizeof *copy);
    require(copy && path->count && path->count < CRASH_PATH_POINTS);
    *copy = *path;
    return testing_defer(free, copy);
}

static bool is_torture(void)
{
    return getenv("POOLD_TORTURE");
}

/* Cuts the path down to at most `most` points, evenly spread. They are chosen among those that
 * follow an atomic exchange, or among all if there is no exchange. */
static void sample_points(struct crash_path *path, size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i + 1 < path->count; i++)
        if (path->points[i].is_exchange)
            path->points[count++] = path->points[i + 1];
    count = count ? count : path->count;
    path->count = count < most ? count : most;
    for (size_t i = 0; i < path->count; i++)
        path->points[i] = path->points[(2 * i + 1) * count / (2 * path->count)];
}

/* A trial misses its point if the daemon takes another path than the recorded one, which the clock
 * and the order of the clients can cause. So some of all points may be missed, but none of a
 * sample. */
static bool are_misses_allowed(size_t count, size_t missed)
{
    if (is_torture() || missed)
        print_message("%zu of %zu crash points were missed\n", missed, count);
    return is_torture() ? missed <= 2 + count / 3 : missed == 0;
}

/* Records the daemon's path, and kills it at points of that. Returns false if too many were missed.
 */
static bool try_daemon_points(const struct scenario *scenario, json_t *expected)
{
    run_trial(scenario, expected, (struct crash_point){.kind = POINT_END}, NULL);
    struct crash_path *plan = copy_of(&first);
    size_t missed = 0;
    if (!is_torture())
        sample_points(plan, TESTING_ASAN ? 1 : QUICK_POINTS);
    for (size_t i = 0; i < plan->count; i++)
        missed += !run_trial(scenario, expected, plan->points[i], NULL);
    return are_misses_allowed(plan->count, missed);
}

static bool has_point(const struct crash_path *set, struct crash_point point)
{
    for (size_t i = 0; i < set->count; i++)
        if (crash_points_are_equal(set->points[i], point))
            return true;
    return false;
}

static void add_point(struct crash_path *set, struct crash_point point)
{
    require(set->count < CRASH_PATH_POINTS);
    set->points[set->count++] = point;
}

/* Kills the daemon after each of its exchanges, and then its successor too. A point of the
 * successor's is hit once in each scenario if it is an exchange, and otherwise once in the suite.
 * Misses are compared with the length of a whole recovery, since the points that are left to hit
 * are largely those that depend on the clock. Returns false if too many were missed. */
static bool try_successor_points(const struct scenario *scenario, json_t *expected)
{
    static struct crash_path hit_by_all, hit_here;
    const struct crash_point end = {.kind = POINT_END};
    run_trial(scenario, expected, end, NULL);
    struct crash_path *plan = copy_of(&first);
    hit_here.count = 0;
    sample_points(plan, is_torture() ? CRASH_PATH_POINTS : 1);
    for (size_t i = 0; i < plan->count; i++) {
        run_trial(scenario, expected, plan->points[i], &end);
        struct crash_path *recovery = copy_of(&second);
        size_t missed = 0;
        if (!is_torture())
            sample_points(recovery, 1);
        for (size_t j = 0; j < recovery->count; j++) {
            struct crash_point point = recovery->points[j];
            struct crash_path *hit = point.is_exchange ? &hit_here : &hit_by_all;
            if (is_torture() && has_point(hit, point))
                continue;
            if (run_trial(scenario, expected, plan->points[i], &point))
                add_point(hit, point);
            else
                missed++;
        }
        if (!are_misses_allowed(recovery->count, missed))
            return false;
    }
    return true;
}

/* If a sample's point is missed, a new path is recorded and sampled, a few times at most. */
static void run_trials(const struct scenario *scenario,
                       bool (*try_points)(const struct scenario *scenario, json_t *expected))
{
    json_t *expected = run_without_kill(scenario);
    int attempts = is_torture() ? 1 : QUICK_ATTEMPTS;
    for (int attempt = 0; attempt < attempts; attempt++)
        if (try_points(scenario, expected))
            return;
    FAIL("too many kills missed their crash points");
}

static void kill_in_scenario(void **state)
{
    run_trials(*state, try_daemon_points);
}

static void kill_in_recovery(void **state)
{
    run_trials(*state, try_successor_points);
}

int daemon_harness_main(const struct scenario *scenarios, size_t count, int argc, char **argv)
{
    static struct CMUnitTest tests[MOST_TESTS];
    static char names[MOST_TESTS / 2][96];
    size_t total = 0;
    require(count <= MOST_TESTS / 2);
    for (size_t i = 0; i < count; i += TESTING_ASAN && !is_torture() ? 4 : 1) {
        tests[total++] = (struct CMUnitTest){scenarios[i].name, kill_in_scenario, testing_setup,
                                             testing_teardown, (void *)&scenarios[i]};
        if (!scenarios[i].kills_successor)
            continue;
        snprintf(names[i], sizeof names[i], "recovery from %s", scenarios[i].name);
        tests[total++] = (struct CMUnitTest){names[i], kill_in_recovery, testing_setup,
                                             testing_teardown, (void *)&scenarios[i]};
    }
    testing_select(argc, argv);
    return _cmocka_run_group_tests("daemon crash points", tests, total, NULL, NULL) != 0;
}
