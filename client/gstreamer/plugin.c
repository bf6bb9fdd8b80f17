/* The plugin's entry point. docs/guides/gstreamer.md describes its elements. */
#include <gst/video/video.h>

#include "client/gstreamer/elements.h"
#include "client/gstreamer/link.h"

#define PACKAGE "poold"

G_STATIC_ASSERT((int)POOLD_MEDIA_DISCONT == (int)GST_BUFFER_FLAG_DISCONT);
G_STATIC_ASSERT((int)POOLD_MEDIA_HEADER == (int)GST_BUFFER_FLAG_HEADER);
G_STATIC_ASSERT((int)POOLD_MEDIA_DELTA == (int)GST_BUFFER_FLAG_DELTA_UNIT);

static gboolean register_elements(GstPlugin *plugin)
{
    GST_DEBUG_CATEGORY_INIT(link_debug, "poold", 0, "poold's connections, pools and slots");
    /* Caps name this type, and can be read only once it is registered. */
    g_type_ensure(GST_TYPE_VIDEO_MULTIVIEW_FLAGSET);
    return gst_element_register(plugin, "pooldsink", GST_RANK_NONE, gst_poold_sink_get_type()) &&
           gst_element_register(plugin, "pooldsrc", GST_RANK_NONE, gst_poold_src_get_type());
}

GST_PLUGIN_EXPORT const GstPluginDesc *gst_plugin_poold_get_desc(void);
GST_PLUGIN_EXPORT void gst_plugin_poold_register(void);

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, poold,
                  "Passes streams between processes through poold's shared memory, with no copy",
                  register_elements, PLUGIN_VERSION, GST_LICENSE_UNKNOWN, PACKAGE, PACKAGE)
