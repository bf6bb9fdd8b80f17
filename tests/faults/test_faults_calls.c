/* A fault at each point of connecting, opening and growing, in the library and in the daemon. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "tests/faults/trial.h"
#include "tests/support/await.h"
#include "tests/support/procfs.h"
#include "tests/support/report.h"

#define GROWN 3

struct scene {
    struct daemon *daemon;
    struct fault_plan *daemon_plan;
    poold_client *watcher, *client;
    poold_pool *pool;
    poold_slot slots[GROWN];
    size_t held;
};

struct operation {
    const char *name;
    int (*run)(struct scene *scene);
    const char *pool; /* to be open beforehand */
};

struct usage {
    size_t fds[2];
    int64_t pages[2];
};

static int connect_client(struct scene *scene)
{
    poold_connect_options options = {sizeof options, .socket_path = scene->daemon->socket,
                                     .request_timeout_ms = AWAIT_MS};
    return poold_connect_with(&options, &scene->client);
}

static int open_direct(struct scene *scene)
{
    return poold_open(scene->client, "direct", &scene->pool);
}

static int open_brokered(struct scene *scene)
{
    return poold_open(scene->client, "brokered", &scene->pool);
}

static int open_new(struct scene *scene)
{
    poold_pool_definition definition = {sizeof definition, .slot_size = 64, .slots = 4};
    return poold_open_or_create(scene->client, "new", &definition, &scene->pool);
}

static int open_template(struct scene *scene)
{
    poold_template *template;
    return poold_template_open(scene->client, "blank", &template);
}

static int open_channel(struct scene *scene)
{
    poold_channel *channel;
    poold_channel_options options = {sizeof options, .ephemeral = true};
    int error = poold_channel_open_with(scene->client, "new", POOLD_RECV, &options, &channel);
    int fd = error ? error : poold_channel_fd(channel);
    return fd < 0 ? fd : 0;
}

static int grow_by_acquiring(struct scene *scene)
{
    int error = poold_acquire_many(scene->pool, scene->slots, GROWN, 0);
    scene->held = error ? 0 : GROWN;
    return error;
}

static int prewarm(struct scene *scene)
{
    return poold_prewarm(scene->pool, GROWN);
}

static const struct operation operations[] = {
    {"connect", connect_client, NULL},
    {"open direct", open_direct, NULL},
    {"open brokered", open_brokered, NULL},
    {"open new", open_new, NULL},
    {"open template", open_template, NULL},
    {"open channel", open_channel, NULL},
    {"grow direct", grow_by_acquiring, "direct"},
    {"grow brokered", grow_by_acquiring, "brokered"},
    {"prewarm", prewarm, "direct"},
};

static json_t *ask(const struct scene *scene, const char *method, const json_t *arguments)
{
    json_t *result;
    assert_ok(report_try(scene->watcher, method, arguments, &result));
    return result;
}

static struct usage usage_of(const struct scene *scene)
{
    return (struct usage){{procfs_count_fds(getpid()), procfs_count_fds(scene->daemon->pid)},
                          {fault_plan->mapped_pages, scene->daemon_plan->mapped_pages}};
}

static void prepare(struct scene *scene, const struct operation *operation)
{
    if (operation->run != connect_client)
        assert_ok(connect_client(scene));
    if (operation->pool)
        assert_ok(poold_open(scene->client, operation->pool, &scene->pool));
}

static void leave(struct scene *scene)
{
    poold_disconnect(scene->client);
    scene->client = NULL;
    AWAIT(json_array_size(json_object_get(ask(scene, "clients", NULL), "clients")) == 0);
}

static void repeat(struct scene *scene, const struct operation *operation, int error)
{
    /* A connection that could not be read or written is given up. */
    if (scene->client && report_try(scene->client, "ping", NULL, NULL)) {
        leave(scene);
        prepare(scene, operation);
    }
    /* A pool rests a moment after a growth that failed. */
    if (error == POOLD_E_EXHAUSTED)
        AWAIT((error = operation->run(scene)) != POOLD_E_EXHAUSTED);
    else
        error = operation->run(scene);
    assert_ok(error);
}

static void undo(struct scene *scene, const struct operation *operation)
{
    for (size_t i = 0; i < scene->held; i++) {
        memset(scene->slots[i].data, 1, scene->slots[i].size);
        assert_ok(poold_release(scene->client, scene->slots[i].handle));
    }
    if (operation->pool) {
        json_t *name = value_of("{s:s}", "pool", operation->pool);
        assert_int_equal(value_int(ask(scene, "stats", name), "pools.0.in_use"), 0);
        assert_int_equal(value_int(ask(scene, "shrink", name), "slots"), 1);
    }
    leave(scene);
    if (operation->run == open_new)
        ask(scene, "destroy", value_of("{s:s}", "pool", "new"));
}

static void run_trial(struct scene *scene, const struct operation *operation, struct trials *trials)
{
    prepare(scene, operation);
    trial_arm(trials);
    int error = operation->run(scene);
    trial_disarm(trials);
    const char *complaint = error ? text_of("%s", poold_last_error()) : NULL;
    trial_judge(trials, complaint);
    if (!error && trials->plan->error && strcmp(trials->plan->call, "fchmod") == 0)
        FAIL("at point %ld, memory was left open to other users", trials->point);
    if (error)
        repeat(scene, operation, error);
    undo(scene, operation);
}

static void assert_usage(const struct scene *scene, const struct usage *first)
{
    struct usage now = usage_of(scene);
    assert_int_equal(now.fds[0], first->fds[0]);
    assert_int_equal(now.pages[0], first->pages[0]);
    AWAIT(usage_of(scene).fds[1] == first->fds[1]);
    AWAIT(usage_of(scene).pages[1] == first->pages[1]);
}

static void run_trials(const char *name, bool in_daemon)
{
    const struct operation *operation = operations;
    while (strcmp(operation->name, name) != 0)
        operation++;
    struct scene scene = {0};
    scene.daemon = faulty_daemon_new(&scene.daemon_plan);
    scene.daemon->is_supervised = true; /* so that storing is among the points */
    daemon_launch(scene.daemon, faulty_daemon_prepare, scene.daemon);
    scene.watcher = daemon_connect(scene.daemon, "watcher");
    leave(&scene);
    struct usage first = usage_of(&scene);
    struct trials trials = {.plan = in_daemon ? scene.daemon_plan : fault_plan};
    while (trial_next(&trials)) {
        void *mark = testing_mark();
        run_trial(&scene, operation, &trials);
        assert_usage(&scene, &first);
        testing_rewind(mark);
    }
    /* What the faults have left in the store must be fit for a successor. */
    daemon_restart(scene.daemon, SIGUSR2);
    assert_ledgers_sound(scene.daemon);
    poold_disconnect(scene.watcher);
    daemon_stop(scene.daemon);
}

static void in_the_library(void **state)
{
    run_trials(*state, false);
}

static void in_the_daemon(void **state)
{
    run_trials(*state, true);
}

#define ON_BOTH_SIDES(name) TEST_WITH(in_the_library, name), TEST_WITH(in_the_daemon, name)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH_SIDES("connect"),       ON_BOTH_SIDES("open direct"),
        ON_BOTH_SIDES("open brokered"), ON_BOTH_SIDES("open new"),
        ON_BOTH_SIDES("open template"), ON_BOTH_SIDES("open channel"),
        ON_BOTH_SIDES("grow direct"),   ON_BOTH_SIDES("grow brokered"),
        ON_BOTH_SIDES("prewarm"),
    };
    return RUN_TESTS(tests, argc, argv);
}
