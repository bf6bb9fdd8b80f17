#include "daemon/net/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/base/failure.h"
#include "daemon/base/log.h"
#include "daemon/base/slice.h"
#include "daemon/base/spare_fds.h"
#include "daemon/base/timer.h"
#include "daemon/model/intent.h"
#include "daemon/net/reply.h"
#include "proto/wire/frame.h"

/* A connection is served for this long, or for one request, before the next one is. */
#define TURN_NS 100000
#define SILENT_MOST 4
#define SILENT_MS 1000

struct connection {
    uv_poll_t watcher;
    struct list link; /* in `connections`, and then in `closed` */
    struct list in_backlog;
    struct list in_silent;
    int64_t silent_until;
    struct client *client;
    int fd;
    int events; /* what the watcher asks for */
    bool held;
    bool ended;
    bool serving;
    bool is_unheard; /* the peer reads no more */
    struct inflight inflight;
    struct frame frame;
    char *input; /* received and not yet served; it starts with the message that `frame` is in */
    size_t input_size;
    struct outbox outbox;
    size_t charged;
};

static struct list connections = LIST_INIT(connections);
static struct list backlog = LIST_INIT(backlog); /* those whose input may hold a whole message */
static struct list closed = LIST_INIT(closed);   /* those that are yet to be freed */
static uv_idle_t backlog_runner;
/* These were let in beyond a limit, and have sent nothing yet. The oldest comes first. */
static struct list silent = LIST_INIT(silent);
static uv_timer_t silent_timer;
static size_t buffered;
static struct connection_callbacks callbacks;

static void on_event(uv_poll_t *watcher, int status, int events);
static void run_backlog(uv_idle_t *idle);

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    list_append(&closed, &connection->link);
    uv_idle_start(&backlog_runner, run_backlog);
}

static void connection_free(struct connection *connection)
{
    list_remove(&connection->link);
    free(connection->input);
    outbox_clear(&connection->outbox);
    inflight_end(&connection->inflight);
    callbacks.on_closed(connection->client);
    free(connection);
    spare_fds_keep();
}

static void end(struct connection *connection)
{
    if (connection->ended)
        return;
    connection->ended = true;
    assert(buffered >= connection->charged);
    buffered -= connection->charged;
    list_remove(&connection->link);
    list_remove(&connection->in_backlog);
    list_remove(&connection->in_silent);
    uv_close((uv_handle_t *)&connection->watcher, on_closed);
}

static void send_last_error(int fd, int code, const char *message)
{
    struct writer writer;
    reply_error(&writer, UINT32_MAX, code, message, NULL);
    socket_send(fd, writer.bytes, writer.size, NULL);
    writer_free(&writer);
}

void connection_refuse(int fd, int code, const char *message)
{
    send_last_error(fd, code, message);
    close(fd);
}

void connection_abort(struct connection *connection, int code, const char *message)
{
    if (connection->ended)
        return;
    log_line("disconnecting client %llu (pid %d): %s", (unsigned long long)connection->client->id,
             (int)connection->client->pid, message);
    if (outbox_is_empty(&connection->outbox))
        send_last_error(connection->fd, code, message);
    end(connection);
}

static void abort_for_errno(struct connection *connection, const char *action, int error)
{
    struct failure failure;
    fail(&failure, E_SYSTEM, "the daemon cannot %s: %s", action, strerror(error));
    connection_abort(connection, failure.code, failure.message);
}

static void charge(struct connection *connection)
{
    size_t size = connection->input_size + connection->outbox.size;
    buffered += size - connection->charged;
    connection->charged = size;
    while (buffered > LIMIT_BUFFERED_BYTES) {
        struct connection *largest = list_first(struct connection, &connections, link);
        list_for_each(struct connection, other, &connections, link)
            if (other->charged > largest->charged)
                largest = other;
        connection_abort(largest, E_LIMIT,
                         "unread replies and partial requests exceed 32 MiB in all, "
                         "and this connection has the most");
    }
}

static bool can_serve(const struct connection *connection)
{
    return !connection->ended && !connection->held && outbox_is_empty(&connection->outbox);
}

static void update_watcher(struct connection *connection)
{
    if (!connection->ended)
        charge(connection);
    if (connection->ended)
        return;
    int events = outbox_is_empty(&connection->outbox) ? 0 : UV_WRITABLE;
    if (can_serve(connection) && list_is_empty(&connection->in_backlog))
        events = UV_READABLE;
    if (events != connection->events)
        uv_poll_start(&connection->watcher, events, on_event);
    connection->events = events;
}

