/* pooldsink: sends each buffer as one message of a broadcast.
 *
 * Only the streaming thread changes the state while the element runs. It takes the object's lock to
 * change `ends` and the counters, which other threads read. Functions that give an int give 0, a
 * POOLD_E_* error, or one of the positive ones below. */
#include <string.h>

#include "client/gstreamer/buffer_pool.h"
#include "client/gstreamer/description.h"
#include "client/gstreamer/elements.h"
#include "client/gstreamer/layout.h"
#include "client/gstreamer/settings.h"
#include "client/gstreamer/timing.h"

GST_DEBUG_CATEGORY_STATIC(sink_debug);
#define GST_CAT_DEFAULT sink_debug

/* The daemon needs a moment to notice that the last sender has been killed. */
#define PATIENCE_WITH_SENDER_MS 2000
#define RECONNECT_EVERY (100 * G_TIME_SPAN_MILLISECOND)

enum {
    HAS_OTHER_SENDER = SUPPLY_TOO_SMALL + 1,
    CANNOT_READ
};

/* The bits of `is_unlocked`. */
enum {
    BY_BASE_CLASS = 1,
    TO_PLAY = 2
};

enum {
    PROP_CHANNEL = 1,
    PROP_SOCKET,
    PROP_POOL,
    PROP_WAIT_FOR_CONSUMERS,
    PROP_CONSUMERS,
    PROP_SENT,
    PROP_COPIES
};

struct _GstPooldSink {
    GstBaseSink parent;
    char *channel, *socket, *pool;
    guint wait_for_consumers;
    guint64 sent, copies;

    GstPooldAllocator *allocator;
    struct ends ends; /* empty while the daemon is away */
    struct supply *supply;
    gint64 next_reconnect;
    int is_unlocked, has_monotonic_clock;

    struct layout layout;
    struct description description;
    GBytes *published; /* the description that `caps_id` names */
    guint64 caps_id, stream;
    GstClockTime upstream_latency;
    gboolean has_new_description, is_in_headers, is_first, has_gap, has_waited;
};

G_DEFINE_TYPE(GstPooldSink, gst_poold_sink, GST_TYPE_BASE_SINK)
#define PARENT GST_BASE_SINK_CLASS(gst_poold_sink_parent_class)

static guint64 random_id(void)
{
    return (guint64)g_random_int() << 32 | g_random_int() | 1;
}

/* ---- Connecting ---- */

static int await_sole_sender(poold_channel *channel)
{
    poold_peers peers;
    gint64 deadline = g_get_monotonic_time() / 1000 + PATIENCE_WITH_SENDER_MS;
    int error = poold_channel_peers(channel, &peers);
    while ((!error || error == POOLD_E_INTERRUPTED) && peers.senders > 1) {
        gint64 left = deadline - g_get_monotonic_time() / 1000;
        error = poold_channel_wait_for_change(channel, &peers, (int)MAX(left, 0));
    }
    return error == POOLD_E_TIMEOUT ? HAS_OTHER_SENDER : error;
}

/* The last sender's description is withdrawn before a consumer can see that there is a new one. */
static int open_ends(GstPooldSink *self, struct ends *ends)
{
    poold_channel_options defaults = {0};
    int error = link_connect(GST_ELEMENT(self), self->socket, &ends->link);
    if (error || (error = ends_open_descriptions(ends, self->channel, POOLD_SEND, defaults)) ||
        (error = await_sole_sender(ends->descriptions)) ||
        (error = poold_send_message(ends->descriptions, &(poold_message){0}, 0)) ||
        (error = ends_open_frames(ends, self->channel, POOLD_SEND, defaults)) ||
        (error = await_sole_sender(ends->frames)))
        return error;
    return supply_new(GST_ELEMENT(self), ends->link, self->channel, self->pool, &self->supply);
}

static void interrupt_if_unlocked(GstPooldSink *self)
{
    if (self->ends.frames && self->is_unlocked)
        poold_channel_interrupt(self->ends.frames);
    else if (self->ends.frames)
        poold_channel_resume(self->ends.frames);
}

