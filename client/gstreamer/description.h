/* What a consumer needs before a frame: the caps, and the headers that came earlier in the stream.
 * poolclient_media.h has its layout in a slot. */
#ifndef CLIENT_GSTREAMER_DESCRIPTION_H
#define CLIENT_GSTREAMER_DESCRIPTION_H

#include "client/gstreamer/link.h"

struct description {
    GstCaps *caps;  /* or NULL */
    GQueue headers; /* of GstBuffer */
    gsize header_bytes;
};

void description_clear(struct description *description);
void description_clear_headers(struct description *description);

/* Says whether a buffer has only headers. A parser also flags key frames that begin with some. */
gboolean is_bare_header(guint flags, GstClockTime duration);

/* Keeps a copy. It fails if the headers would become too large. */
gboolean description_add_header(struct description *description, GstBuffer *buffer);

GBytes *description_write(const struct description *description);

/* Replaces the description, or clears it if the slot is malformed. */
gboolean description_read(struct description *description, const poold_slot *slot);

#endif
