#include "daemon/engine/max_held.h"

#include "daemon/engine/channel_context.h"
#include "daemon/model/attachment.h"
#include "daemon/model/handle.h"
#include "proto/base/hash.h"

static uint32_t limit_of(const struct endpoint *endpoint)
{
    return endpoint->layout || endpoint->sends ? 0 : endpoint_max_held(endpoint);
}

static uint64_t mark_of(const struct endpoint *endpoint, uint64_t handle)
{
    return hash_add(endpoint->id, handle);
}

static uint32_t count_in(const struct ledger *ledger, const struct endpoint *endpoint)
{
    uint32_t count = 0, end = ledger_references_end(ledger);
    for (uint32_t index = ledger->first_reference; index < end; index++) {
        uint64_t word = ledger_word(ledger, index);
        count += word_is_held(word) && load_relaxed(&ledger->cold_records[index].request) ==
                                           mark_of(endpoint, handle_make(ledger, index, word));
    }
    return count;
}

uint32_t max_held_room(const struct endpoint *endpoint)
{
    uint32_t limit = limit_of(endpoint), held = 0;
    if (!limit)
        return UINT32_MAX;
    list_for_each(struct attachment, attachment, &endpoint->client->attachments, in_client)
        held += count_in(&attachment->pool->ledger, endpoint);
    struct daemon_channel_context daemon = channel_context_for(endpoint->channel, NULL, 0);
    channel_set_at_cap(&daemon.base, endpoint->ring, held >= limit);
    return held < limit ? limit - held : 0;
}

void max_held_count_arrival(const struct endpoint *endpoint, uint64_t handle)
{
    const struct pool *pool = pool_of_handle(handle);
    if (pool && limit_of(endpoint))
        store_relaxed(&pool->ledger.cold_records[handle_index(&pool->ledger, handle)].request,
                      mark_of(endpoint, handle));
}
