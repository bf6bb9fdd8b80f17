#include "daemon/config/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The size that stat gave is only a first guess: a pipe has none, and a file may be growing. */
static int read_to_end(int fd, size_t guess, size_t limit, struct file_contents *contents)
{
    size_t capacity = 0;

    while (contents->size <= limit) {
        if (contents->size == capacity) {
            capacity = capacity ? 2 * capacity : guess + 1;
            uint8_t *bytes = realloc(contents->bytes, capacity);
            if (!bytes)
                return ENOMEM;
            contents->bytes = bytes;
        }
        ssize_t got = read(fd, contents->bytes + contents->size, capacity - contents->size);
        if (got == 0)
            return 0;
        if (got > 0)
            contents->size += (size_t)got;
        else if (errno != EINTR)
            return errno;
    }
    return EFBIG;
}

static int read_descriptor(int fd, size_t limit, bool regular_only, struct file_contents *contents)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    if (regular_only && !S_ISREG(status.st_mode))
        return ESPIPE;
    if ((uint64_t)status.st_size > limit)
        return EFBIG;
    return read_to_end(fd, (size_t)status.st_size, limit, contents);
}

int config_file_read(const char *path, size_t limit, bool regular_only,
                     struct file_contents *contents)
{
    *contents = (struct file_contents){0};
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer before it could be refused. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | (regular_only ? O_NONBLOCK : 0));
    if (fd < 0)
        return errno;
    int failure = read_descriptor(fd, limit, regular_only, contents);
    close(fd);
    if (failure) {
        free(contents->bytes);
        *contents = (struct file_contents){0};
    }
    return failure;
}
