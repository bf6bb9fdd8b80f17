/* Serves `channel_open`, `channel_close`, `send` and `recv`. */
#include <stdio.h>

#include "daemon/config/name.h"
#include "daemon/engine/channel_lifecycle.h"
#include "daemon/engine/handoff.h"
#include "daemon/engine/transfer.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/model/access.h"

#define NOT_GIVEN (-1)

/* Returns the position of the key's word among `words`, which end with NULL, or NOT_GIVEN. */
static int get_choice(struct reader args, const char *key, const char *const *words,
                      const char *all)
{
    const msgpack_object *given = get_object(args, key);
    for (int i = 0; given && words[i]; i++)
        if (object_is_text(given, words[i]))
            return i;
    if (given && !args.failure->code)
        fail(args.failure, E_INVALID, "\"%s\" must be %s", key, all);
    return NOT_GIVEN;
}

struct opening {
    char name[NAME_ARGUMENT_SIZE];
    int role; /* each is NOT_GIVEN, or the position of its word */
    int mode;
    int when_full;
    uint32_t depth; /* 0: not given */
    bool ephemeral;
    bool wants_no_sender;
    bool wants_memory;
    uint64_t receipt;
};

static int read_opening(struct call *call, struct opening *how)
{
    struct reader args = call->args;
    struct cause cause;
    get_required(args, "channel");
    get_required(args, "role");
    get_text(args, "channel", how->name, sizeof how->name);
    how->role = get_choice(args, "role", (const char *[]){"recv", "send", NULL}, "send or recv");
    how->mode = get_choice(args, "mode", (const char *[]){"queue", "broadcast", NULL},
                           "queue or broadcast");
    how->when_full = get_choice(args, "when_full", when_full_names, "wait, fail or drop_oldest");
    how->depth = (uint32_t)get_uint(args, "depth", 1, LIMIT_CHANNEL_DEPTH, 0);
    how->ephemeral = get_bool(args, "ephemeral");
    how->wants_no_sender = get_bool(args, "report_no_sender");
    how->wants_memory =
        get_uint(args, "direct", 0, UINT32_MAX, 0) == LAYOUT_VERSION && call->client->sites.journal;
    how->receipt = get_uint(args, "receipt", 0, UINT64_MAX, 0);
    if (!call->failure->code && !name_check(how->name, &cause))
        fail(call->failure, E_INVALID, "%s", cause.text);
    return call->failure->code;
}

static void put_endpoint(struct writer *result, const struct endpoint *endpoint, bool with_memory)
{
    const struct channel_view *view = &endpoint->channel->view;
    put_uint(result, "endpoint", endpoint->id);
    put_text(result, "mode", view->is_broadcast ? "broadcast" : "queue");
    put_uint(result, "depth", endpoint->depth);
    put_text(result, "when_full", when_full_names[endpoint->when_full]);
    if (!with_memory)
        return;
    put_uint(result, "channel_id", view->id);
    put_uint(result, "cell_bits", view->cell_bits);
    put_uint(result, "ring", endpoint->ring);
    put_uint(result, "first_dropped", endpoint->first_dropped);
    put_uint(result, "sender_joins", endpoint->watch.joins);
    put_bool(result, "saw_sender", endpoint->watch.saw_sender);
}

