/* usage: bench_end produce SINK CAPS
 *        bench_end consume SOURCE CAPS
 *
 * One end of bench.py's stream. The producer takes 60 frames a second from the pool or allocator
 * that its sink proposes. Both ends touch each page, and do no other work. For each line of input,
 * it prints the frames since the last, their median latency in nanoseconds, and whether the
 * pipeline has ended. */
#include <gst/allocators/allocators.h>
#include <gst/video/video.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define PERIOD_US (G_USEC_PER_SEC / 60)

static GstCaps *caps;
static GMutex lock;
static GArray *latencies;

static gint64 now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * GST_SECOND + now.tv_nsec;
}

static void record(gint64 latency)
{
    g_mutex_lock(&lock);
    g_array_append_val(latencies, latency);
    g_mutex_unlock(&lock);
}

static GstMemory *allocate_memfd(GstAllocator *allocator, gsize size,
                                 GstAllocationParams *params G_GNUC_UNUSED)
{
    int fd = memfd_create("frame", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)size))
        g_error("there is no memfd");
    return gst_fd_allocator_alloc(allocator, fd, size, GST_FD_MEMORY_FLAG_KEEP_MAPPED);
}

static void memfd_class_init(void *class, void *data G_GNUC_UNUSED)
{
    GST_ALLOCATOR_CLASS(class)->alloc = allocate_memfd;
}

/* The allocator that unixfdsink proposes gives nothing in conda-forge's build.
 * This one does what that does elsewhere. */
static GstAllocator *memfd_allocator_new(void)
{
    GTypeInfo info = {.class_size = sizeof(GstFdAllocatorClass),
                      .class_init = memfd_class_init,
                      .instance_size = sizeof(GstFdAllocator)};
    return g_object_new(g_type_register_static(GST_TYPE_FD_ALLOCATOR, "Memfds", &info, 0), NULL);
}

/* This is what GstVideoTestSrc and GstVideoDecoder do. */
static GstBufferPool *negotiate_pool(GstPad *pad)
{
    GstVideoInfo info;
    GstBufferPool *pool = NULL;
    GstAllocator *allocator = NULL;
    GstAllocationParams params = {0};
    g_autoptr(GstQuery) query = gst_query_new_allocation(caps, TRUE);
    gst_video_info_from_caps(&info, caps);
    gst_pad_peer_query(pad, query);
    if (gst_query_get_n_allocation_pools(query))
        gst_query_parse_nth_allocation_pool(query, 0, &pool, NULL, NULL, NULL);
    if (gst_query_get_n_allocation_params(query))
        gst_query_parse_nth_allocation_param(query, 0, &allocator, &params);
    g_autoptr(GstMemory) trial = gst_allocator_alloc(allocator, info.size, &params);
    if (!trial)
        allocator = memfd_allocator_new();
    pool = pool ? pool : gst_video_buffer_pool_new();
    GstStructure *config = gst_buffer_pool_get_config(pool);
    gst_buffer_pool_config_set_params(config, caps, (guint)info.size, 0, 0);
    gst_buffer_pool_config_set_allocator(config, allocator, &params);
    if (!gst_buffer_pool_set_config(pool, config) || !gst_buffer_pool_set_active(pool, TRUE))
        g_error("the buffer pool cannot be used");
    return pool;
}

