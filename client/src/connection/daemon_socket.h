/* Finding the daemon's socket, and connecting to it. */
#pragma once

#include "proto/wire/socket.h"

/* A NULL `path` tries the default paths. Returns the connected socket and fills in its absolute
 * `address`, or returns a negative error. */
int daemon_socket_connect(const char *path, int timeout_ms, struct sockaddr_un *address,
                          struct failure *failure);
