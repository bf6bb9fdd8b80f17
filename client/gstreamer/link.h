/* One element's connection to the daemon, under the element's name. It is counted, since buffers
 * can outlive both their element and the daemon that their slots came from. */
#ifndef CLIENT_GSTREAMER_LINK_H
#define CLIENT_GSTREAMER_LINK_H

#include <gst/gst.h>
#include <poolclient.h>
#include <poolclient_media.h>

GST_DEBUG_CATEGORY_EXTERN(link_debug);

struct link {
    poold_client *client;
    char *socket; /* NULL for the default */
};

/* The two channels of a stream, either of which may be NULL. */
struct ends {
    struct link *link;
    poold_channel *frames, *descriptions;
};

int link_connect(GstElement *element, const char *socket, struct link **out);
struct link *link_ref(struct link *link);
void link_unref(struct link *link);

/* Says whether the error means that the daemon has gone, so that only a new link can go on. */
gboolean link_is_lost(int error);

/* Posts this thread's last poold error on the bus, with what to do about it. */
void link_post_error(GstElement *element, const char *channel, int error);
void link_post_loss(GstElement *element);

/* Posts an error unless a stream can have this name. */
gboolean channel_name_check(GstElement *element, const char *channel);
char *channel_name_of_descriptions(const char *channel);

/* Each fills in the options that all users of such a channel share. */
int ends_open_frames(struct ends *ends, const char *channel, int role,
                     poold_channel_options options);
int ends_open_descriptions(struct ends *ends, const char *channel, int role,
                           poold_channel_options options);

/* If the daemon is slow to answer, this returns after a second, and a thread finishes the work. */
void ends_close(struct ends *ends);

#endif
