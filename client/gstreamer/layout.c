#include "client/gstreamer/layout.h"

#include <string.h>

#define MAX_SIDE 32768
#define MAX_CHANNELS 32768
#define PALETTE_BYTES 1024

G_STATIC_ASSERT(POOLD_MEDIA_PLANES == GST_VIDEO_MAX_PLANES);

static gboolean is_in_ordinary_memory(const GstCaps *caps)
{
    const GstCapsFeatures *features = gst_caps_get_features(caps, 0);
    for (guint i = 0; features && i < gst_caps_features_get_size(features); i++) {
        const char *name = gst_caps_features_get_nth(features, i);
        if (g_str_has_prefix(name, "memory:") &&
            strcmp(name, GST_CAPS_FEATURE_MEMORY_SYSTEM_MEMORY))
            return FALSE;
    }
    return TRUE;
}

static void describe_usual(const GstVideoInfo *info, poold_media *out)
{
    g_strlcpy(out->format, GST_VIDEO_INFO_NAME(info), sizeof out->format);
    out->width = info->width;
    out->height = GST_VIDEO_INFO_FIELD_HEIGHT(info);
    out->rate_numerator = info->fps_n;
    out->rate_denominator = info->fps_d;
    out->planes = GST_VIDEO_INFO_N_PLANES(info);
    for (guint i = 0; i < out->planes; i++) {
        out->offsets[i] = (uint32_t)info->offset[i];
        out->strides[i] = info->stride[i];
    }
}

gboolean layout_init(struct layout *layout, const GstCaps *caps)
{
    *layout = (struct layout){0};
    if (!caps)
        return TRUE;
    if (!is_in_ordinary_memory(caps))
        return FALSE;
    const GstStructure *structure = gst_caps_get_structure(caps, 0);
    if (gst_structure_has_name(structure, "video/x-raw")) {
        layout->is_raw = layout->is_video = gst_video_info_from_caps(&layout->video, caps);
        if (!layout->is_video || layout->video.width <= 0 || layout->video.height <= 0)
            return FALSE;
        describe_usual(&layout->video, &layout->usual);
        return TRUE;
    }
    layout->is_raw = gst_structure_has_name(structure, "audio/x-raw");
    if (g_strcmp0(gst_structure_get_string(structure, "layout"), "non-interleaved") ||
        !layout->is_raw)
        return TRUE;
    layout->is_planar_audio = gst_audio_info_from_caps(&layout->audio, caps);
    return layout->is_planar_audio && layout->audio.bpf > 0 &&
           layout->audio.channels <= MAX_CHANNELS;
}

void layout_describe(const struct layout *layout, GstBuffer *buffer, poold_media *header)
{
    size_t start = offsetof(poold_media, format);
    memcpy((char *)header + start, (const char *)&layout->usual + start, sizeof *header - start);
    const GstVideoMeta *meta = layout->is_video ? gst_buffer_get_video_meta(buffer) : NULL;
    for (guint i = 0; meta && i < header->planes; i++) {
        header->offsets[i] = (uint32_t)meta->offset[i];
        header->strides[i] = meta->stride[i];
    }
    const GstAudioClippingMeta *clip = gst_buffer_get_audio_clipping_meta(buffer);
    if (clip && clip->format == GST_FORMAT_DEFAULT) {
        header->clip_start = (uint32_t)MIN(clip->start, G_MAXUINT32);
        header->clip_end = (uint32_t)MIN(clip->end, G_MAXUINT32);
    }
}

GstBuffer *layout_pack_audio(const struct layout *layout, GstBuffer *buffer)
{
    const GstAudioMeta *meta = layout->is_planar_audio ? gst_buffer_get_audio_meta(buffer) : NULL;
    if (!meta)
        return NULL;
    gsize plane = meta->samples * GST_AUDIO_INFO_BPS(&meta->info);
    gboolean is_packed = gst_buffer_get_size(buffer) == plane * meta->info.channels;
    for (int i = 0; i < meta->info.channels; i++)
        is_packed &= meta->offsets[i] == i * plane;
    if (is_packed)
        return NULL;
    GstBuffer *packed = gst_buffer_new();
    for (int i = 0; i < meta->info.channels; i++)
        gst_buffer_copy_into(packed, buffer, GST_BUFFER_COPY_MEMORY, meta->offsets[i], plane);
    return packed;
}

