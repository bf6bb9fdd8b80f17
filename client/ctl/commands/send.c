/* `send` and `call` read all of their input before they open the channel or take a slot. */
#include "client/ctl/messages/lookup.h"
#include "client/ctl/messages/outbox.h"
#include "client/ctl/output/field.h"
#include "client/ctl/requests/daemon.h"

#define TYPE_PARAMETER                                                                 \
    {                                                                                  \
        "--type", VALUE_TEXT, "TYPE", .help = "refuse a channel that has another type" \
    }

static int run_send(const struct invocation *call)
{
    DAEMON_CONNECTION client = NULL;
    SCOPED_MESSAGE message = {0};
    json_auto_t *channel = NULL;
    int status = daemon_connect(call->socket, 0, &client);
    struct outbox outbox = {call, client, NULL};
    if (status != STATUS_OK || (status = channel_look_up_one_way(call, client, &channel)) ||
        (status = outbox_compose(&outbox, &message)) ||
        (status = outbox_open(&outbox, 0, invocation_value(call, "--type")->text)))
        return status;
    bool is_unheard = outbox_is_unheard(&outbox, channel);
    if ((status = outbox_send(&outbox, &message)))
        return status;
    if (is_unheard)
        print_error("channel \"%s\" has no subscriber and no history, so nobody got the message",
                    field_text(channel, "name"));
    if (call->json) {
        json_auto_t *result = message_json(&message);
        print_json(stdout, result, JSON_INDENT(2), "\n");
    }
    return STATUS_OK;
}

const struct command send_command = {
    .name = "send",
    .summary = "Send a file to a channel",
    .details = "The bytes go in one slot, of the smallest size class that fits. The channel is\n"
               "created if there is none. A queue keeps the message for its next receiver.",
    .parameters = {{"CHANNEL", VALUE_TEXT, .required = true, .help = "a queue or a broadcast"},
                   MESSAGE_PARAMETERS,
                   TYPE_PARAMETER,
                   WAIT_PARAMETER,
                   TIMEOUT_PARAMETER},
    .examples = {{"send jobs job.json", "queue a file for a worker"},
                 {"send map --header v2 < map.bin", "from standard input, with a header"},
                 {"send events --empty --tag 7", "an event, with no slot"}},
    .run = run_send,
};

/* An open would create a mistyped name as a service, for good. */
static int check_is_service(const struct invocation *call, poold_client *client)
{
    json_auto_t *channel = NULL;
    const char *name = invocation_value(call, "CHANNEL")->text;
    int status = channel_look_up(call, client, &channel);
    if (status != STATUS_OK || field_is(channel, "mode", "service") ||
        (!channel && invocation_has(call, "--wait")))
        return status;
    if (channel)
        print_error("channel \"%s\" is a %s, not a service", name, field_text(channel, "mode"));
    else
        print_error("there is no service \"%s\"; --wait would wait for its server", name);
    return STATUS_FINDINGS;
}

static int print_reply(const struct invocation *call, struct stream *output,
                       const struct message *reply)
{
    if (call->json) {
        json_auto_t *result = message_json(reply);
        json_object_set_new(result, "data", hex_json(reply->bytes, reply->copied));
        print_json(stdout, result, JSON_INDENT(2), "\n");
        return STATUS_OK;
    }
    int error = stream_write(output, reply->bytes, reply->length);
    if (error)
        print_error("cannot write the reply: %s", strerror(error));
    return error ? STATUS_FINDINGS : STATUS_OK;
}

static int run_call(const struct invocation *call)
{
    struct stream output;
    if (!stream_open_output(&output, NULL))
        return STATUS_FINDINGS;
    DAEMON_CONNECTION client = NULL;
    SCOPED_MESSAGE message = {0};
    int status = daemon_connect(call->socket, 0, &client);
    struct outbox outbox = {call, client, NULL};
    if (status != STATUS_OK || (status = check_is_service(call, client)) ||
        (status = outbox_compose(&outbox, &message)) ||
        (status = outbox_open(&outbox, POOLD_SERVICE, invocation_value(call, "--type")->text)) ||
        (status = outbox_call(&outbox, &message)))
        return status;
    return print_reply(call, &output, &message);
}

const struct command call_command = {
    .name = "call",
    .summary = "Send a request to a service, and write its reply",
    .details = "It fails at once if there is no server, or if the server goes before it replies.",
    .parameters = {{"CHANNEL", VALUE_TEXT, .required = true, .help = "a service"},
                   MESSAGE_PARAMETERS,
                   TYPE_PARAMETER,
                   WAIT_PARAMETER,
                   TIMEOUT_PARAMETER},
    .examples = {{"call resize big.raw > small.raw", "ask a server, and save its answer"},
                 {"call status --empty --timeout 1s --json", "and see its tag and header"}},
    .run = run_call,
};