static void replace_ends(GstPooldSink *self, struct ends ends)
{
    GST_OBJECT_LOCK(self);
    struct ends old = self->ends;
    self->ends = ends;
    interrupt_if_unlocked(self);
    GST_OBJECT_UNLOCK(self);
    ends_close(&old);
}

static void expect_frames(GstPooldSink *self)
{
    if (self->supply)
        supply_expect(self->supply, self->layout.is_video ? self->layout.video.size : 0);
}

/* After a failure, what was opened stays until disconnect(), and so does the error's text. */
static int connect_ends(GstPooldSink *self)
{
    struct ends ends = {0};
    int error = open_ends(self, &ends);
    replace_ends(self, ends);
    expect_frames(self);
    allocator_set_supply(self->allocator, self->supply);
    return error;
}

static void disconnect(GstPooldSink *self)
{
    allocator_set_supply(self->allocator, NULL);
    g_clear_pointer(&self->supply, supply_unref);
    g_clear_pointer(&self->published, g_bytes_unref);
    self->has_new_description = TRUE;
    replace_ends(self, (struct ends){0});
}

static int reconnect(GstPooldSink *self)
{
    if (self->supply)
        return 0;
    if (g_get_monotonic_time() < self->next_reconnect)
        return POOLD_E_DISCONNECTED;
    self->next_reconnect = g_get_monotonic_time() + RECONNECT_EVERY;
    return connect_ends(self);
}

static void post_error(GstPooldSink *self, int error)
{
    if (error == HAS_OTHER_SENDER)
        GST_ELEMENT_ERROR(self, RESOURCE, BUSY,
                          ("poold's channel \"%s\" has a sender already. `poolctl channels %s` "
                           "names it.",
                           self->channel, self->channel),
                          (NULL));
    else if (error == SUPPLY_TOO_SMALL)
        GST_ELEMENT_ERROR(self, RESOURCE, NO_SPACE_LEFT,
                          ("The slots of pool \"%s\" are too small for this stream. Raise its "
                           "slot_size, or leave out the property `pool`.",
                           self->pool),
                          (NULL));
    else if (error == CANNOT_READ)
        GST_ELEMENT_ERROR(self, RESOURCE, READ, ("A buffer's memory cannot be read."), (NULL));
    else
        link_post_error(GST_ELEMENT(self), self->channel, error);
}

/* ---- Sending ---- */

/* A failed send leaves the slot with the message, unless it may not be touched any more. */
static int send_message(poold_channel *channel, poold_message *message, int timeout_ms)
{
    int error = poold_send_message(channel, message, timeout_ms);
    if (!error || error == POOLD_E_REVOKED || error == POOLD_E_DISCONNECTED)
        message->slot.handle = 0;
    return error;
}

static void release_unsent(GstPooldSink *self, poold_message *message)
{
    if (message->slot.handle)
        poold_release(self->ends.link->client, message->slot.handle);
    message->slot.handle = 0;
}

static int publish_description(GstPooldSink *self)
{
    g_autoptr(GBytes) bytes = description_write(&self->description);
    if (self->published && g_bytes_equal(bytes, self->published))
        return 0;
    poold_message message = {0};
    gsize size = 0;
    const void *data = g_bytes_get_data(bytes, &size);
    int error = supply_take(self->supply, size, &self->is_unlocked, &message.slot);
    if (error)
        return error;
    memcpy(message.slot.data, data, size);
    message.slot.size = size;
    message.slot.tag = self->caps_id = random_id();
    g_clear_pointer(&self->published, g_bytes_unref);
    error = send_message(self->ends.descriptions, &message, 0);
    release_unsent(self, &message);
    if (!error)
        self->published = g_steal_pointer(&bytes);
    return error;
}

static int await_consumers(GstPooldSink *self)
{
    poold_peers peers;
    int error = poold_channel_peers(self->ends.frames, &peers);
    while (!error && peers.receivers < self->wait_for_consumers)
        error = poold_channel_wait_for_change(self->ends.frames, &peers, -1);
    self->has_waited = !error;
    return error;
}

