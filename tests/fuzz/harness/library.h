/* These run the real library as a client of the fuzzed daemon. Wherever the library would wait, the
 * daemon runs and the clock moves on. */
#pragma once

#include "client/include/poolclient.h"
#include "proto/wire/socket.h"
#include "tests/fuzz/harness/daemon.h"

/* If this is set, the library reads through it. It works like socket_receive(), and never
 * blocks. */
extern ssize_t (*library_reader)(int socket, void *bytes, size_t size, struct descriptors *fds);

/* Reads a byte of a slot, even one that the library has told ASan to forbid. */
char library_peek(const poold_slot *slot, size_t at);

/* These return NULL on failure. */
poold_client *library_connect(const char *name);
poold_channel *library_open_channel(poold_client *client, const char *name, int role, int mode);
