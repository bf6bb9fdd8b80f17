/* Sending to a channel. */
#include "client/src/base/error.h"
#include "client/src/channel/fast_path.h"
#include "client/src/channel/wait.h"
#include "client/src/connection/exchange.h"
#include "client/src/model/misuse.h"
#include "client/src/slots/handoff.h"

#define REQUEST_PARCELS 256

/* Slots from the caller; or where `slots` is NULL, the one parcel. */
struct load {
    const poold_slot *slots;
    struct slot_message only;
    size_t count;
    size_t sent;
};

static struct slot_message message_at(const struct load *load, size_t position)
{
    return load->slots ? message_of_slot(&load->slots[position]) : load->only;
}

/* The next parcel, and those after it that are in no direct pool either. Sets *is_full if it has to
 * wait. */
static int ask_daemon(struct errand *errand, struct load *load, bool *is_full)
{
    poold_client *client = errand->channel->client;
    uint16_t site = site_for_handle(client, message_at(load, load->sent).handle, errand->origin);
    uint8_t held_as[REQUEST_PARCELS];
    size_t count = 0;
    struct exchange exchange;
    channel_begin_exchange(errand->channel, &exchange, "send");
    put_array(&exchange.request, "slots");
    for (; count < REQUEST_PARCELS && load->sent + count < load->count; count++) {
        struct slot_message message = message_at(load, load->sent + count);
        if (count && handle_direct_pool(client, message.handle))
            break;
        put_map(&exchange.request, NULL);
        held_as[count] = (uint8_t)depart_begin(client, &exchange.request, &message);
        put_end(&exchange.request);
    }
    put_end(&exchange.request);
    put_site(&exchange.request, client, site);
    client_put_deadline(client, &exchange);
    int error = exchange_run(&exchange, 0);

    struct failure ignored;
    ignored.code = 0;
    struct reader keys = error ? exchange_error(&exchange, &ignored) : exchange.result;
    size_t sent = error ? get_uint(keys, "sent", 0, count - 1, 0) : count;
    *is_full = error == E_TIMEOUT && get_object(keys, "sent");
    brokered_notice_damage(client, keys, site);
    exchange_end(&exchange);
    for (size_t i = count; i-- > 0;) {
        struct slot_message message = message_at(load, load->sent + i);
        int outcome = i == sent ? error : E_PENDING;
        depart_conclude(client, &message, held_as[i], site, i < sent ? 0 : outcome);
    }
    load->sent += sent;
    return error;
}

static int send_next(struct errand *errand, struct load *load, bool *is_full)
{
    size_t sent = load->slots ? express_send(errand->channel, load->slots + load->sent,
                                             load->count - load->sent, errand->origin.site)
                              : 0;
    load->sent += sent;
    if (sent)
        return 0;
    struct slot_message message = message_at(load, load->sent);
    struct ledger_context context;
    int error = errand->courier.context_for(&errand->courier, message.handle, true, &context);
    if (!error)
        error = channel_send(&errand->courier, &context, &message);
    if (error == ASK_DAEMON)
        return ask_daemon(errand, load, is_full);
    *is_full = error == E_TIMEOUT;
    load->sent += !error;
    return depart_directly(container_of((struct ledger *)context.ledger, poold_pool, ledger),
                           &message, error);
}

static int send_load(poold_channel *channel, struct load *load, int timeout_ms,
                     struct origin origin)
{
    int error = channel_check(channel, true);
    /* A broadcast, or a queue that drops or fails, never makes its sender wait. */
    if (error || (error = channel_look_out(channel, false)))
        return error;
    struct errand errand = errand_begin(channel, origin);
    int64_t deadline = 0;
    while (!error && load->sent < load->count) {
        size_t before = load->sent;
        bool is_full = false;
        while (!error && load->sent < load->count)
            error = send_next(&errand, load, &is_full);
        if (load->sent > before)
            channel_wake_receivers(&errand.courier);
        if (is_full)
            error = channel_wait(channel, timeout_ms, &deadline);
    }
    return error;
}

int poold_send_at(poold_channel *channel, poold_handle handle, size_t length, int timeout_ms,
                  poold_site *site)
{
    if (channel &&
        express_send_one(channel, &(poold_slot){.handle = handle, .size = length}, true, site))
        return 0;
    struct load load = {.only = {handle, length, .reuses_tag = true}, .count = 1};
    return send_load(channel, &load, timeout_ms, ORIGIN(site));
}

int poold_send_slot_at(poold_channel *channel, const poold_slot *slot, int timeout_ms,
                       poold_site *site)
{
    if (channel && slot && express_send_one(channel, slot, false, site))
        return 0;
    struct load load = {.slots = slot, .count = 1};
    return slot ? send_load(channel, &load, timeout_ms, ORIGIN(site))
                : error_set(E_INVALID, "the slot is NULL");
}

int poold_send_many_at(poold_channel *channel, const poold_slot *slots, size_t count,
                       int timeout_ms, size_t *sent, poold_site *site)
{
    struct load load = {.slots = slots, .count = count};
    int error = slots || !count ? send_load(channel, &load, timeout_ms, ORIGIN(site))
                                : error_set(E_INVALID, "`slots` is NULL");
    if (sent)
        *sent = load.sent;
    return error;
}
