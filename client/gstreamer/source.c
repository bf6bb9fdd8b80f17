/* pooldsrc: a live source that subscribes to a broadcast, and wraps its slots as buffers.
 *
 * Only the streaming thread changes the state while the element runs. It takes the object's lock to
 * change `ends`, `caps` and the counters, which other threads read. */
#include "client/gstreamer/elements.h"
#include "client/gstreamer/memory.h"
#include "client/gstreamer/settings.h"
#include "client/gstreamer/stream.h"
#include "client/gstreamer/timing.h"

GST_DEBUG_CATEGORY_STATIC(source_debug);
#define GST_CAT_DEFAULT source_debug

#define DEFAULT_DEPTH 16
#define DEFAULT_MAX_HELD 16
#define RECONNECT_EVERY (100 * G_TIME_SPAN_MILLISECOND)

enum {
    PROP_CHANNEL = 1,
    PROP_SOCKET,
    PROP_LOSSLESS,
    PROP_DEPTH,
    PROP_MAX_HELD,
    PROP_LATENCY,
    PROP_KEEP_TIMESTAMPS,
    PROP_IGNORE_EOS,
    PROP_RECEIVED,
    PROP_DROPPED,
    PROP_COPIES
};

struct _GstPooldSrc {
    GstPushSrc parent;
    char *channel, *socket;
    gboolean lossless, keep_timestamps, ignore_eos;
    guint depth, max_held;
    guint64 latency, received, dropped, repacked;

    GstPooldAllocator *allocator;
    struct ends ends; /* empty while the daemon is away */
    gboolean is_unlocked;
    GCond unlocked;
    int is_paused, was_paused, has_monotonic_clock;
    guint stale; /* at most this many queued frames date from a pause */

    GstCaps *caps;
    gboolean takes_video_meta;
    const char *last_fault;
    struct stream stream;
    struct timeline timeline;
    GQueue ready; /* buffers to push next */
};

G_DEFINE_TYPE(GstPooldSrc, gst_poold_src, GST_TYPE_PUSH_SRC)
#define PARENT GST_BASE_SRC_CLASS(gst_poold_src_parent_class)

static void count(GstPooldSrc *self, guint64 *counter, guint64 more)
{
    GST_OBJECT_LOCK(self);
    *counter += more;
    GST_OBJECT_UNLOCK(self);
}

/* ---- Connecting ---- */

static void interrupt_if_unlocked(GstPooldSrc *self)
{
    if (self->ends.frames && self->is_unlocked)
        poold_channel_interrupt(self->ends.frames);
    else if (self->ends.frames)
        poold_channel_resume(self->ends.frames);
}

static void set_ends(GstPooldSrc *self, struct ends ends)
{
    GST_OBJECT_LOCK(self);
    self->ends = ends;
    interrupt_if_unlocked(self);
    GST_OBJECT_UNLOCK(self);
}

static void disconnect(GstPooldSrc *self)
{
    struct ends old = self->ends;
    set_ends(self, (struct ends){0});
    ends_close(&old);
    stream_clear(&self->stream);
}

/* Descriptions come first, and have room for one to each queued frame, so that none is missed. */
static int subscribe(GstPooldSrc *self)
{
    struct ends ends = self->ends;
    poold_channel_options descriptions = {.when_full = POOLD_FULL_DROP_OLDEST,
                                          .depth = self->depth + 8};
    poold_channel_options frames = {.when_full =
                                        self->lossless ? POOLD_FULL_WAIT : POOLD_FULL_DROP_OLDEST,
                                    .depth = self->depth};
    int error = ends.link ? 0 : link_connect(GST_ELEMENT(self), self->socket, &ends.link);
    if (!error && !(error = ends_open_descriptions(&ends, self->channel, POOLD_RECV, descriptions)))
        error = ends_open_frames(&ends, self->channel, POOLD_RECV, frames);
    set_ends(self, ends);
    return error;
}

static GstFlowReturn wait_to_reconnect(GstPooldSrc *self)
{
    gint64 until = g_get_monotonic_time() + RECONNECT_EVERY;
    GST_OBJECT_LOCK(self);
    if (!self->is_unlocked)
        g_cond_wait_until(&self->unlocked, GST_OBJECT_GET_LOCK(self), until);
    GstFlowReturn flow = self->is_unlocked ? GST_FLOW_FLUSHING : GST_FLOW_OK;
    GST_OBJECT_UNLOCK(self);
    return flow;
}

