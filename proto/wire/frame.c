#include "proto/wire/frame.h"

#include <stdbool.h>

enum kind {
    INVALID,
    BYTES,
    ARRAY,
    MAP,
};

/* The type byte is followed by a length of `width` bytes, `fixed` bytes, and the contents. */
struct shape {
    uint8_t kind;
    uint8_t width;
    uint8_t fixed;
};

/* These are the types from 0xc0 to 0xdf, a family to a row. */
// clang-format off
static const struct shape shapes[32] = {
    {BYTES, 0, 0}, {INVALID, 0, 0}, {BYTES, 0, 0}, {BYTES, 0, 0}, /* nil, unused, false, true */
    {BYTES, 1, 0}, {BYTES, 2, 0}, {BYTES, 4, 0},                  /* bin */
    {BYTES, 1, 1}, {BYTES, 2, 1}, {BYTES, 4, 1},                  /* ext */
    {BYTES, 0, 4}, {BYTES, 0, 8},                                 /* float */
    {BYTES, 0, 1}, {BYTES, 0, 2}, {BYTES, 0, 4}, {BYTES, 0, 8},   /* uint */
    {BYTES, 0, 1}, {BYTES, 0, 2}, {BYTES, 0, 4}, {BYTES, 0, 8},   /* int */
    {BYTES, 0, 2}, {BYTES, 0, 3}, {BYTES, 0, 5}, {BYTES, 0, 9}, {BYTES, 0, 17}, /* fixext */
    {BYTES, 1, 0}, {BYTES, 2, 0}, {BYTES, 4, 0},                  /* str */
    {ARRAY, 2, 0}, {ARRAY, 4, 0},
    {MAP, 2, 0}, {MAP, 4, 0},
};
// clang-format on

static struct shape shape_of(uint8_t type, uint64_t *length)
{
    *length = 0;
    if (type < 0x80 || type >= 0xe0)
        return (struct shape){BYTES, 0, 0};
    if (type >= 0xc0)
        return shapes[type - 0xc0];
    *length = type & (type >= 0xa0 ? 0x1f : 0x0f);
    if (type >= 0xa0)
        return (struct shape){BYTES, 0, 0};
    return (struct shape){type >= 0x90 ? ARRAY : MAP, 0, 0};
}

/* Scans one scalar or the head of one container. Returns FRAME_COMPLETE if it got past that. */
static enum frame_status step(struct frame *frame, const uint8_t *bytes, size_t available,
                              size_t limit)
{
    if (frame->size >= available)
        return frame->size >= limit ? FRAME_TOO_BIG : FRAME_PARTIAL;
    uint64_t length = 0;
    struct shape shape = shape_of(bytes[frame->size], &length);
    if (shape.kind == INVALID)
        return FRAME_MALFORMED;
    uint64_t end = frame->size + 1 + shape.width;
    if (end > available)
        return end > limit ? FRAME_TOO_BIG : FRAME_PARTIAL;
    for (unsigned i = 0; i < shape.width; i++)
        length = length << 8 | bytes[frame->size + 1 + i];

    uint64_t elements = 0;
    if (shape.kind == BYTES)
        end += shape.fixed + length;
    else
        elements = shape.kind == MAP ? length * 2 : length;
    if (end + elements > limit)
        return FRAME_TOO_BIG;
    if (shape.kind == MAP && length > LIMIT_KEYS)
        return FRAME_TOO_MANY_KEYS;
    if (shape.kind != BYTES && frame->depth == LIMIT_DEPTH)
        return FRAME_TOO_DEEP;
    if (end > available)
        return FRAME_PARTIAL;

    frame->size = end;
    if (frame->depth)
        frame->left[frame->depth]--;
    if (elements)
        frame->left[++frame->depth] = (uint32_t)elements;
    return FRAME_COMPLETE;
}

enum frame_status frame_scan(struct frame *frame, const void *bytes, size_t available, size_t limit)
{
    while (frame->size == 0 || frame->depth) {
        enum frame_status status = step(frame, bytes, available, limit);
        if (status != FRAME_COMPLETE)
            return status;
        while (frame->depth && frame->left[frame->depth] == 0)
            frame->depth--;
    }
    return FRAME_COMPLETE;
}
