#include "tests/support/await.h"

#include <errno.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

struct await await_begin(void)
{
    return (struct await){.deadline_ms = now_ms() + AWAIT_MS, .pause_us = 100};
}

void await_pause(struct await *await, const char *file, int line, const char *condition)
{
    if (now_ms() > await->deadline_ms)
        testing_fail(file, line, "never came true: %s", condition);
    usleep(await->pause_us);
    if (await->pause_us < 20000)
        await->pause_us += await->pause_us / 2;
}

void await_readable(int fd)
{
    struct pollfd entry = {.fd = fd, .events = POLLIN};
    int ready;
    do
        ready = poll(&entry, 1, AWAIT_MS);
    while (ready < 0 && errno == EINTR);
    if (ready != 1)
        FAIL("nothing to read from descriptor %d after %d ms", fd, AWAIT_MS);
}

bool is_readable(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}
