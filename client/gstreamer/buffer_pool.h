/* The buffer pool that a sink proposes for raw video. A buffer gets a new slot each time: other
 * processes may still be reading the last, and poold's pool is the one that knows when they have
 * finished. */
#ifndef CLIENT_GSTREAMER_BUFFER_POOL_H
#define CLIENT_GSTREAMER_BUFFER_POOL_H

#include <gst/video/video.h>

#include "client/gstreamer/memory.h"

G_DECLARE_FINAL_TYPE(GstPooldBufferPool, gst_poold_buffer_pool, GST, POOLD_BUFFER_POOL,
                     GstVideoBufferPool)

/* Returns NULL if the caps do not suit it. */
GstBufferPool *buffer_pool_new(GstPooldAllocator *allocator, GstCaps *caps, guint size);

#endif
