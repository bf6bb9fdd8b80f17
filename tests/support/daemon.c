#include "tests/support/daemon.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/await.h"
#include "tests/support/procfs.h"
#include "tests/support/scratch.h"
#include "tests/support/wire.h"

#define LOG_SHOWN_BYTES 6000

/* Runs outside the test, so it must not assert. */
static void show_log_if_abandoned(void *object)
{
    const struct program *program = object;
    FILE *log = program->child->pid ? fopen(program->err_path, "re") : NULL;
    if (!log)
        return;
    char text[LOG_SHOWN_BYTES];
    size_t size = fread(text, 1, sizeof text, log);
    fclose(log);
    fprintf(stderr, "--- log of a daemon that was not stopped\n%.*s---\n", (int)size, text);
}

struct daemon *daemon_new(const char *config)
{
    struct daemon *daemon = calloc(1, sizeof *daemon);
    require(daemon);
    testing_defer(free, daemon);
    daemon->folder = scratch_folder();
    daemon->socket = text_of("%s/poold.sock", daemon->folder);
    if (config)
        daemon->config_path = scratch_write(daemon->folder, "poold.conf", config);
    return daemon;
}

void daemon_spawn(struct daemon *daemon, child_fn *prepare, void *context)
{
    const char *argv[7] = {daemon->binary ? daemon->binary : build_path("poold"), "--socket",
                           daemon->socket};
    size_t count = 3;
    if (daemon->is_supervised)
        argv[count++] = "--supervise";
    if (daemon->config_path) {
        argv[count++] = "--config";
        argv[count] = daemon->config_path;
    }
    daemon->program = program_start(&(struct program_options){
        .argv = argv,
        .env = WORDS(text_of("XDG_CONFIG_HOME=%s", daemon->folder), "NOTIFY_SOCKET"),
        .prepare = prepare,
        .context = context,
    });
    daemon->pid = daemon->program->child->pid;
    testing_defer(show_log_if_abandoned, daemon->program);
}

/* Returns the pid of the daemon that answers, or 0. */
static pid_t ping(const struct daemon *daemon)
{
    if (procfs_state(daemon->program->child->pid) == 'Z')
        FAIL("the daemon ended at start:\n%s", program_finish(daemon->program)->err);
    struct wire *wire = wire_try_connect(daemon->socket);
    if (!wire)
        return 0;
    wire_request(wire, "ping", NULL);
    json_t *reply = wire_receive(wire);
    wire_close(wire);
    return reply ? (pid_t)value_int(reply, "3.pid") : 0;
}

void daemon_await_successor(struct daemon *daemon)
{
    pid_t pid = 0;
    AWAIT((pid = ping(daemon)) && pid != daemon->pid);
    daemon->pid = pid;
}

void daemon_launch(struct daemon *daemon, child_fn *prepare, void *context)
{
    daemon_spawn(daemon, prepare, context);
    if (daemon->is_supervised)
        daemon_await_successor(daemon);
    else
        AWAIT(ping(daemon));
}

__attribute__((format(printf, 2, 0))) static struct daemon *
start(bool is_supervised, const char *format, va_list arguments)
{
    char *config;
    require(vasprintf(&config, format, arguments) >= 0);
    struct daemon *daemon = daemon_new(testing_defer(free, config));
    daemon->is_supervised = is_supervised;
    daemon_launch(daemon, NULL, NULL);
    return daemon;
}

struct daemon *daemon_start(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct daemon *daemon = start(false, format, arguments);
    va_end(arguments);
    return daemon;
}

struct daemon *daemon_start_supervised(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct daemon *daemon = start(true, format, arguments);
    va_end(arguments);
    return daemon;
}

void daemon_restart(struct daemon *daemon, int signal)
{
    pid_t target = signal == SIGKILL ? daemon->pid : daemon->program->child->pid;
    require(daemon->is_supervised && target > 0 && kill(target, signal) == 0);
    daemon_await_successor(daemon);
}

pid_t daemon_find_child(const struct daemon *daemon)
{
    pid_t supervisor = daemon->program->child->pid;
    const char *path = text_of("/proc/%d/task/%d/children", supervisor, supervisor);
    return access(path, R_OK) ? -1 : (pid_t)strtol(scratch_read(path), NULL, 10);
}

void daemon_take_down(struct daemon *daemon)
{
    require(daemon->is_supervised);
    child_pause(daemon->program->child);
    require(kill(daemon->pid, SIGKILL) == 0);
    AWAIT(procfs_state(daemon->pid) == 'Z' && procfs_status(daemon->pid, "Threads") == 1);
}

void daemon_bring_back(struct daemon *daemon)
{
    child_resume(daemon->program->child);
    daemon_await_successor(daemon);
}

void daemon_stop(struct daemon *daemon)
{
    pid_t pid = daemon->program->child->pid;
    require(pid > 0 && kill(pid, SIGTERM) == 0);
    assert_status(program_finish(daemon->program), 0);
    /* A supervisor exits with 0 even if its daemon crashed, so the log is searched. */
    for (const char *at = daemon->program->err; (at = strstr(at, "the daemon got signal ")); at++)
        if (strtol(at + strlen("the daemon got signal "), NULL, 10) != SIGKILL)
            FAIL("a supervised daemon has crashed: %.200s", at);
}

char *daemon_log(const struct daemon *daemon)
{
    return scratch_read(daemon->program->err_path);
}

poold_client *daemon_connect(const struct daemon *daemon, const char *name)
{
    poold_connect_options options = {
        .size = sizeof options,
        .socket_path = daemon->socket,
        .name = name,
        .request_timeout_ms = AWAIT_MS,
    };
    poold_client *client = NULL;
    assert_ok(poold_connect_with(&options, &client));
    return client;
}
