/* Sends three frames of 64 by 48 grey pixels, filled with 1, 2 and 3, the way that
 * poolclient_media.h shows, and then ends the stream. It uses no GStreamer. */
#include <poolclient.h>
#include <poolclient_media.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int error)
{
    if (error) {
        fprintf(stderr, "%s\n", poold_last_error());
        exit(1);
    }
}

int main(void)
{
    poold_client *client = NULL;
    poold_channel *channel = NULL;
    poold_channel_options options = {
        .size = sizeof options, .mode = POOLD_BROADCAST, .ephemeral = 1, .type = POOLD_MEDIA_TYPE};
    check(poold_connect(NULL, NULL, &client));
    check(poold_channel_open_with(client, "gstreamer", POOLD_SEND, &options, &channel));
    for (int i = 1; i <= 4; i++) {
        poold_message message = {.header_size = sizeof(poold_media)};
        poold_media frame = {POOLD_MEDIA_MAGIC,
                             .marks = i == 4 ? POOLD_MEDIA_END : 0,
                             .pts = i * 1000,
                             .dts = POOLD_MEDIA_NONE,
                             .duration = POOLD_MEDIA_NONE,
                             .format = "GRAY8",
                             .width = 64,
                             .height = 48,
                             .planes = 1,
                             .strides = {64}};
        if (!frame.marks) {
            check(poold_acquire_size(client, 64 * 48, &message.slot, -1));
            message.slot.size = 64 * 48;
            memset(message.slot.data, i, message.slot.size);
        }
        memcpy(message.header, &frame, sizeof frame);
        check(poold_send_message(channel, &message, -1));
    }
    poold_disconnect(client);
    return 0;
}