/* Call this when whatever stopped the connection from being served may have passed. */
static void resume(struct connection *connection)
{
    if (connection->serving)
        return;
    if (can_serve(connection) && connection->input_size && list_is_empty(&connection->in_backlog)) {
        list_append(&backlog, &connection->in_backlog);
        uv_idle_start(&backlog_runner, run_backlog);
    }
    update_watcher(connection);
}

static void refuse_frame(struct connection *connection, enum frame_status status)
{
    if (status == FRAME_MALFORMED)
        connection_abort(connection, E_PROTOCOL, "the request is not msgpack");
    else if (status == FRAME_TOO_BIG)
        connection_abort(connection, E_LIMIT, "the request is larger than 64 KiB");
    else if (status == FRAME_TOO_DEEP)
        connection_abort(connection, E_LIMIT, "the request is nested more than 8 deep");
    else if (status == FRAME_TOO_MANY_KEYS)
        connection_abort(connection, E_LIMIT, "a map in the request has more than 64 keys");
}

static void save_input(struct connection *connection, const char *bytes, size_t size)
{
    if (!size && !connection->input)
        return;
    char *input = size ? malloc(size) : NULL;
    if (input)
        memcpy(input, bytes, size);
    else if (size)
        connection_abort(connection, E_SYSTEM, NO_MEMORY_TEXT);
    free(connection->input);
    connection->input = input;
    connection->input_size = input ? size : 0;
}

static void serve(struct connection *connection, const char *bytes, size_t size)
{
    enum frame_status status = FRAME_COMPLETE;
    size_t at = 0;
    int64_t until = 0;
    assert(!connection->serving);
    connection->serving = true;
    while (at < size && can_serve(connection)) {
        status = frame_scan(&connection->frame, bytes + at, size - at, LIMIT_REQUEST_BYTES);
        if (status != FRAME_COMPLETE) {
            refuse_frame(connection, status);
            break;
        }
        size_t length = connection->frame.size;
        if (at + length < size && !at) /* a lone request does not pay for the clock */
            until = clock_ns(CLOCK_MONOTONIC) + TURN_NS;
        connection->frame = (struct frame){0};
        list_remove(&connection->in_silent);
        callbacks.on_message(connection->client, bytes + at, length);
        at += length;
        if (at < size && clock_ns(CLOCK_MONOTONIC) >= until)
            break;
    }
    connection->serving = false;
    save_input(connection, bytes + at, size - at);
    if (status == FRAME_COMPLETE)
        resume(connection);
    else
        update_watcher(connection);
}

static void run_backlog(uv_idle_t *idle)
{
    struct connection *next;
    struct slice freeing = {0};
    while ((next = list_first(struct connection, &closed, link)) && slice_has_room(&freeing))
        connection_free(next);

    /* One that has more to do goes to the back. */
    int64_t until = clock_ns(CLOCK_MONOTONIC) + SLICE_NS;
    while ((next = list_first(struct connection, &backlog, in_backlog))) {
        list_remove(&next->in_backlog);
        serve(next, next->input, next->input_size);
        if (backlog.next == &next->in_backlog || clock_ns(CLOCK_MONOTONIC) >= until)
            break;
    }
    if (list_is_empty(&closed) && list_is_empty(&backlog))
        uv_idle_stop(idle);
}

static void receive(struct connection *connection)
{
    static char buffer[LIMIT_REQUEST_BYTES];
    size_t left_over = connection->input_size;
    bool stray = false;
    ssize_t received = socket_receive(connection->fd, buffer + left_over, sizeof buffer - left_over,
                                      MSG_DONTWAIT, NULL, &stray);
    if (stray) {
        connection_abort(connection, E_PROTOCOL, "the daemon accepts no file descriptors");
    } else if (received > 0) {
        if (left_over)
            memcpy(buffer, connection->input, left_over);
        serve(connection, buffer, left_over + (size_t)received);
    } else if (received == 0 || errno == ECONNRESET) {
        end(connection);
    } else if (errno != EAGAIN && errno != EINTR) {
        abort_for_errno(connection, "read a request", errno);
    }
}

/* A peer that has gone is still read to the end: its last requests may be releases. */
static void flush(struct connection *connection)
{
    int error = outbox_flush(&connection->outbox, connection->fd);
    if (error)
        outbox_clear(&connection->outbox);
    connection->is_unheard |= error == EPIPE || error == ECONNRESET;
    if (outbox_is_empty(&connection->outbox))
        intents_end_answered(connection->client);
    if (error == ETOOMANYREFS)
        connection_abort(connection, E_LIMIT, "too many descriptors are unread by clients");
    else if (error && error != EPIPE && error != ECONNRESET)
        abort_for_errno(connection, "send a reply", error);
}

