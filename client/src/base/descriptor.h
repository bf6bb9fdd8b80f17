/* The library's descriptors stay off the numbers 0, 1 and 2. A program that was started with those
 * closed may still print to them, or put /dev/null there. */
#pragma once

#include <fcntl.h>
#include <unistd.h>

/* Takes a new descriptor, or -1. Returns the one to use, or -1 with errno. */
static inline int descriptor_lift(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int lifted = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return lifted;
}
