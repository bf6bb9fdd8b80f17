#include "daemon/engine/channel_history.h"

#include <inttypes.h>

#include "daemon/engine/channel_context.h"
#include "daemon/engine/channel_depths.h"
#include "daemon/engine/pool_context.h"
#include "daemon/model/handle.h"
#include "proto/base/bounds.h"
#include "proto/ledger/share.h"

#define HISTORY_BIT (UINT64_C(1) << HISTORY_RING)

static int check_can_start(const struct channel *channel, struct failure *failure)
{
    if (channel->open_rings & HISTORY_BIT)
        return fail(
            failure, E_LIMIT,
            "channel \"%s\" has had %d subscribers, and a history needs the last one's place",
            channel->name, LIMIT_SUBSCRIBERS);
    list_for_each(struct endpoint, endpoint, &channel->endpoints, in_channel)
        if (endpoint->sends && endpoint->layout == 1)
            return fail(failure, E_VERSION,
                        "channel \"%s\" has a sender, %s, whose library is too old for a history",
                        channel->name, client_name(endpoint->client));
    return 0;
}

int history_set_length(struct channel *channel, uint32_t length, struct failure *failure)
{
    if (!length && !channel->settings.history)
        return 0;
    if (channel_check_depth(channel, length, failure) ||
        (!channel->settings.history && check_can_start(channel, failure)))
        return failure->code;
    struct ring_header *ring = channel_ring(&channel->view, HISTORY_RING);
    struct daemon_channel_context daemon = channel_context_for(channel, NULL, 0);
    uint32_t spared = channel->settings.history ? length : 0;
    for (uint32_t left = ring_length(&channel->view, HISTORY_RING); left > spared; left--)
        channel_drop(&daemon.base, HISTORY_RING);
    atomic_store(&ring->depth, length);
    atomic_store(&ring->when_full, WHEN_FULL_DROP_OLDEST);
    channel->settings.history = length;
    channel->open_rings = (channel->open_rings & ~HISTORY_BIT) | (length ? HISTORY_BIT : 0);
    channel->used_rings |= HISTORY_BIT;
    channel_save(channel);
    channel_publish(channel);
    depths_changed();
    return 0;
}

struct pool *history_find(struct channel *channel, uint32_t age, uint64_t *handle)
{
    const struct channel_view *view = &channel->view;
    uint32_t length = channel->settings.history ? ring_length(view, HISTORY_RING) : 0;
    uint64_t position = 0, cell = 0;
    if (age >= length || !ring_peek(view, HISTORY_RING, length - 1 - age, &position, &cell))
        return NULL;
    struct pool *pool = pool_of_handle(cell);
    if (!pool || pool->removed)
        return NULL;
    uint32_t index = handle_index(&pool->ledger, cell);
    uint64_t word = cell_word(view, HISTORY_RING, position, cell, &pool->ledger);
    *handle = handle_make(&pool->ledger, index, word);
    return word && ledger_is_reference(&pool->ledger, index) ? pool : NULL;
}

int history_copy(struct pool *pool, uint64_t handle, uint64_t *copy, struct failure *failure)
{
    const struct ledger *ledger = &pool->ledger;
    struct ledger_context daemon = pool_context(pool, NULL, 0);
    struct envelope envelope;
    if (reference_copy(&daemon, handle_index(ledger, handle), copy))
        return fail(failure, E_EXHAUSTED,
                    "pool \"%s\" has too few of its %" PRIu32 " references left", pool->name,
                    ledger->reference_count);
    envelope_read(ledger, handle, &envelope);
    if (envelope.handle)
        envelope_write(ledger, handle_as_sent(ledger, *copy), &envelope);
    else /* its record may last have been sent with one, and dropped */
        envelope_erase(ledger, *copy);
    return 0;
}

static void deliver_copy(const struct endpoint *endpoint, struct pool *pool, uint64_t copy)
{
    const struct ledger *ledger = &pool->ledger;
    struct ledger_context context = pool_context(pool, NULL, 0);
    struct daemon_channel_context daemon = channel_context_for(endpoint->channel, NULL, 0);
    uint32_t index = handle_index(ledger, copy);
    struct slot_message message = slot_message(ledger, index, ledger_word(ledger, index));
    uint64_t provenance = atomic_load(&ledger->records[index].provenance);
    struct envelope envelope;
    envelope_read(ledger, handle_as_sent(ledger, copy), &envelope);
    daemon.base.envelope = envelope.handle ? &envelope : NULL;
    channel_deliver(&daemon.base, &context, endpoint->ring, &message);
    /* The message is its sender's, not the daemon's. */
    atomic_store(&ledger->records[index].provenance, provenance);
}

int history_replay(const struct endpoint *endpoint, struct failure *failure)
{
    struct channel *channel = endpoint->channel;
    for (uint32_t age = (uint32_t)at_most(channel->settings.history, endpoint->depth); age-- > 0;) {
        uint64_t handle = 0, copy = 0;
        struct pool *pool = history_find(channel, age, &handle);
        if (!pool)
            continue;
        if (history_copy(pool, handle, &copy, failure))
            return failure->code;
        deliver_copy(endpoint, pool, copy);
    }
    return 0;
}
