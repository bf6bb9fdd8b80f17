#include "client/src/connection/input.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "client/src/base/descriptor.h"
#include "client/src/connection/resume.h"
#include "proto/base/cancel.h"
#include "proto/base/clock.h"
#include "proto/ledger/wake.h"

#define RECONNECT_MS 5
#define PROBE_WAIT_MS 20
#define INPUT_BYTES 4096
#define ZONE_BYTES 4096

int input_read_error(const msgpack_object *error, struct failure *failure)
{
    char code[64] = "", message[sizeof failure->message] = "";
    struct failure malformed = {0};
    struct reader reader = reader_of(error, "error", &malformed);
    get_text(reader, "code", code, sizeof code);
    get_cut_text(reader, "message", message, sizeof message);
    int number = error_from_code(code);
    return fail(failure, number, "%s", *message ? message : error_text(number));
}

/* Gives a reply to its exchange. Returns true if that now owns the reply. */
static bool route(struct connection *connection, const msgpack_unpacked *reply)
{
    const msgpack_object_array *array = &reply->data.via.array;
    if (reply->data.type != MSGPACK_OBJECT_ARRAY || array->size != 4 ||
        array->ptr[0].type != MSGPACK_OBJECT_POSITIVE_INTEGER || array->ptr[0].via.u64 != 1 ||
        array->ptr[1].type != MSGPACK_OBJECT_POSITIVE_INTEGER) {
        connection_break_locked(connection, E_PROTOCOL, "the peer's reply is not msgpack-RPC");
        return false;
    }
    struct failure failure = {.code = 0};
    uint64_t id = array->ptr[1].via.u64;
    if (id == UINT32_MAX) { /* the daemon says why it is about to hang up */
        input_read_error(&array->ptr[2], &failure);
        /* A restarted daemon that has no room now is tried again once this socket ends. */
        if (!connection_is_absent(connection) ||
            (failure.code != E_LIMIT && failure.code != E_SYSTEM))
            connection_break_locked(connection, failure.code, failure.message);
        return false;
    }
    if (connection->answered_epoch != connection->epoch) { /* the daemon is back */
        connection->answered_epoch = connection->epoch;
        watch_set_polling(&connection->watch, false);
        list_for_each(struct exchange, exchange, &connection->exchanges, node)
            exchange->reconnect_deadline = 0;
    }
    struct descriptors fds = {0};
    if (connection->fds.count && get_object(reader_of(&array->ptr[3], "result", &failure), "fds")) {
        fds = connection->fds;
        connection->fds.count = 0;
    }
    list_for_each(struct exchange, exchange, &connection->exchanges, node) {
        if (exchange->id != id)
            continue;
        if (exchange->is_orphan) {
            exchange_free_orphan(exchange);
            break;
        }
        list_remove(&exchange->node);
        exchange->reply = *reply;
        exchange->fds = fds;
        exchange->answered = true;
        exchange_wake(exchange);
        return true;
    }
    descriptors_close(&fds);
    return false;
}

void input_recycle_zone(struct connection *connection, msgpack_zone *zone)
{
    if (connection->spare_zone) {
        msgpack_zone_free(zone);
    } else {
        msgpack_zone_clear(zone);
        connection->spare_zone = zone;
    }
}

static void deliver(struct connection *connection, const char *message, size_t size)
{
    msgpack_unpacked reply = {.zone = connection->spare_zone};
    connection->spare_zone = NULL;
    if (!reply.zone)
        reply.zone = msgpack_zone_new(ZONE_BYTES);
    char *bytes = reply.zone ? msgpack_zone_malloc_no_align(reply.zone, size) : NULL;
    if (!bytes || msgpack_unpack(memcpy(bytes, message, size), size, NULL, reply.zone,
                                 &reply.data) != MSGPACK_UNPACK_SUCCESS)
        connection_break_locked(connection, E_SYSTEM, "out of memory for the daemon's reply");
    else if (route(connection, &reply))
        return;
    if (reply.zone)
        input_recycle_zone(connection, reply.zone);
}

static void deliver_all(struct connection *connection)
{
    size_t at = 0;
    while (at < connection->input_size && !connection->broken.code) {
        enum frame_status status = frame_scan(&connection->frame, connection->input + at,
                                              connection->input_size - at, LIMIT_REPLY_BYTES);
        if (status == FRAME_PARTIAL)
            break;
        if (status != FRAME_COMPLETE) {
            connection_break_locked(connection, E_PROTOCOL,
                                    "the peer's reply is malformed or too large");
            break;
        }
        deliver(connection, connection->input + at, connection->frame.size);
        at += connection->frame.size;
        connection->frame.size = 0;
    }
    connection->input_size -= at;
    if (at && connection->input_size)
        memmove(connection->input, connection->input + at, connection->input_size);
}

static void lift_all(struct descriptors *fds)
{
    size_t kept = 0;
    for (size_t i = 0; i < fds->count; i++)
        if ((fds->fds[kept] = descriptor_lift(fds->fds[i])) >= 0)
            kept++;
    fds->count = kept;
}

/* Reads into the input buffer. Returns 0 or an errno, which is EPIPE at the end of the stream. */
static int receive(struct connection *connection, bool blocks)
{
    if (connection->input_size == connection->input_capacity) {
        size_t capacity = connection->input_capacity ? 2 * connection->input_capacity : INPUT_BYTES;
        char *input = realloc(connection->input, capacity);
        if (!input)
            return ENOMEM;
        connection->input = input;
        connection->input_capacity = capacity;
    }
    bool dropped = false; /* unused, since whoever expects descriptors counts them */
    ssize_t received = socket_receive(connection->fd, connection->input + connection->input_size,
                                      connection->input_capacity - connection->input_size,
                                      blocks ? 0 : MSG_DONTWAIT, &connection->fds, &dropped);
    if (received <= 0)
        return received ? errno : EPIPE;
    connection->input_size += (size_t)received;
    lift_all(&connection->fds);
    return 0;
}

