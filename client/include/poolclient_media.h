/* ---- Media ----
 *
 * poolclient_media.h has the header with which the GStreamer elements send video, audio and the
 * like. A stream is a broadcast channel of the type POOLD_MEDIA_TYPE, with one sender. Each message
 * is one frame, and has a poold_media as its header, in the machine's byte order. For raw video,
 * that is all that a program needs, to send or to receive:
 *
 *     poold_message message = {.slot = slot, .header_size = sizeof(poold_media)};
 *     poold_media frame = {POOLD_MEDIA_MAGIC, .pts = monotonic_ns, .dts = POOLD_MEDIA_NONE,
 *                          .duration = POOLD_MEDIA_NONE, .format = "GRAY8", .width = 640,
 *                          .height = 480, .planes = 1, .strides = {640}};
 *     memcpy(message.header, &frame, sizeof frame);
 *     poold_send_message(channel, &message, -1);
 *
 * Anything else is described on a second broadcast, whose name ends in POOLD_MEDIA_CAPS_SUFFIX and
 * which has a history of 1. A description is sent before the first frame that names it, with its
 * `caps_id` as the tag. Its slot has GStreamer's caps as text and a NUL, and then each buffer that
 * a decoder needs before it starts, as an unaligned uint32_t size and the bytes. An empty message
 * there says that a new sender has yet to describe its stream. */
#ifndef POOLCLIENT_MEDIA_H
#define POOLCLIENT_MEDIA_H

#include <stdint.h>

#define POOLD_MEDIA_TYPE "poold-media"
#define POOLD_MEDIA_CAPS_SUFFIX "/caps"
#define POOLD_MEDIA_MAGIC 0x31444d50u
#define POOLD_MEDIA_PLANES 4

/* This stands for a time that is not known. Any other lies within POOLD_MEDIA_MAX_TIME of 0. */
#define POOLD_MEDIA_NONE INT64_MIN
#define POOLD_MEDIA_MAX_TIME (INT64_MAX / 4)

enum {
    /* This mark is on a stream's first frame. */
    POOLD_MEDIA_FIRST = 1,
    /* This mark is on an empty message that ends the stream. */
    POOLD_MEDIA_END = 2
};

enum {
    /* This flag says that the frame does not follow on from the last. */
    POOLD_MEDIA_DISCONT = 64,
    /* This flag says that the frame has a stream's headers. */
    POOLD_MEDIA_HEADER = 1024,
    /* This flag says that the frame is not a key frame. */
    POOLD_MEDIA_DELTA = 8192
};

/* This describes one frame. Later releases may add to its end. */
typedef struct {
    uint32_t magic;
    uint32_t marks;
    /* These are GstBufferFlags, of which three are named above. */
    uint32_t flags;
    /* The frame's bytes go from here to the end of the slot's `size`. */
    uint32_t start;
    /* The sender chooses a new number whenever its times start again. */
    uint64_t stream;
    /* The description of this frame, or 0 if it has none. */
    uint64_t caps_id;
    /* Times are in nanoseconds. The frame is due at `base + pts` by CLOCK_MONOTONIC. */
    int64_t base, pts, dts, duration;
    /* These are a GstBuffer's, such as the numbers of this frame and the next. */
    uint64_t offset, offset_end;
    /* From here to `strides`, all is 0 unless this is raw video. The format has GStreamer's name,
     * and a NUL. */
    char format[24];
    uint32_t width, height;
    /* Frames a second, as a fraction. 0 means that the rate varies. */
    uint32_t rate_numerator, rate_denominator;
    uint32_t planes, spare;
    /* Row y of plane p is at `start + offsets[p] + y * strides[p]`. */
    uint32_t offsets[POOLD_MEDIA_PLANES], strides[POOLD_MEDIA_PLANES];
    /* For compressed audio, the samples to discard from each end once it is decoded. */
    uint32_t clip_start, clip_end;
} poold_media;

/* This fails to compile if the size changes. */
typedef char poold_media_layout_[sizeof(poold_media) == 168 ? 1 : -1];

#endif
