#include "client/src/channel/endpoint.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "client/src/connection/output.h"
#include "client/src/model/context.h"
#include "proto/channel/lossy.h"

void channel_free(poold_channel *channel)
{
    const struct channel_view *view = &channel->view;
    if (channel->client->is_ours && view->header)
        munmap(view->header, channel_size(view));
    connection_unwatch(&channel->client->connection, &channel->poller.watcher);
    connection_unwatch(&channel->client->connection, &channel->peers_poller.watcher);
    if (channel->client->is_ours) { /* in a forked child, these may be in the middle of a change */
        list_for_each(struct reply_set_aside, reply, &channel->replies.set_aside, node)
            free(reply);
        free(channel->received.handles);
    }
    list_remove(&channel->in_client);
    free(channel);
}

static const char *misuse_of(const poold_channel *channel, enum channel_use use)
{
    bool is_service = channel->view.mode == MODE_SERVICE;
    if (use == USE_PEERS || use == USE_DESCRIPTOR)
        return NULL;
    if (use == USE_CALL || use == USE_REPLY) {
        if (!is_service)
            return "the channel was not opened as a service";
    } else if (is_service && use != USE_RECEIVE_MESSAGE) {
        return "a service is used with poold_call(), poold_recv_message() and poold_reply()";
    }
    if (channel->sends == (use == USE_SEND || use == USE_SEND_MESSAGE || use == USE_CALL))
        return NULL;
    return channel->sends ? "the channel was opened to send" : "the channel was opened to receive";
}

static int refuse_old_daemon(void)
{
    return error_set(E_VERSION, "the daemon is too old for this use of a channel; upgrade poold, "
                                "and open the channel again");
}

int channel_check(const poold_channel *channel, enum channel_use use)
{
    if (!channel)
        return error_set(E_INVALID, "the channel is NULL");
    const char *misuse = misuse_of(channel, use);
    if (misuse)
        return error_set(E_INVALID, misuse);
    if (channel->has_old_daemon &&
        (use == USE_SEND_MESSAGE || use == USE_RECEIVE_MESSAGE || use == USE_PEERS))
        return refuse_old_daemon();
    if (use == USE_SEND || use == USE_SEND_MESSAGE || use == USE_REPLY)
        return client_check_current(channel->client);
    return client_check(channel->client);
}

int channel_check_servers(const poold_channel *channel)
{
    if (channel->view.mode == MODE_SERVICE && channel->sends &&
        !channel_count_peers(&channel->view, false).present)
        return error_set(E_NO_SERVER, "the service has no server");
    return 0;
}

void channel_begin_exchange(const poold_channel *channel, struct exchange *exchange,
                            const char *method)
{
    exchange_begin(exchange, &channel->client->connection, method);
    put_uint(&exchange->request, "endpoint", channel->endpoint);
}

static int put_options(struct writer *request, const poold_channel_options *options)
{
    static const char *const modes[] = {NULL, "queue", "broadcast", "service"};
    static const char *const policies[] = {NULL, "wait", "fail", "drop_oldest"};
    if ((unsigned)options->mode > POOLD_SERVICE ||
        (unsigned)options->when_full > POOLD_FULL_DROP_OLDEST || options->spin_us < -1)
        return error_set(E_INVALID, "`mode`, `when_full` or `spin_us` is out of range");
    put_text(request, "mode", modes[options->mode]);
    put_text(request, "when_full", policies[options->when_full]);
    if (options->depth)
        put_uint(request, "depth", options->depth);
    if (options->history)
        put_uint(request, "history", options->history);
    if (options->max_held)
        put_uint(request, "max_held", options->max_held);
    put_text(request, "type", options->type);
    put_bool(request, "timestamps", options->timestamps);
    put_bool(request, "ephemeral", options->ephemeral);
    put_uint(request, "channel_layout", CHANNEL_LAYOUT_VERSION);
    put_uint(request, "direct", LAYOUT_VERSION);
    return 0;
}