static void handle_hangup(struct connection *connection)
{
    connection_check_descriptors(connection);
    if (connection->broken.code)
        return;
    if (!*connection->token) {
        connection_break_locked(connection, E_DISCONNECTED,
                                "the connection to the daemon has ended");
        return;
    }
    watch_socket(&connection->watch, -1);
    watch_set_polling(&connection->watch, true);
    shutdown(connection->fd, SHUT_RDWR);
    connection->is_down = true;
    connection->input_size = 0; /* the rest of a partial reply will never come */
    connection->frame = (struct frame){0};
    descriptors_close(&connection->fds);
    list_for_each(struct exchange, exchange, &connection->exchanges, node)
        if (exchange->sleeping) /* so that it starts its reconnect deadline */
            exchange_wake(exchange);
}

/* Tries once, without the lock, and returns EINTR after a signal, else EAGAIN. It pauses first if
 * the last socket ended unanswered, so that it does not spin on a peer that only hangs up. */
static int reconnect(struct connection *connection, int timeout_ms, bool has_failed)
{
    int pause_ms = timeout_at_most(timeout_ms, RECONNECT_MS);
    if (has_failed && pause_ms && poll(NULL, 0, pause_ms) < 0)
        return EINTR;
    bool must_pause = !resume_reconnect(connection) && connection->is_resumable && !has_failed;
    if (must_pause && pause_ms && poll(NULL, 0, pause_ms) < 0)
        return EINTR;
    return EAGAIN;
}

/* Reads once on behalf of all threads, unlocking meanwhile. Returns 0 or E_INTERRUPTED. */
static int read_replies(struct connection *connection, int timeout_ms, bool prompt)
{
    bool is_down = connection->is_down;
    bool is_unanswered = connection->answered_epoch != connection->epoch;
    bool blocks = prompt && !is_unanswered && (timeout_ms < 0 || timeout_ms > 2 * BLOCKING_READ_MS);
    struct pollfd readable = {.fd = connection->fd, .events = POLLIN};
    int error = 0;
    assert(!connection->has_reader);
    connection->has_reader = true;
    pthread_mutex_unlock(&connection->lock);
    if (is_down)
        error = reconnect(connection, timeout_ms, is_unanswered);
    else if (!blocks && timeout_ms && poll(&readable, 1, timeout_ms) < 0)
        error = errno;
    if (!error && !is_unanswered)
        error = receive(connection, blocks);
    pthread_mutex_lock(&connection->lock);
    /* A new socket's first answer is read under the lock, so that classify_absence() finds it
     * either in answered_epoch or still in the socket. */
    if (!error && is_unanswered)
        error = receive(connection, false);
    connection->has_reader = false;
    if (!error)
        deliver_all(connection);
    else if (error == ENOMEM)
        connection_break_locked(connection, E_SYSTEM, "out of memory for the daemon's reply");
    else if (error != EAGAIN && error != EINTR)
        handle_hangup(connection);
    return error == EINTR ? E_INTERRUPTED : 0;
}

static int read_or_sleep(struct exchange *exchange, int timeout_ms, bool prompt)
{
    struct connection *connection = exchange->connection;
    if (!connection->has_reader)
        return read_replies(connection, timeout_ms, prompt);
    uint32_t seen = exchange->wakeups;
    int error = 0;
    exchange->sleeping = true;
    pthread_mutex_unlock(&connection->lock);
    if (timeout_ms)
        error = futex_sleep(&exchange->wakeups, seen, timeout_ms);
    pthread_mutex_lock(&connection->lock);
    exchange->sleeping = false;
    return error;
}

int input_wait(struct exchange *exchange, int timeout_ms, bool prompt)
{
    struct connection *connection = exchange->connection;
    watch_drain_timer(&connection->watch);
    if (!connection_is_absent(connection))
        return read_or_sleep(exchange, timeout_ms, prompt);

    /* A daemon that stores its state is waited for, up to the request timeout. Any other is looked
     * for once, so that a new daemon can say that the state is lost. */
    bool reconnects = connection->is_down && !connection->has_reader;
    if (!exchange->reconnect_deadline)
        exchange->reconnect_deadline = deadline_after(connection->timeout_ms);
    int left = deadline_left(exchange->reconnect_deadline);
    int error = read_or_sleep(exchange, timeout_at_most(timeout_ms, left), false);
    bool has_given_up = (!left && exchange->reconnect_deadline) ||
                        (reconnects && connection->is_down && !connection->is_resumable);
    return connection_is_absent(connection) && has_given_up ? E_DISCONNECTED : error;
}

void input_wake_successor(struct connection *connection)
{
    list_for_each(struct exchange, other, &connection->exchanges, node) {
        if (other->sleeping && !connection->has_reader) {
            exchange_wake(other);
            return;
        }
    }
}

void input_probe(struct connection *connection, bool may_wait)
{
    DEFER_CANCEL();
    pthread_mutex_lock(&connection->lock);
    if (!connection->broken.code)
        watch_drain_timer(&connection->watch);
    if (!connection->has_reader && !connection->broken.code && !connection->is_down)
        read_replies(connection, 0, false);
    if (!connection->has_reader && !connection->broken.code && connection->is_down) {
        read_replies(connection, 0, false);
        if (!connection->is_down && !connection->broken.code && may_wait)
            read_replies(connection, PROBE_WAIT_MS, false);
    }
    input_wake_successor(connection);
    pthread_mutex_unlock(&connection->lock);
}
