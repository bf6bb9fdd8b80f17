#include "client/ctl/output/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static volatile sig_atomic_t interrupted;

static void note_signal(int number)
{
    (void)number;
    interrupted = 1;
}

void stream_catch_signals(void)
{
    static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof stop_signals / sizeof *stop_signals; i++) {
        struct sigaction old;
        if (sigaction(stop_signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(stop_signals[i], &(struct sigaction){.sa_handler = note_signal}, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static bool is_standard(const char *path)
{
    return !path || strcmp(path, "-") == 0;
}

static bool use_standard(struct stream *stream, int fd, const char *name, int wrong_mode)
{
    *stream = (struct stream){.fd = fd, .name = name};
    int flags = fcntl(fd, F_GETFL);
    if (flags >= 0 && !(flags & O_PATH) && (flags & O_ACCMODE) != wrong_mode)
        return true;
    print_error("%s is not open", name);
    return false;
}

static bool check_opened(const struct stream *stream)
{
    if (stream->fd < 0)
        print_error("cannot open %s: %s", stream->name, strerror(errno));
    return stream->fd >= 0;
}

bool stream_open_input(struct stream *stream, const char *path)
{
    if (is_standard(path))
        return use_standard(stream, STDIN_FILENO, "standard input", O_WRONLY);
    *stream = (struct stream){open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY), path, path, false};
    return check_opened(stream);
}

bool stream_open_output(struct stream *stream, const char *path)
{
    if (is_standard(path))
        return use_standard(stream, STDOUT_FILENO, "standard output", O_RDONLY);
    int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
    int fd = open(path, flags | O_EXCL, 0666);
    *stream = (struct stream){fd, path, path, fd >= 0};
    if (fd < 0 && errno == EEXIST)
        stream->fd = open(path, flags, 0666);
    return check_opened(stream);
}

void stream_close(struct stream *stream)
{
    if (!stream->path || stream->fd < 0)
        return;
    close(stream->fd);
    stream->fd = -1;
    if (stream->created)
        unlink(stream->path);
}

/* Waits after EAGAIN, since an inherited descriptor may be non-blocking. Returns 0 or an errno. */
static int await_retry(int fd, short events)
{
    if (errno != EAGAIN)
        return errno;
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1) < 0 ? errno : 0;
}

int stream_read(const struct stream *stream, void *bytes, size_t capacity, size_t *length)
{
    int error = 0;
    for (*length = 0; *length < capacity && !error;) {
        ssize_t count = read(stream->fd, (char *)bytes + *length, capacity - *length);
        if (count == 0)
            break;
        if (count < 0)
            error = await_retry(stream->fd, POLLIN);
        else
            *length += (size_t)count;
    }
    return error;
}

static int write_all(int fd, const char *bytes, size_t length)
{
    int error = 0;
    for (size_t done = 0; done < length && !error;) {
        if (interrupted)
            return EINTR;
        ssize_t count = write(fd, bytes + done, length - done);
        if (count < 0)
            error = await_retry(fd, POLLOUT);
        else
            done += (size_t)count;
    }
    return error;
}

static int write_escaped(int fd, const unsigned char *bytes, size_t length)
{
    int error = 0;
    for (size_t done = 0; done < length && !error;) {
        char text[4096];
        size_t used = 0;
        for (; done < length && used + sizeof "\\x00" <= sizeof text; done++) {
            unsigned char byte = bytes[done];
            bool plain = (byte >= ' ' && byte <= '~') || byte == '\n' || byte == '\t';
            used += (size_t)snprintf(text + used, sizeof "\\x00", plain ? "%c" : "\\x%02x", byte);
        }
        error = write_all(fd, text, used);
    }
    return error;
}

int stream_write(struct stream *stream, const void *bytes, size_t length)
{
    if (!stream->path && isatty(stream->fd))
        return write_escaped(stream->fd, bytes, length);
    if (!stream->path)
        return write_all(stream->fd, bytes, length);
    struct stat status;
    if (fstat(stream->fd, &status) != 0 ||
        (S_ISREG(status.st_mode) && ftruncate(stream->fd, 0) != 0))
        return errno;
    int error = write_all(stream->fd, bytes, length);
    if (error)
        return error;
    error = close(stream->fd) == 0 ? 0 : errno;
    stream->fd = -1;
    return error;
}

static mode_t mode_of_new_file(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

/* The temporary name has another ending, so that a reader of "*.prom" ignores it. */
static int write_and_rename(const char *path, mode_t mode, const void *bytes, size_t length)
{
    char *temporary = NULL;
    if (asprintf(&temporary, "%s.XXXXXX", path) < 0)
        return ENOMEM;
    int fd = mkostemp(temporary, O_CLOEXEC);
    int error;
    if (fd < 0 || fchmod(fd, mode) != 0)
        error = errno;
    else
        error = write_all(fd, bytes, length);
    if (fd >= 0 && close(fd) != 0 && !error)
        error = errno;
    if (!error && rename(temporary, path) != 0)
        error = errno;
    if (error && fd >= 0)
        unlink(temporary);
    free(temporary);
    return error;
}

bool stream_replace_file(const char *path, const void *bytes, size_t length)
{
    struct stat old;
    char *resolved = realpath(path, NULL);
    const char *target = resolved ? resolved : path;
    bool exists = lstat(target, &old) == 0;
    const char *problem = "it is not a regular file";
    if (!exists || S_ISREG(old.st_mode)) {
        mode_t mode = mode_of_new_file();
        if (exists)
            mode = old.st_mode & 0777;
        int error = write_and_rename(target, mode, bytes, length);
        problem = error ? strerror(error) : NULL;
    }
    if (problem)
        print_error("cannot replace %s: %s", path, problem);
    free(resolved);
    return !problem;
}
