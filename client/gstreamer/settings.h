/* The properties that both elements have, and the rule for changing any of their settings. */
#ifndef CLIENT_GSTREAMER_SETTINGS_H
#define CLIENT_GSTREAMER_SETTINGS_H

#include <gst/gst.h>

#define DEFAULT_CHANNEL "gstreamer"
#define SETTING (G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY)
#define COUNTER (G_PARAM_READABLE | G_PARAM_STATIC_STRINGS)

GParamSpec *channel_property(void);
GParamSpec *socket_property(void);
GParamSpec *counter_property(const char *name, const char *nick, const char *blurb);

/* Refuses, with a warning, above READY. So the streaming thread reads settings without a lock. */
gboolean setting_may_change(GstElement *element, const GParamSpec *spec);
void setting_set_text(char **setting, const GValue *value);

#endif
