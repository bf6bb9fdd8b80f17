#include "client/src/channel/endpoint.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/src/connection/output.h"
#include "client/src/model/context.h"
#include "proto/base/cancel.h"

void channel_free(poold_channel *channel)
{
    DEFER_CANCEL();
    const struct channel_view *view = &channel->view;
    if (channel->client->is_ours && view->header)
        munmap(view->header, channel_size(view->cell_bits, view->is_broadcast));
    if (view->poll_fd >= 0)
        close(view->poll_fd);
    connection_unwatch(&channel->client->connection, &channel->watcher);
    list_remove(&channel->in_client);
    free(channel);
}

int channel_check(const poold_channel *channel, bool to_send)
{
    if (!channel)
        return error_set(E_INVALID, "the channel is NULL");
    if (channel->sends != to_send)
        return error_set(E_INVALID, to_send ? "the channel was opened to receive"
                                            : "the channel was opened to send");
    if (to_send)
        return client_check_current(channel->client);
    return client_check(channel->client);
}

void channel_begin_exchange(const poold_channel *channel, struct exchange *exchange,
                            const char *method)
{
    exchange_begin(exchange, &channel->client->connection, method);
    put_uint(&exchange->request, "endpoint", channel->endpoint);
}

static int put_options(struct writer *request, const poold_channel_options *options)
{
    static const char *const modes[] = {NULL, "queue", "broadcast"};
    static const char *const policies[] = {NULL, "wait", "fail", "drop_oldest"};
    if ((unsigned)options->mode > POOLD_BROADCAST ||
        (unsigned)options->when_full > POOLD_FULL_DROP_OLDEST || options->spin_us < -1)
        return error_set(E_INVALID, "`mode`, `when_full` or `spin_us` is out of range");
    put_text(request, "mode", modes[options->mode]);
    put_text(request, "when_full", policies[options->when_full]);
    if (options->depth)
        put_uint(request, "depth", options->depth);
    put_bool(request, "ephemeral", options->ephemeral);
    put_uint(request, "direct", LAYOUT_VERSION);
    return 0;
}

static int adopt(poold_channel *channel, struct exchange *open)
{
    struct reader result = open->result;
    struct channel_view *view = &channel->view;
    const msgpack_object *mode = get_object(result, "mode");
    view->is_broadcast = mode && object_is_text(mode, "broadcast");
    view->id = (uint32_t)get_uint(result, "channel_id", 1, LIMIT_CHANNELS, 0);
    view->cell_bits =
        (uint32_t)get_uint(result, "cell_bits", channel_cell_bits(1), RING_CELL_BITS, 0);
    channel->endpoint = get_uint(result, "endpoint", 1, UINT64_MAX, 0);
    channel->ring =
        (uint32_t)get_uint(result, "ring", 0, view->is_broadcast ? LIMIT_SUBSCRIBERS - 1 : 0, 0);
    channel->first_dropped = get_uint(result, "first_dropped", 0, UINT64_MAX, 0);
    channel->senders.joins = (uint32_t)get_uint(result, "sender_joins", 0, UINT32_MAX, 0);
    channel->senders.saw_sender = get_bool(result, "saw_sender");
    if (exchange_check(open))
        return E_PROTOCOL;
    if (!view->id || !view->cell_bits)
        return error_format(E_VERSION, "the daemon's channels do not have layout version %d",
                            LAYOUT_VERSION);
    if (open->fds.count != 2)
        return error_set(E_SYSTEM, "this process has run out of file descriptors");
    view->poll_fd = open->fds.fds[--open->fds.count];
    channel->watcher = (struct watcher){.fd = -1,
                                        .socket_events = EPOLLRDHUP,
                                        .source = view->poll_fd,
                                        .source_events = EPOLLIN | EPOLLET};
    view->header = mapping_of_file(
        open->fds.fds[0], channel_size(view->cell_bits, view->is_broadcast), 0, ACCESS_WRITE);
    return view->header ? 0 : E_SYSTEM;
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
        error = adopt(channel, &open);
    if (!error)
        list_append(&client->channels, &channel->in_client);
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
    return (struct channel_call){{&channel->view, context_for, notify_daemon}, channel, caller};
}
