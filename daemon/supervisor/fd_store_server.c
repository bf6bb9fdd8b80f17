#include "daemon/supervisor/fd_store_server.h"

#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/base/systemd.h"
#include "daemon/store/fd_store.h"

#define NAME_SIZE 12
#define MESSAGE_SIZE 512
#define MESSAGES_PER_TURN 4096 /* more than the socket holds, so anyone's flood only delays */

struct stored_fd {
    int fd;
    char name[NAME_SIZE];
};

static struct stored_fd stored_fds[FD_STORE_MAX];
static size_t count;
static int notify_socket = -1;
static struct sockaddr_un listener;
static struct stat listener_file;

int fd_store_server_open(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof address - 1;
    notify_socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* With no name given, the kernel picks an abstract one. */
    if (notify_socket < 0 ||
        setsockopt(notify_socket, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0 ||
        bind(notify_socket, (void *)&address, sizeof address.sun_family) < 0 ||
        getsockname(notify_socket, (void *)&address, &size) < 0)
        return -1;
    address.sun_path[0] = '@';
    return setenv("NOTIFY_SOCKET", address.sun_path, 1) ? -1 : notify_socket;
}

static void remove_named(const char *name)
{
    for (size_t i = count; i-- > 0;) {
        if (strcmp(stored_fds[i].name, name) == 0) {
            close(stored_fds[i].fd);
            stored_fds[i] = stored_fds[--count];
        }
    }
}

static bool add(const char *name, int fd)
{
    if (count == FD_STORE_MAX || strlen(name) >= NAME_SIZE)
        return false;
    stored_fds[count].fd = fd;
    snprintf(stored_fds[count++].name, NAME_SIZE, "%s", name);
    if (strcmp(name, FD_STORE_LISTENER) == 0) {
        listener = (struct sockaddr_un){0};
        getsockname(fd, (void *)&listener, &(socklen_t){sizeof listener - 1});
        lstat(listener.sun_path, &listener_file);
    }
    return true;
}

/* Returns true if it has stored `fd`. */
static bool handle_notification(char *message, int fd, struct daemon_health *health)
{
    const char *name = "";
    bool stores = false, removes = false;
    for (const char *line; (line = strsep(&message, "\n"));) {
        if (strncmp(line, "FDNAME=", 7) == 0)
            name = line + 7;
        stores |= strcmp(line, "FDSTORE=1") == 0;
        removes |= strcmp(line, "FDSTOREREMOVE=1") == 0;
        health->is_ready |= strcmp(line, "READY=1") == 0;
        health->is_alive |= strcmp(line, "WATCHDOG=1") == 0;
    }
    if (removes)
        remove_named(name);
    return stores && fd >= 0 && add(name, fd);
}

/* Returns false once there is nothing to read. */
static bool read_one(pid_t daemon, struct daemon_health *health)
{
    char text[MESSAGE_SIZE];
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
    } control;
    struct iovec vector = {text, sizeof text - 1};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(notify_socket, &message, MSG_CMSG_CLOEXEC);
    if (size < 0)
        return false;
    text[size] = '\0';

    struct ucred sender = {.pid = -1};
    int fds[2] = {-1, -1}; /* the padding after one descriptor has room for a second */
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        size_t length = part->cmsg_len - CMSG_LEN(0);
        if (part->cmsg_type == SCM_CREDENTIALS && length == sizeof sender)
            memcpy(&sender, CMSG_DATA(part), sizeof sender);
        else if (part->cmsg_type == SCM_RIGHTS && length <= sizeof fds)
            memcpy(fds, CMSG_DATA(part), length);
    }
    bool is_stored =
        daemon > 0 && sender.pid == daemon && handle_notification(text, fds[0], health);
    for (size_t i = is_stored; i < 2; i++)
        if (fds[i] >= 0)
            close(fds[i]);
    return true;
}

void fd_store_server_read(pid_t daemon, struct daemon_health *health)
{
    for (int i = 0; i < MESSAGES_PER_TURN && read_one(daemon, health); i++)
        continue;
}

static bool set_number(const char *variable, long value)
{
    char text[24];
    snprintf(text, sizeof text, "%ld", value);
    return setenv(variable, text, 1) == 0;
}

bool fd_store_server_pass_on(void)
{
    char *names = calloc(count + 1, NAME_SIZE), *at = names;
    int end = SYSTEMD_FIRST_FD + (int)count;
    bool done = names;
    /* Descriptors that are in the range already stay where they are, so no more are ever open. */
    struct stored_fd **placed = calloc(count + 1, sizeof(struct stored_fd *));
    done &= placed != NULL;
    for (size_t i = 0; done && i < count; i++)
        if (stored_fds[i].fd < end && stored_fds[i].fd >= SYSTEMD_FIRST_FD)
            placed[stored_fds[i].fd - SYSTEMD_FIRST_FD] = &stored_fds[i];
    for (size_t i = 0, next = 0; done && i < count; i++) {
        if (stored_fds[i].fd < end && stored_fds[i].fd >= SYSTEMD_FIRST_FD)
            continue;
        while (placed[next])
            next++;
        placed[next] = &stored_fds[i];
        done = dup2(stored_fds[i].fd, SYSTEMD_FIRST_FD + (int)next) >= 0;
    }
    for (size_t i = 0; done && i < count; i++) {
        done = fcntl(SYSTEMD_FIRST_FD + (int)i, F_SETFD, 0) == 0;
        at += sprintf(at, "%s%s", i ? ":" : "", placed[i]->name);
    }
    done =
        done && set_number("WATCHDOG_PID", getpid()) &&
        (!count || (set_number("LISTEN_PID", getpid()) && set_number("LISTEN_FDS", (long)count) &&
                    setenv("LISTEN_FDNAMES", names, 1) == 0));
    free(placed);
    free(names);
    return done;
}

void fd_store_server_remove_listener(void)
{
    struct stat status;
    if (lstat(listener.sun_path, &status) == 0 && status.st_ino == listener_file.st_ino &&
        status.st_dev == listener_file.st_dev)
        unlink(listener.sun_path);
}
