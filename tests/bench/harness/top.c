#include "tests/bench/harness/top.h"

#include <err.h>
#include <limits.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utmp.h>

#include "tests/bench/harness/daemon.h"
#include "tests/bench/harness/process.h"

static pid_t top_pid, reader_pid;

static _Noreturn void run_top(const struct params *params, int terminal)
{
    char program[PATH_MAX];
    snprintf(program, sizeof(program), "%.*s/poolctl",
             (int)(strrchr(params->daemon, '/') - params->daemon), params->daemon);
    if (login_tty(terminal) == 0 && setenv("TERM", "xterm", 1) == 0)
        execl(program, program, "--socket", daemon_socket(), "top", "--interval", "100ms", NULL);
    err(127, "cannot run %s", program);
}

static void await_pool(int screen)
{
    static char drawn[65536];
    size_t used = 0;
    while (!memmem(drawn, used, DAEMON_POOL, strlen(DAEMON_POOL))) {
        ssize_t length = read(screen, drawn + used, sizeof(drawn) - used);
        if (length <= 0)
            errx(1, "poolctl top did not show the pool: %.*s", (int)used, drawn);
        used += (size_t)length;
    }
}

void top_start(const struct params *params)
{
    int screen, terminal;
    if (openpty(&screen, &terminal, NULL, NULL, &(struct winsize){.ws_row = 40, .ws_col = 120}) < 0)
        err(1, "cannot open a terminal");
    if ((top_pid = process_fork(params_server_cpu(params))) == 0)
        run_top(params, terminal);
    close(terminal);
    await_pool(screen);
    if ((reader_pid = process_fork(params_server_cpu(params))) == 0) {
        char ignored[4096];
        while (read(screen, ignored, sizeof(ignored)) > 0)
            continue;
        _exit(0);
    }
    close(screen);
}

void top_stop(void)
{
    if (!top_pid)
        return;
    process_stop(top_pid, "poolctl top");
    process_join(reader_pid, "the reader of its terminal");
}
