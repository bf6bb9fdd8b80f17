/* `recv` is an ordinary receiver. What it takes from a queue is gone from there, so it opens its
 * output first, and takes the next message only once the last is written. */
#include <signal.h>

#include "client/ctl/messages/inbox.h"
#include "client/ctl/messages/lookup.h"
#include "client/ctl/output/units.h"
#include "client/ctl/requests/daemon.h"

static int write_message(const struct invocation *call, const struct message *message)
{
    if (message->dropped)
        print_error("missed %s", units_count((int64_t)message->dropped, "dropped message").text);
    if (call->json) {
        json_auto_t *line = message_json(message);
        json_object_set_new(line, "data", hex_json(message->bytes, message->copied));
        print_json(stdout, line, JSON_COMPACT, "\n");
        return fflush(stdout) == 0 ? STATUS_OK : STATUS_FINDINGS;
    }
    struct stream output;
    if (!stream_open_output(&output, NULL))
        return STATUS_FINDINGS;
    int error = stream_write(&output, message->bytes, message->length);
    if (error)
        print_error("cannot write the message that was received: %s", strerror(error));
    return error ? STATUS_FINDINGS : STATUS_OK;
}

static int write_latest(const struct invocation *call, poold_client *client)
{
    const char *name = invocation_value(call, "CHANNEL")->text;
    SCOPED_MESSAGE message = {0};
    poold_message latest;
    int error = poold_latest(client, name, &latest);
    /* This timeout means that nothing has been sent: the daemon has just answered the look-up. */
    int status = daemon_report_error(error);
    if (error)
        return error == POOLD_E_TIMEOUT ? STATUS_FINDINGS : status;
    status = message_take(&message, client, &latest, SIZE_MAX);
    return status == STATUS_OK ? write_message(call, &message) : status;
}

static int write_arrivals(const struct invocation *call, poold_client *client)
{
    bool follows = invocation_has(call, "--follow");
    struct inbox inbox = {.call = call,
                          .client = client,
                          .count =
                              follows ? INBOX_UNLIMITED : invocation_value(call, "--count")->number,
                          .duration_ms = INBOX_UNLIMITED,
                          .timeout_ms = inbox_limit(call, "--timeout"),
                          .bytes = SIZE_MAX};
    SCOPED_MESSAGE message = {0};
    int status =
        inbox_open(&inbox, (poold_channel_options){.type = invocation_value(call, "--type")->text});
    while (inbox_next(&inbox, &message, &status))
        status = write_message(call, &message);
    if (status != STATUS_OK || follows || inbox.received == inbox.count)
        return status;
    print_error("interrupted after %s", units_count(inbox.received, "message").text);
    return STATUS_FINDINGS;
}

static int run(const struct invocation *call)
{
    struct stream output;
    if (!stream_open_output(&output, NULL))
        return STATUS_FINDINGS;
    signal(SIGPIPE, SIG_IGN); /* A message that is lost must be reported. */
    DAEMON_CONNECTION client = NULL;
    json_auto_t *channel = NULL;
    int status = daemon_connect(call->socket, 0, &client);
    if (status != STATUS_OK || (status = channel_look_up_one_way(call, client, &channel)))
        return status;
    return invocation_has(call, "--latest") ? write_latest(call, client)
                                            : write_arrivals(call, client);
}

const struct command recv_command = {
    .name = "recv",
    .summary = "Receive from a channel, and write the bytes",
    .details = "It takes a queue's messages, or subscribes to a broadcast. The channel is created\n"
               "if there is none. With --json each message is one line, with its tag and header.",
    .parameters = {{"CHANNEL", VALUE_TEXT, .required = true, .help = "a queue or a broadcast"},
                   {"--count", VALUE_COUNT, "N", .preset = "1", .excludes = "--latest",
                    .help = "receive this many; default 1"},
                   {"--follow", VALUE_FLAG, .excludes = "--count", .help = "go on until Ctrl-C"},
                   {"--timeout", VALUE_TIMEOUT, "DURATION", .excludes = "--latest",
                    .help = "fail if a message takes longer to come; default never"},
                   {"--type", VALUE_TEXT, "TYPE", .excludes = "--latest",
                    .help = "refuse a channel that has another type"},
                   {"--latest", VALUE_FLAG, .excludes = "--follow",
                    .help = "read the newest message of its history, which stays there"}},
    .examples = {{"recv jobs > job.json", "wait for one message"},
                 {"recv map --latest > map.bin", "the current value"},
                 {"recv events --follow --json", "every message, a line each"}},
    .run = run,
};
