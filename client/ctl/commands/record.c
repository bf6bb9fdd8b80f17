/* `record` saves a channel's messages with their times of sending. It creates its file only once it
 * has the channel open. */
#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

#include "client/ctl/messages/inbox.h"
#include "client/ctl/messages/lookup.h"
#include "client/ctl/messages/recording.h"
#include "client/ctl/output/units.h"
#include "client/ctl/requests/daemon.h"

static int open_channel(struct inbox *inbox, struct recording_origin *origin)
{
    const struct invocation *call = inbox->call;
    json_auto_t *channel = NULL;
    int status = channel_look_up_one_way(call, inbox->client, &channel);
    if (status != STATUS_OK)
        return status;
    snprintf(origin->type, sizeof origin->type, "%s", field_text(channel, "type"));
    poold_channel_options options = {.timestamps = 1};
    bool takes = invocation_has(call, "--take") && field_is(channel, "mode", "queue");
    origin->mode = takes ? POOLD_QUEUE : POOLD_BROADCAST;
    if (takes) /* Any limits that it gave would become the whole queue's. */
        return inbox_open(inbox, options);
    options.depth = (size_t)invocation_value(call, "--depth")->number;
    options.when_full =
        invocation_has(call, "--lossless") ? POOLD_FULL_WAIT : POOLD_FULL_DROP_OLDEST;
    return inbox_subscribe(inbox, channel, options);
}

/* A failure of the channel still leaves a whole file. */
static int write_messages(struct inbox *inbox, FILE *out, int64_t start)
{
    SCOPED_MESSAGE message = {0};
    int status = STATUS_OK;
    int64_t time_ns = 0;
    while (!ferror(out) && inbox_next(inbox, &message, &status)) {
        int64_t sent = (message.sent_ns ? message.sent_ns : clock_ns(CLOCK_MONOTONIC)) - start;
        time_ns = MAX(time_ns, sent);
        recording_write_message(out, &message, time_ns);
    }
    if (!ferror(out))
        recording_write_end(out, inbox->received,
                            inbox->received == inbox->count ? 0 : inbox_take_dropped(inbox),
                            time_ns);
    return status;
}

static void print_outcome(const struct inbox *inbox, FILE *to)
{
    if (inbox->call->json) {
        json_auto_t *result =
            allocated(json_pack("{s:I, s:I}", "messages", (json_int_t)inbox->received, "dropped",
                                (json_int_t)inbox->dropped));
        print_json(to, result, JSON_INDENT(2), "\n");
    } else {
        print_line(to, "Recorded %s.", units_count(inbox->received, "message").text);
    }
    if (inbox->dropped)
        print_error("the recording lacks %s; a greater --depth or --lossless would keep more",
                    units_count((int64_t)inbox->dropped, "dropped message").text);
}

static int record_to(struct inbox *inbox, const struct recording_origin *origin, const char *path,
                     int64_t start)
{
    FILE *out = inbox->buffered = path ? fopen(path, "we") : stdout;
    if (!out) {
        print_error("cannot open %s: %s", path, strerror(errno));
        return STATUS_FINDINGS;
    }
    recording_write_start(out, origin);
    int status = fflush(out) == 0 ? write_messages(inbox, out, start) : STATUS_FINDINGS;
    int error = ferror(out) || fflush(out) != 0 ? errno : 0;
    if (path && fclose(out) != 0 && !error)
        error = errno;
    if (error) {
        print_error("cannot write %s: %s", path ? path : "standard output", strerror(error));
        clearerr(stdout);
        return STATUS_FINDINGS;
    }
    print_outcome(inbox, path ? stdout : stderr);
    return status == STATUS_OK && inbox->dropped ? STATUS_FINDINGS : status;
}

static int run(const struct invocation *call)
{
    const char *path = invocation_value(call, "FILE")->text;
    bool to_stdout = strcmp(path, "-") == 0;
    if (to_stdout && isatty(STDOUT_FILENO)) {
        print_error("a recording is not for a terminal; \"poolctl watch\" shows messages");
        return STATUS_USAGE;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    DAEMON_CONNECTION client = NULL;
    int status = daemon_connect(call->socket, 0, &client);
    struct recording_origin origin = {0};
    struct inbox inbox = {.call = call,
                          .client = client,
                          .count = inbox_limit(call, "--count"),
                          .duration_ms = inbox_limit(call, "--for"),
                          .timeout_ms = INBOX_UNLIMITED,
                          .bytes = SIZE_MAX};
    int64_t start = clock_ns(CLOCK_MONOTONIC); /* Messages can come as soon as it is open. */
    if (status != STATUS_OK || (status = open_channel(&inbox, &origin)))
        return status;
    return record_to(&inbox, &origin, to_stdout ? NULL : path, start);
}

const struct command record_command = {
    .name = "record",
    .summary = "Save a channel's messages to a file, with their timing",
    .details =
        "It goes on until Ctrl-C. By default it never holds up a sender: if it falls behind,\n"
        "messages are dropped, the file notes that, and it exits 1.",
    .parameters = {{"CHANNEL", VALUE_TEXT, .required = true,
                    .help = "a broadcast, or with --take a queue"},
                   {"FILE", VALUE_TEXT, .required = true,
                    .help = "it is replaced; - is standard output"},
                   {"--count", VALUE_COUNT, "N", .help = "end after this many"},
                   {"--for", VALUE_DURATION, "DURATION", .help = "end after this long"},
                   {"--depth", VALUE_COUNT, "N", .preset = "256", .excludes = "--take",
                    .help = "how far it may fall behind; default 256"},
                   {"--lossless", VALUE_FLAG, .excludes = "--take",
                    .help = "make senders wait instead of dropping"},
                   {"--take", VALUE_FLAG, .help = "take a queue's messages from its receivers"},
                   {"--create", VALUE_FLAG, .excludes = "--take",
                    .help = "make a missing or undecided channel a broadcast"}},
    .examples = {{"record /robot1/camera run.rec", "save it for \"poolctl replay\""},
                 {"record imu imu.rec --for 10s --lossless", "ten seconds, with nothing missing"}},
    .run = run,
};
