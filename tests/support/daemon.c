#include "tests/support/daemon.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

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
    daemon->program = program_start(&(struct program_options){
        .argv = WORDS(build_path("poold"), "--socket", daemon->socket,
                      daemon->config_path ? "--config" : NULL, daemon->config_path),
        .env = WORDS(text_of("XDG_CONFIG_HOME=%s", daemon->folder), "NOTIFY_SOCKET"),
        .prepare = prepare,
        .context = context,
    });
    daemon->pid = daemon->program->child->pid;
    testing_defer(show_log_if_abandoned, daemon->program);
}

static bool answers(const struct daemon *daemon)
{
    if (procfs_state(daemon->pid) == 'Z')
        FAIL("the daemon ended at start:\n%s", program_finish(daemon->program)->err);
    struct wire *wire = wire_try_connect(daemon->socket);
    if (!wire)
        return false;
    wire_call(wire, "ping", NULL);
    wire_close(wire);
    return true;
}

void daemon_launch(struct daemon *daemon, child_fn *prepare, void *context)
{
    daemon_spawn(daemon, prepare, context);
    AWAIT(answers(daemon));
}

struct daemon *daemon_start(const char *format, ...)
{
    char *config;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&config, format, arguments);
    va_end(arguments);
    require(length >= 0);

    struct daemon *daemon = daemon_new(testing_defer(free, config));
    daemon_launch(daemon, NULL, NULL);
    return daemon;
}

void daemon_stop(struct daemon *daemon)
{
    require(daemon->program->child->pid > 0 && kill(daemon->pid, SIGTERM) == 0);
    assert_status(program_finish(daemon->program), 0);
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
