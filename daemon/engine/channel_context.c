#include "daemon/engine/channel_context.h"

#include "daemon/engine/handoff.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/repair.h"
#include "daemon/model/attachment.h"
#include "daemon/model/caches.h"
#include "daemon/model/handle.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/release.h"

/* Returns true if the client's library takes this slot itself. If the daemon tried too, the next
 * daemon could not tell which of them had won. */
static bool is_for_library(struct client *client, struct pool *pool, uint32_t index)
{
    return attachment_find(client, pool)->direct &&
           !(slot_attributes(&pool->ledger, index, ledger_word(&pool->ledger, index)) &
             ATTRIBUTE_PARENT);
}

static int context_for(struct channel_context *context, uint64_t handle, bool to_hold,
                       struct ledger_context *out)
{
    struct daemon_channel_context *daemon =
        container_of(context, struct daemon_channel_context, base);
    struct pool *pool = pool_of_handle(handle);
    if (!pool || pool->removed)
        return E_INVALID;
    if (!to_hold) {
        *out = pool_context(pool, NULL, REASON_DROPPED);
        return 0;
    }
    uint32_t index = handle_index(&pool->ledger, handle);
    assembly_drop_if_incomplete(pool, index);
    daemon->unopened = handoff_unopened_pool(daemon->client, pool, handle);
    if (!daemon->unopened && is_for_library(daemon->client, pool, index))
        daemon->unopened = pool;
    if (daemon->unopened)
        return E_NOT_OPEN;
    *out = pool_context(pool, daemon->client, daemon->site);
    if (daemon->position)
        *daemon->position = context->position;
    intent_begin_taking(daemon->intent, out, index);
    return 0;
}

static bool on_notify_daemon(const struct channel_context *context)
{
    channel_schedule(container_of(context->view, struct channel, view));
    return true;
}

struct daemon_channel_context channel_context_for(struct channel *channel, struct client *client,
                                                  uint16_t site)
{
    return (struct daemon_channel_context){.base = {.view = &channel->view,
                                                    .context_for = context_for,
                                                    .notify_daemon = on_notify_daemon},
                                           .client = client,
                                           .site = site};
}

uint32_t channel_empty_ring(struct channel *channel, uint32_t ring)
{
    struct daemon_channel_context daemon = channel_context_for(channel, NULL, 0);
    uint32_t count = 0;
    caches_end_circuit(&channel->view);
    if (!ring && channel->keeps_backlog)
        return 0;
    /* Drop no more than is there now, or a busy sender could hold the daemon in this loop. */
    for (uint32_t most = ring_length(&channel->view, ring) + 1; count < most; count++)
        if (channel_drop(&daemon.base, ring))
            break;
    bool has_replies = ring && channel->view.mode == MODE_SERVICE;
    if (!has_replies && !(channel_history_rings(&channel->view) >> ring & 1))
        channel->purged += count;
    if (count)
        channel_save(channel);
    return count;
}

void channel_wake_all(struct channel *channel)
{
    struct daemon_channel_context daemon = channel_context_for(channel, NULL, 0);
    for_each_bit(ring, channel->open_rings)
        channel_pass_taken(&daemon.base, ring);
    /* The receivers of a queue that has become a broadcast may still wait on ring 0. */
    for_each_bit(ring, channel->open_rings | 1)
        channel_wake_ring(&daemon.base, ring);
    channel_wake_senders(&daemon.base);
    channel_wake_peer_waiters(&daemon.base);
}

void channel_settle_slot(struct pool *pool, uint32_t index, uint64_t word)
{
    /* Either swap fails only if a receiver has taken the slot meanwhile. */
    struct ledger_context daemon = pool_context(pool, NULL, REASON_RECLAIMED);
    if (!channel_has_slot(pool, index, word))
        slot_take_back(&daemon, index, word, NO_DELAY);
    else if (word_state(word) == SLOT_SENDING)
        ledger_swap(&pool->ledger, index, word, word_queued(word));
}
