/* Finding the daemon's socket, and connecting to it. */
#pragma once

#include "proto/wire/socket.h"

/* A NULL `path` means the default ones. Returns the socket, with the absolute `address` that it is
 * connected to, or a negative error. */
int daemon_socket_connect(const char *path, int timeout_ms, struct sockaddr_un *address,
                          struct failure *failure);
