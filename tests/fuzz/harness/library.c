#include "tests/fuzz/harness/library.h"

#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define REQUEST_TIMEOUT_MS 40

ssize_t (*guest_reader)(int socket, void *bytes, size_t size, struct descriptors *fds);

STAND_IN(int, socket)(int domain, int type, int protocol)
{
    return host_spare_fd(socket(domain, type, protocol));
}

STAND_IN(int, eventfd)(unsigned count, int flags)
{
    return host_spare_fd(eventfd(count, flags));
}

STAND_IN(int, epoll_create1)(int flags)
{
    return host_spare_fd(epoll_create1(flags));
}

STAND_IN(int, timerfd_create)(clockid_t clock, int flags)
{
    return host_spare_fd(timerfd_create(clock, flags));
}

STAND_IN(int, poll)(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    host_settle();
    int ready = poll(fds, count, 0);
    host_wait(ready ? 1 : timeout_ms < 0 ? REQUEST_TIMEOUT_MS : timeout_ms);
    return ready ? ready : poll(fds, count, 0);
}

/* With one thread, nobody sleeps on a futex who could be woken. */
STAND_IN(long, syscall)(long number, ...)
{
    va_list arguments;
    expect(number == SYS_futex, "the library makes system call %ld, which has no stand-in", number);
    va_start(arguments, number);
    (void)va_arg(arguments, void *);
    bool sleeps = va_arg(arguments, int) == FUTEX_WAIT;
    va_end(arguments);
    host_wait(sleeps ? 10 : 0);
    return 0;
}

STAND_IN(ssize_t, socket_receive)
(int socket, void *bytes, size_t size, int flags, struct descriptors *fds, bool *dropped)
{
    host_wait(1); /* or a call that keeps asking would never reach its deadline */
    ssize_t received = guest_reader
                           ? guest_reader(socket, bytes, size, fds)
                           : socket_receive(socket, bytes, size, MSG_DONTWAIT, fds, dropped);
    int error = errno;
    for (size_t i = 0; i < fds->count; i++)
        fds->fds[i] = host_spare_fd(fds->fds[i]);
    errno = error;
    return received;
}

__attribute__((no_sanitize("address"), noinline)) char guest_peek(const poold_slot *slot, size_t at)
{
    return ((const volatile char *)slot->data)[at];
}

poold_client *guest_connect(const char *name)
{
    poold_client *client = NULL;
    poold_connect_options options = {sizeof options, .socket_path = host_socket(), .name = name,
                                     .request_timeout_ms = REQUEST_TIMEOUT_MS};
    poold_connect_with(&options, &client);
    return client;
}

poold_channel *guest_open_channel(poold_client *client, const char *name, int role, int mode)
{
    poold_channel *channel = NULL;
    poold_channel_options options = {sizeof options, .mode = mode, .spin_us = -1};
    return poold_channel_open_with(client, name, role, &options, &channel) ? NULL : channel;
}
