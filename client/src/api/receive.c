/* Receiving slots from a channel. */
#include "client/src/channel/receive.h"

#include "client/src/channel/circuit_step.h"
#include "client/src/channel/fast_path.h"
#include "client/src/channel/wait.h"

static int check_and_receive(poold_channel *channel, struct receive_batch *batch, int timeout_ms,
                             struct caller caller)
{
    int error = channel_check(channel, USE_RECEIVE_SLOT);
    if (error)
        return error;
    if (!batch->slots || !batch->capacity)
        return error_set(E_INVALID, "`out` is NULL, or has no room");
    return receive(channel, batch, timeout_ms, caller);
}

/* `step` is what circuit_receive_one() has done. */
static __attribute__((noinline)) int receive_one(poold_channel *channel, poold_slot *out,
                                                 int timeout_ms, int step, struct caller caller)
{
    const poold_site *site = caller.site;
    if (step == POOLD_CIRCUIT_IN_DOUBT_ && circuit_settle_step(channel, out->handle))
        return 0;
    if (channel && out && fast_receive_applies(channel, timeout_ms) &&
        channel->view.mode != MODE_SERVICE) {
        /* This is read first, or a circuit's messages could move to the ring between the looks. */
        uint64_t circuit = channel_circuit(&channel->view), position = 0, cell = 0;
        if (ring_peek(&channel->view, channel_own_ring(channel), 0, &position, &cell)) {
            if (fast_receive_one(channel, out, site))
                return 0;
        } else {
            size_t count = circuit ? circuit_receive(channel, out, 1, site) : 0;
            if (count == 1)
                return 0;
            if (!count && !timeout_ms && fast_poll_applies(channel))
                return channel_report_empty(channel);
        }
    }
    return check_and_receive(channel, &(struct receive_batch){.slots = out, .capacity = 1},
                             timeout_ms, caller);
}

int poold_recv_at(poold_channel *channel, poold_slot *out, int timeout_ms, poold_site *site)
{
    SET_ASIDE(channel);
    SET_ASIDE(timeout_ms);
    SET_ASIDE(site);
    int step = POOLD_NOT_MADE_;
    if (!POOLD_RARELY_(!channel) && !POOLD_RARELY_(channel->sends) &&
        !POOLD_RARELY_(channel_refuses(channel, timeout_ms)) && !POOLD_RARELY_(!out))
        step = circuit_receive_one(channel, out, site);
    if (POOLD_RARELY_(step == CIRCUIT_IS_EMPTY) && !aside_timeout_ms &&
        fast_poll_applies(aside_channel))
        return channel_report_empty(aside_channel);
    if (POOLD_RARELY_(step))
        return receive_one(aside_channel, out, aside_timeout_ms, step, CALLER(aside_site));
    return 0;
}

int poold_recv_many_at(poold_channel *channel, poold_slot *out, size_t capacity, int timeout_ms,
                       size_t *count, poold_site *site)
{
    struct receive_batch batch = {.slots = out, .capacity = capacity};
    if (!count)
        return error_set(E_INVALID, "`count` is NULL");
    if (channel && out && capacity && fast_receive_applies(channel, timeout_ms) &&
        channel_circuit(&channel->view)) {
        *count = circuit_receive(channel, out, capacity, site);
        if (*count && *count != CIRCUIT_UNFIT)
            return 0;
    }
    int error = check_and_receive(channel, &batch, timeout_ms, CALLER(site));
    *count = batch.count;
    return error;
}