/* Says whether the buffer is about to be freed. A pool of another kind would use it again. */
static gboolean is_last_use(GstBuffer *buffer)
{
    if (!gst_buffer_is_writable(buffer))
        return FALSE;
    GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_TAG_MEMORY); /* asks such a pool not to */
    return !buffer->pool || GST_IS_POOLD_BUFFER_POOL(buffer->pool);
}

static int fill_slot(GstPooldSink *self, GstBuffer *buffer, poold_media *header, poold_slot *out)
{
    gsize size = gst_buffer_get_size(buffer);
    GstMemory *memory = gst_buffer_n_memory(buffer) == 1 ? gst_buffer_peek_memory(buffer, 0) : NULL;
    poold_slot slot = {0};
    if (memory && memory_export(memory, self->ends.link, is_last_use(buffer), &slot)) {
        header->start = (uint32_t)memory->offset;
        *out = slot;
        return 0;
    }
    int error = supply_take(self->supply, size, &self->is_unlocked, &slot);
    if (error)
        return error;
    GST_LOG_OBJECT(self, "copying %zu bytes that are not in a slot", size);
    *out = slot;
    out->size = size;
    GST_OBJECT_LOCK(self);
    self->copies++;
    GST_OBJECT_UNLOCK(self);
    return gst_buffer_extract(buffer, 0, slot.data, size) == size ? 0 : CANNOT_READ;
}

/* This can be repeated after an interruption. The buffer is NULL for the end of the stream. */
static int try_to_send(GstPooldSink *self, GstBuffer *buffer, poold_media *header,
                       poold_message *message)
{
    GstBaseSink *base = &self->parent;
    int error = reconnect(self);
    if (error || (self->has_new_description && (error = publish_description(self))))
        return error;
    self->has_new_description = FALSE;
    if (!self->has_waited && (error = await_consumers(self)))
        return error;
    if (buffer && !message->slot.handle && gst_buffer_get_size(buffer) &&
        (error = fill_slot(self, buffer, header, &message->slot)))
        return error;
    header->caps_id = self->caps_id;
    header->base =
        timing_base(GST_ELEMENT_CAST(self), g_atomic_int_get(&self->has_monotonic_clock)) +
        gst_base_sink_get_ts_offset(base) +
        (gint64)MAX(gst_base_sink_get_latency(base), self->upstream_latency);
    memcpy(message->header, header, sizeof *header);
    return send_message(self->ends.frames, message, -1);
}

static GstFlowReturn send_frame(GstPooldSink *self, GstBuffer *buffer, poold_media *header)
{
    poold_message message = {.header_size = sizeof *header};
    GstFlowReturn flow = GST_FLOW_OK;
    gboolean was_connected = self->supply != NULL;
    int error = 0;
    header->magic = POOLD_MEDIA_MAGIC;
    header->stream = self->stream;
    do {
        error = try_to_send(self, buffer, header, &message);
        /* By the time that this thread wakes, the element may have been paused again. */
        if (error == POOLD_E_ABORTED &&
            (flow = gst_base_sink_wait_preroll(&self->parent)) == GST_FLOW_OK)
            flow = gst_base_sink_do_preroll(&self->parent, NULL);
    } while (flow == GST_FLOW_OK && (error == POOLD_E_ABORTED || error == POOLD_E_INTERRUPTED));

    /* With no limit on the wait, only a daemon that does not answer can cause a timeout. */
    gboolean is_lost = link_is_lost(error) || error == POOLD_E_TIMEOUT;
    if (error && flow == GST_FLOW_OK && !is_lost && error != POOLD_E_REVOKED &&
        error != POOLD_E_FULL) {
        post_error(self, error);
        flow = GST_FLOW_ERROR;
    }
    release_unsent(self, &message);
    if (is_lost && was_connected)
        link_post_loss(GST_ELEMENT(self));
    if (is_lost)
        disconnect(self);
    self->has_gap = error != 0;
    return flow;
}

/* A sink that does not sync is told no latency, though its frames are as late. */
static void query_upstream_latency(GstPooldSink *self)
{
    g_autoptr(GstQuery) query = gst_query_new_latency();
    gboolean is_live = FALSE;
    GstClockTime latency = 0;
    if (gst_pad_peer_query(GST_BASE_SINK_PAD(self), query))
        gst_query_parse_latency(query, &is_live, &latency, NULL);
    self->upstream_latency = is_live ? latency : 0;
}

