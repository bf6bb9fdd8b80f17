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
#define QUIET_WAIT_MS 1000  /* A longer wait is announced. */
#define SIGNAL_WAIT_MS 2000 /* SIGTERM and SIGKILL each get this long to take effect. */

static const struct forwarding {
    int signal;
    bool stops;     /* It also asks poolctl itself to end. */
    bool broadcast; /* A terminal sends it to the whole foreground group. */
} forwarded_signals[] = {
    {SIGINT, true, true},    {SIGQUIT, true, true},   {SIGTERM, true, false},
    {SIGHUP, false, false},  {SIGUSR1, false, false}, {SIGUSR2, false, false},
    {SIGALRM, false, false}, {SIGWINCH, false, true},
};

static void forward_signal(struct process_tree *tree, const struct forwarding *forwarding,
                           bool from_kernel)
{
    if (forwarding->stops)
        tree->stop_signal = forwarding->signal;
    if (tree->command == 0)
        return;
    bool has_it = forwarding->broadcast && from_kernel && getpgid(tree->command) == getpgrp();
    if (!has_it)
        kill(tree->command, forwarding->signal);
}

static void reap(struct process_tree *tree)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        pids_remove(&tree->inherited, pid);
        if (pid == tree->command) {
            tree->command = 0;
            tree->command_status =
                WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        } else if (pid == tree->daemon.pid) {
            tree->daemon.pid = 0;
            if (status != 0 || !tree->finishing) {
                tree->daemon_failed = true;
                private_daemon_explain(&tree->daemon, status);
            }
        }
    }
}

void process_tree_poll(struct process_tree *tree, int timeout_ms)
{
    struct pollfd fds[] = {{.fd = tree->signal_fd, .events = POLLIN},
                           {.fd = tree->daemon.log_fd, .events = POLLIN}};
    poll(fds, 2, timeout_ms);
    private_daemon_read_log(&tree->daemon);
    struct signalfd_siginfo info;
    while (read(tree->signal_fd, &info, sizeof info) == sizeof info) {
        for (size_t i = 0; i < sizeof forwarded_signals / sizeof *forwarded_signals; i++) {
            if (forwarded_signals[i].signal == (int)info.ssi_signo)
                forward_signal(tree, &forwarded_signals[i], info.ssi_code == SI_KERNEL);
        }
    }
    reap(tree);
}

static bool become_subreaper(struct process_tree *tree)
{
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGCHLD);
    sigaddset(&handled, SIGPIPE); /* A closed stderr must not prevent the cleanup. */
    for (size_t i = 0; i < sizeof forwarded_signals / sizeof *forwarded_signals; i++)
        sigaddset(&handled, forwarded_signals[i].signal);
    signal(SIGCHLD, SIG_DFL); /* If it were ignored, no child would have an exit status. */
    sigprocmask(SIG_BLOCK, &handled, &tree->original_mask);
    tree->signal_fd = signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC);
    if (tree->signal_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) {
        print_error("cannot watch over child processes: %s", strerror(errno));
        return false;
    }
    children_list(&tree->inherited);
    return true;
}

int process_tree_start(struct process_tree *tree, const char *config)
{
    *tree = (struct process_tree){.daemon.log_fd = -1};
    if (!become_subreaper(tree) || !private_daemon_start(&tree->daemon, config))
        return STATUS_NO_DAEMON;
    int64_t deadline = clock_ms() + STARTUP_MS;
    for (bool ready = false; !ready;) {
        ready = private_daemon_answers(&tree->daemon);
        process_tree_poll(tree, ready ? 0 : PROBE_MS);
        if (tree->daemon_failed)
            return STATUS_NO_DAEMON;
        if (tree->stop_signal)
            return 128 + tree->stop_signal;
        if (!ready && clock_ms() > deadline) {
            print_error("the private daemon did not answer in %s", units_age(STARTUP_MS).text);
            return STATUS_NO_DAEMON;
        }
    }
    return STATUS_OK;
}

