/* Measures the least that a brokered request could cost: a blocking write and read on a Unix stream
 * socket, with a process that only writes the bytes back. An acquire is one round trip, and so is a
 * release. */
#include <err.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/bench/harness/process.h"
#include "tests/bench/peers/loops.h"

#define MESSAGE_BYTES \
    33 /* the mean of an acquire (29), a release (39) and their replies (46, 16) */

static int connection;
static pid_t server;
static char message[MESSAGE_BYTES];

static void round_trip(void)
{
    if (write(connection, message, sizeof(message)) != MESSAGE_BYTES ||
        read(connection, message, sizeof(message)) != MESSAGE_BYTES)
        errx(1, "the echo was cut short");
}

LOOP_INLINE void peer_acquire(poold_slot *slot, size_t index)
{
    (void)slot;
    (void)index;
    round_trip();
}

LOOP_INLINE void peer_release(poold_slot *slot, size_t index)
{
    (void)slot;
    (void)index;
    round_trip();
}

static void run(const struct job *job)
{
    loop_run(job);
}

static _Noreturn void serve(int fd)
{
    for (;;) {
        ssize_t size = read(fd, message, sizeof(message));
        if (size <= 0 || write(fd, message, size) != size)
            _exit(1);
    }
}

static const char *set_up(const struct params *params)
{
    int ends[2];
    if (params->processes != 1 || params->write)
        errx(2, "the echo serves one process, and has no slots to write to");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        err(1, "cannot make a socket pair");
    server = process_fork(params_server_cpu(params));
    if (server == 0)
        serve(ends[1]);
    close(ends[1]);
    connection = ends[0];
    return NULL;
}

static void tear_down(void)
{
    process_stop(server, "the echo server");
}

int main(int argc, char **argv)
{
    static const struct peer peer = {.set_up = set_up, .run = run, .tear_down = tear_down};
    return peer_main(&peer, argc, argv);
}