static GstFlowReturn recover(GstPooldSrc *self, int error)
{
    if (error == POOLD_E_INTERRUPTED)
        return GST_FLOW_OK;
    if (error == POOLD_E_ABORTED)
        return GST_FLOW_FLUSHING;
    if (!link_is_lost(error) && error != POOLD_E_TIMEOUT) {
        link_post_error(GST_ELEMENT(self), self->channel, error);
        return GST_FLOW_ERROR;
    }
    if (self->ends.link)
        link_post_loss(GST_ELEMENT(self));
    disconnect(self);
    return wait_to_reconnect(self);
}

/* ---- Caps ---- */

static GstFlowReturn use_caps(GstPooldSrc *self, GstCaps *caps)
{
    if (!caps || caps == self->caps)
        return GST_FLOW_OK;
    gboolean is_same = self->caps && gst_caps_is_strictly_equal(caps, self->caps);
    GST_OBJECT_LOCK(self);
    gst_caps_replace(&self->caps, caps);
    GST_OBJECT_UNLOCK(self);
    if (is_same || gst_base_src_negotiate(GST_BASE_SRC(self)))
        return GST_FLOW_OK;
    return GST_PAD_IS_FLUSHING(GST_BASE_SRC_PAD(self)) ? GST_FLOW_FLUSHING
                                                       : GST_FLOW_NOT_NEGOTIATED;
}

static gboolean negotiate(GstBaseSrc *base)
{
    GstPooldSrc *self = (GstPooldSrc *)base;
    return !self->caps || gst_base_src_set_caps(base, self->caps);
}

static GstCaps *get_caps(GstBaseSrc *base, GstCaps *filter)
{
    GstPooldSrc *self = (GstPooldSrc *)base;
    GST_OBJECT_LOCK(self);
    g_autoptr(GstCaps) caps = self->caps ? gst_caps_ref(self->caps) : gst_caps_new_any();
    GST_OBJECT_UNLOCK(self);
    return filter ? gst_caps_intersect_full(filter, caps, GST_CAPS_INTERSECT_FIRST)
                  : gst_caps_ref(caps);
}

/* The buffers are the sender's, so downstream's pools are of no use. */
static gboolean decide_allocation(GstBaseSrc *base, GstQuery *query)
{
    ((GstPooldSrc *)base)->takes_video_meta =
        gst_query_find_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
    while (gst_query_get_n_allocation_pools(query))
        gst_query_remove_nth_allocation_pool(query, 0);
    return TRUE;
}

/* ---- Receiving ---- */

/* A fault is posted once for each run of frames that have it. */
static GstFlowReturn skip(GstPooldSrc *self, const char *fault)
{
    if (fault && fault != self->last_fault)
        GST_ELEMENT_WARNING(self, STREAM, DECODE,
                            ("Skipping a frame of channel \"%s\": %s.", self->channel, fault),
                            (NULL));
    self->last_fault = fault;
    stream_skip(&self->stream);
    count(self, &self->dropped, 1);
    return GST_FLOW_OK;
}

/* Takes the slot from the message. Beyond `max-held`, downstream is given copies to hoard. */
static GstBuffer *wrap(GstPooldSrc *self, poold_message *message, const poold_media *header)
{
    GstBuffer *buffer = gst_buffer_new();
    if (!message->slot.handle)
        return buffer;
    GstMemory *memory =
        memory_wrap(self->allocator, self->ends.link, &message->slot, header->start);
    message->slot.handle = 0;
    if (allocator_held(self->allocator) > self->max_held) {
        g_autoptr(GstMemory) slot = memory;
        memory = gst_memory_copy(slot, 0, -1);
    }
    gst_buffer_append_memory(buffer, memory);
    return buffer;
}

/* Returns NULL if the frame is not as its header says. */
static GstBuffer *make_buffer(GstPooldSrc *self, poold_message *message, const poold_media *header)
{
    const struct layout *layout = &self->stream.layout;
    gsize size = message->slot.size - header->start;
    g_autoptr(GstBuffer) buffer = wrap(self, message, header);
    if (layout_is_usual(layout, header, size))
        return g_steal_pointer(&buffer);
    if (!layout_add_meta(layout, header, buffer))
        return NULL;
    if (self->takes_video_meta || !layout->is_video)
        return g_steal_pointer(&buffer);
    count(self, &self->repacked, 1);
    return layout_pack_video(layout, buffer);
}

