#include "client/src/connection/connection.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/src/base/tsan.h"
#include "proto/base/cancel.h"
#include "proto/ledger/wake.h"

static pthread_rwlock_t fork_lock = PTHREAD_RWLOCK_INITIALIZER;
/* All of the process's connections. The list changes under its lock, while forks are held. */
static struct list connections = LIST_INIT(connections);
static pthread_mutex_t connections_lock = PTHREAD_MUTEX_INITIALIZER;

static void before_fork(void)
{
    pthread_rwlock_wrlock(&fork_lock);
}

/* A program that closes every descriptor, as a daemon does, may have reused their numbers since.
 * The socket stands for them all, since it alone can be recognized. */
bool connection_has_descriptors(const struct connection *connection)
{
    struct stat status;
    if (fstat(connection->fd, &status) < 0)
        return errno != EBADF;
    return !connection->socket_inode || (status.st_dev == connection->socket_device &&
                                         status.st_ino == connection->socket_inode);
}

static void close_descriptors(struct connection *connection)
{
    if (connection_has_descriptors(connection)) {
        list_for_each(struct watcher, watcher, &connection->watchers, in_connection)
            watcher_close(watcher);
        watch_destroy(&connection->watch);
        close(connection->fd);
    }
    connection->fd = -1;
}

/* This is the last moment at which the numbers are surely the library's. And with the socket open,
 * a connection and its slots would outlive the parent. */
static void in_child(void)
{
    DEFER_CANCEL();
    pthread_rwlock_init(&fork_lock, NULL);
    list_for_each(struct connection, connection, &connections, in_process) {
        close_descriptors(connection);
        if (connection->on_fork)
            connection->on_fork(connection);
    }
}

static void register_fork_handlers(void)
{
    pthread_atfork(before_fork, forks_allow, in_child);
}

void forks_hold(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handlers);
    pthread_rwlock_rdlock(&fork_lock);
}

void forks_allow(void)
{
    pthread_rwlock_unlock(&fork_lock);
}

void connection_adopt_socket(struct connection *connection)
{
    struct stat status = {0};
    fstat(connection->fd, &status);
    connection->socket_device = status.st_dev;
    connection->socket_inode = status.st_ino;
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
    list_init(&connection->watchers);
    watch_init(&connection->watch, fd);
    connection_adopt_socket(connection);
    pthread_mutex_lock(&connections_lock);
    list_append(&connections, &connection->in_process);
    pthread_mutex_unlock(&connections_lock);
}

void connection_destroy(struct connection *connection)
{
    pthread_mutex_lock(&connections_lock);
    list_remove(&connection->in_process);
    pthread_mutex_unlock(&connections_lock);
    if (connection->fd >= 0) { /* in a forked child, the list may be in the middle of a change */
        list_for_each(struct exchange, exchange, &connection->exchanges, node) {
            if (!exchange->is_orphan)
                break;
            exchange_free_orphan(exchange);
        }
    }
    if (connection_has_descriptors(connection))
        descriptors_close(&connection->fds);
    close_descriptors(connection);
    free(connection->input);
    msgpack_zone_free(connection->spare_zone);
}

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
    if (code == E_RESTARTED && connection->on_restart)
        connection->on_restart(connection);
    if (connection_has_descriptors(connection)) {
        watch_socket(&connection->watch, -1);
        /* After a restart the watchers stay readable, since nobody drains the timer any more. */
        watch_set_polling(&connection->watch, code == E_RESTARTED);
        shutdown(connection->fd, SHUT_RDWR);
    }
    list_for_each(struct exchange, exchange, &connection->exchanges, node)
        exchange_wake(exchange);
}

void connection_check_descriptors(struct connection *connection)
{
    if (!connection_has_descriptors(connection))
        connection_break_locked(connection, E_DISCONNECTED,
                                "the program has closed the library's descriptors");
}

void connection_break(struct connection *connection, int code, const char *message)
{
    DEFER_CANCEL();
    pthread_mutex_lock(&connection->lock);
    connection_check_descriptors(connection); /* the likelier cause */
    connection_break_locked(connection, code, message);
    pthread_mutex_unlock(&connection->lock);
}

static void lock_watchers(struct connection *connection)
{
    forks_hold();
    pthread_mutex_lock(&connection->lock);
}

static void unlock_watchers(struct connection *connection)
{
    pthread_mutex_unlock(&connection->lock);
    forks_allow();
}

void connection_add_watcher(struct connection *connection, struct watcher *watcher)
{
    lock_watchers(connection);
    list_append(&connection->watchers, &watcher->in_connection);
    unlock_watchers(connection);
}

int connection_watch(struct connection *connection, struct watcher *watcher)
{
    DEFER_CANCEL();
    TSAN_HIDE();
    lock_watchers(connection);
    int fd = watch_join(&connection->watch, watcher);
    unlock_watchers(connection);
    return fd;
}

void connection_unwatch(struct connection *connection, struct watcher *watcher)
{
    if (!watcher->in_connection.next || connection->fd < 0) /* a fork has closed its descriptors */
        return;
    DEFER_CANCEL();
    lock_watchers(connection);
    list_remove(&watcher->in_connection);
    if (watcher->fd >= 0)
        watch_leave(&connection->watch, watcher);
    if (connection_has_descriptors(connection))
        watcher_close(watcher);
    unlock_watchers(connection);
}

void exchange_free_orphan(struct exchange *orphan)
{
    assert(orphan->is_orphan);
    list_remove(&orphan->node);
    writer_free(&orphan->request);
    free(orphan);
}
