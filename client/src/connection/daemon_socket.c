#include "client/src/connection/daemon_socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "client/src/base/descriptor.h"

/* An absolute path lets the connection be resumed after a chdir(). */
static void make_absolute(struct sockaddr_un *address)
{
    char folder[sizeof address->sun_path], path[2 * sizeof folder];
    struct failure ignored;
    if (address->sun_path[0] != '/' && getcwd(folder, sizeof folder) &&
        (size_t)snprintf(path, sizeof path, "%s/%s", folder, address->sun_path) < sizeof folder)
        socket_address(address, path, &ignored);
}

static int connect_to_path(const char *path, int timeout_ms, struct sockaddr_un *address,
                           struct failure *failure)
{
    if (socket_address(address, path, failure))
        return failure->code;
    int fd = descriptor_lift(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (fd < 0)
        return fail(failure, E_SYSTEM, "cannot make a socket: %s", strerror(errno));
    struct timeval limit = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit); /* the backlog may be full */
    if (connect(fd, (void *)address, sizeof *address) == 0) {
        make_absolute(address);
        return fd;
    }

    int error = errno;
    close(fd);
    if (error == EACCES || error == EPERM)
        return fail(failure, E_DENIED, "not allowed to connect to %s; see the daemon's socket_mode",
                    path);
    if (error == EAGAIN || error == EINTR)
        return fail(failure, error == EINTR ? E_INTERRUPTED : E_TIMEOUT,
                    "the daemon at %s is not accepting connections", path);
    return fail(failure, E_DISCONNECTED, "no daemon at %s: %s", path, strerror(error));
}

int daemon_socket_connect(const char *path, int timeout_ms, struct sockaddr_un *address,
                          struct failure *failure)
{
    char buffer[SOCKET_PATH_SIZE];
    if (!path)
        path = socket_path_from_environment();
    if (path)
        return connect_to_path(path, timeout_ms, address, failure);
    path = socket_user_path(buffer);
    int fd = E_DISCONNECTED;
    if (path)
        fd = connect_to_path(path, timeout_ms, address, failure);
    if (fd >= 0 || fd == E_TIMEOUT || fd == E_INTERRUPTED)
        return fd;
    fd = connect_to_path(SOCKET_SYSTEM_PATH, timeout_ms, address, failure);
    if (fd == E_DISCONNECTED && path)
        fail(failure, fd, "no daemon at %s or at %s", path, SOCKET_SYSTEM_PATH);
    return fd;
}
