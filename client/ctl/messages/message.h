/* Holds a message in poolctl's own memory, so that slow input or output never holds a slot. */
#pragma once

#include <poolclient.h>

#include "client/ctl/output/stream.h"

/* It starts zeroed, and may be filled again and again. */
struct message {
    bool is_empty; /* It has no slot, which is not the same as a length of 0. */
    uint64_t tag;
    size_t length; /* This is the whole payload's, of which `bytes` has the first `copied`. */
    size_t copied, capacity;
    unsigned char *bytes;
    size_t header_size;
    unsigned char header[POOLD_MAX_HEADER];

    /* These are known only of one that has arrived. */
    uint64_t sequence;
    uint64_t dropped; /* So many were lost just before it. */
    uint32_t sender;
    int64_t sent_ns;
};

void message_free(struct message *message);
/* This is the type of a message that is freed with its scope. */
#define SCOPED_MESSAGE __attribute__((cleanup(message_free))) struct message

/* Copies up to `most` bytes of what has arrived, and releases its slot. Returns the exit status. */
int message_take(struct message *message, poold_client *client, const poold_message *arrived,
                 size_t most);
/* Adds to the payload until it has `most` bytes or the input ends. Memory is taken only as bytes
 * come. Prints an error and returns false on failure. */
bool message_read(struct message *message, const struct stream *input, size_t most);

/* Describes the message, without its payload. */
json_t *message_json(const struct message *message);
/* Writes two digits for each byte, of up to HEX_BYTES_MAX. */
#define HEX_BYTES_MAX 512
struct strbuf hex_of(const unsigned char *bytes, size_t length);
/* Does the same for any length, as a JSON string. */
json_t *hex_json(const unsigned char *bytes, size_t length);
