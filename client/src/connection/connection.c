#include "client/src/connection/connection.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/ledger/wake.h"

void link_tune_socket(const struct link *link)
{
    struct timeval limit = {.tv_usec = BLOCKING_READ_MS * 1000};
    setsockopt(link->fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

void link_init(struct link *link, int fd, int timeout_ms)
{
    *link = (struct link){.fd = fd, .timeout_ms = timeout_ms, .epoch = 1, .answered_epoch = 1};
    pthread_mutex_init(&link->send_lock, NULL);
    pthread_mutex_init(&link->lock, NULL);
    list_init(&link->exchanges);
    watch_init(&link->watch, fd);
    link_tune_socket(link);
}

void link_destroy(struct link *link)
{
    /* In a forked child, the list may be in the middle of a change. */
    for (struct exchange *orphan; link->fd >= 0 &&
                                  (orphan = list_first(struct exchange, &link->exchanges, node)) &&
                                  orphan->is_orphan;)
        resume_free_orphan(orphan);
    watch_destroy(&link->watch);
    if (link->fd >= 0)
        close(link->fd);
    descriptors_close(&link->fds);
    free(link->input);
    msgpack_zone_free(link->spare_zone);
}

/* The functions from here to link_break() are called under link->lock. */

void exchange_wake(struct exchange *exchange)
{
    exchange->wakeups++;
    if (exchange->sleeping)
        futex_wake(&exchange->wakeups);
    if (exchange->notify_fd >= 0)
        eventfd_write(exchange->notify_fd, 1);
}

void break_locked(struct link *link, int code, const char *message)
{
    if (link->broken.code)
        return;
    fail(&link->broken, code, "%s", message);
    watch_socket(&link->watch, -1);
    watch_tick(&link->watch, code == E_RESTARTED); /* and nobody silences it any more */
    if (code == E_RESTARTED && link->on_restart)
        link->on_restart(link);
    shutdown(link->fd, SHUT_RDWR);
    list_for_each(struct exchange, exchange, &link->exchanges, node)
        exchange_wake(exchange);
}

void link_break(struct link *link, int code, const char *message)
{
    pthread_mutex_lock(&link->lock);
    break_locked(link, code, message);
    pthread_mutex_unlock(&link->lock);
}

int link_watch(struct link *link, struct watcher *watcher)
{
    pthread_mutex_lock(&link->lock);
    int fd = watch_join(&link->watch, watcher);
    pthread_mutex_unlock(&link->lock);
    return fd;
}

void link_unwatch(struct link *link, struct watcher *watcher)
{
    if (watcher->fd < 0)
        return;
    if (link->fd >= 0) { /* a forked child leaves the link alone */
        pthread_mutex_lock(&link->lock);
        watch_leave(&link->watch, watcher);
        pthread_mutex_unlock(&link->lock);
    }
    close(watcher->fd);
}

void resume_free_orphan(struct exchange *orphan)
{
    list_remove(&orphan->node);
    writer_free(&orphan->request);
    free(orphan);
}