/* Keeps the description such that its headers, and then the stream from this buffer on, decode. */
static void forget_replaced_headers(GstPooldSink *self, GstBuffer *buffer)
{
    if (GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_HEADER) && !self->is_in_headers) {
        description_clear_headers(&self->description);
        self->has_new_description = TRUE;
    }
    self->is_in_headers = is_bare_header(GST_BUFFER_FLAGS(buffer), GST_BUFFER_DURATION(buffer));
}

static GstFlowReturn render(GstBaseSink *base, GstBuffer *buffer)
{
    GstPooldSink *self = (GstPooldSink *)base;
    poold_media header = {.marks = self->is_first ? POOLD_MEDIA_FIRST : 0,
                          .flags = (GST_BUFFER_FLAGS(buffer) & CARRIED_FLAGS) |
                                   (self->has_gap ? POOLD_MEDIA_DISCONT : 0),
                          .offset = GST_BUFFER_OFFSET(buffer),
                          .offset_end = GST_BUFFER_OFFSET_END(buffer)};
    if (self->is_first)
        query_upstream_latency(self);
    self->is_first = FALSE;
    timing_describe(&base->segment, buffer, &header);
    layout_describe(&self->layout, buffer, &header);
    forget_replaced_headers(self, buffer);

    /* This reference keeps a header's bytes past the send. */
    g_autoptr(GstBuffer) kept = header.flags & POOLD_MEDIA_HEADER ? gst_buffer_ref(buffer) : NULL;
    g_autoptr(GstBuffer) packed = layout_pack_audio(&self->layout, buffer);
    GstFlowReturn flow = send_frame(self, packed ? packed : buffer, &header);
    if (kept && !description_add_header(&self->description, kept))
        GST_WARNING_OBJECT(self, "the headers are too large to keep for late consumers");
    self->has_new_description |= kept != NULL;
    GST_OBJECT_LOCK(self);
    self->sent += !self->has_gap;
    GST_OBJECT_UNLOCK(self);
    return flow;
}

/* ---- Events and queries ---- */

static void begin_stream(GstPooldSink *self)
{
    self->stream = random_id();
    self->is_first = TRUE;
    self->has_gap = FALSE;
    allocator_set_flushing(self->allocator, FALSE);
}

static GstFlowReturn wait_event(GstBaseSink *base, GstEvent *event)
{
    GstFlowReturn flow = PARENT->wait_event(base, event);
    if (flow != GST_FLOW_OK || GST_EVENT_TYPE(event) != GST_EVENT_EOS)
        return flow;
    return send_frame((GstPooldSink *)base, NULL, &(poold_media){.marks = POOLD_MEDIA_END});
}

static gboolean handle_event(GstBaseSink *base, GstEvent *event)
{
    GstPooldSink *self = (GstPooldSink *)base;
    if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_START)
        allocator_set_flushing(self->allocator, TRUE);
    else if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP)
        begin_stream(self);
    return PARENT->event(base, event);
}

static gboolean set_caps(GstBaseSink *base, GstCaps *caps)
{
    GstPooldSink *self = (GstPooldSink *)base;
    if (!layout_init(&self->layout, caps)) {
        g_autofree char *text = gst_caps_to_string(caps);
        GST_ELEMENT_ERROR(self, STREAM, FORMAT,
                          ("These caps are malformed, or not for system memory: %s", text), (NULL));
        return FALSE;
    }
    if (!self->is_in_headers) /* matroskamux gives its final caps just after its headers */
        description_clear_headers(&self->description);
    self->is_in_headers = FALSE;
    gst_caps_replace(&self->description.caps, caps);
    self->has_new_description = TRUE;
    /* A decoder may need the frames before a seek's target. */
    gst_base_sink_set_drop_out_of_segment(base, self->layout.is_raw);
    expect_frames(self);
    return TRUE;
}