static int open_endpoint(struct call *call, struct channel *channel, const struct opening *how,
                         bool created)
{
    bool is_broadcast = channel->view.is_broadcast;
    struct endpoint wanted = {.client = call->client,
                              .channel = channel,
                              .sends = how->role,
                              .depth = how->depth ? how->depth : channel->settings.depth,
                              .when_full = how->when_full == NOT_GIVEN
                                               ? channel->settings.when_full
                                               : (enum when_full)how->when_full,
                              .wants_no_sender = how->wants_no_sender};
    /* A subscriber has limits of its own. A queue has the last limits that anyone gave. */
    bool sets_limits = !is_broadcast || (created && wanted.sends);
    bool changes_limits =
        wanted.depth != channel->settings.depth || wanted.when_full != channel->settings.when_full;
    enum right right = wanted.sends || (sets_limits && changes_limits) ? RIGHT_WRITE : RIGHT_READ;
    if (access_check_channel(call->client, channel, right, call->failure))
        return call->failure->code;
    if (how->mode != NOT_GIVEN && how->mode != is_broadcast)
        return fail(call->failure, E_CONFLICT, "channel \"%s\" exists as a %s", channel->name,
                    is_broadcast ? "broadcast" : "queue");
    struct named_fd fds[] = {{"channel", channel->memory.fd}, {"bell", channel->view.poll_fd}};
    if (channel_check_depth(channel, wanted.depth, call->failure) ||
        (how->wants_memory && call_pass_copies(call, fds, 2, how->receipt)))
        return call->failure->code;
    const struct endpoint *endpoint = endpoint_find(call->client, call->intent->value);
    if (!endpoint) {
        call->intent->value = totals->endpoint_id + 1;
        endpoint = endpoint_open(&wanted, call->failure);
    }
    if (!endpoint)
        return call->failure->code;
    if (sets_limits && changes_limits)
        channel_set_limits(channel, wanted.depth, wanted.when_full, call->failure);
    put_endpoint(call->result, endpoint, how->wants_memory);
    return 0;
}

int method_channel_open(struct call *call)
{
    struct opening how = {0};
    if (read_opening(call, &how) || !call_begin_intent(call, 0))
        return call->failure->code;
    struct channel *channel = channel_by_name(how.name);
    if (channel)
        return open_endpoint(call, channel, &how, call->intent->done);

    struct channel wanted = {.settings.broadcast = how.mode == 1,
                             .creator = call->client->uid,
                             .ephemeral = how.ephemeral};
    snprintf(wanted.name, sizeof wanted.name, "%.*s", LIMIT_NAME, how.name);
    intent_end_step(call->intent, true); /* records that this call created it */
    if (!(channel = channel_create(&wanted, how.depth, call->client, call->failure)))
        return call->failure->code;
    if (open_endpoint(call, channel, &how, true))
        channel_destroy(channel);
    return call->failure->code;
}

int method_channel_close(struct call *call)
{
    struct endpoint *endpoint = argument_endpoint(call);
    if (endpoint && call_begin_intent(call, 0))
        endpoint_close(endpoint);
    return call->failure->code;
}

static struct transfer *begin_transfer(struct call *call, bool sends, size_t count)
{
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    struct endpoint *endpoint = argument_endpoint(call);
    if (endpoint && endpoint->sends != sends)
        fail(call->failure, E_INVALID, "this endpoint of channel \"%s\" was opened to %s",
             endpoint->channel->name, endpoint->sends ? "send" : "receive");
    if (call->failure->code)
        return NULL;
    struct transfer *transfer = transfer_new(call, endpoint, count);
    if (transfer)
        transfer->site = site;
    return transfer;
}

int method_send(struct call *call)
{
    int64_t timeout_ms = get_int(call->args, "timeout_ms", -1, LIMIT_DURATION_MS, 0);
    msgpack_object_array slots = get_array(call->args, "slots", LIMIT_TRANSFER_BATCH);
    if (!get_object(call->args, "slots"))
        slots = (msgpack_object_array){1, (msgpack_object *)call->args.map};
    /* The slots are read twice, so that a malformed request sends nothing. */
    for (uint32_t i = 0; i < slots.size; i++)
        message_from_request(reader_of(slots.ptr ? &slots.ptr[i] : NULL, "slots", call->failure));
    struct transfer *transfer = begin_transfer(call, true, slots.size);
    if (!transfer)
        return call->failure->code;
    for (uint32_t i = 0; i < slots.size; i++)
        transfer->messages[i] =
            message_from_request(reader_of(&slots.ptr[i], "slots", call->failure));
    transfer_submit(transfer, timeout_ms);
    return DEFERRED;
}

int method_recv(struct call *call)
{
    int64_t timeout_ms = get_int(call->args, "timeout_ms", -1, LIMIT_DURATION_MS, 0);
    struct transfer *transfer =
        begin_transfer(call, false, get_uint(call->args, "count", 1, LIMIT_TRANSFER_BATCH, 1));
    if (!transfer)
        return call->failure->code;
    transfer_submit(transfer, timeout_ms);
    return DEFERRED;
}
