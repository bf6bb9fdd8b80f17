#include "client/src/connection/output.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "proto/base/cancel.h"
#include "proto/base/clock.h"
#include "proto/ledger/wake.h"

void output_begin_message(struct writer *message, int64_t id, const char *method)
{
    writer_init(message);
    put_array(message, NULL);
    put_uint(message, NULL, id == NOTIFICATION ? 2 : 0); /* msgpack-RPC's types of message */
    if (id != NOTIFICATION)
        put_uint(message, NULL, (uint64_t)id);
    put_text(message, NULL, method);
    put_array(message, NULL);
    put_map(message, NULL);
}

/* pthread_mutex_timedlock() follows the wall clock, and musl has no pthread_mutex_clocklock(). */
bool output_lock(struct connection *connection, int timeout_ms)
{
    if (pthread_mutex_trylock(&connection->send_lock) == 0)
        return true;
    int64_t deadline = clock_ms() + timeout_ms;
    for (int left = timeout_ms;; left = deadline_left(deadline)) {
        atomic_exchange(&connection->send_lock_wanted, 1); /* pairs with output_unlock() */
        if (pthread_mutex_trylock(&connection->send_lock) == 0)
            return true;
        if (!left)
            return false;
        futex_sleep(&connection->send_lock_wanted, 1, left);
    }
}

void output_unlock(struct connection *connection)
{
    pthread_mutex_unlock(&connection->send_lock);
    if (atomic_exchange(&connection->send_lock_wanted, 0))
        futex_wake(&connection->send_lock_wanted);
}

/* Counts the bytes that were sent in *done. Breaks the connection if it leaves half a message. */
static int send_whole(struct connection *connection, const struct writer *message, int timeout_ms,
                      size_t *done)
{
    int64_t deadline = 0;
    connection->messages++;
    while (*done < message->size) {
        ssize_t sent =
            socket_send(connection->fd, message->bytes + *done, message->size - *done, NULL);
        if (sent >= 0) {
            *done += (size_t)sent;
            continue;
        }
        if (errno == EPIPE || errno == ECONNRESET)
            return 1;
        bool full = errno == EAGAIN || errno == EINTR;
        if (!deadline)
            deadline = deadline_after(timeout_ms);
        if (full && deadline_left(deadline)) {
            poll(&(struct pollfd){connection->fd, POLLOUT, 0}, 1, deadline_left(deadline));
            continue;
        }
        struct failure failure;
        fail(&failure, E_DISCONNECTED, "a request to the daemon could not be sent: %s",
             full ? "it is not reading" : strerror(errno));
        if (*done || !full)
            connection_break(connection, failure.code, failure.message);
        return full ? E_TIMEOUT : E_DISCONNECTED;
    }
    return 0;
}

bool output_notify(struct connection *connection, const char *method, const char *key,
                   uint64_t value)
{
    DEFER_CANCEL();
    struct writer message;
    size_t done = 0;
    output_begin_message(&message, NOTIFICATION, method);
    if (key)
        put_uint(&message, key, value);
    output_end_message(&message);
    bool is_sent = !message.failed && output_lock(connection, 1);
    if (is_sent) {
        is_sent = send_whole(connection, &message, 0, &done) >= 0;
        output_unlock(connection);
    }
    writer_free(&message);
    return is_sent;
}

void output_add(struct writer *batch, struct exchange *exchange)
{
    put_packed(batch, exchange->request.bytes, exchange->request.size);
    if (exchange->send_state == SENT)
        return;
    exchange->send_state = SENDING;
    exchange->first_epoch = exchange->connection->epoch;
}

int output_send_batch(struct connection *connection, struct writer *batch)
{
    size_t done = 0;
    int result = batch->failed ? E_SYSTEM : 0;
    if (!result && batch->size)
        result = send_whole(connection, batch, connection->timeout_ms, &done);
    bool is_alone = batch->open[0].count == 1;
    writer_free(batch);
    pthread_mutex_lock(&connection->lock);
    list_for_each(struct exchange, exchange, &connection->exchanges, node) {
        if (exchange->send_state != SENDING)
            continue;
        /* A daemon may have read the start of a batch that failed. */
        exchange->send_state = done ? SENT : UNSENT;
        exchange->first_epoch = done ? connection->epoch : 0;
        exchange->message = is_alone ? connection->messages : 0;
    }
    pthread_mutex_unlock(&connection->lock);
    return result;
}

int output_flush(struct connection *connection)
{
    struct writer batch;
    writer_init(&batch);
    pthread_mutex_lock(&connection->lock);
    list_for_each(struct exchange, exchange, &connection->exchanges, node)
        if (exchange->send_state == UNSENT)
            output_add(&batch, exchange);
    pthread_mutex_unlock(&connection->lock);
    return output_send_batch(connection, &batch);
}
