/* Tests `poold --supervise` itself: signals, orphans, the watchdog, and its fd store. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/ctl_tool.h"
#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"

#define SLOTS 4
#define MANY_POOLS 1000

static struct daemon *supervised(const char *more)
{
    struct daemon *daemon = daemon_new(frames_config("brokered", SLOTS, more));
    daemon->is_supervised = true;
    return daemon;
}

static struct daemon *launched(struct daemon *daemon, child_fn *prepare, void *context)
{
    daemon_launch(daemon, prepare, context);
    return daemon;
}

static pid_t supervisor_of(const struct daemon *daemon)
{
    return daemon->program->child->pid;
}

static bool is_gone(pid_t pid)
{
    return kill(pid, 0) < 0;
}

static void set_watchdog(struct child *parent, void *microseconds)
{
    (void)parent;
    setenv("WATCHDOG_USEC", microseconds, 1);
}

static void a_signal_stops_both_and_removes_the_socket(void **name)
{
    struct daemon *daemon = launched(supervised(""), NULL, NULL);
    const char *which = *name;
    int number = SIGQUIT;
    if (*which == 'T')
        number = SIGTERM;
    else if (*which == 'I')
        number = SIGINT;
    daemon_restart(daemon, SIGKILL); /* so that this daemon did not make the socket */
    require(kill(daemon->pid, SIGSTOP) == 0);
    require(kill(supervisor_of(daemon), number) == 0);
    assert_status(program_finish(daemon->program), 0);
    assert_contains(daemon->program->err, "poold: stopped");
    assert_true(is_gone(daemon->pid));
    assert_int_equal(access(daemon->socket, F_OK), -1);
}

static void it_leaves_a_socket_that_is_no_longer_its_own(void **state)
{
    (void)state;
    struct daemon *first = launched(supervised(""), NULL, NULL), *second = supervised("");
    require(rename(first->socket, text_of("%s.old", first->socket)) == 0);
    second->socket = first->socket;
    daemon_launch(second, NULL, NULL);
    daemon_stop(first);
    assert_int_equal(frames_stat(second, "slots"), SLOTS);
    daemon_stop(second);
}

static void sighup_reloads_the_same_daemon(void **state)
{
    (void)state;
    struct daemon *daemon = launched(supervised(""), NULL, NULL);
    scratch_write(daemon->folder, "poold.conf", frames_config("brokered", SLOTS + 1, ""));
    require(kill(supervisor_of(daemon), SIGHUP) == 0);
    AWAIT(frames_stat(daemon, "slots") == SLOTS + 1);
    assert_int_at(report(daemon, "ping", NULL), "pid", daemon->pid);
    daemon_stop(daemon);
}

static void the_daemon_is_started_again_however_it_ends(void **state)
{
    (void)state;
    struct daemon *daemon = launched(supervised(""), NULL, NULL);
    struct child *holder = frames_holder(daemon, "holder", 2);
    daemon_restart(daemon, SIGUSR2);
    daemon_restart(daemon, SIGKILL);
    daemon_restart(daemon, SIGUSR1);
    daemon_restart(daemon, SIGRTMIN);
    pid_t pid = daemon->pid;
    require(kill(pid, SIGTERM) == 0);
    AWAIT(is_gone(pid));
    assert_int_equal(frames_stat(daemon, "in_use"), 2);
    frames_holder_finish(holder);
    require(kill(supervisor_of(daemon), SIGTERM) == 0);
    assert_status(program_finish(daemon->program), 0);
    assert_contains(daemon->program->err, text_of("the daemon got signal %d", SIGUSR1));
}

static void the_watchdog_replaces_a_daemon_that_stands_still(void **state)
{
    (void)state;
    struct daemon *daemon = launched(supervised(""), set_watchdog, "500000");
    struct child *holder = frames_holder(daemon, "holder", 2);
    AWAIT(value_int(report(daemon, "ping", NULL), "uptime_ms") >
          700); /* the watchdog leaves a daemon that runs alone */
    pid_t pid = (pid_t)value_int(report(daemon, "ping", NULL), "pid");
    require(kill(pid, SIGSTOP) == 0);
    AWAIT(is_gone(pid));
    assert_contains(daemon_log(daemon), "has not answered the watchdog for 500 ms");
    frames_holder_finish(holder);
    daemon_stop(daemon);
}

