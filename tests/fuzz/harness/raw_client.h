/* A protocol client of the hosted daemon. Whatever it is sent must be a well-formed reply. */
#pragma once

#include "tests/fuzz/harness/script.h"

struct peer {
    int fd; /* 0: not connected */
    uint32_t last_id;
    bool is_deaf; /* it leaves its replies unread */
    int leases[16];
    size_t lease_count;
    msgpack_unpacker *input;
    msgpack_unpacked reply; /* the latest */
};

/* Each connects if need be, and lets the daemon answer. `fd` is -1, or one to pass. */
void peer_send(struct peer *peer, const void *bytes, size_t size, int fd);
/* The line is `method key=value ...`. An id of 0 makes it a notification. */
void peer_request(struct peer *peer, uint32_t id, struct line *line);
/* The same from text. Returns the result, or NULL for an error or no reply. */
const msgpack_object *peer_call(struct peer *peer, const char *text);
void peer_read(struct peer *peer);
void peer_hang_up(struct peer *peer);
/* Hangs up, and gives up its leases. */
void peer_die(struct peer *peer);
