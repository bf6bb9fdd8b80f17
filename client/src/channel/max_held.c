#include "client/src/channel/max_held.h"

#include <stdlib.h>

#include "client/src/model/pool.h"

static void forget_released(poold_channel *channel)
{
    struct received_handles *received = &channel->received;
    size_t held = 0;
    for (size_t i = 0; i < received->count; i++) {
        const poold_pool *pool = channel->client->pools[handle_pool(received->handles[i])];
        if (pool && pool_held_as(pool, received->handles[i]))
            received->handles[held++] = received->handles[i];
    }
    received->count = held;
}

int max_held_admit(struct channel_call *call, uint32_t max_held, size_t *capacity)
{
    poold_channel *channel = call->channel;
    struct received_handles *received = &channel->received;
    max_held = max_held < LIMIT_REFERENCES ? max_held : LIMIT_REFERENCES;
    if (received->capacity < max_held) {
        poold_handle *more = reallocarray(received->handles, max_held, sizeof *more);
        if (!more)
            return error_set(E_SYSTEM, "out of memory");
        received->handles = more;
        received->capacity = max_held;
    }
    if (received->count + *capacity > max_held)
        forget_released(channel);
    channel_set_at_cap(&call->context, channel->ring, received->count >= max_held);
    if (received->count >= max_held)
        return error_format(E_QUOTA,
                            "this subscriber holds its max_held of %u messages; release one first",
                            max_held);
    if (*capacity > max_held - received->count)
        *capacity = max_held - received->count;
    return 0;
}

void max_held_count(poold_channel *channel, const poold_slot *slots, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (slots[i].handle)
            channel->received.handles[channel->received.count++] = slots[i].handle;
}
