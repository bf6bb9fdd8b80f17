/* This is a protocol client of the fuzzed daemon. All that it receives must be well-formed
 * replies. */
#pragma once

#include "tests/fuzz/harness/script.h"

struct raw_client {
    int fd; /* 0: not connected */
    uint32_t last_id;
    bool ignores_replies; /* it leaves its replies unread */
    int leases[16];
    size_t lease_count;
    msgpack_unpacker *input;
    msgpack_unpacked reply; /* the latest */
};

/* These connect if need be, and let the daemon answer. `fd` is a descriptor to pass, or -1. */
void raw_client_send(struct raw_client *client, const void *bytes, size_t size, int fd);
/* The line is `method key=value ...`. An id of 0 makes it a notification. */
void raw_client_request(struct raw_client *client, uint32_t id, struct line *line);
/* Makes a request from such text. Returns the result, or NULL for an error or no reply. */
const msgpack_object *raw_client_call(struct raw_client *client, const char *text);
void raw_client_read(struct raw_client *client);
void raw_client_hang_up(struct raw_client *client);
/* Hangs up and closes the client's leases, as the end of its process would. */
void raw_client_exit(struct raw_client *client);
