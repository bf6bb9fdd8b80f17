/* Measures the slowest ping of a bystander, while other clients give the daemon much to do. */
#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/harness/clock.h"
#include "tests/bench/harness/daemon.h"
#include "tests/bench/harness/idle_clients.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/probe/probe.h"

#define SETTINGS_REQUEST "\x94\x00\x01\xa8settings\x90"
#define REQUESTS_AT_ONCE 1000
#define VICTIM_PROCESSES 90
#define LIMIT_MS 60000

struct pings {
    _Atomic bool has_begun, must_end;
    int64_t slowest;
};

struct bystander {
    pid_t pid;
    struct pings *pings;
};

/* It runs on the daemon's CPU, since dying processes keep theirs busy in the kernel. */
static struct bystander bystander_start(const struct params *params)
{
    struct pings *pings = process_share(sizeof(*pings));
    pid_t pid = process_fork(params_server_cpu(params));
    if (pid == 0) {
        poold_client *client;
        poold_pool *pool;
        daemon_open(&client, &pool);
        while (!pings->must_end) {
            pings->has_begun = true;
            int64_t start = clock_ns();
            daemon_check(poold_request_run(client, poold_request_new("ping"), 0, NULL), "ping");
            int64_t ns = clock_ns() - start;
            pings->slowest = ns > pings->slowest ? ns : pings->slowest;
            clock_sleep_ms(1);
        }
        _exit(0);
    }
    while (!pings->has_begun)
        clock_sleep_ms(1);
    return (struct bystander){pid, pings};
}

/* Waits until only the bystander and `observer` are left, and returns the slowest ping. */
static double bystander_finish(struct bystander bystander, poold_client *observer)
{
    int64_t deadline = clock_ns() + LIMIT_MS * NS_PER_MS;
    while (daemon_count_clients(observer) > 2) {
        if (clock_ns() > deadline)
            errx(1, "the daemon still has the clients that have gone");
        clock_sleep_ms(10);
    }
    bystander.pings->must_end = true;
    process_join(bystander.pid, "the bystander");
    poold_disconnect(observer);
    return (double)bystander.pings->slowest;
}

double probe_ping_flood(const struct params *params, pid_t daemon_pid)
{
    (void)daemon_pid;
    static char requests[REQUESTS_AT_ONCE][sizeof(SETTINGS_REQUEST) - 1];
    for (size_t i = 0; i < REQUESTS_AT_ONCE; i++)
        memcpy(requests[i], SETTINGS_REQUEST, sizeof(requests[i]));
    struct bystander bystander = bystander_start(params);
    poold_client *observer;
    poold_pool *pool;
    daemon_open(&observer, &pool);

    int fd = daemon_dial();
    for (int i = 0; i < 8; i++)
        if (send(fd, requests, sizeof(requests), MSG_NOSIGNAL) != sizeof(requests))
            err(1, "cannot send the requests");
    clock_sleep_ms(params->ms);
    close(fd);
    return bystander_finish(bystander, observer);
}

/* The victims share processes, so that the figure is the daemon's and not the scheduler's. */
double probe_ping_kills(const struct params *params, pid_t daemon_pid)
{
    (void)daemon_pid;
    pid_t victims[VICTIM_PROCESSES];
    for (size_t i = 0; i < VICTIM_PROCESSES; i++)
        victims[i] =
            idle_clients_fork(params_worker_cpu(params, 0), params->slots / VICTIM_PROCESSES, 1);
    struct bystander bystander = bystander_start(params);
    poold_client *observer;
    poold_pool *pool;
    daemon_open(&observer, &pool);

    for (size_t i = 0; i < VICTIM_PROCESSES; i++)
        kill(victims[i], SIGKILL);
    for (size_t i = 0; i < VICTIM_PROCESSES; i++)
        waitpid(victims[i], NULL, 0);
    return bystander_finish(bystander, observer);
}
