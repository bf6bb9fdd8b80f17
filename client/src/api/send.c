/* Sending slots to a channel. */
#include "client/src/channel/send.h"

#include "client/src/channel/fast_path.h"
#include "client/src/channel/wait.h"

static int check_and_send(poold_channel *channel, struct send_batch *batch, int timeout_ms,
                          struct caller caller)
{
    if (batch->count && !batch->slots)
        return error_set(E_INVALID, "`slots` is NULL");
    int error = channel_check(channel, USE_SEND);
    return error ? error : send_all(channel, batch, timeout_ms, caller);
}

/* Returns true, with *error, if the call is over. */
static inline bool send_quickly(poold_channel *channel, const poold_slot *slot, bool reuses_tag,
                                int timeout_ms, const poold_site *site, int *error)
{
    if (!channel || !slot || !channel->sends || !channel->client->is_ours ||
        channel_refuses(channel, timeout_ms))
        return false;
    if (!channel_circuit(&channel->view))
        return fast_send_one(channel, slot, reuses_tag, site);
    size_t sent = circuit_send(channel, slot, 1, reuses_tag, site);
    if (!sent && !timeout_ms && !(*error = channel_detect_restart(channel, false)))
        *error = error_set(E_TIMEOUT, "the channel stayed full");
    return sent == 1 || *error;
}

int poold_send_at(poold_channel *channel, poold_handle handle, size_t length, int timeout_ms,
                  poold_site *site)
{
    poold_slot slot = {.handle = handle, .size = length};
    int error = 0;
    if (send_quickly(channel, &slot, true, timeout_ms, site, &error))
        return error;
    struct send_batch batch = {&slot, 1, .reuses_tag = true};
    return check_and_send(channel, &batch, timeout_ms, CALLER(site));
}

int poold_send_slot_at(poold_channel *channel, const poold_slot *slot, int timeout_ms,
                       poold_site *site)
{
    int error = 0;
    if (send_quickly(channel, slot, false, timeout_ms, site, &error))
        return error;
    struct send_batch batch = {.slots = slot, .count = 1};
    if (!batch.slots)
        return error_set(E_INVALID, "the slot is NULL");
    return check_and_send(channel, &batch, timeout_ms, CALLER(site));
}

int poold_send_many_at(poold_channel *channel, const poold_slot *slots, size_t count,
                       int timeout_ms, size_t *sent, poold_site *site)
{
    struct send_batch batch = {.slots = slots, .count = count, .progress = sent};
    if (sent)
        *sent = 0;
    return check_and_send(channel, &batch, timeout_ms, CALLER(site));
}