static gboolean propose_allocation(GstBaseSink *base, GstQuery *query)
{
    GstPooldSink *self = (GstPooldSink *)base;
    GstCaps *caps = NULL;
    gboolean needs_pool = FALSE;
    struct layout layout;
    gst_query_parse_allocation(query, &caps, &needs_pool);
    if (!layout_init(&layout, caps))
        return FALSE;
    gst_query_add_allocation_param(query, GST_ALLOCATOR(self->allocator), NULL);
    if (!layout.is_video)
        return TRUE;
    guint size = (guint)layout.video.size;
    g_autoptr(GstBufferPool) pool =
        needs_pool ? buffer_pool_new(self->allocator, caps, size) : NULL;
    gst_query_add_allocation_pool(query, pool, size, 0, 0);
    gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
    return TRUE;
}

/* ---- States ---- */

static gboolean set_unlocked(GstBaseSink *base, int reason, gboolean is_unlocked)
{
    GstPooldSink *self = (GstPooldSink *)base;
    GST_OBJECT_LOCK(self);
    g_atomic_int_set(&self->is_unlocked,
                     (self->is_unlocked & ~reason) | (is_unlocked ? reason : 0));
    interrupt_if_unlocked(self);
    GST_OBJECT_UNLOCK(self);
    return TRUE;
}

static gboolean unlock(GstBaseSink *base)
{
    return set_unlocked(base, BY_BASE_CLASS, TRUE);
}

static gboolean unlock_stop(GstBaseSink *base)
{
    return set_unlocked(base, BY_BASE_CLASS, FALSE);
}

static gboolean begin(GstPooldSink *self)
{
    if (!channel_name_check(GST_ELEMENT(self), self->channel))
        return FALSE;
    begin_stream(self);
    int error = connect_ends(self);
    if (error)
        post_error(self, error);
    return !error;
}

static void end(GstPooldSink *self)
{
    GST_INFO_OBJECT(self, "sent %" G_GUINT64_FORMAT " buffers, and copied %" G_GUINT64_FORMAT,
                    self->sent, self->copies);
    allocator_set_flushing(self->allocator, TRUE);
    disconnect(self);
    description_clear(&self->description);
    layout_init(&self->layout, NULL);
    self->has_waited = self->is_in_headers = FALSE;
}

/* GstBaseSink takes the preroll lock for this without calling unlock(). But a buffer that has just
 * prerolled may have gone on to render(), and be waiting there with that lock. */
static GstStateChangeReturn play(GstPooldSink *self)
{
    GstBaseSink *base = &self->parent;
    g_atomic_int_set(&self->has_monotonic_clock, timing_has_monotonic_clock(&base->element));
    set_unlocked(base, TO_PLAY, TRUE);
    GstStateChangeReturn result =
        GST_ELEMENT_CLASS(PARENT)->change_state(&base->element, GST_STATE_CHANGE_PAUSED_TO_PLAYING);
    GST_BASE_SINK_PREROLL_LOCK(base);
    set_unlocked(base, TO_PLAY, FALSE);
    GST_BASE_SINK_PREROLL_SIGNAL(base);
    GST_BASE_SINK_PREROLL_UNLOCK(base);
    return result;
}

/* GstBaseSink's start and stop belong to NULL, but a stream and its settings last from READY. */
static GstStateChangeReturn change_state(GstElement *element, GstStateChange change)
{
    GstPooldSink *self = (GstPooldSink *)element;
    gboolean begins = change == GST_STATE_CHANGE_READY_TO_PAUSED;
    GstStateChangeReturn result = GST_STATE_CHANGE_FAILURE;
    if (change == GST_STATE_CHANGE_PAUSED_TO_PLAYING)
        return play(self);
    if (!begins || begin(self))
        result = GST_ELEMENT_CLASS(PARENT)->change_state(element, change);
    if (change == GST_STATE_CHANGE_PAUSED_TO_READY || (begins && !result))
        end(self);
    return result;
}

