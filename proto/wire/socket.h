/* The Unix socket: where it is, and moving bytes with descriptors. */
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

/* $POOLD_SOCKET, or NULL. */
const char *socket_path_from_environment(void);
/* The user's own socket, or NULL without $XDG_RUNTIME_DIR. */
const char *socket_user_path(char out[SOCKET_PATH_SIZE]);
int socket_address(struct sockaddr_un *address, const char *path, struct failure *failure);

/* As send(), without blocking or SIGPIPE. `fds` may be NULL; they go with the first byte. */
ssize_t socket_send(int socket, const void *bytes, size_t size, const struct descriptors *fds);
/* As recv(). Adds the descriptors that came to `fds`; sets *dropped if there was no room for some,
 * here or in the process. */
ssize_t socket_receive(int socket, void *bytes, size_t size, int flags, struct descriptors *fds,
                       bool *dropped);
void descriptors_close(struct descriptors *fds);
