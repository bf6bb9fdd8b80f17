/* Where the planes of raw video and audio lie in a frame. A sender's word is checked before anyone
 * reads by it. */
#ifndef CLIENT_GSTREAMER_LAYOUT_H
#define CLIENT_GSTREAMER_LAYOUT_H

#include <gst/audio/audio.h>
#include <gst/video/video.h>
#include <poolclient_media.h>

/* What some caps say about their frames. */
struct layout {
    gboolean is_raw, is_video, is_planar_audio;
    poold_media usual; /* the part that is about raw video, for a frame with no meta */
    GstVideoInfo video;
    GstAudioInfo audio;
};

/* The caps may be NULL. It fails if they are malformed, or name another kind of memory. */
gboolean layout_init(struct layout *layout, const GstCaps *caps);

/* Fills in the parts of a header that are about raw video, and about clipping. */
void layout_describe(const struct layout *layout, GstBuffer *buffer, poold_media *header);

/* Returns planar audio with no space between its planes, or NULL if the buffer needs no change. */
GstBuffer *layout_pack_audio(const struct layout *layout, GstBuffer *buffer);

/* Returns the caps that a header alone implies, or NULL if it names no raw video that exists. */
GstCaps *layout_caps_of(const poold_media *header);

/* Says whether a frame of `size` bytes is as its caps imply, and so needs no meta. */
gboolean layout_is_usual(const struct layout *layout, const poold_media *header, gsize size);

/* Adds the meta for a frame's planes. It fails if they do not lie within the buffer. */
gboolean layout_add_meta(const struct layout *layout, const poold_media *header, GstBuffer *buffer);

/* Returns a copy of a video frame in the usual layout, or NULL. */
GstBuffer *layout_pack_video(const struct layout *layout, GstBuffer *buffer);

#endif
