#include "daemon/engine/channel_context.h"

#include "daemon/engine/broken_assembly.h"
#include "daemon/engine/handoff.h"
#include "daemon/engine/pool_context.h"
#include "daemon/model/attachment.h"
#include "daemon/model/handle.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/release.h"

/* A library takes such a slot itself. Were both to try, the daemon's successor could not tell which
 * had won. */
static bool is_for_library(struct client *client, struct pool *pool, uint32_t index)
{
    return member_find(client, pool)->direct &&
           !(slot_note(&pool->ledger, index, ledger_word(&pool->ledger, index)) & NOTE_PARENT);
}

static int party_for(struct courier *courier, uint64_t handle, bool to_hold, struct party *out)
{
    struct channel_courier *ours = container_of(courier, struct channel_courier, courier);
    struct pool *pool = pool_of_handle(handle);
    if (!pool || pool->removed)
        return E_INVALID;
    if (!to_hold) {
        *out = pool_party(pool, NULL, DAEMON_SITE_DROPPED);
        return 0;
    }
    uint32_t index = handle_index(&pool->ledger, handle);
    assembly_drop_if_cut(pool, index);
    ours->unopened = arrival_unopened(ours->client, pool, handle);
    if (!ours->unopened && is_for_library(ours->client, pool, index))
        ours->unopened = pool;
    if (ours->unopened)
        return E_NOT_OPEN;
    *out = pool_party(pool, ours->client, ours->site);
    deed_arrive(ours->deed, out, index);
    return 0;
}

static bool on_ring(const struct courier *courier)
{
    channel_poke(container_of(courier->view, struct channel, view));
    return true;
}

struct channel_courier channel_courier(struct channel *channel, struct client *client,
                                       uint16_t site)
{
    return (struct channel_courier){{&channel->view, party_for, on_ring}, client, site, NULL, NULL};
}

uint32_t channel_empty_ring(struct channel *channel, uint32_t ring)
{
    struct channel_courier daemon = channel_courier(channel, NULL, 0);
    uint32_t count = 0;
    /* No more than is there now, or a busy sender could keep the daemon here. */
    for (uint32_t most = ring_length(&channel->view, ring) + 1; count < most; count++)
        if (channel_drop(&daemon.courier, ring))
            break;
    channel->purged += count;
    if (count)
        channel_save(channel);
    return count;
}

void channel_empty_rings(struct channel *channel, uint64_t rings)
{
    for_each_ring(ring, rings)
        channel_empty_ring(channel, ring);
}

void channel_wake_all(struct channel *channel)
{
    struct channel_courier daemon = channel_courier(channel, NULL, 0);
    for_each_ring(ring, channel->open_rings)
        channel_pass_taken(&daemon.courier, ring);
    channel_wake_receivers(&daemon.courier);
    channel_wake_senders(&daemon.courier);
}

void channel_settle_slot(struct pool *pool, uint32_t index, uint64_t word)
{
    /* Either swap fails only if a receiver has taken the slot meanwhile. */
    struct party daemon = pool_party(pool, NULL, DAEMON_SITE_RECLAIMED);
    if (!channel_has_slot(pool, index, word))
        slot_take_back(&daemon, index, word, NO_DELAY);
    else if (word_state(word) == SLOT_SENDING)
        ledger_swap(&pool->ledger, index, word, word_queued(word));
}
