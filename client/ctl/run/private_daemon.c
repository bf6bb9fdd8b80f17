#include "client/ctl/run/private_daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/ctl/output/print.h"
#include "client/ctl/requests/daemon.h"

#define PROBE_TIMEOUT_MS 500

static bool make_folder_in(struct private_daemon *daemon, const char *parent)
{
    int length = snprintf(daemon->folder, sizeof daemon->folder, "%s/poolctl-XXXXXX", parent);
    if (length < (int)sizeof daemon->folder && mkdtemp(daemon->folder))
        return true;
    daemon->folder[0] = '\0';
    return false;
}

/* Skips a folder that is too deep for a socket's path, or that is not an absolute path. */
static bool make_folder(struct private_daemon *daemon)
{
    const char *parents[] = {getenv("TMPDIR"), "/tmp", "/dev/shm"};
    for (size_t i = 0; i < sizeof parents / sizeof *parents; i++) {
        if (parents[i] && parents[i][0] == '/' && make_folder_in(daemon, parents[i])) {
            snprintf(daemon->socket, sizeof daemon->socket, "%s/poold.sock", daemon->folder);
            return true;
        }
    }
    print_error("cannot make a folder in $TMPDIR, /tmp or /dev/shm: %s", strerror(errno));
    return false;
}

static void exec_beside_self(char **argv)
{
    char path[PATH_MAX + sizeof "poold"] = "";
    if (readlink("/proc/self/exe", path, PATH_MAX - 1) <= 0)
        return;
    char *slash = strrchr(path, '/');
    if (slash) {
        memcpy(slash + 1, "poold", sizeof "poold");
        execv(path, argv);
    }
}

__attribute__((noreturn)) static void become_daemon(char **argv, int log_fd, pid_t parent)
{
    /* A service manager that started poolctl meant these for the command. */
    static const char *const withheld[] = {"NOTIFY_SOCKET",  "LISTEN_PID",   "LISTEN_FDS",
                                           "LISTEN_FDNAMES", "WATCHDOG_PID", "WATCHDOG_USEC",
                                           "JOURNAL_STREAM"};
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent || setsid() < 0)
        _exit(EXIT_FAILURE);
    int copy = fcntl(log_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (copy < 0 || dup2(copy, STDOUT_FILENO) < 0 || dup2(copy, STDERR_FILENO) < 0)
        _exit(EXIT_FAILURE);
    close(STDIN_FILENO);
    open("/dev/null", O_RDONLY);
    for (size_t i = 0; i < sizeof withheld / sizeof *withheld; i++)
        unsetenv(withheld[i]);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    exec_beside_self(argv);
    execvp("poold", argv);
    print_line(stderr, "cannot run poold, beside poolctl or on PATH: %s", strerror(errno));
    _exit(127);
}

bool private_daemon_start(struct private_daemon *daemon, const char *config)
{
    *daemon = (struct private_daemon){.log_fd = -1};
    if (!make_folder(daemon))
        return false;
    int log[2];
    if (pipe2(log, O_CLOEXEC) != 0) {
        print_error("cannot make a pipe for the daemon's log: %s", strerror(errno));
        return false;
    }
    daemon->log_fd = log[0];
    fcntl(daemon->log_fd, F_SETFL, O_NONBLOCK);

    char *argv[] = {"poold",        "--socket", daemon->socket, config ? "--config" : NULL,
                    (char *)config, NULL};
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0)
        become_daemon(argv, log[1], parent);
    if (pid < 0)
        print_error("cannot start the daemon: %s", strerror(errno));
    else
        daemon->pid = pid;
    close(log[1]);
    return pid > 0;
}

bool private_daemon_answers(const struct private_daemon *daemon)
{
    DAEMON_CONNECTION client = NULL;
    return daemon_try_connect(daemon->socket, 0, PROBE_TIMEOUT_MS, &client) == 0;
}

bool private_daemon_hide(struct private_daemon *daemon)
{
    char self[16] = ""; /* /proc may belong to an outer pid namespace, so getpid() will not do. */
    int fd = open(daemon->socket, O_PATH | O_CLOEXEC);
    if (fd < 0 || readlink("/proc/self", self, sizeof self - 1) < 0 ||
        unlink(daemon->socket) != 0 || rmdir(daemon->folder) != 0) {
        print_error("cannot take %s out of the file system: %s", daemon->socket, strerror(errno));
        return false;
    }
    daemon->folder[0] = '\0';
    snprintf(daemon->socket, sizeof daemon->socket, "/proc/%s/fd/%d", self, fd);
    return true;
}

void private_daemon_read_log(struct private_daemon *daemon)
{
    while (daemon->log_fd >= 0) {
        if (daemon->log_length == PRIVATE_DAEMON_LOG_BYTES) {
            daemon->log_length /= 2;
            memmove(daemon->log, daemon->log + daemon->log_length, daemon->log_length);
        }
        ssize_t got = read(daemon->log_fd, daemon->log + daemon->log_length,
                           PRIVATE_DAEMON_LOG_BYTES - daemon->log_length);
        if (got < 0 && errno == EAGAIN)
            return;
        if (got > 0) {
            daemon->log_length += (size_t)got;
        } else {
            close(daemon->log_fd);
            daemon->log_fd = -1;
        }
    }
}

void private_daemon_explain(struct private_daemon *daemon, int wait_status)
{
    private_daemon_read_log(daemon);
    if (WIFSIGNALED(wait_status))
        print_error("the private daemon was ended by signal %d (%s)", WTERMSIG(wait_status),
                    strsignal(WTERMSIG(wait_status)));
    else
        print_error("the private daemon exited with status %d", WEXITSTATUS(wait_status));
    daemon->log[daemon->log_length] = '\0';
    for (const char *line = daemon->log; *line;) {
        size_t length = strcspn(line, "\n");
        print_line(stderr, "  %.*s", (int)length, line);
        line += length + (line[length] == '\n');
    }
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    if (remove(path) != 0)
        print_error("cannot remove %s: %s", path, strerror(errno));
    return 0;
}

void private_daemon_remove(struct private_daemon *daemon)
{
    if (daemon->pid > 0) {
        kill(daemon->pid, SIGKILL);
        waitpid(daemon->pid, NULL, 0);
    }
    if (daemon->log_fd >= 0)
        close(daemon->log_fd);
    if (daemon->folder[0])
        nftw(daemon->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
