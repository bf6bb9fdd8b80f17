#include "client/gstreamer/description.h"

#include <string.h>

#define MAX_HEADER_BYTES (4 << 20)
#define MAX_HEADERS 256
#define MAX_NESTING 2048

void description_clear_headers(struct description *description)
{
    g_queue_clear_full(&description->headers, (GDestroyNotify)gst_mini_object_unref);
    description->header_bytes = 0;
}

void description_clear(struct description *description)
{
    gst_clear_caps(&description->caps);
    description_clear_headers(description);
}

gboolean is_bare_header(guint flags, GstClockTime duration)
{
    return (flags & GST_BUFFER_FLAG_HEADER) && (!duration || !GST_CLOCK_TIME_IS_VALID(duration));
}

static gboolean has_room(const struct description *description, gsize size)
{
    return description->headers.length < MAX_HEADERS &&
           size <= MAX_HEADER_BYTES - description->header_bytes;
}

static void keep_header(struct description *description, void *bytes, gsize size)
{
    GstBuffer *header = size ? gst_buffer_new_wrapped(bytes, size) : gst_buffer_new();
    GST_BUFFER_FLAG_SET(header, GST_BUFFER_FLAG_HEADER);
    g_queue_push_tail(&description->headers, header);
    description->header_bytes += size;
}

gboolean description_add_header(struct description *description, GstBuffer *buffer)
{
    gsize size = gst_buffer_get_size(buffer);
    if (!has_room(description, size))
        return FALSE;
    void *bytes = NULL;
    gst_buffer_extract_dup(buffer, 0, size, &bytes, &size);
    keep_header(description, bytes, size);
    return TRUE;
}

GBytes *description_write(const struct description *description)
{
    GByteArray *out = g_byte_array_new();
    g_autofree char *text =
        description->caps ? gst_caps_to_string(description->caps) : g_strdup("");
    g_byte_array_append(out, (guint8 *)text, (guint)strlen(text) + 1);
    for (const GList *each = description->headers.head; each; each = each->next) {
        uint32_t size = (uint32_t)gst_buffer_get_size(each->data);
        g_byte_array_append(out, (guint8 *)&size, sizeof size);
        g_byte_array_set_size(out, out->len + size);
        gst_buffer_extract(each->data, 0, out->data + out->len - size, size);
    }
    return g_byte_array_free_to_bytes(out);
}

static gboolean read_headers(struct description *description, const char *at, const char *end)
{
    while (at < end) {
        uint32_t size = 0;
        if ((size_t)(end - at) < sizeof size)
            return FALSE;
        memcpy(&size, at, sizeof size);
        at += sizeof size;
        if (size > (size_t)(end - at) || !has_room(description, size))
            return FALSE;
        keep_header(description, g_memdup2(at, size), size);
        at += size;
    }
    return TRUE;
}

/* GStreamer's parser recurses at each bracket, with no limit, and an escape may stand for one. */
static gboolean may_nest_too_deeply(const char *text)
{
    guint count = 0;
    for (const char *at = text; (at = strpbrk(at, "<{[\\")); at++)
        count++;
    return count > MAX_NESTING;
}

static gboolean read_all(struct description *description, const char *start, size_t size)
{
    const char *end = size ? memchr(start, 0, size) : NULL;
    if (!end)
        return FALSE;
    if (end > start) {
        g_autofree char *text = g_strndup(start, (gsize)(end - start));
        description->caps = may_nest_too_deeply(text) ? NULL : gst_caps_from_string(text);
        if (!description->caps || !gst_caps_is_fixed(description->caps))
            return FALSE;
    }
    return read_headers(description, end + 1, start + size);
}

gboolean description_read(struct description *description, const poold_slot *slot)
{
    description_clear(description);
    if (read_all(description, slot->data, slot->size))
        return TRUE;
    description_clear(description);
    return FALSE;
}
