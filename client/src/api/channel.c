/* Opening and closing channels, and a receiver's descriptor. */
#include <stdlib.h>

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
    channel->epoll_fd = channel->watcher.fd = channel->view.poll_fd = -1;
    list_init(&channel->in_client);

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
    if (channel->endpoint) {
        struct exchange close;
        channel_begin_exchange(channel, &close, "channel_close");
        close.must_arrive = true;
        exchange_finish(&close);
    }
    pthread_mutex_lock(&client->catalog_lock);
    forks_hold();
    channel_free(channel);
    forks_allow();
    pthread_mutex_unlock(&client->catalog_lock);
}

int poold_channel_fd(poold_channel *channel)
{
    int error = channel_check(channel, false);
    if (error)
        return error;
    if (channel->epoll_fd >= 0)
        return channel->epoll_fd;
    int fd = connection_watch(&channel->client->connection, &channel->watcher);
    if (fd >= 0) {
        channel->epoll_fd = fd;
        channel_rearm_fd(channel);
    }
    return fd;
}

uint64_t poold_channel_dropped(const poold_channel *channel)
{
    if (!channel || channel->sends || !channel->client->is_ours)
        return 0;
    return atomic_load(&channel_ring(&channel->view, channel->ring)->dropped) -
           channel->first_dropped;
}
