#include "daemon/base/systemd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/sockios.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int notifier = -1;

/* Returns the variable's value, or -1 if it is unset or not a number. */
static long long number_in(const char *variable)
{
    const char *text = getenv(variable);
    char *end = NULL;
    long long number = text ? strtoll(text, &end, 10) : -1;
    return number >= 0 && end != text && !*end ? number : -1;
}

static long long count_names(const char *names)
{
    long long count = 1;
    for (; *names; names++)
        count += *names == ':';
    return count;
}

static int count_fds(const char *names)
{
    long long pid = number_in("LISTEN_PID"), count = number_in("LISTEN_FDS");
    if (!getenv("LISTEN_PID") || !getenv("LISTEN_FDS") || (pid > 0 && pid != getpid()))
        return 0;
    if (pid <= 0 || count <= 0 || count > INT_MAX - SYSTEMD_FIRST_FD ||
        (names && count_names(names) != count))
        return -EINVAL;
    for (int i = 0; i < count; i++)
        if (fcntl(SYSTEMD_FIRST_FD + i, F_SETFD, FD_CLOEXEC) < 0)
            return -errno;
    return (int)count;
}

int systemd_take_fds(const char **names)
{
    const char *given = getenv("LISTEN_FDNAMES"); /* what exec passed outlasts unsetenv() */
    int count = count_fds(given);
    *names = given ? given : "";
    unsetenv("LISTEN_PID");
    unsetenv("LISTEN_FDS");
    unsetenv("LISTEN_FDNAMES");
    return count;
}

uint64_t systemd_watchdog_us(void)
{
    long long limit = number_in("WATCHDOG_USEC");
    bool is_ours = !getenv("WATCHDOG_PID") || number_in("WATCHDOG_PID") == getpid();
    return is_ours && limit > 0 ? (uint64_t)limit : 0;
}

/* A path that starts with @ is abstract. Returns 0 or an errno. */
static int send_datagram(int from, const char *path, struct msghdr message)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if ((path[0] != '/' && path[0] != '@') || length >= sizeof address.sun_path)
        return EINVAL;
    memcpy(address.sun_path, path, length);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    message.msg_name = &address;
    message.msg_namelen = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    return TEMP_FAILURE_RETRY(sendmsg(from, &message, MSG_NOSIGNAL)) < 0 ? errno : 0;
}

int systemd_notify(const char *state, int fd)
{
    const char *path = getenv("NOTIFY_SOCKET");
    if (!path)
        return 0;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fd)];
    } control = {0};
    struct iovec text = {(void *)state, strlen(state)};
    struct msghdr message = {.msg_iov = &text, .msg_iovlen = 1};
    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    if (notifier < 0)
        notifier = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return notifier < 0 ? errno : send_datagram(notifier, path, message);
}

int systemd_unread(void)
{
    int bytes = 0;
    ioctl(notifier, SIOCOUTQ, &bytes);
    return bytes;
}

bool systemd_journal_send(char *fields)
{
    static char identifier[] = "\nSYSLOG_IDENTIFIER=poold\n";
    static int from = -1;
    if (from < 0 && (from = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) < 0)
        return false;
    /* A newline ends a field, so a value must not bring one of its own. */
    for (char *at = fields; (at = strpbrk(at, "\t\n")); at++)
        *at = *at == '\t' ? '\n' : ' ';
    struct iovec parts[] = {{fields, strlen(fields)}, {identifier, sizeof identifier - 1}};
    return send_datagram(from, "/run/systemd/journal/socket",
                         (struct msghdr){.msg_iov = parts, .msg_iovlen = 2}) == 0;
}
