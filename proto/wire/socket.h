/* Finds the daemon's Unix socket, and sends and receives bytes together with descriptors. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>

#include "proto/wire/errors.h"

#define SOCKET_SYSTEM_PATH "/run/poold/poold.sock"
#define SOCKET_PATH_SIZE 4096
#define MESSAGE_FDS 4

struct descriptors {
    int fds[MESSAGE_FDS];
    size_t count;
};

/* Returns $POOLD_SOCKET, or NULL if it is unset or empty. */
const char *socket_path_from_environment(void);
/* Returns the path of the user's own socket, or NULL without $XDG_RUNTIME_DIR. */
const char *socket_user_path(char out[SOCKET_PATH_SIZE]);
int socket_address(struct sockaddr_un *address, const char *path, struct failure *failure);

/* Works like send(), without blocking or SIGPIPE. `fds`, if not NULL, go with the first byte. */
ssize_t socket_send(int socket, const void *bytes, size_t size, const struct descriptors *fds);
/* Works like recv(), and adds the descriptors that came to `fds`. Sets *dropped if `fds` or the
 * process had no room for some of them. */
ssize_t socket_receive(int socket, void *bytes, size_t size, int flags, struct descriptors *fds,
                       bool *dropped);
void descriptors_close(struct descriptors *fds);
