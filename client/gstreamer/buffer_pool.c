#include "client/gstreamer/buffer_pool.h"

#include <stdatomic.h>

struct _GstPooldBufferPool {
    GstVideoBufferPool parent;
    GstAllocator *allocator;
    GstAllocationParams params;
    guint size;
    _Atomic(GstBuffer *) idle; /* it has its meta, but no memory */
};

G_DEFINE_TYPE(GstPooldBufferPool, gst_poold_buffer_pool, GST_TYPE_VIDEO_BUFFER_POOL)

/* Upstream may name no allocator, or another. */
static gboolean set_config(GstBufferPool *pool, GstStructure *config)
{
    GstPooldBufferPool *self = (GstPooldBufferPool *)pool;
    gst_buffer_pool_config_get_allocator(config, NULL, &self->params);
    gst_buffer_pool_config_set_allocator(config, self->allocator, &self->params);
    /* The parent adds the padding and the alignment that were asked for. */
    return GST_BUFFER_POOL_CLASS(gst_poold_buffer_pool_parent_class)->set_config(pool, config) &&
           gst_buffer_pool_config_get_allocator(config, NULL, &self->params) &&
           gst_buffer_pool_config_get_params(config, NULL, &self->size, NULL, NULL);
}

/* Nothing is allocated in advance. */
static gboolean start(GstBufferPool *pool G_GNUC_UNUSED)
{
    return TRUE;
}

static void keep_idle(GstBufferPool *pool, GstBuffer *buffer)
{
    GstBuffer *other = atomic_exchange(&((GstPooldBufferPool *)pool)->idle, buffer);
    gst_clear_buffer(&other);
}

static gboolean stop(GstBufferPool *pool)
{
    keep_idle(pool, NULL);
    return TRUE;
}

static GstFlowReturn acquire_buffer(GstBufferPool *pool, GstBuffer **out,
                                    GstBufferPoolAcquireParams *params)
{
    GstPooldBufferPool *self = (GstPooldBufferPool *)pool;
    if (GST_BUFFER_POOL_IS_FLUSHING(pool))
        return GST_FLOW_FLUSHING;
    if ((*out = atomic_exchange(&self->idle, NULL))) {
        gst_buffer_append_memory(*out,
                                 gst_allocator_alloc(self->allocator, self->size, &self->params));
        GST_BUFFER_FLAGS(*out) = 0;
        return GST_FLOW_OK;
    }
    GstFlowReturn flow = GST_BUFFER_POOL_GET_CLASS(pool)->alloc_buffer(pool, out, params);
    GstVideoMeta *meta = flow == GST_FLOW_OK ? gst_buffer_get_video_meta(*out) : NULL;
    if (meta)
        GST_META_FLAG_SET(meta, GST_META_FLAG_POOLED | GST_META_FLAG_LOCKED);
    return flow;
}

static void release_buffer(GstBufferPool *pool, GstBuffer *buffer)
{
    gst_buffer_remove_all_memory(buffer);
    keep_idle(pool, buffer);
}

static void finalize(GObject *object)
{
    gst_object_unref(((GstPooldBufferPool *)object)->allocator);
    G_OBJECT_CLASS(gst_poold_buffer_pool_parent_class)->finalize(object);
}

GstBufferPool *buffer_pool_new(GstPooldAllocator *allocator, GstCaps *caps, guint size)
{
    GstBufferPool *pool = gst_object_ref_sink(g_object_new(gst_poold_buffer_pool_get_type(), NULL));
    ((GstPooldBufferPool *)pool)->allocator = gst_object_ref(allocator);
    GstStructure *config = gst_buffer_pool_get_config(pool);
    gst_buffer_pool_config_set_params(config, caps, size, 0, 0);
    if (!gst_buffer_pool_set_config(pool, config))
        gst_clear_object(&pool);
    return pool;
}

static void gst_poold_buffer_pool_class_init(GstPooldBufferPoolClass *class)
{
    GstBufferPoolClass *pool = GST_BUFFER_POOL_CLASS(class);
    G_OBJECT_CLASS(class)->finalize = finalize;
    pool->set_config = set_config;
    pool->start = start;
    pool->stop = stop;
    pool->acquire_buffer = acquire_buffer;
    pool->release_buffer = release_buffer;
}

static void gst_poold_buffer_pool_init(GstPooldBufferPool *self G_GNUC_UNUSED)
{
}