static GstFlowReturn take_frame(GstPooldSrc *self, poold_message *message)
{
    poold_media header;
    const char *fault = stream_read_header(message, &header);
    if (!fault && (header.marks & POOLD_MEDIA_END))
        return self->ignore_eos ? GST_FLOW_OK : GST_FLOW_EOS;
    if (fault || self->stale ||
        (fault = stream_describe(&self->stream, &self->ends, self->channel, &header)))
        return skip(self, fault);
    if (self->caps && !self->stream.description.caps) /* and caps cannot be taken back */
        return skip(self, "it has no caps, unlike those before it");
    GstFlowReturn flow = use_caps(self, self->stream.description.caps);
    if (flow != GST_FLOW_OK || !stream_admits(&self->stream, &header)) {
        skip(self, NULL);
        return flow;
    }
    GstBuffer *buffer = make_buffer(self, message, &header);
    if (!buffer)
        return skip(self, "its planes do not fit in it");
    GST_BUFFER_FLAG_SET(buffer, header.flags & CARRIED_FLAGS);
    GST_BUFFER_OFFSET(buffer) = header.offset;
    GST_BUFFER_OFFSET_END(buffer) = header.offset_end;
    if (header.clip_start || header.clip_end)
        gst_buffer_add_audio_clipping_meta(buffer, GST_FORMAT_DEFAULT, header.clip_start,
                                           header.clip_end);
    gint64 base = timing_base(GST_ELEMENT_CAST(self), g_atomic_int_get(&self->has_monotonic_clock));
    if (!self->keep_timestamps)
        timeline_follow(&self->timeline, base);
    timeline_stamp(&self->timeline, &header, self->keep_timestamps ? 0 : header.base - base,
                   buffer);
    stream_pass(&self->stream, &header, buffer, &self->ready);
    self->last_fault = NULL;
    count(self, &self->received, 1);
    return GST_FLOW_OK;
}

/* The subscription starts only in PLAYING, so that no frame is older than the pipeline's time. */
static GstFlowReturn join(GstPooldSrc *self)
{
    int error = subscribe(self);
    if (error)
        return recover(self, error);
    g_autoptr(GstCaps) caps = stream_ask_for_caps(&self->ends, self->channel);
    return use_caps(self, caps);
}

/* Times can be worked out only after a pause, and what has been queued by then is old. */
static GstFlowReturn sit_out_pause(GstPooldSrc *self)
{
    GstFlowReturn flow = gst_base_src_wait_playing(GST_BASE_SRC(self));
    g_atomic_int_set(&self->was_paused, FALSE);
    self->stale = self->lossless ? 0 : self->depth + 1;
    return flow;
}

static GstFlowReturn receive(GstPooldSrc *self)
{
    poold_message message;
    if (g_atomic_int_get(&self->was_paused))
        return sit_out_pause(self);
    int error = poold_recv_message(self->ends.frames, &message, self->stale ? 0 : -1);
    if (error == POOLD_E_TIMEOUT && self->stale) {
        self->stale = 0;
        return GST_FLOW_OK;
    }
    if (error == POOLD_E_QUOTA) /* the channel's own `max_held`, which a release does not signal */
        return wait_to_reconnect(self);
    if (error)
        return recover(self, error);
    guint64 dropped = stream_count(&self->stream, &message);
    if (dropped)
        count(self, &self->dropped, dropped);
    /* In older releases of GStreamer, a pause does not end a receive. */
    GstFlowReturn flow = g_atomic_int_get(&self->is_paused) ? sit_out_pause(self) : GST_FLOW_OK;
    g_atomic_int_set(&self->was_paused, g_atomic_int_get(&self->is_paused));
    if (flow == GST_FLOW_OK)
        flow = take_frame(self, &message);
    else
        skip(self, NULL);
    self->stale -= self->stale > 0;
    if (message.slot.handle)
        poold_release(self->ends.link->client, message.slot.handle);
    return flow;
}

static GstFlowReturn create(GstPushSrc *base, GstBuffer **out)
{
    GstPooldSrc *self = (GstPooldSrc *)base;
    GstFlowReturn flow = GST_FLOW_OK;
    while (flow == GST_FLOW_OK && !self->ready.head)
        flow = self->ends.frames ? receive(self) : join(self);
    if (flow == GST_FLOW_OK)
        *out = g_queue_pop_head(&self->ready);
    return flow;
}

/* ---- States ---- */

static gboolean query(GstBaseSrc *base, GstQuery *query)
{
    if (GST_QUERY_TYPE(query) != GST_QUERY_LATENCY)
        return PARENT->query(base, query);
    gst_query_set_latency(query, TRUE, ((GstPooldSrc *)base)->latency, GST_CLOCK_TIME_NONE);
    return TRUE;
}

