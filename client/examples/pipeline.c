/* Four processes work on 1080p frames, and no frame is copied.
 *
 *   producer --(queue "raw")--> filter --(broadcast "edited")--+--> recorder: every frame
 *                                                              +--> detector: the latest
 *
 * Start the readers first, since a subscriber gets only what is sent after it has joined. With a
 * number, the filter hangs while it holds that frame. Kill it and start another: that frame is
 * lost, its slot comes back, and the rest are waiting in the queue. */
#include "client/examples/example.h"

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define LUMA_WORDS (1920 * 1080 / 8)
#define PIXEL_WORDS (LUMA_WORDS * 3 / 2) /* NV12 */
#define FOR_EVER (-1)

/* A frame's number, from 1, travels as the slot's tag. */
struct frame {
    uint64_t pixels[PIXEL_WORDS];
    uint64_t edits;
    uint64_t checksum;
};

static uint64_t checksum_of(const struct frame *frame, uint64_t number)
{
    uint64_t sum = number;
    for (size_t i = 0; i < PIXEL_WORDS; i++)
        sum = (sum << 5 | sum >> 59) * UINT64_C(0x100000001b3) + frame->pixels[i];
    return sum;
}

static void verify(const poold_slot *slot, uint64_t edits)
{
    const struct frame *frame = slot->data;
    if (slot->size == sizeof *frame && frame->edits == edits &&
        frame->checksum == checksum_of(frame, slot->tag))
        return;
    fprintf(stderr, "pipeline: frame %" PRIu64 " is damaged\n", slot->tag);
    exit(1);
}

static poold_channel *join(poold_client *client, const char *name, int role,
                           poold_channel_options options)
{
    poold_channel *channel;
    options.size = sizeof options;
    must(poold_channel_open_with(client, name, role, &options, &channel));
    return channel;
}

static void produce(poold_client *client, uint64_t frames)
{
    poold_pool *video;
    poold_channel *raw;
    must(poold_open(client, "video", &video));
    must(poold_channel_open(client, "raw", POOLD_SEND, &raw));

    for (uint64_t number = 1; number <= frames; number++) {
        poold_slot slot;
        must(poold_acquire(video, &slot, FOR_EVER)); /* site: acquire */
        struct frame *frame = slot.data;
        for (size_t i = 0; i < PIXEL_WORDS; i++)
            frame->pixels[i] = (i + number) * UINT64_C(0x0101010101010101);
        frame->edits = 0;
        frame->checksum = checksum_of(frame, number);
        slot.size = sizeof *frame;
        slot.tag = number;
        must(poold_send_slot(raw, &slot, FOR_EVER)); /* site: send */
    }
    printf("producer: sent %" PRIu64 " frames\n", frames);
}

static void invert(struct frame *frame, uint64_t number)
{
    for (size_t i = 0; i < LUMA_WORDS; i++)
        frame->pixels[i] = ~frame->pixels[i];
    frame->edits++;
    frame->checksum = checksum_of(frame, number);
}

/* To the readers, "no sender" could be a filter that is about to be restarted. So the end of the
 * stream is marked explicitly, by an empty slot. */
static void send_end(poold_client *client, poold_channel *edited)
{
    poold_slot end;
    must(poold_acquire_size(client, sizeof(struct frame), &end, FOR_EVER));
    must(poold_send(edited, end.handle, 0, FOR_EVER));
}

static void filter(poold_client *client, uint64_t hang_at)
{
    poold_channel *raw =
        join(client, "raw", POOLD_RECV, (poold_channel_options){.report_no_sender = 1});
    poold_channel *edited = join(client, "edited", POOLD_SEND, (poold_channel_options){0});
    poold_slot slot;
    int error;

    while (!(error = poold_recv(raw, &slot, FOR_EVER))) { /* site: receive */
        verify(&slot, 0);
        if (slot.tag == hang_at) {
            printf("filter: hanging with frame %" PRIu64 "\n", slot.tag);
            fflush(stdout);
            pause();
        }
        invert(slot.data, slot.tag);
        must(poold_send(edited, slot.handle, slot.size, FOR_EVER));
    }
    must(error == POOLD_E_NO_SENDER ? 0 : error);
    send_end(client, edited);
}

struct run {
    uint64_t first, last;
};

static void print_run(struct run run)
{
    if (run.first)
        printf(" %" PRIu64, run.first);
    if (run.last != run.first)
        printf("-%" PRIu64, run.last);
}

/* Lists the frames in the order of their arrival, as in "1-19 21-60". */
static void read_frames(poold_client *client, const char *who, poold_channel_options options,
                        useconds_t work_us)
{
    poold_channel *edited = join(client, "edited", POOLD_RECV, options);
    struct run run = {0, 0};
    uint64_t count = 0;

    printf("%s: ready\n", who);
    fflush(stdout);
    printf("%s: frames", who);
    for (bool is_over = false; !is_over;) {
        poold_slot slot;
        must(poold_recv(edited, &slot, FOR_EVER));
        is_over = slot.size == 0;
        if (!is_over) {
            usleep(work_us);
            verify(&slot, 1);
            if (!count++ || slot.tag != run.last + 1) {
                print_run(run);
                run.first = slot.tag;
            }
            run.last = slot.tag;
        }
        must(poold_release(client, slot.handle));
    }
    print_run(run);
    printf("\n%s: %" PRIu64 " intact, %" PRIu64 " dropped\n", who, count,
           poold_channel_dropped(edited));
}

static void record(poold_client *client, uint64_t unused)
{
    (void)unused;
    poold_channel_options every_frame = {.depth = 4, .when_full = POOLD_FULL_WAIT};
    read_frames(client, "recorder", every_frame, 0);
}

static void detect(poold_client *client, uint64_t unused)
{
    (void)unused;
    poold_channel_options latest = {
        .depth = 1, .when_full = POOLD_FULL_DROP_OLDEST, .read_only = 1};
    read_frames(client, "detector", latest, 20000);
}

static const struct stage {
    const char *name;
    void (*play)(poold_client *client, uint64_t number);
    int least_arguments, most_arguments;
} stages[] = {
    {"producer", produce, 1, 1},
    {"filter", filter, 0, 1},
    {"recorder", record, 0, 0},
    {"detector", detect, 0, 0},
};

static bool is_number(const char *text)
{
    return *text && !text[strspn(text, "0123456789")];
}

int main(int argc, char **argv)
{
    const char *number = argc > 2 ? argv[2] : "0";
    for (size_t i = 0; i < sizeof stages / sizeof *stages; i++) {
        const struct stage *stage = &stages[i];
        if (argc < 2 + stage->least_arguments || argc > 2 + stage->most_arguments ||
            strcmp(argv[1], stage->name) != 0 || !is_number(number))
            continue;
        poold_client *client;
        must(poold_connect(NULL, stage->name, &client));
        stage->play(client, strtoull(number, NULL, 10));
        poold_disconnect(client);
        return 0;
    }
    fprintf(stderr, "usage: pipeline recorder | detector | filter [HANG_AT] | producer FRAMES\n");
    return 2;
}
