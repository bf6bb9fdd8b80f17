#include "client/gstreamer/stream.h"

#include <string.h>

#include "client/gstreamer/timing.h"

void stream_clear(struct stream *stream)
{
    description_clear(&stream->description);
    *stream = (struct stream){0};
}

void stream_skip(struct stream *stream)
{
    stream->is_whole = stream->follows_on = FALSE;
}

guint64 stream_count(struct stream *stream, const poold_message *message)
{
    guint64 dropped = MAX(message->sequence, stream->sequence + 1) - stream->sequence - 1;
    stream->sequence = message->sequence;
    if (dropped)
        stream_skip(stream);
    return dropped;
}

const char *stream_read_header(const poold_message *message, poold_media *out)
{
    memcpy(out, message->header, sizeof *out);
    if (message->header_size < sizeof *out || out->magic != POOLD_MEDIA_MAGIC)
        return "it has no poold_media header";
    if (out->start > message->slot.size)
        return "it starts beyond its slot";
    return timing_is_valid(out) ? NULL : "its times are out of range";
}

static void release(const struct ends *ends, const poold_message *message)
{
    if (message->slot.handle)
        poold_release(ends->link->client, message->slot.handle);
}

static int fetch_latest(const struct ends *ends, const char *channel, poold_message *out)
{
    g_autofree char *name = channel_name_of_descriptions(channel);
    return poold_latest(ends->link->client, name, out);
}

/* A description is sent before its frames, so it is queued unless it had to give way. */
static gboolean fetch(const struct ends *ends, const char *channel, guint64 id, poold_message *out)
{
    for (gboolean is_last = FALSE; !is_last;) {
        is_last = poold_recv_message(ends->descriptions, out, 0) != 0;
        if (is_last && fetch_latest(ends, channel, out))
            break;
        if (out->slot.tag == id)
            return TRUE;
        release(ends, out);
    }
    return FALSE;
}

static const char *describe_by_header(struct stream *stream, const poold_media *header)
{
    description_clear(&stream->description);
    stream->description.caps = layout_caps_of(header);
    return stream->description.caps || !header->format[0] ? NULL : "its format or size is invalid";
}

static const char *describe_by_id(struct stream *stream, const struct ends *ends,
                                  const char *channel, guint64 id)
{
    poold_message message;
    if (!fetch(ends, channel, id, &message))
        return "its caps have not arrived";
    gboolean is_read = description_read(&stream->description, &message.slot);
    release(ends, &message);
    return is_read ? NULL : "its caps are malformed";
}

const char *stream_describe(struct stream *stream, const struct ends *ends, const char *channel,
                            const poold_media *header)
{
    if (header->caps_id && header->caps_id == stream->caps_id)
        return NULL;
    const char *fault = header->caps_id ? describe_by_id(stream, ends, channel, header->caps_id)
                                        : describe_by_header(stream, header);
    if (!fault && !layout_init(&stream->layout, stream->description.caps))
        fault = "its caps are malformed, or not for system memory";
    stream->caps_id = fault ? 0 : header->caps_id;
    return fault;
}

GstCaps *stream_ask_for_caps(const struct ends *ends, const char *channel)
{
    poold_peers peers;
    poold_message message;
    struct description latest = {0};
    struct layout layout;
    if (poold_channel_peers(ends->frames, &peers) || !peers.senders ||
        poold_channel_peers(ends->descriptions, &peers) || !peers.senders ||
        fetch_latest(ends, channel, &message))
        return NULL;
    description_read(&latest, &message.slot);
    release(ends, &message);
    GstCaps *caps = layout_init(&layout, latest.caps) ? g_steal_pointer(&latest.caps) : NULL;
    description_clear(&latest);
    return caps;
}

gboolean stream_admits(struct stream *stream, const poold_media *header)
{
    if (header->stream != stream->id) {
        stream->id = header->stream;
        stream->has_frame = FALSE;
        stream_skip(stream);
    }
    gboolean is_header = is_bare_header(header->flags, (GstClockTime)MAX(header->duration, 0));
    if (stream->layout.is_raw || (header->marks & POOLD_MEDIA_FIRST) ||
        (!is_header && !(header->flags & POOLD_MEDIA_DELTA)))
        stream->is_whole = TRUE;
    return stream->is_whole || is_header;
}

void stream_pass(struct stream *stream, const poold_media *header, GstBuffer *frame, GQueue *out)
{
    if (!stream->follows_on) {
        if (!stream->has_frame || stream->passed_with != header->caps_id)
            for (const GList *each = stream->description.headers.head; each; each = each->next)
                g_queue_push_tail(out, gst_buffer_copy(each->data));
        GST_BUFFER_FLAG_SET(out->head ? out->head->data : frame, GST_BUFFER_FLAG_DISCONT);
    }
    g_queue_push_tail(out, frame);
    stream->has_frame = stream->follows_on = TRUE;
    stream->passed_with = header->caps_id;
}
