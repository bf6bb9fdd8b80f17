#include "client/ctl/run/process_tree.h"

#include <errno.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/ctl/output/units.h"
#include "client/ctl/requests/daemon.h"

#define STARTUP_MS 120000
#define PROBE_MS 5
#define RESCAN_MS 100
#define QUIET_WAIT_MS 1000  /* before saying what the wait is for */
#define SIGNAL_WAIT_MS 2000 /* for SIGTERM, and then SIGKILL, to take effect */

static const struct relay {
    int signal;
    bool stops;     /* it asks poolctl itself to come to an end */
    bool broadcast; /* a terminal sends it to the whole foreground group */
} relays[] = {
    {SIGINT, true, true},    {SIGQUIT, true, true},   {SIGTERM, true, false},
    {SIGHUP, false, false},  {SIGUSR1, false, false}, {SIGUSR2, false, false},
    {SIGALRM, false, false}, {SIGWINCH, false, true},
};

static void relay_signal(struct supervisor *supervisor, const struct relay *relay, bool from_kernel)
{
    if (relay->stops)
        supervisor->stop_signal = relay->signal;
    if (supervisor->command == 0)
        return;
    bool has_it = relay->broadcast && from_kernel && getpgid(supervisor->command) == getpgrp();
    if (!has_it)
        kill(supervisor->command, relay->signal);
}

static void reap(struct supervisor *supervisor)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        pids_remove(&supervisor->inherited, pid);
        if (pid == supervisor->command) {
            supervisor->command = 0;
            supervisor->command_status =
                WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        } else if (pid == supervisor->daemon.pid) {
            supervisor->daemon.pid = 0;
            if (status != 0 || !supervisor->finishing) {
                supervisor->daemon_failed = true;
                private_daemon_explain(&supervisor->daemon, status);
            }
        }
    }
}

void supervisor_poll(struct supervisor *supervisor, int timeout_ms)
{
    struct pollfd fds[] = {{.fd = supervisor->signal_fd, .events = POLLIN},
                           {.fd = supervisor->daemon.log_fd, .events = POLLIN}};
    poll(fds, 2, timeout_ms);
    private_daemon_read_log(&supervisor->daemon);
    struct signalfd_siginfo info;
    while (read(supervisor->signal_fd, &info, sizeof info) == sizeof info) {
        for (size_t i = 0; i < sizeof relays / sizeof *relays; i++) {
            if (relays[i].signal == (int)info.ssi_signo)
                relay_signal(supervisor, &relays[i], info.ssi_code == SI_KERNEL);
        }
    }
    reap(supervisor);
}

static bool take_charge(struct supervisor *supervisor)
{
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGCHLD);
    sigaddset(&handled, SIGPIPE); /* a closed stderr must not prevent the cleanup */
    for (size_t i = 0; i < sizeof relays / sizeof *relays; i++)
        sigaddset(&handled, relays[i].signal);
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, no child has a status */
    sigprocmask(SIG_BLOCK, &handled, &supervisor->original_mask);
    supervisor->signal_fd = signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC);
    if (supervisor->signal_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) {
        text_complain("cannot watch over child processes: %s", strerror(errno));
        return false;
    }
    children_list(&supervisor->inherited);
    return true;
}

int supervisor_start(struct supervisor *supervisor, const char *config)
{
    *supervisor = (struct supervisor){.daemon.log_fd = -1};
    if (!take_charge(supervisor) || !private_daemon_start(&supervisor->daemon, config))
        return STATUS_NO_DAEMON;
    int64_t deadline = units_monotonic_ms() + STARTUP_MS;
    for (bool ready = false; !ready;) {
        ready = private_daemon_answers(&supervisor->daemon);
        supervisor_poll(supervisor, ready ? 0 : PROBE_MS);
        if (supervisor->daemon_failed)
            return STATUS_NO_DAEMON;
        if (supervisor->stop_signal)
            return 128 + supervisor->stop_signal;
        if (!ready && units_monotonic_ms() > deadline) {
            text_complain("the private daemon did not answer in %s", units_age(STARTUP_MS).text);
            return STATUS_NO_DAEMON;
        }
    }
    return STATUS_OK;
}