static void on_event(uv_poll_t *watcher, int status, int events)
{
    struct connection *connection = watcher->data;
    if (status < 0) {
        /* The peer closed with a reply unread, and libuv has stopped the watcher. Reading the
         * socket's error clears it. */
        int error = 0;
        getsockopt(connection->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
        connection->events = 0;
        if (!error)
            end(connection);
    }
    if (status < 0 || events & UV_WRITABLE) {
        flush(connection);
        resume(connection);
    } else if (can_serve(connection)) {
        receive(connection);
    }
}

/* Tries to send without a copy in the outbox. Returns the bytes sent; flush() meets any error. */
static size_t send_at_once(struct connection *connection, const struct writer *message,
                           const struct descriptors *fds)
{
    if (message->failed || (fds && fds->count) || !outbox_is_empty(&connection->outbox))
        return 0;
    ssize_t sent = socket_send(connection->fd, message->bytes, message->size, NULL);
    return sent > 0 ? (size_t)sent : 0;
}

void connection_send(struct connection *connection, const struct writer *message,
                     struct descriptors *fds)
{
    if (fds)
        inflight_add(&connection->inflight, fds->count);
    if (connection->ended) {
        if (fds)
            descriptors_close(fds);
        return;
    }
    size_t sent = send_at_once(connection, message, fds);
    if (sent && sent == message->size)
        return;
    if (message->failed ||
        !outbox_add(&connection->outbox, message->bytes + sent, message->size - sent, fds)) {
        if (fds)
            descriptors_close(fds);
        connection_abort(connection, E_SYSTEM, NO_MEMORY_TEXT);
        return;
    }
    flush(connection);
    if (connection->serving && !connection->ended)
        charge(connection);
    resume(connection);
}

bool connection_has_unsent(const struct connection *connection)
{
    return !outbox_is_empty(&connection->outbox);
}

bool connection_is_unheard(const struct connection *connection)
{
    return connection->is_unheard;
}

struct inflight *connection_inflight(struct connection *connection)
{
    return &connection->inflight;
}

void connection_give(struct connection *connection, struct client *client)
{
    callbacks.on_closed(connection->client);
    connection->client = client;
    client->connection = connection;
}

void connection_hold(struct connection *connection, bool held)
{
    assert(connection->held != held);
    connection->held = held;
    resume(connection);
}

static void dismiss_silent(uv_timer_t *timer)
{
    size_t count = 0;
    list_for_each(struct connection, connection, &silent, in_silent)
        count++;
    list_for_each(struct connection, connection, &silent, in_silent) {
        int left = deadline_left(connection->silent_until);
        if (left && count <= SILENT_MOST) {
            timer_start(timer, dismiss_silent, (uint64_t)left);
            break;
        }
        struct failure failure;
        client_fail_for_room(connection->client, &failure);
        send_last_error(connection->fd, failure.code, failure.message);
        end(connection);
        count--;
    }
}

bool connection_accept(int fd)
{
    spare_fds_keep();
    struct failure failure = {0};
    struct connection *connection = calloc(1, sizeof *connection);
    struct client *client = connection ? client_new(fd, &failure) : NULL;
    if (!client || uv_poll_init(uv_default_loop(), &connection->watcher, fd)) {
        if (!failure.code)
            fail_no_memory(&failure);
        if (client)
            callbacks.on_closed(client);
        free(connection);
        connection_refuse(fd, failure.code, failure.message);
        return true;
    }
    connection->watcher.data = connection;
    connection->fd = fd;
    connection->client = client;
    client->connection = connection;
    outbox_init(&connection->outbox);
    inflight_init(&connection->inflight, fd, &connection->outbox, client->user);
    list_init(&connection->in_backlog);
    list_init(&connection->in_silent);
    list_append(&connections, &connection->link);
    update_watcher(connection);
    if (!client->is_beyond_limit)
        return true;
    connection->silent_until = deadline_after(SILENT_MS);
    list_append(&silent, &connection->in_silent);
    dismiss_silent(&silent_timer);
    return false;
}

void connections_start(struct connection_callbacks given)
{
    callbacks = given;
    spare_fds_keep();
    uv_idle_init(uv_default_loop(), &backlog_runner);
}
