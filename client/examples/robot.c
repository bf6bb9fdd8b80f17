/* A robot of four processes, which may be started in any order, and killed at any time.
 *
 *   camera --(broadcast /robot/camera)--> locator --(latest value /robot/pose)
 *                                                           |
 *   driver <--(service /robot/plan)--> planner <------------+
 *
 * The camera sees a beacon move. The locator finds it in the newest picture, and the planner tells
 * the driver which step would bring it to a goal. They need no config:
 *
 *   build/poold &
 *   for part in driver planner locator camera; do build/examples/robot $part & done
 *   build/poolctl watch /robot/camera
 *
 * Kill the camera and the locator, and the planner still has the last pose. Kill the planner, and
 * the driver knows at once. SIGINT or SIGTERM ends a part cleanly. */
#include "client/examples/example.h"

#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WIDTH 320
#define HEIGHT 240
#define FRAME_MS 33
#define FOR_EVER (-1)

/* This is a picture's header. The slot has only its pixels. */
struct format {
    uint32_t width, height;
};

struct pose {
    uint64_t frame;
    int32_t x, y;
};

/* The driver sets the goal, and the planner fills in the rest of the same slot. */
struct plan {
    int32_t goal_x, goal_y;
    struct pose from;
    int32_t step_x, step_y;
};

/* Both ends state a channel in the same words, so it does not matter which comes first. */
static const poold_channel_options pictures = {.mode = POOLD_BROADCAST, .type = "robot/Picture"};
static const poold_channel_options poses = {.history = 1, .type = "robot/Pose"};
static const poold_channel_options plans = {
    .mode = POOLD_SERVICE, .depth = 4, .type = "robot/Plan"};

static volatile sig_atomic_t is_stopping;

static void note_stop(int signal)
{
    (void)signal;
    is_stopping = 1;
}

static int ends_wait(void *unused)
{
    (void)unused;
    return is_stopping;
}

/* Returns false if a signal has ended the wait. */
static bool waited(int error)
{
    must(error == POOLD_E_INTERRUPTED ? 0 : error);
    return !error;
}

static poold_channel *join(poold_client *client, const char *name, int role,
                           poold_channel_options options)
{
    poold_channel *channel;
    options.size = sizeof options;
    must(poold_channel_open_with(client, name, role, &options, &channel));
    return channel;
}

static poold_pool *pool_of(poold_client *client, const char *name, size_t slot_size)
{
    poold_pool_definition definition = {
        .size = sizeof definition, .slot_size = slot_size, .slots = 8, .max_slots = 8};
    poold_pool *pool;
    must(poold_open_or_create(client, name, &definition, &pool));
    return pool;
}

