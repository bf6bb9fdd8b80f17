/* Measures how long the daemon takes to answer, both as it runs and after it has been killed. */
#include <err.h>
#include <stdbool.h>

#include "tests/bench/harness/clock.h"
#include "tests/bench/harness/daemon.h"
#include "tests/bench/probe/probe.h"

#define WARM_UP_REQUESTS 3
#define RESTART_LIMIT_MS 5000

/* Returns a mean, so that whatever the daemon does between requests counts too. */
static double time_requests(const struct params *params, const char *method)
{
    poold_client *client;
    poold_pool *pool;
    daemon_open(&client, &pool);
    for (int i = 0; i < WARM_UP_REQUESTS; i++)
        daemon_check(poold_request_run(client, poold_request_new(method), 0, NULL), method);

    int64_t start = clock_ns();
    int64_t ns;
    long count = 0;
    do {
        daemon_check(poold_request_run(client, poold_request_new(method), 0, NULL), method);
        count++;
        ns = clock_ns() - start;
    } while (ns < params->ms * NS_PER_MS);
    poold_disconnect(client);
    return (double)ns / (double)count;
}

double probe_ping(const struct params *params, pid_t daemon_pid)
{
    (void)daemon_pid;
    return time_requests(params, "ping");
}

double probe_stats(const struct params *params, pid_t daemon_pid)
{
    (void)daemon_pid;
    return time_requests(params, "stats");
}

static bool is_direct(poold_pool *pool)
{
    poold_pool_info info = {.size = sizeof(info)};
    daemon_check(poold_pool_get_info(pool, &info), "describing the pool");
    return info.direct;
}

/* A direct client's acquire would not wait for the daemon, so there a new client makes it. */
double probe_restart(const struct params *params, pid_t daemon_pid)
{
    poold_client *client;
    poold_client *newcomer = NULL;
    poold_pool *pool;
    poold_slot slot;
    daemon_open(&client, &pool);
    bool direct = is_direct(pool);

    int64_t start = clock_ns();
    daemon_kill(daemon_pid);
    if (direct)
        daemon_open(&newcomer, &pool);
    daemon_check(poold_acquire(pool, &slot, RESTART_LIMIT_MS), "the first acquire");
    int64_t ns = clock_ns() - start;

    long in_use = daemon_ask(client, "stats", "in_use");
    if (in_use != params->clients * params->held + 1)
        errx(1, "%ld slots are in use after the restart", in_use);
    if (daemon_ask(client, "stats", "restarts") != 1)
        errx(1, "the daemon was not restarted once, with its state");
    daemon_check(poold_release(direct ? newcomer : client, slot.handle), "release");
    poold_disconnect(newcomer);
    poold_disconnect(client);
    return (double)ns;
}
