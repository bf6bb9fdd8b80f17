/* Reads and writes raw bytes, for the commands that move them. Open a stream before connecting, or
 * the connection could take the number of a standard one that is closed. */
#pragma once

#include "client/ctl/output/print.h"

struct stream {
    int fd;           /* This is -1 once it is closed. */
    const char *path; /* This is NULL for a standard stream. */
    const char *name; /* Error messages use this. */
    bool created;
};

/* A `path` of NULL or "-" is the standard stream. Both print an error and return false on failure.
 * An output file keeps its contents until stream_write(). */
bool stream_open_input(struct stream *stream, const char *path);
bool stream_open_output(struct stream *stream, const char *path);
/* Closes the stream, and removes a file that it created but did not write in full. */
void stream_close(struct stream *stream);

/* These return 0 or an errno. A read is short only at the end of the input. */
int stream_read(const struct stream *stream, void *bytes, size_t capacity, size_t *length);
/* Replaces a file's contents, and closes it. A terminal gets all but plain ASCII as \xNN. */
int stream_write(struct stream *stream, const void *bytes, size_t length);

/* Replaces the file at `path` atomically, following a symbolic link. Prints an error and returns
 * false on failure. */
bool stream_replace_file(const char *path, const void *bytes, size_t length);

/* From now on, a signal that would end poolctl in the middle of a write fails the write instead. */
void stream_catch_signals(void);