/* The clock numbers the frames, so a new camera goes on where the last one would be. */
static uint64_t present_frame(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return ((uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000) / FRAME_MS;
}

static void camera(poold_client *client)
{
    poold_pool *pool = pool_of(client, "robot-pictures", (size_t)WIDTH * HEIGHT);
    poold_channel *out = join(client, "/robot/camera", POOLD_SEND, pictures);
    poold_message picture = {.header_size = sizeof(struct format)};
    memcpy(picture.header, &(struct format){WIDTH, HEIGHT}, sizeof(struct format));

    while (!is_stopping && waited(poold_acquire(pool, &picture.slot, FOR_EVER))) {
        uint64_t frame = picture.slot.tag = present_frame();
        unsigned char *pixels = memset(picture.slot.data, 0, picture.slot.size);
        pixels[frame % HEIGHT * WIDTH + frame % WIDTH] = 255;
        if (!waited(poold_send_message(out, &picture, FOR_EVER)))
            must(poold_release(client, picture.slot.handle));
        usleep(FRAME_MS * 1000);
    }
    poold_message end = {0}; /* An empty message marks the end of the stream. */
    must(poold_send_message(out, &end, 0));
}

static struct pose find_beacon(const poold_message *picture)
{
    struct format format = {0};
    if (picture->header_size == sizeof format)
        memcpy(&format, picture->header, sizeof format);
    const unsigned char *pixels = picture->slot.data;
    const unsigned char *beacon = memchr(pixels, 255, picture->slot.size);
    if (!beacon || !format.width || (size_t)format.width * format.height != picture->slot.size)
        return (struct pose){0};
    return (struct pose){picture->slot.tag, (int32_t)((beacon - pixels) % format.width),
                         (int32_t)((beacon - pixels) / format.width)};
}

static void publish(poold_client *client, poold_pool *pool, poold_channel *out, struct pose pose)
{
    poold_slot slot;
    if (!pose.frame || !waited(poold_acquire(pool, &slot, FOR_EVER)))
        return;
    memcpy(slot.data, &pose, sizeof pose);
    if (!waited(poold_send(out, slot.handle, sizeof pose, FOR_EVER)))
        must(poold_release(client, slot.handle));
}

/* It takes only the newest picture, so the camera never waits for it, even while it is stopped. */
static void locator(poold_client *client)
{
    poold_channel_options newest = pictures;
    newest.depth = newest.max_held = 1;
    newest.when_full = POOLD_FULL_DROP_OLDEST;
    newest.read_only = 1;
    poold_pool *pool = pool_of(client, "robot-poses", sizeof(struct pose));
    poold_channel *in = join(client, "/robot/camera", POOLD_RECV, newest);
    poold_channel *out = join(client, "/robot/pose", POOLD_SEND, poses);
    poold_peers before, now;
    must(poold_channel_peers(in, &before));

    for (; !is_stopping; before = now) {
        poold_message picture;
        int error = poold_recv_message(in, &picture, 3 * FRAME_MS);
        must(poold_channel_peers(in, &now));
        if (now.senders_died != before.senders_died)
            puts("locator: the camera has died");
        if (error == POOLD_E_TIMEOUT || !waited(error))
            continue;
        if (!picture.slot.handle) {
            puts("locator: the camera has finished");
            continue;
        }
        struct pose pose = find_beacon(&picture);
        must(poold_release(client, picture.slot.handle));
        publish(client, pool, out, pose);
    }
}

/* Leaves *pose as it is if none has ever been published. */
static void read_pose(poold_client *client, struct pose *pose)
{
    poold_message latest;
    int error = poold_latest(client, "/robot/pose", &latest);
    if (error == POOLD_E_NOT_FOUND || error == POOLD_E_TIMEOUT)
        return;
    must(error);
    if (latest.slot.size == sizeof *pose)
        memcpy(pose, latest.slot.data, sizeof *pose);
    if (latest.slot.handle)
        must(poold_release(client, latest.slot.handle));
}

static void planner(poold_client *client)
{
    poold_channel *service = join(client, "/robot/plan", POOLD_RECV, plans);
    poold_message request;
    while (!is_stopping && waited(poold_recv_message(service, &request, FOR_EVER))) {
        struct plan *plan = request.slot.data;
        if (request.slot.size == sizeof *plan) {
            read_pose(client, &plan->from);
            plan->step_x = plan->goal_x - plan->from.x;
            plan->step_y = plan->goal_y - plan->from.y;
        }
        must(poold_reply(service, &request));
    }
}

/* Prints the line unless it was the last one too. */
static void tell(const char *line)
{
    static char last[128];
    if (strcmp(line, last) != 0)
        printf("driver: %s\n", line);
    snprintf(last, sizeof last, "%s", line);
}

static void tell_plan(const struct plan *plan)
{
    char line[128];
    snprintf(line, sizeof line, "frame %" PRIu64 " at %d,%d, step %d,%d", plan->from.frame,
             plan->from.x, plan->from.y, plan->step_x, plan->step_y);
    tell(plan->from.frame ? line : "no pose yet");
}

static void driver(poold_client *client)
{
    poold_pool *pool = pool_of(client, "robot-plans", sizeof(struct plan));
    poold_channel *service = join(client, "/robot/plan", POOLD_SEND, plans);
    poold_message request = {0}, reply;

    while (!is_stopping && waited(poold_acquire(pool, &request.slot, FOR_EVER))) {
        *(struct plan *)request.slot.data =
            (struct plan){.goal_x = WIDTH / 2, .goal_y = HEIGHT / 2};
        int error = poold_call(service, &request, &reply, FOR_EVER);
        if (error == POOLD_E_NO_SERVER) {
            tell("no planner");
        } else if (waited(error)) {
            tell_plan(reply.slot.data);
            must(poold_release(client, reply.slot.handle));
        }
        if (request.slot.handle) /* It was not sent. */
            must(poold_release(client, request.slot.handle));
        usleep(FRAME_MS * 1000);
    }
}

static const struct part {
    const char *name;
    void (*play)(poold_client *client);
} parts[] = {{"camera", camera}, {"locator", locator}, {"planner", planner}, {"driver", driver}};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 2 && i < sizeof parts / sizeof *parts; i++) {
        if (strcmp(argv[1], parts[i].name) != 0)
            continue;
        poold_connect_options options = {
            .size = sizeof options, .name = parts[i].name, .wait_ms = 5000};
        poold_client *client;
        setlinebuf(stdout);
        must(poold_connect_with(&options, &client));
        must(poold_on_wait(client, ends_wait, NULL));
        signal(SIGINT, note_stop);
        signal(SIGTERM, note_stop);
        printf("%s: started\n", parts[i].name);
        parts[i].play(client);
        poold_disconnect(client);
        return 0;
    }
    fprintf(stderr, "usage: robot camera | locator | planner | driver\n");
    return 2;
}
