#include "daemon/supervisor/supervise.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "daemon/supervisor/fd_store_server.h"
#include "proto/base/clock.h"

#define WATCHDOG_US 30000000
#define WATCHDOG_LEAST_US 10000
#define WATCHDOG_MOST_US (INT64_C(86400) * 1000000)
/* Silence is counted in short sleeps, so that a container that was frozen is not found hung. */
#define WATCHDOG_BEATS 10
#define PAUSE_MS 1000
#define NOT_YET (-1)

struct supervisor {
    char program[PATH_MAX];
    const char *arguments[6];
    int beat_ms;
    pid_t daemon; /* 0: none */
    struct daemon_health health;
    bool has_served;
    bool is_stopping;
    int silent_beats;
    int64_t due; /* the next beat, or with no daemon, its start */
    int status;
};

/* These stay blocked through the exec, so that the daemon finds one that was sent early. */
static void daemon_signals(sigset_t *signals)
{
    sigemptyset(signals);
    sigaddset(signals, SIGTERM);
    sigaddset(signals, SIGINT);
    sigaddset(signals, SIGHUP);
}

static void become_daemon(const struct supervisor *self, pid_t parent)
{
    sigset_t signals;
    daemon_signals(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    /* The daemon dies with its supervisor, or it would run on with nobody to restart it. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && fd_store_server_pass_on())
        execv(self->program, (char *const *)self->arguments);
    fprintf(stderr, "poold: cannot start %s: %s\n", self->program, strerror(errno));
    _exit(EXIT_FAILURE);
}

static void start(struct supervisor *self)
{
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        become_daemon(self, parent);
    if (child < 0)
        fprintf(stderr, "poold: cannot fork: %s\n", strerror(errno));
    self->daemon = child > 0 ? child : 0;
    self->health = (struct daemon_health){0};
    self->silent_beats = 0;
    self->due = clock_ms() + (child > 0 ? self->beat_ms : PAUSE_MS);
}

static void on_daemon_exit(struct supervisor *self, int status)
{
    fd_store_server_read(self->daemon, &self->health);
    self->daemon = 0;
    self->has_served |= self->health.is_ready;
    bool was_killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (self->is_stopping || (!self->has_served && !was_killed)) {
        self->status = self->is_stopping && was_killed ? EXIT_SUCCESS : code;
        return;
    }
    if (WIFSIGNALED(status))
        fprintf(stderr, "poold: the daemon got signal %d; starting it again\n", WTERMSIG(status));
    else
        fprintf(stderr, "poold: the daemon exited with %d; starting it again\n", code);
    /* A daemon that fails before it serves will fail again. With EX_TEMPFAIL it has paused
     * already. */
    bool at_once = self->health.is_ready || was_killed || code == EX_TEMPFAIL;
    self->due = at_once ? 0 : clock_ms() + PAUSE_MS;
}

static void on_signal(struct supervisor *self, int signal)
{
    int status = 0;
    if (signal == SIGCHLD) {
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
            if (pid == self->daemon)
                on_daemon_exit(self, status);
        return;
    }
    bool stops = signal == SIGTERM || signal == SIGINT || signal == SIGQUIT;
    bool ends_daemon = stops || signal == SIGUSR2;
    self->is_stopping |= stops;
    if (self->daemon) {
        /* A stopped process would not end. SIGCONT goes first, or it could cancel the stop with
         * which a leak checker begins at exit, and so hang it. */
        if (ends_daemon)
            kill(self->daemon, SIGCONT);
        kill(self->daemon, ends_daemon ? SIGTERM : signal);
    } else if (self->is_stopping) {
        self->status = EXIT_SUCCESS;
    }
}

static void check_watchdog(struct supervisor *self)
{
    self->silent_beats =
        self->health.is_alive || !self->health.is_ready ? 0 : self->silent_beats + 1;
    self->health.is_alive = false;
    self->due = clock_ms() + self->beat_ms;
    if (self->silent_beats != WATCHDOG_BEATS)
        return;
    fprintf(stderr, "poold: the daemon has not answered the watchdog for %d ms\n",
            WATCHDOG_BEATS * self->beat_ms);
    kill(self->daemon, SIGKILL);
}

static int64_t watchdog_limit_us(void)
{
    const char *given = getenv("WATCHDOG_USEC");
    char *end = NULL;
    int64_t limit_us = given ? strtoll(given, &end, 10) : WATCHDOG_US;
    if (!given || (!*end && limit_us >= WATCHDOG_LEAST_US && limit_us <= WATCHDOG_MOST_US))
        return limit_us;
    fprintf(stderr, "poold: $WATCHDOG_USEC is not a number from %d to %" PRId64 "; using %d\n",
            WATCHDOG_LEAST_US, WATCHDOG_MOST_US, WATCHDOG_US);
    return WATCHDOG_US;
}

static bool prepare(struct supervisor *self, const char *config, const char *socket)
{
    const char **next = self->arguments;
    *next++ = self->program; /* by its path, where an upgrade puts the new one */
    if (config) {
        *next++ = "--config";
        *next++ = config;
    }
    if (socket) {
        *next++ = "--socket";
        *next = socket;
    }
    char limit[24];
    int64_t limit_us = watchdog_limit_us();
    snprintf(limit, sizeof limit, "%" PRId64, limit_us);
    self->beat_ms = (int)(limit_us / 1000 / WATCHDOG_BEATS);
    return readlink("/proc/self/exe", self->program, sizeof self->program - 1) > 0 &&
           setenv("WATCHDOG_USEC", limit, 1) == 0;
}

/* Gives every signal that could end this process, and the state with it, except its own faults. */
static void supervisor_signals(sigset_t *signals)
{
    static const int unblocked[] = {SIGSEGV, SIGBUS,  SIGFPE,  SIGILL,  SIGPIPE,
                                    SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGWINCH};
    sigfillset(signals);
    for (size_t i = 0; i < sizeof unblocked / sizeof *unblocked; i++)
        sigdelset(signals, unblocked[i]);
}

int supervise(const char *config, const char *socket)
{
    struct supervisor self = {.status = NOT_YET};
    sigset_t signals;
    supervisor_signals(&signals);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    struct pollfd watched[] = {{signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), POLLIN, 0},
                               {fd_store_server_open(), POLLIN, 0}};
    if (watched[0].fd < 0 || watched[1].fd < 0 || !prepare(&self, config, socket)) {
        fprintf(stderr, "poold: cannot supervise: %s\n", strerror(errno));
        return EXIT_FAILURE;
    }
    while (self.status == NOT_YET) {
        bool is_due = clock_ms() >= self.due;
        if (is_due && self.daemon)
            check_watchdog(&self);
        else if (is_due)
            start(&self);
        poll(watched, 2, deadline_left(self.due));
        fd_store_server_read(self.daemon, &self.health);
        for (struct signalfd_siginfo info; read(watched[0].fd, &info, sizeof info) == sizeof info;)
            on_signal(&self, (int)info.ssi_signo);
    }
    fd_store_server_remove_listener();
    return self.status;
}