static int adopt(poold_channel *channel, struct exchange *open,
                 const poold_channel_options *options)
{
    struct reader result = open->result;
    struct channel_view *view = &channel->view;
    const msgpack_object *mode = get_object(result, "mode");
    if (mode && !object_is_text(mode, "queue"))
        view->mode = object_is_text(mode, "service") ? MODE_SERVICE : MODE_BROADCAST;
    view->is_undecided = view->mode == MODE_QUEUE && get_bool(result, "undecided");
    view->has_all_rings = view->mode != MODE_QUEUE || view->is_undecided;
    channel->has_old_daemon = !get_object(result, "channel_layout");
    channel->first_position = get_uint(result, "first_position", 0, UINT64_MAX, 0);
    view->id = (uint32_t)get_uint(result, "channel_id", 1, LIMIT_CHANNELS, 0);
    view->cell_bits =
        (uint32_t)get_uint(result, "cell_bits", channel_cell_bits(1), RING_CELL_BITS, 0);
    channel->endpoint = get_uint(result, "endpoint", 1, UINT64_MAX, 0);
    channel->ring = (uint32_t)get_uint(result, "ring", 0, LIMIT_SUBSCRIBERS - 1, 0);
    channel->first_dropped = get_uint(result, "first_dropped", 0, UINT64_MAX, 0);
    channel->senders.joins = (uint32_t)get_uint(result, "sender_joins", 0, UINT32_MAX, 0);
    channel->senders.saw_sender = get_bool(result, "saw_sender");
    if (exchange_check(open))
        return E_PROTOCOL;
    if (!view->id || !view->cell_bits)
        return error_format(E_VERSION, "the daemon's channels do not have layout version %d",
                            LAYOUT_VERSION);
    if (channel->has_old_daemon &&
        (options->history || options->max_held || options->type || options->timestamps))
        return refuse_old_daemon();
    int error = exchange_check_fds(open, 2);
    if (error)
        return error;
    view->poll_fd = open->fds.fds[--open->fds.count];
    channel->poller.watcher = channel->peers_poller.watcher =
        (struct watcher){.fd = -1,
                         .socket_events = EPOLLRDHUP,
                         .source = view->poll_fd,
                         .source_events = EPOLLIN | EPOLLET};
    channel->poller.watcher.owns_source = true;
    connection_add_watcher(open->connection, &channel->poller.watcher);
    connection_add_watcher(open->connection, &channel->peers_poller.watcher);
    view->header = mapping_of_file(open->fds.fds[0], channel_size(view), 0, ACCESS_WRITE);
    return view->header ? 0 : E_SYSTEM;
}

static bool drop_lossy(poold_pool *pool)
{
    poold_client *client = pool->client;
    struct lossy_survey survey = {0};
    bool has_dropped = false;
    pthread_mutex_lock(&client->channels_lock);
    list_for_each(poold_channel, channel, &client->channels, in_client)
        lossy_survey_add(&survey, &channel->view, &pool->ledger);
    if (lossy_survey_can_free(&survey)) {
        struct channel_call call = channel_call_begin(
            container_of(survey.view, poold_channel, view), (struct caller){&no_site, NULL});
        has_dropped = channel_drop_counted(&call.context, survey.ring) == 0;
    }
    pthread_mutex_unlock(&client->channels_lock);
    return has_dropped;
}

int channel_open(poold_channel *channel, const char *name, const poold_channel_options *options)
{
    poold_client *client = channel->client;
    struct exchange open;
    exchange_begin(&open, &client->connection, "channel_open");
    put_text(&open.request, "channel", name);
    put_text(&open.request, "role", channel->sends ? "send" : "recv");
    int error = put_options(&open.request, options);
    pthread_mutex_lock(&client->catalog_lock);
    /* An open that succeeded unseen would leave a subscriber that stalls the senders. */
    client_put_deadline(client, &open);
    if (!error && !(error = client_run_for_fds(client, &open)))
        error = adopt(channel, &open, options);
    else if (error == E_INVALID && options->mode == POOLD_SERVICE &&
             strstr(this_thread.last_error, "must be queue or broadcast")) /* as 0.1.0 puts it */
        error = refuse_old_daemon();
    if (!error) {
        pthread_mutex_lock(&client->channels_lock);
        list_append(&client->channels, &channel->in_client);
        pthread_mutex_unlock(&client->channels_lock);
        client->drop_lossy = drop_lossy;
    }
    pthread_mutex_unlock(&client->catalog_lock);
    exchange_end(&open);
    return error;
}

static int context_for(struct channel_context *context, uint64_t handle, bool to_hold,
                       struct ledger_context *out)
{
    const struct channel_call *call = container_of(context, struct channel_call, context);
    poold_client *client = call->channel->client;
    poold_pool *pool = handle_direct_pool(client, handle);
    if (!pool)
        return ASK_DAEMON;
    if (to_hold && call->reads_envelopes && !pool->ledger.envelopes &&
        atomic_load(&pool->ledger.header->has_envelopes))
        return E_NOT_OPEN;
    *out = pool_context(pool, site_for_client(client, call->caller, to_hold && pool->is_strict));
    return 0;
}

static bool notify_daemon(const struct channel_context *context)
{
    const poold_channel *channel = container_of(context->view, poold_channel, view);
    return output_notify(&channel->client->connection, "ring", "endpoint", channel->endpoint);
}

struct channel_call channel_call_begin(poold_channel *channel, struct caller caller)
{
    return (struct channel_call){.context = {.view = &channel->view,
                                             .context_for = context_for,
                                             .notify_daemon = notify_daemon},
                                 .channel = channel,
                                 .caller = caller};
}
