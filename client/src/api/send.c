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

int poold_send_at(poold_channel *channel, poold_handle handle, size_t length, int timeout_ms,
                  poold_site *site)
{
    poold_slot slot = {.handle = handle, .size = length};
    if (channel && !channel_refuses(channel, timeout_ms) &&
        fast_send_one(channel, &slot, true, site))
        return 0;
    struct send_batch batch = {&slot, 1, .reuses_tag = true};
    return check_and_send(channel, &batch, timeout_ms, CALLER(site));
}

int poold_send_slot_at(poold_channel *channel, const poold_slot *slot, int timeout_ms,
                       poold_site *site)
{
    if (channel && slot && !channel_refuses(channel, timeout_ms) &&
        fast_send_one(channel, slot, false, site))
        return 0;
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