/* Returns a variable's value in the daemon's environment. */
static char *variable_of(const struct daemon *daemon, const char *name)
{
    FILE *file = fopen(text_of("/proc/%d/environ", daemon->pid), "re");
    char *entry = NULL, *value = NULL;
    size_t size = 0, length = strlen(name);
    require(file);
    while (!value && getdelim(&entry, &size, '\0', file) > 0)
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            value = text_of("%s", entry + length + 1);
    free(entry);
    fclose(file);
    require(value);
    return value;
}

static void a_bad_watchdog_period_is_named_and_replaced(void **period)
{
    struct daemon *daemon = launched(supervised(""), set_watchdog, *period);
    assert_contains(daemon_log(daemon), "$WATCHDOG_USEC is not a number from 10000 to");
    assert_string_equal(variable_of(daemon, "WATCHDOG_USEC"), "30000000");
    daemon_stop(daemon);
}

static void a_first_start_that_fails_ends_it(void **state)
{
    (void)state;
    struct daemon *daemon = supervised("no_such_key = red\n");
    daemon_spawn(daemon, NULL, NULL);
    assert_status(program_finish(daemon->program), 1);
    assert_contains(daemon->program->err, "unknown key \"no_such_key\"");
    assert_lacks(daemon->program->err, "again");
    assert_int_equal(access(daemon->socket, F_OK), -1);
}

