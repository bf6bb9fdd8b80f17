/* Keeps a program's own descriptors away from the numbers of the standard streams. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <unistd.h>

/* Call this first in main(). A stream that is closed gets a descriptor which can be neither read
 * nor written, and which exec closes: it acts as before, but nothing else can take its number. */
static inline bool streams_reserve(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFL) < 0 && open("/", O_PATH | O_CLOEXEC) < 0)
            return false;
    return true;
}