static gboolean set_unlocked(GstBaseSrc *base, gboolean is_unlocked)
{
    GstPooldSrc *self = (GstPooldSrc *)base;
    GST_OBJECT_LOCK(self);
    self->is_unlocked = is_unlocked;
    interrupt_if_unlocked(self);
    g_cond_signal(&self->unlocked);
    GST_OBJECT_UNLOCK(self);
    return TRUE;
}

static gboolean unlock(GstBaseSrc *base)
{
    return set_unlocked(base, TRUE);
}

static gboolean unlock_stop(GstBaseSrc *base)
{
    return set_unlocked(base, FALSE);
}

static gboolean start(GstBaseSrc *base)
{
    GstPooldSrc *self = (GstPooldSrc *)base;
    if (!channel_name_check(GST_ELEMENT(self), self->channel))
        return FALSE;
    self->timeline = (struct timeline){0};
    self->was_paused = FALSE;
    self->stale = 0;
    int error = link_connect(GST_ELEMENT(self), self->socket, &self->ends.link);
    if (error)
        link_post_error(GST_ELEMENT(self), self->channel, error);
    return !error;
}

static gboolean stop(GstBaseSrc *base)
{
    GstPooldSrc *self = (GstPooldSrc *)base;
    GST_INFO_OBJECT(self,
                    "received %" G_GUINT64_FORMAT " buffers, dropped %" G_GUINT64_FORMAT
                    ", and copied %" G_GUINT64_FORMAT,
                    self->received, self->dropped,
                    self->repacked + allocator_copies(self->allocator));
    g_queue_clear_full(&self->ready, (GDestroyNotify)gst_mini_object_unref);
    disconnect(self);
    GST_OBJECT_LOCK(self);
    gst_clear_caps(&self->caps);
    GST_OBJECT_UNLOCK(self);
    return TRUE;
}

static GstStateChangeReturn change_state(GstElement *element, GstStateChange change)
{
    GstPooldSrc *self = (GstPooldSrc *)element;
    if (change == GST_STATE_CHANGE_PAUSED_TO_PLAYING) {
        g_atomic_int_set(&self->has_monotonic_clock, timing_has_monotonic_clock(element));
        g_atomic_int_set(&self->is_paused, FALSE);
    }
    GstStateChangeReturn result = GST_ELEMENT_CLASS(PARENT)->change_state(element, change);
    if (change == GST_STATE_CHANGE_PLAYING_TO_PAUSED) {
        g_atomic_int_set(&self->is_paused, TRUE);
        g_atomic_int_set(&self->was_paused, TRUE);
    }
    return result;
}

/* ---- The class ---- */

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec)
{
    GstPooldSrc *self = (GstPooldSrc *)object;
    if (!setting_may_change(GST_ELEMENT(self), spec))
        return;
    GST_OBJECT_LOCK(self);
    if (id == PROP_CHANNEL)
        setting_set_text(&self->channel, value);
    else if (id == PROP_SOCKET)
        setting_set_text(&self->socket, value);
    else if (id == PROP_LOSSLESS)
        self->lossless = g_value_get_boolean(value);
    else if (id == PROP_DEPTH)
        self->depth = g_value_get_uint(value);
    else if (id == PROP_MAX_HELD)
        self->max_held = g_value_get_uint(value);
    else if (id == PROP_LATENCY)
        self->latency = g_value_get_uint64(value);
    else if (id == PROP_KEEP_TIMESTAMPS)
        self->keep_timestamps = g_value_get_boolean(value);
    else
        self->ignore_eos = g_value_get_boolean(value);
    GST_OBJECT_UNLOCK(self);
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec G_GNUC_UNUSED)
{
    GstPooldSrc *self = (GstPooldSrc *)object;
    GST_OBJECT_LOCK(self);
    if (id == PROP_CHANNEL)
        g_value_set_string(value, self->channel);
    else if (id == PROP_SOCKET)
        g_value_set_string(value, self->socket);
    else if (id == PROP_LOSSLESS)
        g_value_set_boolean(value, self->lossless);
    else if (id == PROP_DEPTH)
        g_value_set_uint(value, self->depth);
    else if (id == PROP_MAX_HELD)
        g_value_set_uint(value, self->max_held);
    else if (id == PROP_LATENCY)
        g_value_set_uint64(value, self->latency);
    else if (id == PROP_KEEP_TIMESTAMPS)
        g_value_set_boolean(value, self->keep_timestamps);
    else if (id == PROP_IGNORE_EOS)
        g_value_set_boolean(value, self->ignore_eos);
    else if (id == PROP_COPIES)
        g_value_set_uint64(value, self->repacked + allocator_copies(self->allocator));
    else
        g_value_set_uint64(value, id == PROP_RECEIVED ? self->received : self->dropped);
    GST_OBJECT_UNLOCK(self);
}

