#include "client/ctl/messages/outbox.h"

#include <limits.h>
#include <sys/param.h>

#include "client/ctl/messages/heartbeat.h"
#include "client/ctl/output/units.h"
#include "client/ctl/requests/daemon.h"

/* The daemon may make a size class of up to this. Larger ones must exist already. */
#define AUTOMATIC_CLASS_MAX ((size_t)1 << 30)

static int read_payload(poold_client *client, const struct stream *input, struct message *message)
{
    size_t most = AUTOMATIC_CLASS_MAX;
    if (!message_read(message, input, most + 1))
        return STATUS_FINDINGS;
    if (message->length <= most)
        return STATUS_OK;
    json_auto_t *stats = NULL;
    int status = daemon_ask_about(client, "stats", NULL, &stats);
    if (status != STATUS_OK)
        return status;
    field_for_each(pool, stats, "pools")
        most = MAX(most, (size_t)field_int(pool, "slot_size"));
    if (!message_read(message, input, most + 1))
        return STATUS_FINDINGS;
    if (message->length <= most)
        return STATUS_OK;
    print_error("%s has over %s, and no slot is that large", input->name,
                units_size((int64_t)most).text);
    return STATUS_FINDINGS;
}

int outbox_compose(const struct outbox *outbox, struct message *message)
{
    const struct invocation *call = outbox->call;
    const char *header = invocation_value(call, "--header")->text;
    message->header_size = header ? strlen(header) : 0;
    if (message->header_size > POOLD_MAX_HEADER) {
        print_error("--header has %zu bytes, and may have %d", message->header_size,
                    POOLD_MAX_HEADER);
        return STATUS_USAGE;
    }
    if (header)
        memcpy(message->header, header, message->header_size);
    message->tag = invocation_value(call, "--tag")->handle;
    message->is_empty = invocation_has(call, "--empty");
    if (message->is_empty)
        return STATUS_OK;
    struct stream input;
    if (!stream_open_input(&input, invocation_value(call, "FILE")->text))
        return STATUS_FINDINGS;
    int status = read_payload(outbox->client, &input, message);
    stream_close(&input);
    return status;
}

static int timeout_of(const struct outbox *outbox)
{
    int64_t timeout_ms = invocation_value(outbox->call, "--timeout")->number;
    return timeout_ms > INT_MAX ? -1 : (int)timeout_ms;
}

/* The end of the user's own timeout does not mean that the daemon is gone. */
static int report_wait(const struct outbox *outbox, int error, const char *missing)
{
    if (error != POOLD_E_TIMEOUT || timeout_of(outbox) < 0)
        return heartbeat_report_error(error);
    print_error("channel \"%s\" had no %s within %s",
                invocation_value(outbox->call, "CHANNEL")->text, missing,
                units_age(timeout_of(outbox)).text);
    return STATUS_FINDINGS;
}

int outbox_open(struct outbox *outbox, int mode, const char *type)
{
    poold_channel_options options = {.size = sizeof options, .mode = mode, .type = type};
    poold_on_wait(outbox->client, heartbeat_is_lost, outbox->client);
    int error =
        poold_channel_open_with(outbox->client, invocation_value(outbox->call, "CHANNEL")->text,
                                POOLD_SEND, &options, &outbox->channel);
    if (error || !invocation_has(outbox->call, "--wait"))
        return daemon_report_error(error);
    return report_wait(outbox, poold_channel_wait_for_peer(outbox->channel, timeout_of(outbox)),
                       mode == POOLD_SERVICE ? "server" : "receiver");
}

static int fill(const struct outbox *outbox, const struct message *message, poold_message *out)
{
    *out = (poold_message){.header_size = message->header_size};
    memcpy(out->header, message->header, message->header_size);
    if (!message->is_empty) {
        int error = poold_acquire_size(outbox->client, MAX(message->length, 1), &out->slot,
                                       timeout_of(outbox));
        if (error)
            return heartbeat_report_error(error);
        if (message->length)
            memcpy(out->slot.data, message->bytes, message->length);
    }
    out->slot.size = message->length;
    out->slot.tag = message->tag;
    return STATUS_OK;
}

static int give_up(const struct outbox *outbox, const poold_message *unsent, int error,
                   const char *missing)
{
    int status = report_wait(outbox, error, missing);
    if (unsent->slot.handle && error != POOLD_E_REVOKED && error != POOLD_E_DISCONNECTED)
        poold_release(outbox->client, unsent->slot.handle);
    return status;
}

int outbox_send(const struct outbox *outbox, const struct message *message)
{
    poold_message out;
    int status = fill(outbox, message, &out);
    if (status != STATUS_OK)
        return status;
    int error = poold_send_message(outbox->channel, &out, timeout_of(outbox));
    return error ? give_up(outbox, &out, error, "room") : STATUS_OK;
}

int outbox_call(const struct outbox *outbox, struct message *message)
{
    poold_message request, reply;
    int status = fill(outbox, message, &request);
    if (status != STATUS_OK)
        return status;
    int error = poold_call(outbox->channel, &request, &reply, timeout_of(outbox));
    if (error)
        return give_up(outbox, &request, error, "reply");
    return message_take(message, outbox->client, &reply, SIZE_MAX);
}

bool outbox_is_unheard(const struct outbox *outbox, const json_t *channel)
{
    poold_peers peers;
    return field_is(channel, "mode", "broadcast") && field_int(channel, "history") == 0 &&
           poold_channel_peers(outbox->channel, &peers) == 0 && peers.receivers == 0;
}
