/* Opening and closing channels, and their descriptors. */
#include <stdlib.h>

#include "client/src/channel/circuit.h"
#include "client/src/channel/replies.h"
#include "client/src/channel/wait.h"

#define DEFAULT_SPIN_US 10

int poold_channel_open_with(poold_client *client, const char *name, int role,
                            const poold_channel_options *options, poold_channel **out)
{
    poold_channel_options ours;
    int error = client_check(client);
    if (out)
        *out = NULL;
    if (error || (error = copy_sized(&ours, sizeof ours, options)))
        return error;
    if (!name || !out || (role != POOLD_SEND && role != POOLD_RECV))
        return error_set(E_INVALID,
                         "the name or `out` is NULL, or the role is not POOLD_SEND or POOLD_RECV");
    poold_channel *channel = calloc(1, sizeof *channel);
    if (!channel)
        return error_set(E_SYSTEM, "out of memory");
    channel->client = client;
    channel->sends = role == POOLD_SEND;
    channel->spin_ns = (ours.spin_us ? ours.spin_us : DEFAULT_SPIN_US) * INT64_C(1000);
    channel->read_only = ours.read_only;
    channel->wants_no_sender = ours.report_no_sender;
    channel->poller.fd = channel->poller.watcher.fd = channel->view.poll_fd = -1;
    channel->peers_poller.fd = channel->peers_poller.watcher.fd = -1;
    pthread_mutex_init(&channel->lock, NULL);
    list_init(&channel->in_client);
    list_init(&channel->replies.set_aside);

    error = channel_open(channel, name, &ours);
    if (error)
        poold_channel_close(channel);
    else
        *out = channel;
    return error;
}

int poold_channel_open(poold_client *client, const char *name, int role, poold_channel **out)
{
    return poold_channel_open_with(client, name, role, NULL, out);
}

void poold_channel_close(poold_channel *channel)
{
    if (!channel)
        return;
    poold_client *client = channel->client;
    if (!client->is_ours) {
        channel_free(channel);
        return;
    }
    if (channel->view.header) /* the daemon would end it too, but not free this thread's end */
        channel_end_circuit(channel);
    list_for_each(struct reply_set_aside, reply, &channel->replies.set_aside, node)
        reply_forgo(channel, reply->message.call);
    if (channel->empty_pool)
        poold_close(channel->empty_pool);
    if (channel->endpoint) {
        struct exchange close;
        channel_begin_exchange(channel, &close, "channel_close");
        close.must_arrive = true;
        exchange_finish(&close);
    }
    pthread_mutex_lock(&client->catalog_lock);
    forks_hold();
    pthread_mutex_lock(&client->channels_lock);
    list_remove(&channel->in_client);
    pthread_mutex_unlock(&client->channels_lock);
    channel_free(channel);
    forks_allow();
    pthread_mutex_unlock(&client->catalog_lock);
}

int poold_channel_fd(poold_channel *channel)
{
    int error = channel_check(channel, USE_DESCRIPTOR);
    return error ? error : channel_poller_fd(channel, &channel->poller);
}

int poold_channel_has_history(const poold_channel *channel)
{
    return channel && channel->client->is_ours && channel_flags(&channel->view) & CHANNEL_HISTORY;
}

uint64_t poold_channel_dropped(const poold_channel *channel)
{
    if (!channel || channel->sends || !channel->client->is_ours)
        return 0;
    channel_follow_mode((struct channel_view *)&channel->view, false);
    return atomic_load(&channel_ring(&channel->view, channel_own_ring(channel))->dropped) -
           channel->first_dropped;
}
