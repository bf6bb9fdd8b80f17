/* A raw connection to the daemon, which shares no code with the library.
 *
 * Messages are given and returned as jansson values, which last until the test ends. jansson's
 * integers are signed: read a handle by casting value_int(), and send one as wire_handle(). */
#pragma once

#include <msgpack.h>

#include "tests/support/value.h"

#define WIRE_FDS 64

struct wire {
    int socket;
    uint32_t last_id;
    int fds[WIRE_FDS]; /* received so far, and closed by wire_close() */
    size_t fd_count;
    msgpack_unpacker *unpacker;
};

/* Closed when the test ends, at the latest. */
struct wire *wire_connect(const char *path);
/* NULL if nobody listens. */
struct wire *wire_try_connect(const char *path);
/* Connects, and sends `resume` with the id 0. */
struct wire *wire_resume(const char *path, const char *token, json_t *unanswered);
void wire_close(struct wire *wire);
/* Takes the newest descriptor received; the caller closes it. */
int wire_take_fd(struct wire *wire);

/* False if the daemon has closed the connection. */
bool wire_send_bytes(struct wire *wire, const void *bytes, size_t size);
void wire_send(struct wire *wire, const json_t *message);
/* Sends a request and returns its id. `arguments` may be NULL. */
uint32_t wire_request(struct wire *wire, const char *method, const json_t *arguments);
/* The next message, or NULL at the connection's end. */
json_t *wire_receive(struct wire *wire);
/* The next message, which must be the reply to `id`: its result, or its error. */
json_t *wire_result(struct wire *wire, uint32_t id);
json_t *wire_error(struct wire *wire, uint32_t id);
/* A request that must succeed, and one that must fail. */
json_t *wire_call(struct wire *wire, const char *method, const json_t *arguments);
json_t *wire_refused(struct wire *wire, const char *method, const json_t *arguments);

/* Stands for an unsigned 64-bit integer; pass it to value_of() as "o". */
json_t *wire_handle(uint64_t handle);