GstCaps *layout_caps_of(const poold_media *header)
{
    if (!memchr(header->format, 0, sizeof header->format) ||
        gst_video_format_from_string(header->format) <= GST_VIDEO_FORMAT_ENCODED ||
        !header->width || header->width > MAX_SIDE || !header->height ||
        header->height > MAX_SIDE || header->rate_numerator > G_MAXINT ||
        header->rate_denominator > G_MAXINT)
        return NULL;
    return gst_caps_new_simple("video/x-raw", "format", G_TYPE_STRING, header->format, "width",
                               G_TYPE_INT, (int)header->width, "height", G_TYPE_INT,
                               (int)header->height, "framerate", GST_TYPE_FRACTION,
                               (int)header->rate_numerator, (int)MAX(header->rate_denominator, 1),
                               NULL);
}

static gboolean plane_fits(const GstVideoInfo *info, guint plane, guint64 offset, guint64 stride,
                           gsize size)
{
    int components[GST_VIDEO_MAX_COMPONENTS];
    if (GST_VIDEO_FORMAT_INFO_IS_TILED(info->finfo))
        return offset == info->offset[plane] && stride == (guint64)info->stride[plane] &&
               size >= info->size;
    gst_video_format_info_component(info->finfo, plane, components);
    if (components[0] < 0)
        return offset + PALETTE_BYTES <= size;
    guint64 rows = GST_VIDEO_INFO_COMP_HEIGHT(info, components[0]), row = 0;
    for (int i = 0; i < GST_VIDEO_MAX_COMPONENTS && components[i] >= 0; i++)
        row = MAX(row, (guint64)GST_VIDEO_INFO_COMP_WIDTH(info, components[i]) *
                           GST_VIDEO_INFO_COMP_PSTRIDE(info, components[i]));
    if (!row) /* its pixels do not have whole bytes */
        row = info->stride[plane];
    return stride >= row && stride <= G_MAXINT && offset + stride * (rows - 1) + row <= size;
}

gboolean layout_is_usual(const struct layout *layout, const poold_media *header, gsize size)
{
    const poold_media *usual = &layout->usual;
    if (!size && (header->flags & GST_BUFFER_FLAG_GAP))
        return TRUE;
    for (guint i = 0; i < usual->planes; i++)
        if (header->offsets[i] != usual->offsets[i] || header->strides[i] != usual->strides[i])
            return FALSE;
    return !layout->is_planar_audio && size >= layout->video.size;
}

gboolean layout_add_meta(const struct layout *layout, const poold_media *header, GstBuffer *buffer)
{
    gsize size = gst_buffer_get_size(buffer), offsets[GST_VIDEO_MAX_PLANES] = {0};
    int strides[GST_VIDEO_MAX_PLANES] = {0};
    if (layout->is_planar_audio && size >= (gsize)layout->audio.bpf)
        gst_buffer_add_audio_meta(buffer, &layout->audio, size / layout->audio.bpf, NULL);
    if (!layout->is_video)
        return TRUE;
    const GstVideoInfo *info = &layout->video;
    if (header->planes != GST_VIDEO_INFO_N_PLANES(info))
        return FALSE;
    for (guint i = 0; i < header->planes; i++) {
        if (!plane_fits(info, i, header->offsets[i], header->strides[i], size))
            return FALSE;
        offsets[i] = header->offsets[i];
        strides[i] = (int)header->strides[i];
    }
    gst_buffer_add_video_meta_full(buffer, GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_INFO_FORMAT(info),
                                   info->width, info->height, header->planes, offsets, strides);
    return TRUE;
}

GstBuffer *layout_pack_video(const struct layout *layout, GstBuffer *buffer)
{
    GstVideoInfo info = layout->video;
    GstVideoFrame from, to;
    if (!gst_video_frame_map(&from, &info, buffer, GST_MAP_READ))
        return NULL;
    GstBuffer *packed = gst_buffer_new_wrapped(g_malloc0(info.size), info.size);
    if (gst_video_frame_map(&to, &info, packed, GST_MAP_WRITE | GST_VIDEO_FRAME_MAP_FLAG_NO_REF)) {
        gst_video_frame_copy(&to, &from);
        gst_video_frame_unmap(&to);
    } else {
        gst_clear_buffer(&packed);
    }
    gst_video_frame_unmap(&from);
    return packed;
}
