/* A sink takes lines for a file that may be slow, full or stuck. A thread does the writing, so the
 * loop never waits. What does not fit the buffer or the disk is dropped, and counted. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SINK_BUFFER_BYTES (UINT32_C(1) << 20)

struct sink {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool (*deliver)(char *line); /* if set, lines go to it instead of the file */
    bool started;
    bool writing;
    int fd;      /* only the thread uses it */
    int next_fd; /* replaces `fd` after the first `switch_at` bytes; -1: none */
    size_t switch_at;
    char *lines;
    size_t size;
    size_t capacity;
    _Atomic uint64_t dropped;
};

#define SINK_INIT(descriptor)                                                   \
    {                                                                           \
        .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, \
        .fd = (descriptor), .next_fd = -1                                       \
    }

/* Queues a line, and adds its newline. */
void sink_put(struct sink *sink, const char *line);
/* Later lines go to `fd`, which the sink then owns. */
void sink_switch(struct sink *sink, int fd);
/* Waits until every line is written, but no more than a second. */
void sink_flush(struct sink *sink);
