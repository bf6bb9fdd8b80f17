#include "tests/fuzz/harness/library.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define REQUEST_TIMEOUT_MS 40

ssize_t (*library_reader)(int socket, void *bytes, size_t size, struct descriptors *fds);

MOCK(int, socket)(int domain, int type, int protocol)
{
    return protect_fd(socket(domain, type, protocol));
}

MOCK(int, eventfd)(unsigned count, int flags)
{
    return protect_fd(eventfd(count, flags));
}

MOCK(int, epoll_create1)(int flags)
{
    return protect_fd(epoll_create1(flags));
}

MOCK(int, timerfd_create)(clockid_t clock, int flags)
{
    return protect_fd(timerfd_create(clock, flags));
}

MOCK(int, poll)(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    daemon_run_until_idle();
    int ready = poll(fds, count, 0);
    if (timeout_ms < 0)
        timeout_ms = REQUEST_TIMEOUT_MS;
    daemon_advance_clock(ready ? 1 : timeout_ms);
    return ready ? ready : poll(fds, count, 0);
}

/* There is only one thread, so a futex wait just moves the clock, and a wake or a barrier does
 * nothing. */
MOCK(long, syscall)(long number, ...)
{
    va_list arguments;
    expect(number == SYS_futex || number == SYS_membarrier,
           "the library makes system call %ld, which has no mock", number);
    va_start(arguments, number);
    if (number == SYS_membarrier) {
        bool is_query = va_arg(arguments, int) == MEMBARRIER_CMD_QUERY;
        va_end(arguments);
        return is_query ? MEMBARRIER_CMD_GLOBAL_EXPEDITED : 0;
    }
    (void)va_arg(arguments, void *);
    bool sleeps = va_arg(arguments, int) == FUTEX_WAIT;
    va_end(arguments);
    daemon_advance_clock(sleeps ? 10 : 0);
    return 0;
}

MOCK(ssize_t, socket_receive)
(int socket, void *bytes, size_t size, int flags, struct descriptors *fds, bool *dropped)
{
    /* Time must pass here, or a call that keeps asking would never reach its deadline. */
    daemon_advance_clock(1);
    ssize_t received = library_reader
                           ? library_reader(socket, bytes, size, fds)
                           : socket_receive(socket, bytes, size, MSG_DONTWAIT, fds, dropped);
    int error = errno;
    for (size_t i = 0; i < fds->count; i++)
        fds->fds[i] = protect_fd(fds->fds[i]);
    errno = error;
    return received;
}

__attribute__((no_sanitize("address"), noinline)) char library_peek(const poold_slot *slot,
                                                                    size_t at)
{
    return ((const volatile char *)slot->data)[at];
}

poold_client *library_connect(const char *name)
{
    poold_client *client = NULL;
    poold_connect_options options = {sizeof options, .socket_path = daemon_socket(), .name = name,
                                     .request_timeout_ms = REQUEST_TIMEOUT_MS};
    poold_connect_with(&options, &client);
    return client;
}

poold_channel *library_open_channel(poold_client *client, const char *name, int role, int mode)
{
    poold_channel *channel = NULL;
    poold_channel_options options = {sizeof options, .mode = mode, .spin_us = -1};
    return poold_channel_open_with(client, name, role, &options, &channel) ? NULL : channel;
}
