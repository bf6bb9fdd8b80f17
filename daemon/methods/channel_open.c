/* Serves `channel_open` and `channel_close`. */
#include <stdio.h>

#include "daemon/config/name.h"
#include "daemon/engine/channel_history.h"
#include "daemon/engine/channel_lifecycle.h"
#include "daemon/engine/channel_mode.h"
#include "daemon/engine/endpoint_lifecycle.h"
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
    char type[NAME_ARGUMENT_SIZE]; /* empty: not given */
    int mode;                      /* an enum channel_mode, or NOT_GIVEN */
    uint32_t history;
    bool ephemeral;
    uint64_t receipt;
    struct endpoint wanted; /* without its channel, and the limits that it has not given */
};

static void read_endpoint(struct call *call, struct endpoint *wanted)
{
    struct reader args = call->args;
    int when_full = get_choice(args, "when_full", when_full_names, "wait, fail or drop_oldest");
    wanted->client = call->client;
    wanted->sends =
        get_choice(args, "role", (const char *[]){"recv", "send", NULL}, "send or recv");
    wanted->has_own_when_full = when_full != NOT_GIVEN;
    wanted->when_full = wanted->has_own_when_full ? (enum when_full)when_full : WHEN_FULL_WAIT;
    wanted->depth = (uint32_t)get_uint(args, "depth", 1, LIMIT_CHANNEL_DEPTH, 0);
    wanted->has_own_depth = wanted->depth;
    wanted->max_held = (uint32_t)get_uint(args, "max_held", 1, LIMIT_REFERENCES, 0);
    wanted->wants_no_sender = get_bool(args, "report_no_sender");
    wanted->wants_timestamps = get_bool(args, "timestamps");
    if (get_uint(args, "direct", 0, UINT32_MAX, 0) == LAYOUT_VERSION && call->client->sites.journal)
        wanted->layout = (uint32_t)get_uint(args, "channel_layout", 1, UINT32_MAX, 1);
}

static int read_opening(struct call *call, struct opening *how)
{
    struct reader args = call->args;
    struct cause cause;
    get_required(args, "channel");
    get_required(args, "role");
    get_text(args, "channel", how->name, sizeof how->name);
    get_text(args, "type", how->type, sizeof how->type);
    read_endpoint(call, &how->wanted);
    how->mode = get_choice(args, "mode", channel_mode_names, "queue, broadcast or service");
    how->history = (uint32_t)get_uint(args, "history", 0, LIMIT_CHANNEL_DEPTH, 0);
    how->ephemeral = get_bool(args, "ephemeral");
    how->receipt = get_uint(args, "receipt", 0, UINT64_MAX, 0);
    if (call->failure->code)
        return call->failure->code;
    if (!name_check_channel(how->name, &cause) ||
        (*how->type && !name_check_type(how->type, &cause)))
        return fail(call->failure, E_INVALID, "%s", cause.text);
    if (how->wanted.max_held && how->wanted.sends)
        return fail(call->failure, E_INVALID, "max_held is for subscribers, and this is a sender");
    if (!how->history && !how->wanted.max_held)
        return 0;
    if (how->mode != NOT_GIVEN && how->mode != MODE_BROADCAST)
        return fail(call->failure, E_INVALID, "%s needs a broadcast, not a %s",
                    how->history ? "history" : "max_held", channel_mode_names[how->mode]);
    how->mode = MODE_BROADCAST;
    return 0;
}

static void put_endpoint(struct writer *result, const struct endpoint *endpoint)
{
    const struct channel *channel = endpoint->channel;
    const struct channel_view *view = &channel->view;
    put_uint(result, "endpoint", endpoint->id);
    put_text(result, "mode", channel_mode_names[view->mode]);
    put_uint(result, "depth", endpoint->depth);
    put_text(result, "when_full", when_full_names[endpoint->when_full]);
    if (*channel->settings.type)
        put_text(result, "type", channel->settings.type);
    if (!endpoint->layout)
        return;
    put_uint(result, "channel_id", view->id);
    put_uint(result, "cell_bits", view->cell_bits);
    put_uint(result, "ring", endpoint->ring);
    put_uint(result, "first_dropped", endpoint->first_dropped);
    put_uint(result, "sender_joins", endpoint->watch.joins);
    put_bool(result, "saw_sender", endpoint->watch.saw_sender);
    put_uint(result, "channel_layout", CHANNEL_LAYOUT_VERSION);
    put_uint(result, "first_position", endpoint->first_position);
    put_bool(result, "undecided", view->is_undecided);
}

/* Returns what a library of layout 1 could not honour in the channel, or NULL. */
static const char *feature_too_new(const struct channel *channel, const struct endpoint *wanted)
{
    if (wanted->layout != 1)
        return NULL;
    if (channel->view.mode == MODE_SERVICE)
        return "mode = service";
    if (wanted->sends)
        return channel->settings.history ? "a history" : NULL;
    return channel->settings.max_held != SETTING_UNLIMITED ? "a max_held" : NULL;
}

static int check_compatible(const struct channel *channel, const struct opening *how,
                            struct failure *failure)
{
    const char *type = channel->settings.type, *feature = feature_too_new(channel, &how->wanted);
    if (feature)
        return fail(failure, E_VERSION,
                    "channel \"%s\" has %s, which this program's libpoolclient is too old for",
                    channel->name, feature);
    if (*how->type && *type && strcmp(how->type, type) != 0)
        return fail(failure, E_CONFLICT, "channel \"%s\" has the type \"%s\", not \"%s\"",
                    channel->name, type, how->type);
    if (how->mode == NOT_GIVEN && channel->view.mode == MODE_SERVICE)
        return fail(failure, E_CONFLICT, "channel \"%s\" is a service, and must be opened as one",
                    channel->name);
    return 0;
}

