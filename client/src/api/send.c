/* Sending slots to a channel. */
#include "client/src/channel/send.h"

#include "client/src/channel/circuit_step.h"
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

static inline bool may_send_quickly(const poold_channel *channel, int timeout_ms)
{
    return channel && channel->sends && channel->client->is_ours &&
           !channel_refuses(channel, timeout_ms);
}

/* Returns true, with *error, if the call is over. `step` is what circuit_send_one() has done. */
static inline bool send_quickly(poold_channel *channel, const poold_slot *slot, bool reuses_tag,
                                int timeout_ms, const poold_site *site, int step, int *error)
{
    if (step == POOLD_CIRCUIT_IN_DOUBT_)
        return circuit_settle_step(channel, slot->handle);
    if (!may_send_quickly(channel, timeout_ms))
        return false;
    if (!channel_circuit(&channel->view))
        return fast_send_one(channel, slot, reuses_tag, site);
    size_t sent = circuit_send(channel, slot, 1, site);
    if (!sent && !timeout_ms && !(*error = channel_detect_restart(channel, false)))
        *error = error_set(E_TIMEOUT, "the channel stayed full");
    return sent == 1 || *error;
}

static __attribute__((noinline)) int send_one(poold_channel *channel, const poold_slot *slot,
                                              bool reuses_tag, int timeout_ms, int step,
                                              struct caller caller)
{
    int error = 0;
    if (!slot)
        return error_set(E_INVALID, "the slot is NULL");
    if (send_quickly(channel, slot, reuses_tag, timeout_ms, caller.site, step, &error))
        return error;
    struct send_batch batch = {slot, 1, .reuses_tag = reuses_tag};
    return check_and_send(channel, &batch, timeout_ms, caller);
}

ALWAYS_INLINE int send_on_circuit(const poold_channel *channel, const poold_slot *slot,
                                  int timeout_ms, const poold_site *site)
{
    if (POOLD_RARELY_(!channel) || POOLD_RARELY_(!channel->sends) ||
        POOLD_RARELY_(channel_refuses(channel, timeout_ms)) || POOLD_RARELY_(!slot))
        return POOLD_NOT_MADE_;
    return circuit_send_one(channel, slot, site);
}

int poold_send_at(poold_channel *channel, poold_handle handle, size_t length, int timeout_ms,
                  poold_site *site)
{
    int step =
        send_on_circuit(channel, &(poold_slot){.handle = handle, .size = length}, timeout_ms, site);
    if (!step)
        return 0;
    return send_one(channel, &(poold_slot){.handle = handle, .size = length}, true, timeout_ms,
                    step, CALLER(site));
}

static __attribute__((noinline)) int send_slot(poold_channel *channel, const poold_slot *slot,
                                               int timeout_ms, int step, struct caller caller)
{
    return send_one(channel, slot, false, timeout_ms, step, caller);
}

int poold_send_slot_at(poold_channel *channel, const poold_slot *slot, int timeout_ms,
                       poold_site *site)
{
    SET_ASIDE(channel);
    SET_ASIDE(timeout_ms);
    SET_ASIDE(site);
    int step = send_on_circuit(channel, slot, timeout_ms, site);
    if (POOLD_RARELY_(step))
        return send_slot(aside_channel, slot, aside_timeout_ms, step, CALLER(aside_site));
    return 0;
}

int poold_send_many_at(poold_channel *channel, const poold_slot *slots, size_t count,
                       int timeout_ms, size_t *sent, poold_site *site)
{
    struct send_batch batch = {.slots = slots, .count = count, .progress = sent};
    if (slots && count && may_send_quickly(channel, timeout_ms) &&
        channel_circuit(&channel->view)) {
        size_t done = circuit_send(channel, slots, count, site);
        batch.sent = done == CIRCUIT_UNFIT ? 0 : done;
    }
    if (sent)
        *sent = batch.sent;
    if (count && batch.sent == count)
        return 0;
    return check_and_send(channel, &batch, timeout_ms, CALLER(site));
}
