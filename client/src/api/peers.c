/* Asking who else uses a channel, and waiting for that to change. */
#include "client/src/channel/wait.h"

static poold_peers read_peers(const poold_channel *channel)
{
    struct peer_counts senders = channel_count_peers(&channel->view, true);
    struct peer_counts receivers = channel_count_peers(&channel->view, false);
    return (poold_peers){senders.present,   senders.closed,   senders.died,
                         receivers.present, receivers.closed, receivers.died};
}

int poold_channel_peers(poold_channel *channel, poold_peers *out)
{
    int error = channel_check(channel, USE_PEERS);
    if (error)
        return error;
    if (!out)
        return error_set(E_INVALID, "`out` is NULL");
    channel->peer_changes_seen = channel_peer_changes(channel); /* first, so that none is missed */
    *out = read_peers(channel);
    channel_rearm(channel, &channel->peers_poller);
    return channel_detect_restart(channel, false);
}

/* Waits until the counts differ from `known` or, without that, until the other end has anyone. */
static int await_peers(poold_channel *channel, const poold_peers *known, int timeout_ms)
{
    struct channel_wait waiting;
    int error = channel_check(channel, USE_PEERS);
    if (error || (error = channel_wait_begin(channel, AWAIT_PEERS, timeout_ms, &waiting)))
        return error;
    do {
        waiting.seen = channel_peer_changes(channel);
        poold_peers now = read_peers(channel);
        uint32_t at_other_end = channel->sends ? now.receivers : now.senders;
        if (known ? memcmp(&now, known, sizeof now) != 0 : at_other_end > 0)
            return 0;
    } while (!(error = channel_wait(channel, &waiting)));
    return error;
}

int poold_channel_wait_for_peer(poold_channel *channel, int timeout_ms)
{
    return await_peers(channel, NULL, timeout_ms);
}

int poold_channel_wait_for_change(poold_channel *channel, poold_peers *peers, int timeout_ms)
{
    if (!peers)
        return error_set(E_INVALID, "`peers` is NULL");
    int error = await_peers(channel, peers, timeout_ms);
    return error ? error : poold_channel_peers(channel, peers);
}

int poold_channel_peers_fd(poold_channel *channel)
{
    int error = channel_check(channel, USE_PEERS);
    return error ? error : channel_poller_fd(channel, &channel->peers_poller);
}

int poold_sender_info(poold_client *client, uint32_t sender, poold_sender *out)
{
    struct exchange exchange;
    int error = client_check_args(client, out, "`out` is NULL");
    if (error)
        return error;
    exchange_begin(&exchange, &client->connection, "sender");
    put_uint(&exchange.request, "sender", sender);
    if (!(error = exchange_run(&exchange))) {
        struct reader keys = get_map(exchange.result, "sender");
        *out = (poold_sender){.client_id = get_uint(keys, "client_id", 0, UINT64_MAX, 0),
                              .pid = (int)get_uint(keys, "pid", 0, INT32_MAX, 0)};
        get_cut_text(keys, "client", out->name, sizeof out->name);
        error = exchange_check(&exchange);
    }
    exchange_end(&exchange);
    return error;
}
