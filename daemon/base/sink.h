/* Lines on their way to a file that may be slow, full or stuck. A thread does the writing, so the
 * loop never waits; what does not fit the buffer or the disk is dropped, and counted. */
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
    bool (*deliver)(char *line); /* optional: in place of the file */
    bool started;
    bool writing;
    int fd;      /* the thread's */
    int next_fd; /* replaces it after the first `switch_at` bytes; -1: none */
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

/* Adds the newline. */
void sink_put(struct sink *sink, const char *line);
/* Later lines go to `fd`, which the sink then owns. */
void sink_switch(struct sink *sink, int fd);
/* Waits until all is written, but not for long. */
void sink_flush(struct sink *sink);
