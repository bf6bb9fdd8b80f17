/* A fault is injected at each call that connecting, opening and growing make, in the library and in
 * the daemon. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "tests/faults/trial.h"
#include "tests/support/await.h"
#include "tests/support/procfs.h"
#include "tests/support/report.h"

#define GROWN 3

struct fixture {
    struct daemon *daemon;
    struct fault_plan *daemon_plan;
    poold_client *watcher, *client;
    poold_pool *pool;
    poold_slot slots[GROWN];
    size_t held;
};

struct operation {
    const char *name;
    int (*run)(struct fixture *fixture);
    const char *pool; /* a pool to open first */
};

struct usage {
    size_t fds[2];
    int64_t pages[2];
};

static int connect_client(struct fixture *fixture)
{
    poold_connect_options options = {sizeof options, .socket_path = fixture->daemon->socket,
                                     .request_timeout_ms = AWAIT_MS};
    return poold_connect_with(&options, &fixture->client);
}

static int open_direct(struct fixture *fixture)
{
    return poold_open(fixture->client, "direct", &fixture->pool);
}

static int open_brokered(struct fixture *fixture)
{
    return poold_open(fixture->client, "brokered", &fixture->pool);
}

static int open_new(struct fixture *fixture)
{
    poold_pool_definition definition = {sizeof definition, .slot_size = 64, .slots = 4};
    return poold_open_or_create(fixture->client, "new", &definition, &fixture->pool);
}

static int open_template(struct fixture *fixture)
{
    poold_template *template;
    return poold_template_open(fixture->client, "blank", &template);
}

static int open_channel(struct fixture *fixture)
{
    poold_channel *channel;
    poold_channel_options options = {sizeof options, .ephemeral = true};
    int error = poold_channel_open_with(fixture->client, "new", POOLD_RECV, &options, &channel);
    int fd = error ? error : poold_channel_fd(channel);
    return fd < 0 ? fd : 0;
}

static int grow_by_acquiring(struct fixture *fixture)
{
    int error = poold_acquire_many(fixture->pool, fixture->slots, GROWN, 0);
    fixture->held = error ? 0 : GROWN;
    return error;
}

static int prewarm(struct fixture *fixture)
{
    return poold_prewarm(fixture->pool, GROWN);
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

static json_t *ask(const struct fixture *fixture, const char *method, const json_t *arguments)
{
    json_t *result;
    assert_ok(report_try(fixture->watcher, method, arguments, &result));
    return result;
}

static struct usage usage_of(const struct fixture *fixture)
{
    return (struct usage){{procfs_count_fds(getpid()), procfs_count_fds(fixture->daemon->pid)},
                          {fault_plan->mapped_pages, fixture->daemon_plan->mapped_pages}};
}

static void prepare(struct fixture *fixture, const struct operation *operation)
{
    if (operation->run != connect_client)
        assert_ok(connect_client(fixture));
    if (operation->pool)
        assert_ok(poold_open(fixture->client, operation->pool, &fixture->pool));
}

static void leave(struct fixture *fixture)
{
    poold_disconnect(fixture->client);
    fixture->client = NULL;
    AWAIT(json_array_size(json_object_get(ask(fixture, "clients", NULL), "clients")) == 0);
}

static void repeat(struct fixture *fixture, const struct operation *operation, int error)
{
    /* The library gives up a connection that could not be read or written. */
    if (fixture->client && report_try(fixture->client, "ping", NULL, NULL)) {
        leave(fixture);
        prepare(fixture, operation);
    }
    /* After a growth has failed, a pool waits a moment before it tries again. */
    if (error == POOLD_E_EXHAUSTED)
        AWAIT((error = operation->run(fixture)) != POOLD_E_EXHAUSTED);
    else
        error = operation->run(fixture);
    assert_ok(error);
}

static void undo(struct fixture *fixture, const struct operation *operation)
{
    for (size_t i = 0; i < fixture->held; i++) {
        memset(fixture->slots[i].data, 1, fixture->slots[i].size);
        assert_ok(poold_release(fixture->client, fixture->slots[i].handle));
    }
    if (operation->pool) {
        json_t *name = value_of("{s:s}", "pool", operation->pool);
        assert_int_equal(value_int(ask(fixture, "stats", name), "pools.0.in_use"), 0);
        assert_int_equal(value_int(ask(fixture, "shrink", name), "slots"), 1);
    }
    leave(fixture);
    if (operation->run == open_new)
        ask(fixture, "destroy", value_of("{s:s}", "pool", "new"));
}

static void run_trial(struct fixture *fixture, const struct operation *operation,
                      struct trials *trials)
{
    prepare(fixture, operation);
    trial_arm(trials);
    int error = operation->run(fixture);
    trial_disarm(trials);
    const char *error_text = error ? text_of("%s", poold_last_error()) : NULL;
    trial_check_result(trials, error_text);
    if (!error && trials->plan->error && strcmp(trials->plan->call, "fchmod") == 0)
        FAIL("at point %ld, memory was left open to other users", trials->point);
    if (error)
        repeat(fixture, operation, error);
    undo(fixture, operation);
}

static void assert_usage(const struct fixture *fixture, const struct usage *first)
{
    struct usage now = usage_of(fixture);
    assert_int_equal(now.fds[0], first->fds[0]);
    assert_int_equal(now.pages[0], first->pages[0]);
    AWAIT(usage_of(fixture).fds[1] == first->fds[1]);
    AWAIT(usage_of(fixture).pages[1] == first->pages[1]);
}

static void run_trials(const char *name, bool in_daemon)
{
    const struct operation *operation = operations;
    while (strcmp(operation->name, name) != 0)
        operation++;
    struct fixture fixture = {0};
    fixture.daemon = faulty_daemon_new(&fixture.daemon_plan);
    fixture.daemon->is_supervised = true; /* so that storing descriptors can fail too */
    daemon_launch(fixture.daemon, faulty_daemon_prepare, fixture.daemon);
    fixture.watcher = daemon_connect(fixture.daemon, "watcher");
    leave(&fixture);
    struct usage first = usage_of(&fixture);
    struct trials trials = {.plan = in_daemon ? fixture.daemon_plan : fault_plan};
    while (trial_next(&trials)) {
        void *mark = testing_mark();
        run_trial(&fixture, operation, &trials);
        assert_usage(&fixture, &first);
        testing_rewind(mark);
    }
    /* A successor must be able to adopt what the faults have left in the store. */
    daemon_restart(fixture.daemon, SIGUSR2);
    assert_ledgers_sound(fixture.daemon);
    poold_disconnect(fixture.watcher);
    daemon_stop(fixture.daemon);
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
