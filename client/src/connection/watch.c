#include "client/src/connection/watch.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "client/src/base/descriptor.h"
#include "client/src/base/error.h"

#define POLL_PERIOD_NS 50000000

void watch_init(struct watch *watch, int socket)
{
    *watch = (struct watch){.timer = -1, .socket = socket};
    list_init(&watch->watchers);
}

void watch_destroy(struct watch *watch)
{
    if (watch->timer >= 0)
        close(watch->timer);
}

static bool add(int epoll_fd, int fd, uint32_t events, uint32_t source)
{
    struct epoll_event event = {.events = events, .data.u32 = source};
    return fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

static bool runs_timer(const struct watch *watch)
{
    return watch->is_polling || watch->lacks_socket;
}

static void set_timer(const struct watch *watch)
{
    long period = runs_timer(watch) ? POLL_PERIOD_NS : 0;
    if (watch->timer >= 0)
        timerfd_settime(watch->timer, 0, &(struct itimerspec){{0, period}, {0, period}}, NULL);
}

int watch_join(struct watch *watch, struct watcher *watcher)
{
    if (watcher->fd >= 0)
        return watcher->fd;
    if (watch->count == WATCH_LIMIT)
        return error_format(E_LIMIT,
                            "a client may have %d descriptors of receivers and pending acquires",
                            WATCH_LIMIT);
    if (watch->timer < 0) {
        watch->timer = descriptor_lift(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
        set_timer(watch);
    }
    int fd = -1;
    if (watch->timer < 0 || (fd = descriptor_lift(epoll_create1(EPOLL_CLOEXEC))) < 0 ||
        !add(fd, watcher->source, watcher->source_events, 0) ||
        !add(fd, watch->timer, EPOLLIN, WATCH_SHARED) ||
        !add(fd, watch->socket, watcher->socket_events, WATCH_SHARED)) {
        int error =
            error_format(E_SYSTEM, "cannot make a descriptor to wait on: %s", strerror(errno));
        if (fd >= 0)
            close(fd);
        return error;
    }
    list_append(&watch->watchers, &watcher->in_watch);
    watch->count++;
    return watcher->fd = fd;
}

void watch_leave(struct watch *watch, struct watcher *watcher)
{
    assert(watch->count > 0);
    list_remove(&watcher->in_watch);
    watch->count--;
}

void watcher_close(const struct watcher *watcher)
{
    if (watcher->fd >= 0)
        close(watcher->fd);
    if (watcher->owns_source)
        close(watcher->source);
}

static void add_socket(struct watch *watch)
{
    bool lacks = false;
    list_for_each(struct watcher, watcher, &watch->watchers, in_watch)
        lacks |= !add(watcher->fd, watch->socket, watcher->socket_events, WATCH_SHARED) &&
                 errno != EEXIST;
    if (watch->lacks_socket == lacks)
        return;
    watch->lacks_socket = lacks;
    set_timer(watch);
}

void watch_socket(struct watch *watch, int socket)
{
    list_for_each(struct watcher, watcher, &watch->watchers, in_watch)
        if (watch->socket >= 0)
            epoll_ctl(watcher->fd, EPOLL_CTL_DEL, watch->socket, NULL);
    watch->socket = socket;
    add_socket(watch);
}

void watch_set_polling(struct watch *watch, bool is_polling)
{
    if (watch->is_polling == is_polling)
        return;
    watch->is_polling = is_polling;
    set_timer(watch);
}

void watch_drain_timer(struct watch *watch)
{
    uint64_t ticks = 0;
    if (watch->lacks_socket)
        add_socket(watch);
    if (runs_timer(watch) && watch->timer >= 0 && read(watch->timer, &ticks, sizeof ticks) < 0)
        return; /* the timer had not fired */
}
