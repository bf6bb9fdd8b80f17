/* Measures how long it takes a client to connect, and others to get over a client's death. */
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/harness/clock.h"
#include "tests/bench/harness/daemon.h"
#include "tests/bench/harness/idle_clients.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/probe/probe.h"

#define TRIALS 15
#define RECLAIM_LIMIT_MS 5000

/* Each trial is a new process, which pays for its first touch of the library and the pool. */
double probe_connect(const struct params *params, pid_t daemon_pid)
{
    (void)daemon_pid;
    double *times = process_share(TRIALS * sizeof(*times));
    for (size_t i = 0; i < TRIALS; i++) {
        pid_t child = process_fork(params_worker_cpu(params, 0));
        if (child == 0) {
            poold_client *client;
            poold_pool *pool;
            int64_t start = clock_ns();
            daemon_open(&client, &pool);
            times[i] = (double)(clock_ns() - start);
            poold_disconnect(client);
            _exit(0);
        }
        process_join(child, "a client");
    }
    return median_of(times, TRIALS);
}

/* The clock starts at the signal: the daemon can be at work before waitpid() reports the exit. */
static void time_kills(const struct params *params, double times[TRIALS])
{
    size_t count = params->slots - params->clients * params->held;
    poold_slot *slots = calloc(count, sizeof(*slots));
    if (!slots)
        err(1, "cannot allocate %zu slots", count);
    poold_client *client;
    poold_pool *pool;
    daemon_open(&client, &pool);
    for (size_t i = 0; i < TRIALS; i++) {
        pid_t victim = idle_clients_fork(params_worker_cpu(params, 0), 1, count);
        int64_t start = clock_ns();
        kill(victim, SIGKILL);
        int result = poold_acquire_many(pool, slots, count, RECLAIM_LIMIT_MS);
        times[i] = (double)(clock_ns() - start);
        daemon_check(result, "acquiring the victim's slots");
        waitpid(victim, NULL, 0);
        daemon_check(poold_release_many(client, slots, count), "release");
    }
    poold_disconnect(client);
    free(slots);
}

double probe_reclaim(const struct params *params, pid_t daemon_pid)
{
    (void)daemon_pid;
    double times[TRIALS];
    time_kills(params, times);
    return median_of(times, TRIALS);
}

static double worst_of(const double times[TRIALS])
{
    double worst = 0;
    for (size_t i = 0; i < TRIALS; i++)
        worst = times[i] > worst ? times[i] : worst;
    return worst;
}

double probe_reclaim_worst(const struct params *params, pid_t daemon_pid)
{
    (void)daemon_pid;
    double times[TRIALS];
    time_kills(params, times);
    return worst_of(times);
}

#ifndef OTHER_BUILD
static poold_channel *open_service(poold_client *client, int role)
{
    poold_channel_options options = {.size = sizeof(options), .mode = POOLD_SERVICE};
    poold_channel *service;
    daemon_check(poold_channel_open_with(client, "service", role, &options, &service),
                 "opening the service");
    return service;
}

static _Noreturn void hold_a_request(int ready)
{
    poold_client *client;
    poold_pool *pool;
    poold_message request;
    daemon_open(&client, &pool);
    daemon_check(poold_recv_message(open_service(client, POOLD_RECV), &request, RECLAIM_LIMIT_MS),
                 "receiving the request");
    if (write(ready, "", 1) != 1)
        err(1, "cannot tell the caller");
    for (;;)
        pause();
}

static double time_server_kill(const struct params *params, poold_pool *pool,
                               poold_channel *service)
{
    int ready[2];
    if (pipe(ready) < 0)
        err(1, "cannot make a pipe");
    pid_t server = process_fork(params_worker_cpu(params, 0));
    if (server == 0)
        hold_a_request(ready[1]);
    close(ready[1]);
    poold_message message = {0};
    uint64_t call;
    daemon_check(poold_channel_wait_for_peer(service, RECLAIM_LIMIT_MS), "awaiting the server");
    daemon_check(poold_acquire(pool, &message.slot, RECLAIM_LIMIT_MS), "acquire");
    daemon_check(poold_call_start(service, &message, 0, &call), "the call");
    if (read(ready[0], &(char){0}, 1) != 1)
        errx(1, "the server did not take the request");
    close(ready[0]);

    int64_t start = clock_ns();
    kill(server, SIGKILL);
    int result = poold_call_finish(service, call, &message, RECLAIM_LIMIT_MS);
    int64_t ns = clock_ns() - start;
    if (result != POOLD_E_NO_SERVER)
        errx(1, "the call ended with %d, and not with POOLD_E_NO_SERVER", result);
    waitpid(server, NULL, 0);
    return (double)ns;
}

static void time_server_kills(const struct params *params, double times[TRIALS])
{
    poold_client *client;
    poold_pool *pool;
    daemon_open(&client, &pool);
    poold_channel *service = open_service(client, POOLD_SEND);
    for (size_t i = 0; i < TRIALS; i++)
        times[i] = time_server_kill(params, pool, service);
    poold_disconnect(client);
}

double probe_no_server(const struct params *params, pid_t daemon_pid)
{
    (void)daemon_pid;
    double times[TRIALS];
    time_server_kills(params, times);
    return median_of(times, TRIALS);
}

double probe_no_server_worst(const struct params *params, pid_t daemon_pid)
{
    (void)daemon_pid;
    double times[TRIALS];
    time_server_kills(params, times);
    return worst_of(times);
}
#endif
