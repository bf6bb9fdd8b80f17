/* Sends 1080p frames to viewer.py, which gets them as NumPy arrays without a copy.
 *
 * Each frame is a slot with two arrays, described by poolclient_array.h. Its number is the tag. */
#include "client/examples/example.h"

#include <poolclient_array.h>

#define WIDTH 1920
#define HEIGHT 1080
#define SQUARE 100
#define FOR_EVER (-1)

/* Draws a white square that crosses a dark picture, in NV12. */
static void capture(poold_slot *slot, uint64_t number)
{
    poold_array planes[] = {
        {"luma", "|u1", .item_size = 1, .dimensions = 2, .shape = {HEIGHT, WIDTH}},
        {"chroma", "|u1", .item_size = 1, .dimensions = 3, .shape = {HEIGHT / 2, WIDTH / 2, 2}},
    };
    if (poold_arrays_write(slot, planes, 2) != 0) {
        fprintf(stderr, "camera: the pool's slots are too small for a frame\n");
        exit(1);
    }
    uint8_t(*luma)[WIDTH] = poold_array_items(slot, &planes[0]);
    memset(luma, 16, (size_t)HEIGHT * WIDTH);
    memset(poold_array_items(slot, &planes[1]), 128, (size_t)HEIGHT * WIDTH / 2);
    size_t left = number * 16 % (WIDTH - SQUARE), top = number * 9 % (HEIGHT - SQUARE);
    for (size_t row = top; row < top + SQUARE; row++)
        memset(&luma[row][left], 235, SQUARE);
    slot->tag = number;
}

int main(int argc, char **argv)
{
    char *end = NULL;
    long frames = argc == 2 ? strtol(argv[1], &end, 10) : 0;
    if (frames < 1 || *end) {
        fprintf(stderr, "usage: camera FRAMES\n");
        return 2;
    }
    poold_client *client;
    poold_pool *video = connect_and_open("video", &client);
    poold_channel *channel;
    poold_channel_options options = {.size = sizeof options, .depth = 4};
    must(poold_channel_open_with(client, "camera", POOLD_SEND, &options, &channel));

    for (long number = 1; number <= frames; number++) {
        poold_slot slot;
        must(poold_acquire(video, &slot, FOR_EVER));
        capture(&slot, (uint64_t)number);
        must(poold_send_slot(channel, &slot, FOR_EVER));
    }
    poold_disconnect(client);
    return 0;
}
