/* Measures how long it takes a client to connect, and the daemon to reclaim a dead one's slots. */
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

double probe_reclaim_worst(const struct params *params, pid_t daemon_pid)
{
    (void)daemon_pid;
    double times[TRIALS];
    double worst = 0;
    time_kills(params, times);
    for (size_t i = 0; i < TRIALS; i++)
        worst = times[i] > worst ? times[i] : worst;
    return worst;
}
