#include "tests/bench/harness/idle_clients.h"

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/harness/daemon.h"
#include "tests/bench/harness/process.h"

static _Noreturn void holder_main(long clients, size_t held, int ready)
{
    poold_slot *slots = calloc(held, sizeof(*slots));
    if (!slots)
        err(1, "cannot allocate %zu slots", held);
    for (long i = 0; i < clients; i++) {
        poold_client *client;
        poold_pool *pool;
        daemon_open(&client, &pool);
        daemon_check(poold_acquire_many(pool, slots, held, 0), "an idle client's acquire");
    }
    free(slots);
    if (write(ready, "", 1) != 1)
        err(1, "cannot write to the parent");
    for (;;)
        pause();
}

pid_t idle_clients_fork(int cpu, long clients, size_t held)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        err(1, "cannot make a pipe");
    pid_t holder = process_fork(cpu);
    if (holder == 0)
        holder_main(clients, held, ends[1]);
    close(ends[1]);
    char byte;
    if (read(ends[0], &byte, 1) != 1)
        errx(1, "a client ended before it held its slots");
    close(ends[0]);
    return holder;
}

void idle_clients_start(const struct params *params)
{
    long each = params->separate ? 1 : params->clients;
    for (long started = 0; started < params->clients; started += each)
        idle_clients_fork(params_worker_cpu(params, 0), each, params->held);
}
