#include "tests/bench/rig/daemon.h"

#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/rig/clock.h"
#include "tests/bench/rig/neighbours.h"
#include "tests/bench/rig/process.h"

#define START_LIMIT_MS 20000

static char socket_path[PATH_MAX];
static pid_t daemon_pid;

void daemon_check(int result, const char *what)
{
    if (result != 0)
        errx(1, "%s: %s", what, poold_last_error());
}

static void write_config(const struct params *params, const char *path)
{
    FILE *file = fopen(path, "we");
    if (!file)
        err(1, "cannot create %s", path);
    fprintf(file, "[daemon]\nmemory_budget = 1G\n");
    for (long pool = 0; pool < params->pools; pool++) {
        fprintf(file, "[pool bench%ld]\nslot_size = %ld\nslots = %ld\n", pool, params->size,
                params->slots);
        for (size_t i = 0; i < params->setting_count; i++)
            fprintf(file, "%s\n", params->settings[i]);
    }
    if (params->neighbours)
        neighbours_write(file);
    if (ferror(file) || fclose(file) != 0)
        err(1, "cannot write %s", path);
}

static void await_daemon(void)
{
    int64_t deadline = clock_ns() + START_LIMIT_MS * NS_PER_MS;
    poold_client *client;
    while (poold_connect(socket_path, NULL, &client) != 0) {
        if (waitpid(daemon_pid, NULL, WNOHANG) != 0)
            errx(1, "poold ended before it answered");
        if (clock_ns() > deadline)
            errx(1, "poold does not answer: %s", poold_last_error());
        clock_sleep_ms(2);
    }
    poold_disconnect(client);
}

pid_t daemon_start(const struct params *params)
{
    char config[PATH_MAX];
    snprintf(config, sizeof(config), "%s/poold.conf", params->folder);
    snprintf(socket_path, sizeof(socket_path), "%s/poold.sock", params->folder);
    write_config(params, config);

    const char *argv[] = {params->daemon, "--config", config, "--socket", socket_path, NULL};
    daemon_pid = process_spawn(params_server_cpu(params), argv, STDERR_FILENO);
    await_daemon();
    return daemon_pid;
}

void daemon_stop(void)
{
    process_stop(daemon_pid, "poold");
}

void daemon_open(poold_client **client, poold_pool **pool)
{
    daemon_check(poold_connect(socket_path, NULL, client), "connect");
    daemon_check(poold_open(*client, DAEMON_POOL, pool), "open");
}