/* Fills in the limits that the client has left to the channel. */
static struct endpoint with_defaults(struct endpoint wanted, struct channel *channel,
                                     uint64_t history)
{
    wanted.channel = channel;
    if (!wanted.has_own_depth)
        wanted.depth = (uint32_t)(history > channel->settings.depth && !wanted.sends
                                      ? history
                                      : channel->settings.depth);
    if (!wanted.has_own_when_full)
        wanted.when_full = (enum when_full)channel->settings.when_full;
    return wanted;
}

/* A queue has the last limits that anyone gave. A subscriber has its own, and for those that it did
 * not give, the config's or else the first sender's that gave any. */
static bool sets_limits(const struct channel *channel, const struct endpoint *wanted)
{
    if (!wanted->has_own_depth && !wanted->has_own_when_full)
        return false;
    if (channel_is_broadcast(&channel->view))
        return wanted->sends && !channel->from_file && !channel->has_sender_limits;
    return wanted->depth != channel->settings.depth ||
           wanted->when_full != channel->settings.when_full;
}

static void apply_limits(struct channel *channel, const struct endpoint *by,
                         struct failure *failure)
{
    bool gives_defaults =
        by->sends && (channel_is_broadcast(&channel->view) || channel->view.is_undecided);
    channel->settings.depth = by->depth;
    channel->settings.when_full = by->when_full;
    list_for_each(struct endpoint, endpoint, &channel->endpoints, in_channel) {
        if (endpoint->sends || !gives_defaults)
            continue;
        *endpoint = with_defaults(*endpoint, channel, channel->settings.history);
        endpoint_store(endpoint, NULL);
        if (endpoint_has_own_ring(endpoint))
            endpoint_publish(endpoint);
    }
    /* This is saved last, so that a repeated request does it all again. */
    channel->has_sender_limits |= by->sends;
    channel_set_limits(channel, by->depth, by->when_full, failure);
}

/* Gives the channel the mode, the history and the type that the client has stated. */
static int apply_definition(struct channel *channel, const struct opening *how,
                            struct failure *failure)
{
    const struct endpoint *wanted = &how->wanted;
    /* A library of layout 1 would not notice a later change. */
    int mode = how->mode == NOT_GIVEN && wanted->layout == 1 ? (int)channel->view.mode : how->mode;
    if ((mode != NOT_GIVEN &&
         channel_state_mode(channel, (enum channel_mode)mode, !wanted->sends, failure)) ||
        (how->history > channel->settings.history &&
         history_set_length(channel, how->history, failure)))
        return failure->code;
    if (*how->type && !*channel->settings.type &&
        access_to_channel(wanted->client, channel) == RIGHT_WRITE) {
        snprintf(channel->settings.type, sizeof channel->settings.type, "%.*s", LIMIT_TYPE,
                 how->type);
        channel_save(channel);
    }
    return 0;
}

static int open_endpoint(struct call *call, struct channel *channel, const struct opening *how)
{
    struct endpoint wanted = with_defaults(how->wanted, channel, 0);
    bool writes =
        wanted.sends || sets_limits(channel, &wanted) || how->history > channel->settings.history;
    if (access_check_channel(call->client, channel, writes ? RIGHT_WRITE : RIGHT_READ,
                             call->failure) ||
        check_compatible(channel, how, call->failure) ||
        channel_check_depth(channel, wanted.depth, call->failure) ||
        channel_check_depth(channel, how->history, call->failure) ||
        apply_definition(channel, how, call->failure))
        return call->failure->code;

    wanted = with_defaults(how->wanted, channel, channel->settings.history);
    struct named_fd fds[] = {{"channel", channel->memory.fd}, {"bell", channel->view.poll_fd}};
    if (wanted.layout && call_pass_copies(call, fds, 2, how->receipt))
        return call->failure->code;
    const struct endpoint *endpoint = endpoint_find(call->client, call->intent->value);
    if (!endpoint) {
        call->intent->value = totals->endpoint_id + 1;
        endpoint = endpoint_open(&wanted, call->failure);
    }
    if (!endpoint)
        return call->failure->code;
    if (sets_limits(channel, &wanted))
        apply_limits(channel, &wanted, call->failure);
    put_endpoint(call->result, endpoint);
    return 0;
}

int method_channel_open(struct call *call)
{
    struct opening how = {0};
    if (read_opening(call, &how) || !call_begin_intent(call, 0))
        return call->failure->code;
    struct channel *channel = channel_by_name(how.name);
    if (channel)
        return open_endpoint(call, channel, &how);

    struct channel wanted = {.settings = CHANNEL_SETTINGS_DEFAULT,
                             .view.is_undecided = how.mode == NOT_GIVEN && how.wanted.layout != 1,
                             .creator = call->client->uid,
                             .ephemeral = how.ephemeral};
    wanted.settings.mode = how.mode == NOT_GIVEN ? MODE_QUEUE : (uint64_t)how.mode;
    snprintf(wanted.name, sizeof wanted.name, "%.*s", LIMIT_NAME, how.name);
    uint32_t depth = how.history > how.wanted.depth ? how.history : how.wanted.depth;
    if (!(channel = channel_create(&wanted, depth, call->client, call->failure)))
        return call->failure->code;
    if (open_endpoint(call, channel, &how))
        channel_destroy(channel);
    return call->failure->code;
}

int method_channel_close(struct call *call)
{
    struct endpoint *endpoint = argument_endpoint(call);
    if (endpoint && call_begin_intent(call, 0))
        endpoint_close(endpoint, false);
    return call->failure->code;
}