static int spawn_command(struct supervisor *supervisor, char **argv)
{
    posix_spawnattr_t attributes;
    if (setenv("POOLD_SOCKET", supervisor->daemon.socket, 1) != 0 ||
        posix_spawnattr_init(&attributes) != 0)
        return ENOMEM;
    posix_spawnattr_setsigmask(&attributes, &supervisor->original_mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t pid;
    int error = posix_spawnp(&pid, argv[0], NULL, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    if (error == 0)
        supervisor->command = pid;
    return error;
}

/* The children that came from the command. Every other descendant is below one of them. */
static size_t list_stragglers(const struct supervisor *supervisor, struct pids *stragglers)
{
    children_list(stragglers);
    pids_remove(stragglers, supervisor->daemon.pid);
    for (size_t i = 0; i < supervisor->inherited.count; i++)
        pids_remove(stragglers, supervisor->inherited.items[i]);
    return stragglers->count;
}

static struct phrase name_stragglers(const struct pids *stragglers)
{
    struct phrase names = phrase_of("pid");
    for (size_t i = 0; i < stragglers->count && i < 8; i++)
        phrase_add(&names, i ? ", " : " ", "%d", (int)stragglers->items[i]);
    if (stragglers->count > 8)
        phrase_add(&names, " ", "and %zu more", stragglers->count - 8);
    return names;
}

static void await_stragglers(struct supervisor *supervisor, struct pids *stragglers,
                             int64_t grace_ms)
{
    int64_t start = units_monotonic_ms();
    bool announced = false;
    while (list_stragglers(supervisor, stragglers) > 0 && !supervisor->stop_signal) {
        int64_t waited = units_monotonic_ms() - start;
        if (waited >= grace_ms)
            return;
        if (waited >= QUIET_WAIT_MS && !announced) {
            text_complain("waiting up to %s for what the command left running (%s)",
                          units_age(grace_ms).text, name_stragglers(stragglers).text);
            announced = true;
        }
        supervisor_poll(supervisor, RESCAN_MS);
    }
}

/* Signals each straggler once, including those that are orphaned meanwhile. */
static void signal_stragglers(struct supervisor *supervisor, struct pids *stragglers, int signal)
{
    struct pids told = {0};
    int64_t deadline = units_monotonic_ms() + SIGNAL_WAIT_MS;
    while (list_stragglers(supervisor, stragglers) > 0 && units_monotonic_ms() < deadline) {
        for (size_t i = 0; i < stragglers->count; i++) {
            if (!pids_have(&told, stragglers->items[i])) {
                kill(stragglers->items[i], signal);
                pids_add(&told, stragglers->items[i]);
            }
        }
        supervisor_poll(supervisor, RESCAN_MS);
    }
    free(told.items);
}

static void end_stragglers(struct supervisor *supervisor, int64_t grace_ms)
{
    struct pids stragglers = {0};
    await_stragglers(supervisor, &stragglers, grace_ms);
    if (stragglers.count > 0) {
        text_complain("ending what the command left running (%s)",
                      name_stragglers(&stragglers).text);
        signal_stragglers(supervisor, &stragglers, SIGTERM);
        signal_stragglers(supervisor, &stragglers, SIGKILL);
    }
    if (stragglers.count > 0)
        text_complain("could not end %s", name_stragglers(&stragglers).text);
    free(stragglers.items);
}

bool supervisor_run(struct supervisor *supervisor, char **argv, int64_t grace_ms)
{
    int error = spawn_command(supervisor, argv);
    if (error != 0) {
        text_complain("cannot run \"%s\": %s", argv[0], strerror(error));
        supervisor->command_status = error == ENOENT ? 127 : 126;
        return false;
    }
    while (supervisor->command)
        supervisor_poll(supervisor, -1);
    end_stragglers(supervisor, grace_ms);
    return true;
}

void supervisor_finish(struct supervisor *supervisor)
{
    supervisor->finishing = true;
    if (supervisor->daemon.pid > 0)
        kill(supervisor->daemon.pid, SIGTERM);
    int64_t deadline = units_monotonic_ms() + SIGNAL_WAIT_MS;
    while (supervisor->daemon.pid > 0 && units_monotonic_ms() < deadline)
        supervisor_poll(supervisor, RESCAN_MS);
    private_daemon_remove(&supervisor->daemon);
    if (supervisor->signal_fd >= 0)
        close(supervisor->signal_fd);
    free(supervisor->inherited.items);
}
