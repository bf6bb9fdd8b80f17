#include "client/src/connection/connection.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/ledger/wake.h"

void connection_set_read_timeout(const struct connection *connection)
{
    struct timeval limit = {.tv_usec = BLOCKING_READ_MS * 1000};
    setsockopt(connection->fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

void connection_init(struct connection *connection, int fd, int timeout_ms)
{
    *connection =
        (struct connection){.fd = fd, .timeout_ms = timeout_ms, .epoch = 1, .answered_epoch = 1};
    pthread_mutex_init(&connection->send_lock, NULL);
    pthread_mutex_init(&connection->lock, NULL);
    list_init(&connection->exchanges);
    watch_init(&connection->watch, fd);
    connection_set_read_timeout(connection);
}

void connection_destroy(struct connection *connection)
{
    /* In a forked child, the list may be in the middle of a change. */
    for (struct exchange *orphan;
         connection->fd >= 0 &&
         (orphan = list_first(struct exchange, &connection->exchanges, node)) && orphan->is_orphan;)
        exchange_free_orphan(orphan);
    watch_destroy(&connection->watch);
    if (connection->fd >= 0)
        close(connection->fd);
    descriptors_close(&connection->fds);
    free(connection->input);
    msgpack_zone_free(connection->spare_zone);
}

/* The functions from here to connection_break() are called under link->lock. */

void exchange_wake(struct exchange *exchange)
{
    exchange->wakeups++;
    if (exchange->sleeping)
        futex_wake(&exchange->wakeups);
    if (exchange->notify_fd >= 0)
        eventfd_write(exchange->notify_fd, 1);
}

void connection_break_locked(struct connection *connection, int code, const char *message)
{
    if (connection->broken.code)
        return;
    fail(&connection->broken, code, "%s", message);
    watch_socket(&connection->watch, -1);
    watch_set_polling(&connection->watch,
                      code == E_RESTARTED); /* and nobody silences it any more */
    if (code == E_RESTARTED && connection->on_restart)
        connection->on_restart(connection);
    shutdown(connection->fd, SHUT_RDWR);
    list_for_each(struct exchange, exchange, &connection->exchanges, node)
        exchange_wake(exchange);
}

void connection_break(struct connection *connection, int code, const char *message)
{
    pthread_mutex_lock(&connection->lock);
    connection_break_locked(connection, code, message);
    pthread_mutex_unlock(&connection->lock);
}

int connection_watch(struct connection *connection, struct watcher *watcher)
{
    pthread_mutex_lock(&connection->lock);
    int fd = watch_join(&connection->watch, watcher);
    pthread_mutex_unlock(&connection->lock);
    return fd;
}

void connection_unwatch(struct connection *connection, struct watcher *watcher)
{
    if (watcher->fd < 0)
        return;
    if (connection->fd >= 0) { /* a forked child leaves the link alone */
        pthread_mutex_lock(&connection->lock);
        watch_leave(&connection->watch, watcher);
        pthread_mutex_unlock(&connection->lock);
    }
    close(watcher->fd);
}

void exchange_free_orphan(struct exchange *orphan)
{
    list_remove(&orphan->node);
    writer_free(&orphan->request);
    free(orphan);
}
