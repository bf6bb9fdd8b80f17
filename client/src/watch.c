#include "client/src/watch.h"

#include <stdint.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define TICK_NS 50000000

void watch_init(struct watch *watch, int socket)
{
    *watch = (struct watch){{-1, -1}, .timer = -1, .socket = socket};
}

void watch_destroy(struct watch *watch)
{
    for (int kind = 0; kind < WATCH_KINDS; kind++)
        if (watch->fds[kind] >= 0)
            close(watch->fds[kind]);
    if (watch->timer >= 0)
        close(watch->timer);
}

static bool add(int epoll_fd, int fd, uint32_t events)
{
    return fd < 0 ||
           epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = events}) == 0;
}

static uint32_t events_of(int kind)
{
    return kind == WATCH_INPUT ? EPOLLIN : EPOLLRDHUP;
}

static void set_timer(const struct watch *watch)
{
    long period = watch->is_ticking ? TICK_NS : 0;
    if (watch->timer >= 0)
        timerfd_settime(watch->timer, 0, &(struct itimerspec){{0, period}, {0, period}}, NULL);
}

int watch_fd(struct watch *watch, enum watch_kind kind)
{
    if (watch->fds[kind] >= 0)
        return watch->fds[kind];
    if (watch->timer < 0 &&
        (watch->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) < 0)
        return -1;
    set_timer(watch);
    int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd >= 0 && add(fd, watch->timer, EPOLLIN) && add(fd, watch->socket, events_of(kind)))
        watch->fds[kind] = fd;
    else if (fd >= 0)
        close(fd);
    return watch->fds[kind];
}

void watch_socket(struct watch *watch, int socket)
{
    for (int kind = 0; kind < WATCH_KINDS; kind++) {
        if (watch->fds[kind] < 0)
            continue;
        if (watch->socket >= 0)
            epoll_ctl(watch->fds[kind], EPOLL_CTL_DEL, watch->socket, NULL);
        add(watch->fds[kind], socket, events_of(kind));
    }
    watch->socket = socket;
}

void watch_tick(struct watch *watch, bool is_ticking)
{
    if (watch->is_ticking == is_ticking)
        return;
    watch->is_ticking = is_ticking;
    set_timer(watch);
}

void watch_silence(struct watch *watch)
{
    uint64_t ticks = 0;
    if (watch->is_ticking && watch->timer >= 0 && read(watch->timer, &ticks, sizeof ticks) < 0)
        return; /* it was silent already */
}
