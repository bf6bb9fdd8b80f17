#include "proto/wire/socket.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/base/cancel.h"

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MESSAGE_FDS * sizeof(int))];
};

const char *socket_path_from_environment(void)
{
    const char *path = secure_getenv("POOLD_SOCKET");
    return path && *path ? path : NULL;
}

const char *socket_user_path(char out[SOCKET_PATH_SIZE])
{
    const char *folder = secure_getenv("XDG_RUNTIME_DIR");
    if (!folder || !*folder)
        return NULL;
    snprintf(out, SOCKET_PATH_SIZE, "%s/poold/poold.sock", folder);
    return out;
}

int socket_address(struct sockaddr_un *address, const char *path, struct failure *failure)
{
    size_t length = strlen(path);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (length == 0)
        return fail(failure, E_INVALID, "the socket's path is empty");
    if (length >= sizeof address->sun_path)
        return fail(failure, E_INVALID, "the socket's path has %zu bytes, and Linux allows %zu: %s",
                    length, sizeof address->sun_path - 1, path);
    memcpy(address->sun_path, path, length);
    return 0;
}

ssize_t socket_send(int socket, const void *bytes, size_t size, const struct descriptors *fds)
{
    if (!fds || fds->count == 0)
        return send(socket, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);

    union control control = {0};
    struct iovec vector = {(void *)bytes, size};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(fds->count * sizeof(int))};
    control.header.cmsg_len = CMSG_LEN(fds->count * sizeof(int));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(control.bytes + CMSG_LEN(0), fds->fds, fds->count * sizeof(int));
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t socket_receive(int socket, void *bytes, size_t size, int flags, struct descriptors *fds,
                       bool *dropped)
{
    union control control;
    struct iovec vector = {bytes, size};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    /* With no room offered, the kernel closes stray descriptors without installing them. */
    if (fds) {
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    ssize_t received = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
    if (received < 0)
        return received;
    if (message.msg_flags & MSG_CTRUNC)
        *dropped = true;
    if (!fds || message.msg_controllen < CMSG_LEN(0) || control.header.cmsg_type != SCM_RIGHTS)
        return received;

    for (size_t at = CMSG_LEN(0); at + sizeof(int) <= control.header.cmsg_len; at += sizeof(int)) {
        int fd = -1;
        memcpy(&fd, control.bytes + at, sizeof fd);
        if (fds->count < MESSAGE_FDS) {
            fds->fds[fds->count++] = fd;
        } else {
            close(fd);
            *dropped = true;
        }
    }
    return received;
}

void descriptors_close(struct descriptors *fds)
{
    while (fds->count) {
        DEFER_CANCEL();
        close(fds->fds[--fds->count]);
    }
}
