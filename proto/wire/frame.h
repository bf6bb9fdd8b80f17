/* Finds where a msgpack message ends, without allocating. msgpack-c allocates for a claimed element
 * count, so nothing reaches it that has not passed this scan. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "proto/wire/limits.h"

enum frame_status {
    FRAME_COMPLETE,
    FRAME_PARTIAL,
    FRAME_MALFORMED,
    FRAME_TOO_BIG,
    FRAME_TOO_DEEP,
    FRAME_TOO_MANY_KEYS,
};

/* Holds a scan's place, so a message that trickles in is scanned once. Zero it for each message. */
struct frame {
    size_t size; /* scanned so far; the message's size once it is complete */
    unsigned depth;
    uint32_t left[LIMIT_DEPTH + 1]; /* elements still to come in each open container */
};

enum frame_status frame_scan(struct frame *frame, const void *bytes, size_t available,
                             size_t limit);
