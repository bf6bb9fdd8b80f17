/* usage: player PIPELINE
 *
 * Runs a pipeline, by the commands on its input, until that ends. It prints a line of JSON for each
 * answer, for what the bus says, and for each buffer and caps that reach an element whose name
 * begins with "in" or "out". At an element named "scribble", it writes to each buffer. */
#include <gst/gst.h>
#include <stdio.h>
#include <string.h>

static GstElement *pipeline;

G_GNUC_PRINTF(2, 3) static void say(const char *kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *rest = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    printf("{\"kind\": \"%s\", %s}\n", kind, rest);
}

static void say_text(const char *kind, const char *text)
{
    g_autofree char *escaped = g_strescape(text, NULL);
    say(kind, "\"text\": \"%s\"", escaped);
}

static void say_buffer(GstElement *element, GstBuffer *buffer)
{
    GstMapInfo map;
    if (!gst_buffer_map(buffer, &map, GST_MAP_READ))
        g_error("a buffer cannot be read");
    g_autofree char *sum = g_compute_checksum_for_data(G_CHECKSUM_MD5, map.data, map.size);
    gst_buffer_unmap(buffer, &map);
    say(GST_ELEMENT_NAME(element),
        "\"sum\": \"%s\", \"pts\": %lld, \"dts\": %lld, \"duration\": %lld, \"offset\": %lld, "
        "\"flags\": %u, \"base\": %lld",
        sum, (long long)GST_BUFFER_PTS(buffer), (long long)GST_BUFFER_DTS(buffer),
        (long long)GST_BUFFER_DURATION(buffer), (long long)GST_BUFFER_OFFSET(buffer),
        GST_BUFFER_FLAGS(buffer) & ~GST_BUFFER_FLAG_TAG_MEMORY,
        (long long)gst_element_get_base_time(element));
}

static GstPadProbeReturn watch(GstPad *pad G_GNUC_UNUSED, GstPadProbeInfo *info, void *element)
{
    GstCaps *caps = NULL;
    if (info->type & GST_PAD_PROBE_TYPE_BUFFER) {
        say_buffer(element, info->data);
    } else if (GST_EVENT_TYPE(info->data) == GST_EVENT_CAPS) {
        gst_event_parse_caps(info->data, &caps);
        g_autofree char *text = gst_caps_to_string(caps);
        say_text("caps", text);
    }
    return GST_PAD_PROBE_OK;
}

static GstPadProbeReturn scribble(GstPad *pad G_GNUC_UNUSED, GstPadProbeInfo *info,
                                  void *data G_GNUC_UNUSED)
{
    GstMapInfo map;
    info->data = gst_buffer_make_writable(info->data);
    if (!gst_buffer_map(info->data, &map, GST_MAP_READWRITE))
        g_error("a buffer cannot be written");
    map.data[0] ^= 0xff;
    gst_buffer_unmap(info->data, &map);
    return GST_PAD_PROBE_OK;
}

static GstBusSyncReply listen_to_bus(GstBus *bus G_GNUC_UNUSED, GstMessage *message,
                                     void *data G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    GstMessageType type = GST_MESSAGE_TYPE(message);
    if (type == GST_MESSAGE_ERROR)
        gst_message_parse_error(message, &error, NULL);
    else if (type == GST_MESSAGE_WARNING)
        gst_message_parse_warning(message, &error, NULL);
    if (error || type == GST_MESSAGE_EOS)
        say_text(GST_MESSAGE_TYPE_NAME(message), error ? error->message : "");
    gst_message_unref(message);
    return GST_BUS_DROP;
}

static char *get(const char *name, const char *property)
{
    g_autoptr(GstElement) element = gst_bin_get_by_name(GST_BIN(pipeline), name);
    g_auto(GValue) value = G_VALUE_INIT;
    g_object_get_property(G_OBJECT(element), property, &value);
    return gst_value_serialize(&value);
}

static char *latency(void)
{
    g_autoptr(GstQuery) query = gst_query_new_latency();
    gboolean is_live = FALSE;
    GstClockTime least = 0;
    if (gst_element_query(pipeline, query))
        gst_query_parse_latency(query, &is_live, &least, NULL);
    return is_live ? g_strdup_printf("%" G_GUINT64_FORMAT, least) : g_strdup("not live");
}

static gboolean act(char **words)
{
    static const char *const states[] = {"", "null", "ready", "pause", "play"};
    for (GstState state = GST_STATE_NULL; state <= GST_STATE_PLAYING; state++)
        if (!strcmp(words[0], states[state]))
            return gst_element_set_state(pipeline, state) != GST_STATE_CHANGE_FAILURE;
    if (!strcmp(words[0], "settle"))
        return gst_element_get_state(pipeline, NULL, NULL, -1) != GST_STATE_CHANGE_FAILURE;
    if (!strcmp(words[0], "seek"))
        return gst_element_seek_simple(pipeline, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH,
                                       g_ascii_strtoll(words[1], NULL, 10) * GST_SECOND);
    if (!strcmp(words[0], "wall-clock")) {
        g_autoptr(GstClock) clock = gst_object_ref_sink(
            g_object_new(GST_TYPE_SYSTEM_CLOCK, "clock-type", GST_CLOCK_TYPE_REALTIME, NULL));
        gst_pipeline_use_clock(GST_PIPELINE(pipeline), clock);
        return TRUE;
    }
    if (!strcmp(words[0], "leak"))
        return gst_buffer_new() != NULL;
    g_autoptr(GstElement) element = gst_bin_get_by_name(GST_BIN(pipeline), words[1]);
    if (!strcmp(words[0], "flush"))
        return gst_element_send_event(element, gst_event_new_flush_start()) &&
               gst_element_send_event(element, gst_event_new_flush_stop(FALSE));
    gst_util_set_object_arg(G_OBJECT(element), words[2], words[3]);
    return TRUE;
}

static char *answer(char **words)
{
    if (!strcmp(words[0], "get"))
        return get(words[1], words[2]);
    if (!strcmp(words[0], "latency"))
        return latency();
    return g_strdup(act(words) ? "ok" : "failed");
}

int main(int count, char **arguments)
{
    GError *error = NULL;
    setvbuf(stdout, NULL, _IOLBF, 0);
    gst_init(&count, &arguments);
    pipeline = gst_parse_launch(arguments[1], &error);
    if (error)
        g_error("%s", error->message);
    gst_bus_set_sync_handler(GST_ELEMENT_BUS(pipeline), listen_to_bus, NULL, NULL);
    for (const GList *each = GST_BIN_CHILDREN(pipeline); each; each = each->next) {
        GstElement *element = each->data;
        const char *name = GST_ELEMENT_NAME(element);
        if (g_str_has_prefix(name, "in") || g_str_has_prefix(name, "out"))
            gst_pad_add_probe(element->sinkpads->data,
                              GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                              watch, element, NULL);
        if (!strcmp(name, "scribble"))
            gst_pad_add_probe(element->sinkpads->data, GST_PAD_PROBE_TYPE_BUFFER, scribble, NULL,
                              NULL);
    }
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        g_auto(GStrv) words = g_strsplit(g_strchomp(line), " ", 4);
        g_autofree char *text = answer(words);
        say_text("answer", text);
    }
    gst_element_set_state(pipeline, GST_STATE_NULL);
    gst_clear_object(&pipeline);
    gst_deinit();
    return 0;
}
