#include "client/gstreamer/settings.h"

GParamSpec *channel_property(void)
{
    return g_param_spec_string("channel", "Channel",
                               "The stream's name. Its channel is created if there is none",
                               DEFAULT_CHANNEL, SETTING);
}

GParamSpec *socket_property(void)
{
    return g_param_spec_string("socket", "Socket",
                               "The daemon's socket (NULL = $POOLD_SOCKET, or the usual places)",
                               NULL, SETTING);
}

GParamSpec *counter_property(const char *name, const char *nick, const char *blurb)
{
    return g_param_spec_uint64(name, nick, blurb, 0, G_MAXUINT64, 0, COUNTER);
}

gboolean setting_may_change(GstElement *element, const GParamSpec *spec)
{
    GST_OBJECT_LOCK(element);
    gboolean is_idle =
        GST_STATE(element) <= GST_STATE_READY && GST_STATE_NEXT(element) <= GST_STATE_READY;
    GST_OBJECT_UNLOCK(element);
    if (!is_idle)
        g_warning("%s: `%s` can be changed only in NULL or READY", GST_ELEMENT_NAME(element),
                  spec->name);
    return is_idle;
}

void setting_set_text(char **setting, const GValue *value)
{
    g_free(*setting);
    *setting = g_value_dup_string(value);
}
