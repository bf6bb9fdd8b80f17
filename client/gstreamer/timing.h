/* Carries times between pipelines, whose clocks may differ, by way of CLOCK_MONOTONIC. */
#ifndef CLIENT_GSTREAMER_TIMING_H
#define CLIENT_GSTREAMER_TIMING_H

#include <gst/gst.h>
#include <poolclient_media.h>

/* The answer holds until the element next goes to PLAYING. */
gboolean timing_has_monotonic_clock(GstElement *element);

/* Returns the CLOCK_MONOTONIC time at which the element's running time was 0. */
gint64 timing_base(GstElement *element, gboolean has_monotonic_clock);

/* Sets a header's `pts`, `dts` and `duration`, in running time. */
void timing_describe(const GstSegment *segment, GstBuffer *buffer, poold_media *header);

gboolean timing_is_valid(const poold_media *header);

/* Turns senders' times into a source's. It starts as zeros. */
struct timeline {
    gboolean is_set;
    guint64 stream;
    gint64 wanted;  /* the offset at which frames would play just when they are due */
    gint64 offset;  /* that, or more where time would otherwise go backwards */
    gint64 end;     /* of the last frame */
    gint64 running; /* the source's running time when that came */
};

/* Starts afresh if the source's running time has, as after a seek elsewhere in its pipeline. */
void timeline_follow(struct timeline *timeline, gint64 base);

/* Stamps a buffer. `wanted` is the offset that its sender's and its source's bases now imply. */
void timeline_stamp(struct timeline *timeline, const poold_media *header, gint64 wanted,
                    GstBuffer *buffer);

#endif
