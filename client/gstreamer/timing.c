#include "client/gstreamer/timing.h"

/* An audio clock moves in steps. A base that moves by less than this leaves the spacing exact. */
#define TOLERANCE (20 * GST_MSECOND)

/* A pause can also set the running time back, by as long as it took to reach the element. */
#define LEAST_RESET (500 * GST_MSECOND)

gboolean timing_has_monotonic_clock(GstElement *element)
{
    g_autoptr(GstClock) clock = gst_element_get_clock(element);
    GstClockType type = GST_CLOCK_TYPE_OTHER;
    if (clock && G_OBJECT_TYPE(clock) == GST_TYPE_SYSTEM_CLOCK)
        g_object_get(clock, "clock-type", &type, NULL);
    return type == GST_CLOCK_TYPE_MONOTONIC;
}

gint64 timing_base(GstElement *element, gboolean has_monotonic_clock)
{
    gint64 base = (gint64)gst_element_get_base_time(element);
    if (has_monotonic_clock)
        return base;
    g_autoptr(GstClock) clock = gst_element_get_clock(element);
    if (!clock)
        return 0;
    gint64 running = (gint64)gst_clock_get_time(clock) - base;
    return g_get_monotonic_time() * 1000 - running;
}

static gint64 running_time(const GstSegment *segment, GstClockTime time)
{
    guint64 size = 0;
    if (segment->format != GST_FORMAT_TIME || !GST_CLOCK_TIME_IS_VALID(time))
        return POOLD_MEDIA_NONE;
    int sign = gst_segment_to_running_time_full(segment, GST_FORMAT_TIME, time, &size);
    return sign && size <= POOLD_MEDIA_MAX_TIME ? sign * (gint64)size : POOLD_MEDIA_NONE;
}

void timing_describe(const GstSegment *segment, GstBuffer *buffer, poold_media *header)
{
    GstClockTime duration = GST_BUFFER_DURATION(buffer);
    header->pts = running_time(segment, GST_BUFFER_PTS(buffer));
    header->dts = running_time(segment, GST_BUFFER_DTS(buffer));
    header->duration = POOLD_MEDIA_NONE;
    if (duration <= POOLD_MEDIA_MAX_TIME)
        header->duration = (gint64)((double)duration / ABS(segment->rate));
}

static gboolean is_in_range(gint64 time)
{
    return time >= -POOLD_MEDIA_MAX_TIME && time <= POOLD_MEDIA_MAX_TIME;
}

gboolean timing_is_valid(const poold_media *header)
{
    return is_in_range(header->base) &&
           (header->pts == POOLD_MEDIA_NONE || is_in_range(header->pts)) &&
           (header->dts == POOLD_MEDIA_NONE || is_in_range(header->dts)) &&
           (header->duration == POOLD_MEDIA_NONE ||
            (header->duration >= 0 && is_in_range(header->duration)));
}

static GstClockTime shifted(gint64 time, gint64 offset)
{
    return time == POOLD_MEDIA_NONE ? GST_CLOCK_TIME_NONE : (GstClockTime)MAX(time + offset, 0);
}

void timeline_follow(struct timeline *timeline, gint64 base)
{
    gint64 running = g_get_monotonic_time() * 1000 - base;
    if (running < timeline->running - (gint64)LEAST_RESET)
        *timeline = (struct timeline){0};
    timeline->running = running;
}

void timeline_stamp(struct timeline *timeline, const poold_media *header, gint64 wanted,
                    GstBuffer *buffer)
{
    gint64 first = header->dts != POOLD_MEDIA_NONE ? header->dts : header->pts;
    GST_BUFFER_DURATION(buffer) = shifted(header->duration, 0);
    if (first == POOLD_MEDIA_NONE)
        return;
    wanted = CLAMP(wanted, -POOLD_MEDIA_MAX_TIME, POOLD_MEDIA_MAX_TIME);
    if (!timeline->is_set || timeline->stream != header->stream ||
        ABS(wanted - timeline->wanted) > (gint64)TOLERANCE) {
        timeline->is_set = TRUE;
        timeline->stream = header->stream;
        timeline->wanted = wanted;
        timeline->offset = MAX(wanted, timeline->end - first);
    }
    GST_BUFFER_PTS(buffer) = shifted(header->pts, timeline->offset);
    GST_BUFFER_DTS(buffer) = shifted(header->dts, timeline->offset);
    gint64 end = first + timeline->offset + MAX(header->duration, 0);
    timeline->end = CLAMP(end, 0, POOLD_MEDIA_MAX_TIME);
}
