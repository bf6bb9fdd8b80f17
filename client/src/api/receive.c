/* Receiving from a channel. */
#include "client/src/base/error.h"
#include "client/src/channel/fast_path.h"
#include "client/src/channel/wait.h"
#include "client/src/connection/exchange.h"
#include "client/src/model/open.h"
#include "client/src/slots/handoff.h"

enum {
    EMPTY = ASK_DAEMON + 1,
    TRY_AGAIN,
};

struct basket {
    poold_slot *slots;
    size_t capacity;
    size_t count;
};

/* `cell` is the one that this client could not take itself. */
static int ask_daemon(struct errand *errand, uint64_t cell, struct basket *basket)
{
    const poold_channel *channel = errand->channel;
    poold_client *client = channel->client;
    size_t room = basket->capacity - basket->count, count = 0;
    struct exchange exchange;
    channel_begin_exchange(channel, &exchange, "recv");
    put_uint(&exchange.request, "count", room < LIMIT_TRANSFER_BATCH ? room : LIMIT_TRANSFER_BATCH);
    put_site(&exchange.request, client, site_for_handle(client, cell, errand->origin));
    client_put_deadline(client, &exchange);
    int error = exchange_run(&exchange, 0);
    if (!error)
        error = arrive_from_daemon(client, &exchange, basket->slots + basket->count, room, &count);
    else if (error == E_NOT_OPEN &&
             !(error = arrive_open_named(client, &exchange, channel->read_only)))
        error = TRY_AGAIN;
    else if (error == E_TIMEOUT && exchange.was_answered)
        error = EMPTY; /* another receiver was quicker, or the daemon was late */
    exchange_end(&exchange);
    basket->count += count;
    return error;
}

static int take_next(struct errand *errand, struct basket *basket)
{
    const poold_channel *channel = errand->channel;
    struct slot_message message;
    int error = channel_receive(&errand->courier, channel->ring, &message);
    if (error)
        return error == ASK_DAEMON ? ask_daemon(errand, message.handle, basket) : EMPTY;
    basket->slots[basket->count++] =
        arrive_directly(channel->client->pools[handle_pool(message.handle)], message);
    return 0;
}

/* 0 if it got any. */
static int take_what_is_there(struct errand *errand, struct basket *basket)
{
    int error = 0, openings = 0;
    if (basket->capacity > 1)
        express_await_burst(errand->channel);
    while (basket->count < basket->capacity && (!error || error == TRY_AGAIN)) {
        size_t count = express_receive(errand->channel, basket->slots + basket->count,
                                       basket->capacity - basket->count, errand->origin.site);
        basket->count += count;
        if (count && express_is_at_burst(errand->channel))
            break;
        error = count ? 0 : take_next(errand, basket);
        if (error == TRY_AGAIN && ++openings > POOL_IDS)
            error = error_set(E_PROTOCOL, "the daemon keeps asking for a pool that is open");
    }
    /* Even with nothing taken, it may have passed cells that another receiver had left. */
    if (basket->count || channel_has_room(&errand->channel->view))
        channel_wake_senders(&errand->courier);
    return basket->count ? 0 : error;
}

static int receive(poold_channel *channel, struct basket *basket, int timeout_ms,
                   struct origin origin)
{
    int error = channel_check(channel, false);
    if (error || !channel || !basket->slots || !basket->capacity)
        return error ? error : error_set(E_INVALID, "`out` is NULL, or has no room");
    struct errand errand = errand_begin(channel, origin);
    int64_t deadline = 0;
    do {
        bool is_over = channel->wants_no_sender && senders_are_gone(&channel->view, channel->watch);
        error = take_what_is_there(&errand, basket);
        if (error != EMPTY)
            break;
        /* The daemon may have come to a request too late, with the slot still there. */
        error = is_over && !ring_length(&channel->view, channel->ring)
                    ? error_plain(E_NO_SENDER)
                    : channel_wait(channel, timeout_ms, &deadline);
    } while (!error);
    channel_settle_fd(channel);
    return error;
}

int poold_recv_at(poold_channel *channel, poold_slot *out, int timeout_ms, poold_site *site)
{
    /* A descriptor has to be settled, and the end of the senders looked for. */
    if (channel && out && !channel->sends && channel->client->is_ours &&
        load_relaxed(&channel->epoll_fd) < 0) {
        uint64_t position = 0, cell = 0;
        if (ring_peek(&channel->view, channel->ring, 0, &position, &cell)) {
            if (express_receive_one(channel, out, site))
                return 0;
        } else if (!timeout_ms && !channel->wants_no_sender) {
            return channel_look_out(channel, false) ? E_RESTARTED
                                                    : error_set(E_TIMEOUT, "the channel is empty");
        }
    }
    return receive(channel, &(struct basket){out, 1, 0}, timeout_ms, ORIGIN(site));
}

int poold_recv_many_at(poold_channel *channel, poold_slot *out, size_t capacity, int timeout_ms,
                       size_t *count, poold_site *site)
{
    struct basket basket = {out, capacity, 0};
    if (!count)
        return error_set(E_INVALID, "`count` is NULL");
    int error = receive(channel, &basket, timeout_ms, ORIGIN(site));
    *count = basket.count;
    return error;
}