static gpointer produce(gpointer sink)
{
    GstSegment segment;
    GstBuffer *buffer = NULL;
    GstMapInfo map;
    GstPad *pad = gst_pad_new("src", GST_PAD_SRC);
    gst_pad_set_active(pad, TRUE);
    gst_pad_link_full(pad, GST_ELEMENT(sink)->sinkpads->data, GST_PAD_LINK_CHECK_NOTHING);
    gst_segment_init(&segment, GST_FORMAT_TIME);
    gst_pad_push_event(pad, gst_event_new_stream_start("bench"));
    gst_pad_push_event(pad, gst_event_new_caps(caps));
    gst_pad_push_event(pad, gst_event_new_segment(&segment));
    GstBufferPool *pool = negotiate_pool(pad);
    for (gint64 frame = 0; gst_buffer_pool_acquire_buffer(pool, &buffer, NULL) == GST_FLOW_OK &&
                           gst_buffer_map(buffer, &map, GST_MAP_WRITE);
         frame++) {
        for (gsize at = 0; at < map.size; at += PAGE)
            map.data[at] = (guint8)frame;
        gint64 now = now_ns();
        memcpy(map.data, &now, sizeof now);
        gst_buffer_unmap(buffer, &map);
        GST_BUFFER_PTS(buffer) = frame * PERIOD_US * GST_USECOND;
        GST_BUFFER_DURATION(buffer) = PERIOD_US * GST_USECOND;
        if (gst_pad_push(pad, buffer) != GST_FLOW_OK)
            break;
        record(0);
        g_usleep(PERIOD_US - g_get_monotonic_time() % PERIOD_US);
    }
    return NULL;
}

static GstPadProbeReturn consume(GstPad *pad G_GNUC_UNUSED, GstPadProbeInfo *info,
                                 void *data G_GNUC_UNUSED)
{
    GstMapInfo map;
    gint64 sent = 0;
    if (!gst_buffer_map(info->data, &map, GST_MAP_READ))
        g_error("a buffer cannot be read");
    memcpy(&sent, map.data, sizeof sent);
    record(now_ns() - sent);
    for (gsize at = 0; at < map.size; at += PAGE)
        (void)((const volatile guint8 *)map.data)[at];
    gst_buffer_unmap(info->data, &map);
    return GST_PAD_PROBE_OK;
}

static int compare(const void *a, const void *b)
{
    return (*(const gint64 *)a > *(const gint64 *)b) - (*(const gint64 *)a < *(const gint64 *)b);
}

static void report(GstElement *pipeline)
{
    g_autoptr(GstMessage) end =
        gst_bus_pop_filtered(GST_ELEMENT_BUS(pipeline), GST_MESSAGE_ERROR | GST_MESSAGE_EOS);
    static gboolean has_ended;
    has_ended |= end != NULL;
    g_mutex_lock(&lock);
    g_array_sort(latencies, compare);
    printf("%u %" G_GINT64_FORMAT " %d\n", latencies->len,
           latencies->len ? g_array_index(latencies, gint64, latencies->len / 2) : 0, has_ended);
    g_array_set_size(latencies, 0);
    g_mutex_unlock(&lock);
    fflush(stdout);
}

int main(int count, char **arguments)
{
    GError *error = NULL;
    gst_init(&count, &arguments);
    if (count != 4)
        g_error("usage: bench_end produce|consume ELEMENT CAPS");
    gboolean produces = !strcmp(arguments[1], "produce");
    g_autofree char *text =
        produces
            ? g_strdup_printf("pipeline. ( %s name=end sync=false )", arguments[2])
            : g_strdup_printf("%s ! %s ! fakesink name=end sync=false enable-last-sample=false",
                              arguments[2], arguments[3]);
    caps = gst_caps_from_string(arguments[3]);
    latencies = g_array_new(FALSE, FALSE, sizeof(gint64));
    GstElement *pipeline = gst_parse_launch(text, &error);
    if (error)
        g_error("%s", error->message);
    GstElement *end = gst_bin_get_by_name(GST_BIN(pipeline), "end");
    if (!produces)
        gst_pad_add_probe(end->sinkpads->data, GST_PAD_PROBE_TYPE_BUFFER, consume, NULL, NULL);
    gst_element_set_state(pipeline, GST_STATE_PLAYING);
    if (produces)
        g_thread_new("producer", produce, end);
    for (char line[16]; fgets(line, sizeof line, stdin);)
        report(pipeline);
    return 0;
}
