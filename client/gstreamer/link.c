#include "client/gstreamer/link.h"

#include <string.h>

#define MAX_CHANNEL_NAME (63 - (int)strlen(POOLD_MEDIA_CAPS_SUFFIX))
#define PATIENCE_WITH_CLOSE G_TIME_SPAN_SECOND

GST_DEBUG_CATEGORY(link_debug);
#define GST_CAT_DEFAULT link_debug

int link_connect(GstElement *element, const char *socket, struct link **out)
{
    g_autofree char *own_name = gst_element_get_name(element);
    const char *program = g_get_prgname();
    g_autofree char *name = g_strdup_printf("%.24s:%s", program ? program : "gstreamer", own_name);
    poold_client *client = NULL;
    int error = poold_connect(socket, name, &client);
    if (error)
        return error;
    *out = g_atomic_rc_box_new(struct link);
    **out = (struct link){client, g_strdup(socket)};
    GST_INFO_OBJECT(element, "connected as client %" G_GUINT64_FORMAT, poold_client_id(client));
    return 0;
}

struct link *link_ref(struct link *link)
{
    return g_atomic_rc_box_acquire(link);
}

static void disconnect(void *data)
{
    struct link *link = data;
    poold_disconnect(link->client);
    g_free(link->socket);
}

void link_unref(struct link *link)
{
    if (link)
        g_atomic_rc_box_release_full(link, disconnect);
}

gboolean link_is_lost(int error)
{
    return error == POOLD_E_DISCONNECTED || error == POOLD_E_RESTARTED;
}

void link_post_error(GstElement *element, const char *channel, int error)
{
    GstResourceError code = GST_RESOURCE_ERROR_FAILED;
    const char *advice = "";
    if (link_is_lost(error)) {
        code = GST_RESOURCE_ERROR_OPEN_READ_WRITE;
        advice = " Start the daemon, with `poold &` or `systemctl start poold`, or name its socket "
                 "in the property `socket` or in POOLD_SOCKET.";
    } else if (error == POOLD_E_DENIED) {
        code = GST_RESOURCE_ERROR_NOT_AUTHORIZED;
        advice = " A user who does not run the daemon needs access to both of the stream's "
                 "channels, and to a pool that pooldsink's property `pool` names.";
    }
    gst_element_message_full(element, GST_MESSAGE_ERROR, GST_RESOURCE_ERROR, code,
                             g_strdup_printf("Cannot use poold's channel \"%s\": %s.%s", channel,
                                             poold_last_error(), advice),
                             g_strdup(poold_strerror(error)), __FILE__, GST_FUNCTION, __LINE__);
}

void link_post_loss(GstElement *element)
{
    GST_ELEMENT_WARNING(element, RESOURCE, FAILED,
                        ("The poold daemon has gone. Frames are lost until it is back."), (NULL));
}

gboolean channel_name_check(GstElement *element, const char *channel)
{
    if (channel && *channel && strlen(channel) <= MAX_CHANNEL_NAME)
        return TRUE;
    GST_ELEMENT_ERROR(element, RESOURCE, SETTINGS,
                      ("The property `channel` must have 1 to %d characters.", MAX_CHANNEL_NAME),
                      (NULL));
    return FALSE;
}

char *channel_name_of_descriptions(const char *channel)
{
    return g_strconcat(channel, POOLD_MEDIA_CAPS_SUFFIX, NULL);
}

static int open_broadcast(const struct ends *ends, const char *name, int role,
                          poold_channel_options options, poold_channel **out)
{
    options.size = sizeof options;
    options.mode = POOLD_BROADCAST;
    options.ephemeral = 1;
    options.spin_us = -1; /* frames are milliseconds apart */
    return poold_channel_open_with(ends->link->client, name, role, &options, out);
}

int ends_open_frames(struct ends *ends, const char *channel, int role,
                     poold_channel_options options)
{
    options.type = POOLD_MEDIA_TYPE;
    return open_broadcast(ends, channel, role, options, &ends->frames);
}

int ends_open_descriptions(struct ends *ends, const char *channel, int role,
                           poold_channel_options options)
{
    g_autofree char *name = channel_name_of_descriptions(channel);
    options.history = role == POOLD_SEND; /* asking for one needs the right to send */
    return open_broadcast(ends, name, role, options, &ends->descriptions);
}

struct closing {
    struct ends ends;
    GAsyncQueue *done;
};

static void *close_ends(void *data)
{
    g_autofree struct closing *closing = data;
    poold_channel_close(closing->ends.frames);
    poold_channel_close(closing->ends.descriptions);
    link_unref(closing->ends.link);
    g_async_queue_push(closing->done, closing->done);
    g_async_queue_unref(closing->done);
    return NULL;
}

void ends_close(struct ends *ends)
{
    if (!ends->link)
        return;
    g_autoptr(GAsyncQueue) done = g_async_queue_new();
    struct closing closing = {*ends, g_async_queue_ref(done)};
    g_thread_unref(g_thread_new("poold-close", close_ends, g_memdup2(&closing, sizeof closing)));
    g_async_queue_timeout_pop(done, PATIENCE_WITH_CLOSE);
    *ends = (struct ends){0};
}