/* ---- The class ---- */

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec)
{
    GstPooldSink *self = (GstPooldSink *)object;
    if (!setting_may_change(GST_ELEMENT(self), spec))
        return;
    GST_OBJECT_LOCK(self);
    if (id == PROP_CHANNEL)
        setting_set_text(&self->channel, value);
    else if (id == PROP_SOCKET)
        setting_set_text(&self->socket, value);
    else if (id == PROP_POOL)
        setting_set_text(&self->pool, value);
    else
        self->wait_for_consumers = g_value_get_uint(value);
    GST_OBJECT_UNLOCK(self);
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec G_GNUC_UNUSED)
{
    GstPooldSink *self = (GstPooldSink *)object;
    poold_peers peers = {0};
    GST_OBJECT_LOCK(self);
    if (id == PROP_CONSUMERS && self->ends.frames)
        poold_channel_peers(self->ends.frames, &peers);
    if (id == PROP_CHANNEL)
        g_value_set_string(value, self->channel);
    else if (id == PROP_SOCKET)
        g_value_set_string(value, self->socket);
    else if (id == PROP_POOL)
        g_value_set_string(value, self->pool);
    else if (id == PROP_WAIT_FOR_CONSUMERS)
        g_value_set_uint(value, self->wait_for_consumers);
    else if (id == PROP_CONSUMERS)
        g_value_set_uint(value, peers.receivers);
    else
        g_value_set_uint64(value, id == PROP_SENT ? self->sent : self->copies);
    GST_OBJECT_UNLOCK(self);
}

static void finalize(GObject *object)
{
    GstPooldSink *self = (GstPooldSink *)object;
    gst_object_unref(self->allocator);
    g_free(self->channel);
    g_free(self->socket);
    g_free(self->pool);
    G_OBJECT_CLASS(PARENT)->finalize(object);
}

static void install_properties(GObjectClass *class)
{
    GParamSpec *specs[] = {
        [PROP_CHANNEL] = channel_property(),
        [PROP_SOCKET] = socket_property(),
        [PROP_POOL] = g_param_spec_string(
            "pool", "Pool", "A configured pool to take slots from (NULL = make pools as needed)",
            NULL, SETTING),
        [PROP_WAIT_FOR_CONSUMERS] = g_param_spec_uint(
            "wait-for-consumers", "Wait for consumers",
            "Hold the first buffer until this many consumers have joined", 0, 64, 0, SETTING),
        [PROP_CONSUMERS] = g_param_spec_uint("consumers", "Consumers",
                                             "How many consumers there are now", 0, 64, 0, COUNTER),
        [PROP_SENT] = counter_property("sent", "Sent", "How many buffers have been sent"),
        [PROP_COPIES] = counter_property("copies", "Copies",
                                         "How many buffers were not in a slot, and were copied")};
    class->set_property = set_property;
    class->get_property = get_property;
    g_object_class_install_properties(class, G_N_ELEMENTS(specs), specs);
}

static void gst_poold_sink_class_init(GstPooldSinkClass *class)
{
    static GstStaticPadTemplate pad =
        GST_STATIC_PAD_TEMPLATE("sink", GST_PAD_SINK, GST_PAD_ALWAYS, GST_STATIC_CAPS_ANY);
    GstElementClass *element = GST_ELEMENT_CLASS(class);
    GstBaseSinkClass *sink = GST_BASE_SINK_CLASS(class);
    GST_DEBUG_CATEGORY_INIT(sink_debug, "pooldsink", 0, "poold sink");
    install_properties(G_OBJECT_CLASS(class));
    G_OBJECT_CLASS(class)->finalize = finalize;
    gst_element_class_add_static_pad_template(element, &pad);
    gst_element_class_set_static_metadata(
        element, "poold sink", "Sink",
        "Sends a stream to any number of pooldsrc elements in other processes, with no copy",
        "poold maintainers");
    element->change_state = change_state;
    sink->render = render;
    sink->event = handle_event;
    sink->wait_event = wait_event;
    sink->set_caps = set_caps;
    sink->propose_allocation = propose_allocation;
    sink->unlock = unlock;
    sink->unlock_stop = unlock_stop;
}

static void gst_poold_sink_init(GstPooldSink *self)
{
    self->channel = g_strdup(DEFAULT_CHANNEL);
    self->allocator = allocator_new();
    /* The last sample would be one more reader, and make a consumer that writes copy. */
    gst_base_sink_set_last_sample_enabled(GST_BASE_SINK(self), FALSE);
}
