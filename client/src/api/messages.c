/* Sending and receiving whole messages, and a service's requests and replies. */
#include "client/src/channel/fast_path.h"
#include "client/src/channel/message.h"
#include "client/src/channel/receive.h"
#include "client/src/channel/replies.h"
#include "client/src/channel/send.h"
#include "client/src/channel/wait.h"
#include "client/src/model/open.h"
#include "client/src/slots/handoff.h"
#include "client/src/slots/release.h"
#include "client/src/slots/share.h"
#include "proto/base/clock.h"
#include "proto/channel/calls.h"

/* One message on its way out. */
struct outgoing {
    poold_channel *channel;
    poold_slot slot; /* what is sent: the program's, a copy of its reference, or a carrier */
    bool is_ours;    /* the library has made `slot`, and releases it unless it goes */
    bool is_call;
    struct envelope envelope;
};

static int open_empty_pool(poold_channel *channel)
{
    poold_pool *pool = NULL, *none = NULL;
    struct exchange open;
    channel_begin_exchange(channel, &open, "open");
    int error = pool_open_counted(channel->client, &open, 0, &pool);
    if (!error && !atomic_compare_exchange_strong(&channel->empty_pool, &none, pool))
        poold_close(pool);
    return error;
}

static int take_carrier(struct outgoing *out, int timeout_ms, struct caller caller)
{
    poold_channel *channel = out->channel;
    uint64_t tag = out->slot.tag;
    int error = channel->empty_pool ? 0 : open_empty_pool(channel);
    if (!error)
        error = poold_acquire_at(channel->empty_pool, &out->slot, timeout_ms, caller.site);
    out->slot.size = 0;
    out->slot.tag = tag;
    return error;
}

static int outgoing_begin(struct outgoing *out, poold_channel *channel, poold_message *message,
                          struct caller caller)
{
    int error = envelope_of_message(message, &out->envelope);
    if (error)
        return error;
    out->channel = channel;
    out->slot = message->slot;
    out->is_call = false;
    out->is_ours = !message->slot.handle || message->keep;
    if (!message->slot.handle) /* the pool outnumbers the channel's depth, so this need not wait */
        return take_carrier(out, 0, caller);
    if (message->keep)
        return slot_copy_reference(channel->client, &message->slot, &out->slot.handle, caller);
    return 0;
}

/* Leaves the last error as it is. */
static void outgoing_abandon(void *context)
{
    const struct outgoing *out = context;
    if (out->is_call && out->envelope.call)
        reply_forgo(out->channel, out->envelope.call);
    if (out->is_ours)
        release_unhooked(out->channel->client, out->slot.handle, 0);
}

static int outgoing_send(struct outgoing *out, int timeout_ms, struct caller caller)
{
    struct envelope *envelope = &out->envelope;
    /* A message that says no more than a slot does needs no envelope. */
    bool is_plain = !envelope->header_size && !envelope->flags && !envelope->call;
    if (!channel_refuses(out->channel, timeout_ms) &&
        fast_send_message(out->channel, &out->slot, is_plain ? NULL : envelope, caller.site))
        return 0;
    struct send_batch batch = {.slots = &out->slot,
                               .count = 1,
                               .envelope = is_plain ? NULL : envelope,
                               .abandon = outgoing_abandon,
                               .context = out};
    int error = send_all(out->channel, &batch, timeout_ms, caller);
    out->is_ours &= error != E_REVOKED && error != E_DISCONNECTED;
    if (error && error != E_FORKED)
        outgoing_abandon(out);
    return error;
}

int poold_send_message_at(poold_channel *channel, poold_message *message, int timeout_ms,
                          poold_site *site)
{
    struct outgoing out;
    int error = channel_check(channel, USE_SEND_MESSAGE);
    if (error || (error = outgoing_begin(&out, channel, message, CALLER(site))))
        return error;
    return outgoing_send(&out, timeout_ms, CALLER(site));
}

int poold_recv_message_at(poold_channel *channel, poold_message *out, int timeout_ms,
                          poold_site *site)
{
    int error = channel_check(channel, USE_RECEIVE_MESSAGE);
    if (error)
        return error;
    if (!out)
        return error_set(E_INVALID, "`out` is NULL");
    if (fast_receive_applies(channel, timeout_ms)) {
        /* This is read first, as in poold_recv(). */
        uint64_t circuit = channel_circuit(&channel->view), position = 0, cell = 0;
        if (ring_peek(&channel->view, channel_own_ring(channel), 0, &position, &cell)) {
            if (fast_receive_message(channel, out, site))
                return 0;
        } else if (!timeout_ms && !circuit && fast_poll_applies(channel)) {
            return channel_report_empty(channel);
        }
    }
    return receive(channel, &(struct receive_batch){&out->slot, 1, 0, out}, timeout_ms,
                   CALLER(site));
}

