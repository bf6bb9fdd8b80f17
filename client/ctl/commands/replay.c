/* `replay` sends each message of a recording when it is due, counting from the first, so lateness
 * does not add up. It reads one message ahead, and holds no slot while it waits. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "client/ctl/messages/lookup.h"
#include "client/ctl/messages/outbox.h"
#include "client/ctl/messages/recording.h"
#include "client/ctl/output/units.h"
#include "client/ctl/requests/daemon.h"

#define NS_PER_SECOND INT64_C(1000000000)
#define DELAY_MAX_NS 4e18

struct replay {
    struct recording_reader reader;
    struct outbox outbox;
    json_t *channel;
    double speed;
    int64_t sent, unheard, most_late_ns;
};

static bool parse_speed(const char *text, double *speed)
{
    char *end = NULL;
    *speed = strcmp(text, "max") == 0 ? INFINITY : strtod(text, &end);
    if (*speed > 0 && (!end || !*end))
        return true;
    print_error("bad --speed \"%s\": expected a factor such as 2 or 0.5, or max", text);
    return false;
}

/* A channel that exists keeps its mode, and gains no type. */
static int open_channel(struct replay *replay)
{
    struct outbox *outbox = &replay->outbox;
    const struct recording_origin *origin = &replay->reader.origin;
    int status = channel_look_up_one_way(outbox->call, outbox->client, &replay->channel);
    bool is_new = !replay->channel;
    bool states_type = *origin->type && (is_new || field_has(replay->channel, "type"));
    if (status == STATUS_OK)
        status = outbox_open(outbox, is_new ? origin->mode : 0, states_type ? origin->type : NULL);
    if (status == STATUS_OK && is_new)
        status = channel_look_up(outbox->call, outbox->client, &replay->channel);
    return status;
}

static void sleep_until(int64_t ns)
{
    struct timespec due = {ns / NS_PER_SECOND, ns % NS_PER_SECOND};
    while (clock_ns(CLOCK_MONOTONIC) < ns &&
           clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == EINTR)
        continue;
}

static int send_messages(struct replay *replay)
{
    struct recording_reader *reader = &replay->reader;
    SCOPED_MESSAGE message = {0};
    int64_t first_ns = 0, start = 0;
    while (recording_read_message(reader, &message)) {
        double delay = (double)(reader->time_ns - first_ns) / replay->speed;
        int64_t due = start + (int64_t)MIN(delay, DELAY_MAX_NS);
        if (replay->sent)
            sleep_until(due);
        replay->unheard += outbox_is_unheard(&replay->outbox, replay->channel);
        int status = outbox_send(&replay->outbox, &message);
        if (status != STATUS_OK)
            return status;
        int64_t now = clock_ns(CLOCK_MONOTONIC);
        if (replay->sent++ ==
            0) { /* The first also opens its pool, which must not shorten a gap. */
            first_ns = reader->time_ns;
            start = now;
        } else if (!isinf(replay->speed)) {
            replay->most_late_ns = MAX(replay->most_late_ns, now - due);
        }
    }
    return reader->is_whole ? STATUS_OK : STATUS_FINDINGS;
}

static void print_outcome(const struct replay *replay)
{
    int64_t dropped = (int64_t)replay->reader.dropped, late_ms = replay->most_late_ns / 1000000;
    struct strbuf sent = units_count(replay->sent, "message");
    if (replay->outbox.call->json) {
        json_auto_t *result =
            allocated(json_pack("{s:I, s:I, s:I}", "messages", (json_int_t)replay->sent, "dropped",
                                (json_int_t)dropped, "late_ms", (json_int_t)late_ms));
        print_json(stdout, result, JSON_INDENT(2), "\n");
    } else if (late_ms) {
        print_line(stdout, "Replayed %s, up to %s late.", sent.text, units_age(late_ms).text);
    } else {
        print_line(stdout, "Replayed %s.", sent.text);
    }
    if (dropped)
        print_error("the recording lacks %s", units_count(dropped, "dropped message").text);
    if (replay->unheard)
        print_error("%s found no subscriber; --wait would wait for one",
                    units_count(replay->unheard, "message").text);
}

static int replay_file(struct replay *replay)
{
    DAEMON_CONNECTION client = NULL;
    if (!recording_read_start(&replay->reader))
        return STATUS_FINDINGS;
    int status = daemon_connect(replay->outbox.call->socket, 0, &client);
    replay->outbox.client = client;
    if (status != STATUS_OK || (status = open_channel(replay)))
        return status;
    status = send_messages(replay);
    print_outcome(replay);
    return status;
}

static int run(const struct invocation *call)
{
    struct replay replay = {.outbox.call = call};
    if (!parse_speed(invocation_value(call, "--speed")->text, &replay.speed))
        return STATUS_USAGE;
    if (!stream_open_input(&replay.reader.input, invocation_value(call, "FILE")->text))
        return STATUS_FINDINGS;
    int status = replay_file(&replay);
    json_decref(replay.channel);
    stream_close(&replay.reader.input);
    return status;
}

const struct command replay_command = {
    .name = "replay",
    .summary = "Send a recording to a channel, with its timing",
    .details =
        "A channel that does not exist is created like the one that was recorded. Of a file\n"
        "that is cut short or damaged, it sends the whole messages before that, and exits 1.",
    .parameters = {{"CHANNEL", VALUE_TEXT, .required = true, .help = "a queue or a broadcast"},
                   {"FILE", VALUE_TEXT, .required = true,
                    .help = "from \"poolctl record\"; - is standard input"},
                   {"--speed", VALUE_TEXT, "FACTOR", .preset = "1",
                    .help = "2 is twice as fast, and max has no pauses; default 1"},
                   WAIT_PARAMETER,
                   TIMEOUT_PARAMETER},
    .examples = {{"replay /robot1/camera run.rec", "stand in for the camera"},
                 {"replay imu imu.rec --wait --speed max", "feed a test, once it listens"}},
    .run = run,
};