static void a_killed_supervisor_takes_the_daemon_along(void **state)
{
    (void)state;
    struct daemon *daemon = launched(supervised(""), NULL, NULL);
    int status = 0;
    require(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    child_kill(daemon->program->child);
    AWAIT(waitpid(daemon->pid, &status, WNOHANG) == daemon->pid);
    require(prctl(PR_SET_CHILD_SUBREAPER, 0) == 0);
    assert_true(WIFSIGNALED(status));
    daemon_launch(daemon, NULL, NULL);
    daemon_stop(daemon);
}

/* Sends the supervisor a message with a descriptor, as its daemon would. */
static void notify(const struct daemon *daemon, const char *text, int fd)
{
    const char *name = variable_of(daemon, "NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name + 1);
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fd)];
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof fd),
                            .cmsg_level = SOL_SOCKET,
                            .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct msghdr message = {.msg_name = &address,
                             .msg_namelen = sizeof address.sun_family + strlen(name),
                             .msg_iov = &(struct iovec){(char *)text, strlen(text)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    require(sender >= 0 && sendmsg(sender, &message, 0) > 0);
    close(sender);
}

static void only_its_own_daemons_notifications_count(void **state)
{
    (void)state;
    struct daemon *daemon = launched(supervised(""), NULL, NULL);
    struct child *holder = frames_holder(daemon, "holder", 2);
    int ends[2];
    require(pipe(ends) == 0);
    notify(daemon, "FDSTOREREMOVE=1\nFDNAME=0", ends[1]);
    notify(daemon, "FDSTORE=1\nFDNAME=1", ends[1]);
    close(ends[1]);
    await_readable(ends[0]); /* it has read both, and closed what they carried */
    close(ends[0]);
    daemon_restart(daemon, SIGKILL);
    assert_int_equal(frames_stat(daemon, "in_use"), 2);
    frames_holder_finish(holder);
    daemon_stop(daemon);
}

static void thousands_of_descriptors_are_kept_apart(void **state)
{
    (void)state;
    static char pools[MANY_POOLS * 64];
    testing_need_fds((size_t)3 * MANY_POOLS);
    for (int i = 0, at = 0; i < MANY_POOLS; i++)
        at += sprintf(pools + at, "[pool p%d]\nslot_size = %d\nslots = 1\nreserve = 1\n", i, i + 1);
    struct daemon *daemon = launched(supervised(pools), NULL, NULL);
    const char *input = scratch_write(daemon->folder, "input", "the last pool's");
    char *ticket = CTL_TEXT(daemon, "put", text_of("p%d", MANY_POOLS - 1), input);
    ticket[strcspn(ticket, "\n")] = '\0';
    CTL_TEXT(daemon, "destroy", "p7"); /* leaves a gap among the numbers */
    daemon_restart(daemon, SIGKILL);
    daemon_restart(daemon, SIGUSR2);
    /* There are two descriptors for each pool, one for the store and one for the socket. */
    assert_in_range(strtol(variable_of(daemon, "LISTEN_FDS"), NULL, 10), 2 * MANY_POOLS + 4,
                    2 * MANY_POOLS + 6);
    assert_string_equal(CTL_TEXT(daemon, "get", ticket), "the last pool's");
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}

/* Returns in process 1 of a new pid namespace. The caller stays outside and sends that process's
 * pid, or 0. When it is asked to, it leaves an orphan in the namespace. */
static void become_process_one(struct child *parent, void *context)
{
    (void)context;
    int status = 1;
    if (unshare(CLONE_NEWPID) < 0 && unshare(CLONE_NEWPID | CLONE_NEWUSER) < 0) {
        child_post(parent, 0);
        _exit(0);
    }
    pid_t first = fork();
    require(first >= 0);
    if (first == 0) {
        require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
        setenv("LSAN_OPTIONS", "detect_leaks=0", 1); /* it needs a /proc of this namespace */
        return;
    }
    child_post(parent, (uint64_t)first);
    child_take(parent);
    pid_t visitor = fork();
    if (visitor == 0 && fork() == 0)
        child_linger();
    if (visitor == 0)
        _exit(0);
    require(visitor > 0 && waitpid(visitor, NULL, 0) == visitor);
    child_post(parent, 0);
    waitpid(first, &status, 0);
    _exit(status != 0);
}

/* Returns a child of `pid` that is not a poold, or 0. */
static pid_t orphan_of(pid_t pid)
{
    pid_t last = 0;
    char *at = program_run(WORDS("pgrep", "-P", text_of("%d", pid)), NULL)->out;
    for (long child; (child = strtol(at, &at, 10)) > 0;)
        if (!strstr(scratch_read(text_of("/proc/%ld/comm", child)), "poold"))
            last = (pid_t)child;
    return last;
}

static void as_process_one_it_reaps_orphans_and_ends_on_sigterm(void **state)
{
    (void)state;
    struct daemon *daemon = supervised("");
    daemon_spawn(daemon, become_process_one, NULL);
    pid_t first = (pid_t)child_take(daemon->program->child);
    if (!first)
        skip();
    daemon_await_successor(daemon);
    child_post(daemon->program->child, 0);
    child_take(daemon->program->child);
    pid_t orphan = orphan_of(first);
    require(orphan > 0 && kill(orphan, SIGKILL) == 0);
    AWAIT(is_gone(orphan));
    assert_int_at(report(daemon, "ping", NULL), "pid", daemon->pid);

    require(kill(first, SIGTERM) == 0);
    assert_status(program_finish(daemon->program), 0);
    assert_contains(daemon->program->err, "poold: stopped");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(a_signal_stops_both_and_removes_the_socket, "TERM"),
        TEST_WITH(a_signal_stops_both_and_removes_the_socket, "INT"),
        TEST_WITH(a_signal_stops_both_and_removes_the_socket, "QUIT"),
        TEST(it_leaves_a_socket_that_is_no_longer_its_own),
        TEST(sighup_reloads_the_same_daemon),
        TEST(the_daemon_is_started_again_however_it_ends),
        TEST(the_watchdog_replaces_a_daemon_that_stands_still),
        TEST_WITH(a_bad_watchdog_period_is_named_and_replaced, "50000us"),
        TEST_WITH(a_bad_watchdog_period_is_named_and_replaced, "0"),
        TEST(a_first_start_that_fails_ends_it),
        TEST(a_killed_supervisor_takes_the_daemon_along),
        TEST(only_its_own_daemons_notifications_count),
        TEST(thousands_of_descriptors_are_kept_apart),
        TEST(as_process_one_it_reaps_orphans_and_ends_on_sigterm),
    };
    return RUN_TESTS(tests, argc, argv);
}
