/* `watch` is a lossy subscriber that holds no slot while it prints. It does not ask for timestamps,
 * which would cost the senders a reading of the clock. */
#include <inttypes.h>
#include <time.h>

#include "client/ctl/messages/inbox.h"
#include "client/ctl/messages/lookup.h"
#include "client/ctl/output/units.h"
#include "client/ctl/requests/daemon.h"

#define DEPTH 64
#define SENDERS_REMEMBERED 16
#define SENDER_TRUSTED_MS 1000 /* Its number may later pass to another client. */

static const poold_sender *sender_of(poold_client *client, uint32_t number)
{
    static struct known_sender {
        uint32_t number;
        int64_t until;
        poold_sender who;
    } senders[SENDERS_REMEMBERED];
    struct known_sender *known = &senders[number % SENDERS_REMEMBERED];
    if (known->number != number || clock_ms() >= known->until) {
        *known = (struct known_sender){.number = number, .until = clock_ms() + SENDER_TRUSTED_MS};
        if (poold_sender_info(client, number, &known->who) != 0)
            known->who = (poold_sender){0};
    }
    return &known->who;
}

/* Quotes plain text, and writes anything else in hex. */
static struct strbuf describe_bytes(const unsigned char *bytes, size_t length)
{
    size_t plain = 0;
    while (plain < length && ((bytes[plain] >= ' ' && bytes[plain] <= '~') || bytes[plain] == '\n'))
        plain++;
    return plain == length ? strbuf_of("\"%.*s\"", (int)length, (const char *)bytes)
                           : hex_of(bytes, length);
}

static struct strbuf time_of_day(int64_t unix_ms)
{
    struct tm local = {0};
    localtime_r(&(time_t){unix_ms / 1000}, &local);
    return strbuf_of("%02d:%02d:%02d.%03d", local.tm_hour, local.tm_min, local.tm_sec,
                     (int)(unix_ms % 1000));
}

static void print_as_text(const struct message *message, const poold_sender *sender)
{
    struct strbuf about =
        message->is_empty ? strbuf_of("empty") : units_count((int64_t)message->length, "byte");
    if (message->dropped)
        print_toned(stdout, TONE_WARNING, "(%s not shown)",
                    units_count((int64_t)message->dropped, "message").text);
    if (*sender->name)
        strbuf_add(&about, " ", "from %s (pid %d)", sender->name, sender->pid);
    strbuf_add(&about, "  ", "tag %" PRIu64, message->tag);
    if (message->header_size)
        strbuf_add(&about, "  ", "header %s",
                   describe_bytes(message->header, message->header_size).text);
    if (message->copied)
        strbuf_add(&about, "  ", "data %s%s", describe_bytes(message->bytes, message->copied).text,
                   message->copied < message->length ? "..." : "");
    print_line(stdout, "%s  #%" PRIu64 "  %s", time_of_day(units_unix_ms()).text, message->sequence,
               about.text);
}

static void print_as_json(const struct message *message, const poold_sender *sender)
{
    json_auto_t *line = message_json(message);
    json_object_set_new(line, "data", hex_json(message->bytes, message->copied));
    json_object_set_new(line, "time_ms", json_integer(units_unix_ms()));
    if (sender->client_id)
        json_object_set_new(line, "sender",
                            json_pack("{s:s, s:I, s:i}", "client", sender->name, "client_id",
                                      (json_int_t)sender->client_id, "pid", sender->pid));
    print_json(stdout, line, JSON_COMPACT, "\n");
}

static int run(const struct invocation *call)
{
    int64_t bytes = invocation_value(call, "--bytes")->number;
    if (bytes > HEX_BYTES_MAX) {
        print_error("--bytes may be at most %d; \"poolctl record\" saves whole messages",
                    HEX_BYTES_MAX);
        return STATUS_USAGE;
    }
    DAEMON_CONNECTION client = NULL;
    json_auto_t *channel = NULL;
    int status = daemon_connect(call->socket, 0, &client);
    if (status != STATUS_OK || (status = channel_look_up_one_way(call, client, &channel)))
        return status;
    struct inbox inbox = {.call = call,
                          .client = client,
                          .count = inbox_limit(call, "--count"),
                          .duration_ms = inbox_limit(call, "--for"),
                          .timeout_ms = INBOX_UNLIMITED,
                          .bytes = (size_t)bytes,
                          .buffered = stdout};
    SCOPED_MESSAGE message = {0};
    status = inbox_subscribe(
        &inbox, channel,
        (poold_channel_options){.depth = DEPTH, .when_full = POOLD_FULL_DROP_OLDEST});
    while (!ferror(stdout) && inbox_next(&inbox, &message, &status))
        (call->json ? print_as_json : print_as_text)(&message, sender_of(client, message.sender));
    return status;
}

const struct command watch_command = {
    .name = "watch",
    .summary = "Show a broadcast's messages as they pass",
    .details = "It never holds up a sender: what it cannot keep up with is skipped, and counted.\n"
               "It goes on until Ctrl-C. With --json each message is one line.",
    .parameters = {{"CHANNEL", VALUE_TEXT, .required = true, .help = "a broadcast"},
                   {"--count", VALUE_COUNT, "N", .help = "end after this many"},
                   {"--for", VALUE_DURATION, "DURATION", .help = "end after this long"},
                   {"--bytes", VALUE_COUNT, "N", .preset = "16",
                    .help = "show this much of each payload; default 16, at most 512"},
                   {"--create", VALUE_FLAG,
                    .help = "make a missing or undecided channel a broadcast"}},
    .examples = {{"watch /robot1/camera", "is anything being sent, and by whom?"},
                 {"watch log --bytes 200 --count 10", "the next ten, with more of their text"}},
    .run = run,
};