static void finalize(GObject *object)
{
    GstPooldSrc *self = (GstPooldSrc *)object;
    gst_object_unref(self->allocator);
    g_cond_clear(&self->unlocked);
    g_free(self->channel);
    g_free(self->socket);
    G_OBJECT_CLASS(PARENT)->finalize(object);
}

static void install_properties(GObjectClass *class)
{
    GParamSpec *specs[] = {
        [PROP_CHANNEL] = channel_property(),
        [PROP_SOCKET] = socket_property(),
        [PROP_LOSSLESS] = g_param_spec_boolean(
            "lossless", "Lossless",
            "When the queue is full, make the producer wait instead of dropping the oldest buffer",
            FALSE, SETTING),
        [PROP_DEPTH] =
            g_param_spec_uint("depth", "Depth", "How many buffers may be queued for this consumer",
                              1, 1000, DEFAULT_DEPTH, SETTING),
        [PROP_MAX_HELD] = g_param_spec_uint(
            "max-held", "Most slots held",
            "How many slots downstream may hold. While it has that many, it is given copies", 0,
            G_MAXINT, DEFAULT_MAX_HELD, SETTING),
        [PROP_LATENCY] = g_param_spec_uint64(
            "latency", "Latency", "The latency to report, in nanoseconds, if frames arrive late", 0,
            POOLD_MEDIA_MAX_TIME, 0, SETTING),
        [PROP_KEEP_TIMESTAMPS] = g_param_spec_boolean(
            "keep-timestamps", "Keep timestamps",
            "Stamp buffers with the producer's running time, instead of playing in sync with it",
            FALSE, SETTING),
        [PROP_IGNORE_EOS] = g_param_spec_boolean(
            "ignore-eos", "Ignore EOS", "At the end of a stream, wait for the next producer", FALSE,
            SETTING),
        [PROP_RECEIVED] =
            counter_property("received", "Received", "How many buffers have been passed on"),
        [PROP_DROPPED] =
            counter_property("dropped", "Dropped", "How many buffers were dropped or skipped"),
        [PROP_COPIES] = counter_property(
            "copies", "Copies",
            "How many buffers were copied: to be written, for their strides, or for max-held")};
    class->set_property = set_property;
    class->get_property = get_property;
    g_object_class_install_properties(class, G_N_ELEMENTS(specs), specs);
}

static void gst_poold_src_class_init(GstPooldSrcClass *class)
{
    static GstStaticPadTemplate pad =
        GST_STATIC_PAD_TEMPLATE("src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_STATIC_CAPS_ANY);
    GstElementClass *element = GST_ELEMENT_CLASS(class);
    GstBaseSrcClass *source = GST_BASE_SRC_CLASS(class);
    GST_DEBUG_CATEGORY_INIT(source_debug, "pooldsrc", 0, "poold source");
    install_properties(G_OBJECT_CLASS(class));
    G_OBJECT_CLASS(class)->finalize = finalize;
    gst_element_class_add_static_pad_template(element, &pad);
    gst_element_class_set_static_metadata(
        element, "poold source", "Source",
        "Receives a stream, with its caps and times, from a pooldsink in another process",
        "poold maintainers");
    element->change_state = change_state;
    source->start = start;
    source->stop = stop;
    source->unlock = unlock;
    source->unlock_stop = unlock_stop;
    source->negotiate = negotiate;
    source->get_caps = get_caps;
    source->decide_allocation = decide_allocation;
    source->query = query;
    GST_PUSH_SRC_CLASS(class)->create = create;
}

static void gst_poold_src_init(GstPooldSrc *self)
{
    self->channel = g_strdup(DEFAULT_CHANNEL);
    self->depth = DEFAULT_DEPTH;
    self->max_held = DEFAULT_MAX_HELD;
    self->allocator = allocator_new();
    g_cond_init(&self->unlocked);
    gst_base_src_set_live(GST_BASE_SRC(self), TRUE);
    gst_base_src_set_format(GST_BASE_SRC(self), GST_FORMAT_TIME);
}
