/* These speak the protocol over a raw connection, and share no code with the library.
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

/* The connection is closed when the test ends, at the latest. */
struct wire *wire_connect(const char *path);
/* Returns NULL if nobody listens. */
struct wire *wire_try_connect(const char *path);
/* Connects, and sends `resume` with the id 0. */
struct wire *wire_resume(const char *path, const char *token, json_t *unanswered);
void wire_close(struct wire *wire);
/* Takes the newest descriptor received; the caller closes it. */
int wire_take_fd(struct wire *wire);

/* Returns false if the daemon has closed the connection. */
bool wire_send_bytes(struct wire *wire, const void *bytes, size_t size);
void wire_send(struct wire *wire, const json_t *message);
/* Sends a request and returns its id. `arguments` may be NULL. */
uint32_t wire_request(struct wire *wire, const char *method, const json_t *arguments);
/* Returns the next message, or NULL if the connection has ended. */
json_t *wire_receive(struct wire *wire);
/* These require that the next message is the reply to `id`, and return its result or its error. */
json_t *wire_result(struct wire *wire, uint32_t id);
json_t *wire_error(struct wire *wire, uint32_t id);
/* These make a request that must succeed, and one that must fail. */
json_t *wire_call(struct wire *wire, const char *method, const json_t *arguments);
json_t *wire_refused(struct wire *wire, const char *method, const json_t *arguments);

/* Wraps an unsigned 64-bit integer. Pass the result to value_of() as "o". */
json_t *wire_handle(uint64_t handle);
/* Wraps text that is to be sent as binary. Binary that arrives has its text under "$bytes". */
json_t *wire_bytes(const char *text);
