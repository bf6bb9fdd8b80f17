#include "daemon/base/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define FLUSH_SECONDS 1

static size_t write_some(int fd, const char *bytes, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t written = write(fd, bytes + done, size - done);
        if (written > 0)
            done += (size_t)written;
        else if (written < 0 && errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (written == 0 || errno != EINTR)
            break;
    }
    return done;
}

/* Returns true if the file now ends in the middle of a line. */
static bool write_lines(struct sink *sink, char *lines, size_t size, bool torn)
{
    size_t done = 0;
    for (char *end; sink->deliver && done < size && (end = memchr(lines + done, '\n', size - done));
         done = (size_t)(end + 1 - lines)) {
        *end = '\0';
        if (!sink->deliver(lines + done))
            sink->dropped++;
    }
    if (done < size && (!torn || write_some(sink->fd, "\n", 1))) {
        done = write_some(sink->fd, lines, size);
        torn = done > 0 && lines[done - 1] != '\n';
    }
    for (; done < size; done++)
        if (lines[done] == '\n')
            sink->dropped++;
    return torn;
}

/* An earlier writer may have been killed in the middle of a line, or have filled the disk. */
static bool ends_torn(int fd)
{
    char path[32], last = '\n';
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return false;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int readable = open(path, O_RDONLY | O_CLOEXEC);
    if (readable < 0)
        return false;
    bool torn = pread(readable, &last, 1, status.st_size - 1) == 1 && last != '\n';
    close(readable);
    return torn;
}

static void *run(void *context)
{
    struct sink *sink = context;
    bool torn = false;
    pthread_mutex_lock(&sink->lock);
    for (;;) {
        while (sink->size == 0 && sink->next_fd < 0)
            pthread_cond_wait(&sink->changed, &sink->lock);
        char *lines = sink->lines;
        size_t size = sink->size;
        int next_fd = sink->next_fd;
        size_t before = next_fd < 0 ? size : sink->switch_at;
        sink->lines = NULL;
        sink->size = sink->capacity = 0;
        sink->next_fd = -1;
        sink->writing = true;
        pthread_mutex_unlock(&sink->lock);

        torn = write_lines(sink, lines, before, torn);
        if (next_fd >= 0) {
            if (sink->fd >= 0)
                close(sink->fd);
            sink->fd = next_fd;
            torn = ends_torn(next_fd);
            if (size > before)
                torn = write_lines(sink, lines + before, size - before, torn);
        }
        free(lines);

        pthread_mutex_lock(&sink->lock);
        sink->writing = false;
        pthread_cond_broadcast(&sink->changed);
    }
    return NULL;
}

static void start_and_unlock(struct sink *sink)
{
    pthread_t thread;
    if (!sink->started && pthread_create(&thread, NULL, run, sink) == 0) {
        pthread_detach(thread);
        sink->started = true;
    }
    pthread_cond_broadcast(&sink->changed);
    pthread_mutex_unlock(&sink->lock);
}

static bool make_room(struct sink *sink, size_t size)
{
    if (size <= sink->capacity)
        return true;
    char *lines = size <= SINK_BUFFER_BYTES ? realloc(sink->lines, size * 2) : NULL;
    if (!lines)
        return false;
    sink->lines = lines;
    sink->capacity = size * 2 < SINK_BUFFER_BYTES ? size * 2 : SINK_BUFFER_BYTES;
    return true;
}

void sink_put(struct sink *sink, const char *line)
{
    size_t length = strlen(line);
    pthread_mutex_lock(&sink->lock);
    if (make_room(sink, sink->size + length + 1)) {
        memcpy(sink->lines + sink->size, line, length + 1);
        sink->size += length;
        sink->lines[sink->size++] = '\n';
    } else {
        sink->dropped++;
    }
    start_and_unlock(sink);
}

void sink_switch(struct sink *sink, int fd)
{
    pthread_mutex_lock(&sink->lock);
    if (sink->next_fd >= 0)
        close(sink->next_fd);
    else
        sink->switch_at = sink->size;
    sink->next_fd = fd;
    start_and_unlock(sink);
}

void sink_flush(struct sink *sink)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += FLUSH_SECONDS;
    pthread_mutex_lock(&sink->lock);
    while (sink->started && (sink->size || sink->writing))
        if (pthread_cond_clockwait(&sink->changed, &sink->lock, CLOCK_MONOTONIC, &deadline))
            break;
    pthread_mutex_unlock(&sink->lock);
}
