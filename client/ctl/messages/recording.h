/* Writes and reads the files of `record` and `replay`. docs/reference/poolctl.md defines them. */
#pragma once

#include "client/ctl/messages/message.h"

/* This describes the channel that was recorded. */
struct recording_origin {
    int mode; /* POOLD_QUEUE or POOLD_BROADCAST */
    char type[128];
};

/* These leave any error in `out`. Times count from the start of the recording, and never fall. */
void recording_write_start(FILE *out, const struct recording_origin *origin);
void recording_write_message(FILE *out, const struct message *message, int64_t time_ns);
void recording_write_end(FILE *out, int64_t count, uint64_t dropped, int64_t time_ns);

/* Start with zeros, and open `input`. */
struct recording_reader {
    struct stream input;
    struct recording_origin origin;
    int64_t count;    /* This counts the messages so far. */
    uint64_t dropped; /* So many were lost to the recorder so far. */
    int64_t time_ns;  /* This is the last message's. */
    bool is_whole;    /* The end has been read, and agrees with the rest. */
};

/* Both print an error and return false on failure. The second also returns false at the end. */
bool recording_read_start(struct recording_reader *reader);
bool recording_read_message(struct recording_reader *reader, struct message *message);
