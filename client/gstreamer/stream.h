/* Turns the messages that a source receives into buffers that a decoder can take: it finds each
 * frame's caps, starts at a key frame, supplies the headers, and marks the gaps. It belongs to the
 * streaming thread. */
#ifndef CLIENT_GSTREAMER_STREAM_H
#define CLIENT_GSTREAMER_STREAM_H

#include "client/gstreamer/description.h"
#include "client/gstreamer/layout.h"

/* It starts as zeros. */
struct stream {
    struct description description;
    struct layout layout;
    guint64 caps_id;     /* of `description` */
    guint64 id;          /* the sender's number for the stream */
    guint64 sequence;    /* of the last message */
    guint64 passed_with; /* the `caps_id` of the last frame that was passed on */
    gboolean has_frame;  /* one of this stream has been passed on */
    gboolean is_whole;   /* nothing is missing since the last key frame */
    gboolean follows_on; /* nothing is missing since the last frame that was passed on */
};

void stream_clear(struct stream *stream);

/* Takes note of a message, and returns how many were dropped just before it. */
guint64 stream_count(struct stream *stream, const poold_message *message);

/* Takes note that a frame is not passed on. */
void stream_skip(struct stream *stream);

/* Reads a message's header. Returns NULL, or what is wrong with it. */
const char *stream_read_header(const poold_message *message, poold_media *out);

/* Makes the description that of this frame. Returns NULL, or why it cannot. */
const char *stream_describe(struct stream *stream, const struct ends *ends, const char *channel,
                            const poold_media *header);

/* Returns the caps of the present sender, or NULL. */
GstCaps *stream_ask_for_caps(const struct ends *ends, const char *channel);

/* Says whether a decoder can go on with this frame. */
gboolean stream_admits(struct stream *stream, const poold_media *header);

/* Appends a frame that was admitted to `out`, after any headers that it needs. */
void stream_pass(struct stream *stream, const poold_media *header, GstBuffer *frame, GQueue *out);

#endif