int poold_latest_at(poold_client *client, const char *name, poold_message *out, poold_site *site)
{
    int error = client_check_current(client);
    if (error)
        return error;
    if (!name || !out)
        return error_set(E_INVALID, "the name or `out` is NULL");
    uint16_t id = site_for_client(client, CALLER(site), false);
    error = E_NOT_OPEN;
    for (int pools = 0; error == E_NOT_OPEN && pools < POOL_IDS; pools++) {
        struct exchange exchange;
        size_t count = 0;
        exchange_begin(&exchange, &client->connection, "latest");
        put_text(&exchange.request, "channel", name);
        error = handoff_run(client, &exchange, id);
        if (!error && !(error = arrival_brokered(client, &exchange, &out->slot, 1, &count)))
            message_read_brokered(client, &exchange, out);
        else if (error == E_NOT_OPEN && !(error = pool_retain_named(client, &exchange, false)))
            error = E_NOT_OPEN;
        exchange_end(&exchange);
    }
    return error;
}

static void notify_daemon(poold_channel *channel)
{
    struct channel_call notifier = channel_call_begin(channel, (struct caller){0});
    notifier.context.notify_daemon(&notifier.context);
}

static int start_call(poold_channel *channel, poold_message *request, int timeout_ms,
                      uint64_t *call, struct caller caller)
{
    struct outgoing out;
    int error = channel_check(channel, USE_CALL);
    if (error || (error = channel_check_servers(channel)) ||
        (error = outgoing_begin(&out, channel, request, caller)))
        return error;
    out.is_call = true;
    *call = out.envelope.call = call_begin(&channel->view, channel->ring, out.slot.handle);
    if (!*call) {
        outgoing_abandon(&out);
        return error_format(E_LIMIT, "a caller may have %d calls in flight", LIMIT_CALLS);
    }
    if ((error = outgoing_send(&out, timeout_ms, caller)))
        return error;
    /* The last server has just gone, and the daemon may have emptied the ring before this. */
    if (!channel_count_peers(&channel->view, false).present)
        notify_daemon(channel);
    return 0;
}

int poold_call_start_at(poold_channel *channel, poold_message *request, int timeout_ms,
                        uint64_t *call, poold_site *site)
{
    if (!call)
        return error_set(E_INVALID, "`call` is NULL");
    return start_call(channel, request, timeout_ms, call, CALLER(site));
}

int poold_call_finish_at(poold_channel *channel, uint64_t call, poold_message *reply,
                         int timeout_ms, poold_site *site)
{
    int error = channel_check(channel, USE_CALL);
    if (error)
        return error;
    if (!reply)
        return error_set(E_INVALID, "`reply` is NULL");
    return reply_await(channel, &(struct reply_wait){.call = call, .timeout_ms = timeout_ms}, reply,
                       CALLER(site));
}

void poold_call_cancel(poold_channel *channel, uint64_t call)
{
    if (!channel || !channel->client->is_ours || !channel->sends ||
        channel->view.mode != MODE_SERVICE)
        return;
    reply_forgo(channel, call);
    if (ring_length(&channel->view, channel->ring)) /* the reply may have come */
        notify_daemon(channel);
}

struct started_call {
    poold_channel *channel;
    uint64_t call;
};

static void forgo(void *context)
{
    const struct started_call *started = context;
    reply_forgo(started->channel, started->call);
}

int poold_call_at(poold_channel *channel, poold_message *request, poold_message *reply,
                  int timeout_ms, poold_site *site)
{
    struct started_call started = {channel, 0};
    if (!reply || (reply == request && request->keep))
        return error_set(E_INVALID, "`reply` is NULL, or would overwrite a request that is kept");
    int64_t deadline = deadline_after(timeout_ms);
    int error = start_call(channel, request, timeout_ms, &started.call, CALLER(site));
    if (error)
        return error;
    if (!request->keep)
        request->slot.handle = 0;
    struct reply_wait how = {started.call, deadline_left(deadline), forgo, &started};
    error = reply_await(channel, &how, reply, CALLER(site));
    if (error && error != E_FORKED)
        forgo(&started);
    return error;
}

int poold_reply_at(poold_channel *channel, poold_message *reply, poold_site *site)
{
    struct outgoing out;
    int error = channel_check(channel, USE_REPLY);
    if (error)
        return error;
    if (!reply || !call_ring(reply->call) || reply->call > CALL_ID_MAX)
        return error_set(E_INVALID, "a reply needs its request's `call`");
    if ((error = outgoing_begin(&out, channel, reply, CALLER(site))))
        return error;
    out.envelope.flags |= ENVELOPE_REPLY;
    out.envelope.call = reply->call;
    return outgoing_send(&out, 0, CALLER(site));
}

int poold_take_over_at(poold_client *client, poold_slot *slot, poold_site *site)
{
    int error = client_check_current(client);
    if (error)
        return error;
    if (!slot)
        return error_set(E_INVALID, "the slot is NULL");
    return slot_take_over(client, slot, CALLER(site));
}
