#include "client/src/connection/output.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "proto/base/clock.h"

/* A stopped daemon must not hold up those who queue behind a blocked sender either. */
bool output_lock(struct connection *connection, int timeout_ms)
{
    if (pthread_mutex_trylock(&connection->send_lock) == 0)
        return true;
    int64_t until = clock_ns(CLOCK_REALTIME) + (int64_t)timeout_ms * 1000000;
    struct timespec deadline = {until / 1000000000, until % 1000000000};
    return pthread_mutex_timedlock(&connection->send_lock, &deadline) == 0;
}

/* Counts in *done what has gone. */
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
            poll(&(struct pollfd){.fd = connection->fd, .events = POLLOUT}, 1,
                 deadline_left(deadline));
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

int output_send(struct connection *connection, const struct writer *message, int timeout_ms)
{
    size_t done = 0;
    return send_whole(connection, message, timeout_ms, &done);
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
    int result = batch->failed ? E_SYSTEM
                 : batch->size ? send_whole(connection, batch, connection->timeout_ms, &done)
                               : 0;
    bool is_alone = batch->open[0].count == 1;
    writer_free(batch);
    pthread_mutex_lock(&connection->lock);
    list_for_each(struct exchange, exchange, &connection->exchanges, node) {
        if (exchange->send_state != SENDING)
            continue;
        /* A daemon may have read the start of a batch that failed. */

        exchange->send_state = done ? SENT : UNSENT;
        exchange->first_epoch = done ? connection->epoch : 0;
        exchange->message = connection->messages * is_alone;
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