static int spawn_command(struct process_tree *tree, char **argv)
{
    posix_spawnattr_t attributes;
    if (setenv("POOLD_SOCKET", tree->daemon.socket, 1) != 0 ||
        posix_spawnattr_init(&attributes) != 0)
        return ENOMEM;
    posix_spawnattr_setsigmask(&attributes, &tree->original_mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t pid;
    int error = posix_spawnp(&pid, argv[0], NULL, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    if (error == 0)
        tree->command = pid;
    return error;
}

/* Lists the children that the command left. Every other descendant is below one of them. */
static size_t list_orphans(const struct process_tree *tree, struct pids *orphans)
{
    children_list(orphans);
    pids_remove(orphans, tree->daemon.pid);
    for (size_t i = 0; i < tree->inherited.count; i++)
        pids_remove(orphans, tree->inherited.items[i]);
    return orphans->count;
}

static struct strbuf name_orphans(const struct pids *orphans)
{
    struct strbuf names = strbuf_of("pid");
    for (size_t i = 0; i < orphans->count && i < 8; i++)
        strbuf_add(&names, i ? ", " : " ", "%d", (int)orphans->items[i]);
    if (orphans->count > 8)
        strbuf_add(&names, " ", "and %zu more", orphans->count - 8);
    return names;
}

static void await_orphans(struct process_tree *tree, struct pids *orphans, int64_t grace_ms)
{
    int64_t start = clock_ms();
    bool announced = false;
    while (list_orphans(tree, orphans) > 0 && !tree->stop_signal) {
        int64_t waited = clock_ms() - start;
        if (waited >= grace_ms)
            return;
        if (waited >= QUIET_WAIT_MS && !announced) {
            print_error("waiting up to %s for what the command left running (%s)",
                        units_age(grace_ms).text, name_orphans(orphans).text);
            announced = true;
        }
        process_tree_poll(tree, RESCAN_MS);
    }
}

/* Signals each orphan once, including those that are orphaned meanwhile. */
static void signal_orphans(struct process_tree *tree, struct pids *orphans, int signal)
{
    struct pids signalled = {0};
    int64_t deadline = clock_ms() + SIGNAL_WAIT_MS;
    while (list_orphans(tree, orphans) > 0 && clock_ms() < deadline) {
        for (size_t i = 0; i < orphans->count; i++) {
            if (!pids_have(&signalled, orphans->items[i])) {
                kill(orphans->items[i], signal);
                pids_add(&signalled, orphans->items[i]);
            }
        }
        process_tree_poll(tree, RESCAN_MS);
    }
    free(signalled.items);
}

static void end_orphans(struct process_tree *tree, int64_t grace_ms)
{
    struct pids orphans = {0};
    await_orphans(tree, &orphans, grace_ms);
    if (orphans.count > 0) {
        print_error("ending what the command left running (%s)", name_orphans(&orphans).text);
        signal_orphans(tree, &orphans, SIGTERM);
        signal_orphans(tree, &orphans, SIGKILL);
    }
    if (orphans.count > 0)
        print_error("could not end %s", name_orphans(&orphans).text);
    free(orphans.items);
}

bool process_tree_run(struct process_tree *tree, char **argv, int64_t grace_ms)
{
    int error = spawn_command(tree, argv);
    if (error != 0) {
        print_error("cannot run \"%s\": %s", argv[0], strerror(error));
        tree->command_status = error == ENOENT ? 127 : 126;
        return false;
    }
    while (tree->command)
        process_tree_poll(tree, -1);
    end_orphans(tree, grace_ms);
    return true;
}

void process_tree_serve(struct process_tree *tree, pid_t parent)
{
    /* The signal only wakes the poll, since it also comes when just the parent's thread ends. */
    prctl(PR_SET_PDEATHSIG, SIGCHLD);
    tree->parent = parent;
    while (getppid() == parent && !tree->stop_signal && !tree->daemon_failed)
        process_tree_poll(tree, -1);
}

void process_tree_finish(struct process_tree *tree)
{
    tree->finishing = true;
    if (tree->daemon.pid > 0)
        kill(tree->daemon.pid, SIGTERM);
    int64_t deadline = clock_ms() + SIGNAL_WAIT_MS;
    while (tree->daemon.pid > 0 && clock_ms() < deadline)
        process_tree_poll(tree, RESCAN_MS);
    private_daemon_remove(&tree->daemon);
    if (tree->signal_fd >= 0)
        close(tree->signal_fd);
    free(tree->inherited.items);
}
