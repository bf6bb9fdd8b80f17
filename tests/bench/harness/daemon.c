#include "tests/bench/harness/daemon.h"

#include <err.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/harness/clock.h"
#include "tests/bench/harness/other_pools.h"
#include "tests/bench/harness/process.h"

#define START_LIMIT_MS 20000

static char socket_path[PATH_MAX];
static pid_t child_pid;  /* the daemon, or its supervisor */
static pid_t daemon_pid; /* the first daemon */
static long pools_to_open;

void daemon_check(int result, const char *what)
{
    if (result != 0)
        errx(1, "%s: %s", what, poold_last_error());
}

long daemon_ask(poold_client *client, const char *method, const char *key)
{
    char *json;
    char quoted[64];
    daemon_check(poold_request_run(client, poold_request_new(method), 0, &json), method);
    int length = snprintf(quoted, sizeof(quoted), "\"%s\":", key);
    const char *found = strstr(json, quoted);
    if (!found)
        errx(1, "the result of %s has no %s", method, key);
    long number = strtol(found + length, NULL, 10);
    free(json);
    return number;
}

long daemon_count_clients(poold_client *client)
{
    char *json;
    poold_request *request = poold_request_new("stats");
    poold_request_set_text(request, "pool", DAEMON_POOL);
    daemon_check(poold_request_run(client, request, 0, &json), "stats");
    const char *daemon = strstr(json, "\"daemon\":");
    const char *found = daemon ? strstr(daemon, "\"clients\":") : NULL;
    if (!found)
        errx(1, "the result of stats does not count the clients");
    long count = strtol(strchr(found, ':') + 1, NULL, 10);
    free(json);
    return count;
}

long daemon_count_barriers(void)
{
    char *json;
    poold_client *client;
    poold_request *request = poold_request_new("stats");
    poold_request_set_text(request, "pool", DAEMON_POOL);
    daemon_check(poold_connect(socket_path, NULL, &client), "connect");
    daemon_check(poold_request_run(client, request, 0, &json), "stats");
    const char *found = strstr(json, "\"barriers\":");
    long count = found ? strtol(strchr(found, ':') + 1, NULL, 10) : -1;
    free(json);
    poold_disconnect(client);
    return count;
}

const char *daemon_socket(void)
{
    return socket_path;
}

int daemon_dial(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, socket_path, sizeof(address.sun_path) - 1);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (void *)&address, sizeof(address)) < 0)
        err(1, "cannot connect to %s", socket_path);
    return fd;
}

static void write_config(const struct params *params, const char *path)
{
    FILE *file = fopen(path, "we");
    if (!file)
        err(1, "cannot create %s", path);
    fprintf(file, "[daemon]\nmemory_budget = 1025M\nmax_clients = 16384\n");
    for (long pool = 0; pool < params->pools; pool++) {
        fprintf(file, "[pool bench%ld]\nslot_size = %ld\nslots = %ld\n", pool, params->size,
                params->slots);
        for (size_t i = 0; i < params->setting_count; i++)
            fprintf(file, "%s\n", params->settings[i]);
    }
    if (params->neighbours)
        other_pools_write(file);
    if (ferror(file) || fclose(file) != 0)
        err(1, "cannot write %s", path);
}

static void await_daemon(void)
{
    int64_t deadline = clock_ns() + START_LIMIT_MS * NS_PER_MS;
    poold_client *client;
    while (poold_connect(socket_path, NULL, &client) != 0) {
        if (waitpid(child_pid, NULL, WNOHANG) != 0)
            errx(1, "poold ended before it answered");
        if (clock_ns() > deadline)
            errx(1, "poold does not answer: %s", poold_last_error());
        clock_sleep_ms(2);
    }
    daemon_pid = (pid_t)daemon_ask(client, "ping", "pid");
    if (daemon_pid <= 0)
        errx(1, "poold does not tell its pid");
    poold_disconnect(client);
}

static void raise_file_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        err(1, "cannot read the limit on open files");
    files.rlim_cur = files.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &files) < 0)
        err(1, "cannot raise the limit on open files");
}

pid_t daemon_start(const struct params *params)
{
    char config[PATH_MAX];
    snprintf(config, sizeof(config), "%s/poold.conf", params->folder);
    snprintf(socket_path, sizeof(socket_path), "%s/poold.sock", params->folder);
    write_config(params, config);

    const char *argv[] = {params->daemon,
                          "--config",
                          config,
                          "--socket",
                          socket_path,
                          params->supervise ? "--supervise" : NULL,
                          NULL};
    pools_to_open = params->open_all ? params->pools : 1;
    child_pid = process_spawn(params_server_cpu(params), argv, STDERR_FILENO);
    raise_file_limit();
    await_daemon();
    return daemon_pid;
}

void daemon_stop(void)
{
    process_stop(child_pid, "poold");
}

void daemon_kill(pid_t pid)
{
    struct pollfd ended = {.fd = (int)syscall(SYS_pidfd_open, pid, 0), .events = POLLIN};
    if (ended.fd < 0 || kill(pid, SIGKILL) < 0)
        err(1, "cannot kill poold");
    if (poll(&ended, 1, START_LIMIT_MS) != 1)
        errx(1, "poold did not end");
    close(ended.fd);
}

void daemon_take_down(void)
{
    if (child_pid == daemon_pid)
        errx(2, "away=1 needs supervise=1");
    if (kill(child_pid, SIGSTOP) < 0)
        err(1, "cannot stop the supervisor");
    daemon_kill(daemon_pid);
}

/* The supervisor reaps one daemon before it starts the next, so a zombie shows that none was
 * started meanwhile. */
void daemon_bring_back(void)
{
    if (kill(daemon_pid, 0) < 0)
        errx(1, "the supervisor ran while it was to be stopped");
    if (kill(child_pid, SIGCONT) < 0)
        err(1, "cannot continue the supervisor");
}

static void visit_pool(poold_client *client, long number)
{
    char name[32];
    poold_pool *pool;
    poold_slot slot;
    snprintf(name, sizeof(name), "bench%ld", number);
    daemon_check(poold_open(client, name, &pool), name);
    daemon_check(poold_acquire(pool, &slot, 0), name);
    daemon_check(poold_release(client, slot.handle), name);
}

void daemon_open(poold_client **client, poold_pool **pool)
{
    daemon_check(poold_connect(socket_path, NULL, client), "connect");
    daemon_check(poold_open(*client, DAEMON_POOL, pool), "open");
    for (long number = 1; number < pools_to_open; number++)
        visit_pool(*client, number);
}
