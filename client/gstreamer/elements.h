/* The plugin's two elements. */
#ifndef CLIENT_GSTREAMER_ELEMENTS_H
#define CLIENT_GSTREAMER_ELEMENTS_H

#include <gst/base/base.h>

/* The flags of a buffer that say something about its contents. */
#define CARRIED_FLAGS (~((guint)GST_MINI_OBJECT_FLAG_LAST - 1) & ~(guint)GST_BUFFER_FLAG_TAG_MEMORY)

G_DECLARE_FINAL_TYPE(GstPooldSink, gst_poold_sink, GST, POOLD_SINK, GstBaseSink)
G_DECLARE_FINAL_TYPE(GstPooldSrc, gst_poold_src, GST, POOLD_SRC, GstPushSrc)

#endif
