#include "daemon/model/caches.h"

#include "proto/channel/circuit_delivery.h"
#include "proto/ledger/cache.h"

static bool on_notify_daemon(const struct ledger_context *context)
{
    pool_schedule(context_pool(context));
    return true;
}

/* An eviction only frees slots, in a pool without features, so it needs no other hook. */
static struct ledger_context evicting_context(struct pool *pool)
{
    static const struct ledger_hooks hooks = {.notify_daemon = on_notify_daemon};
    return (struct ledger_context){.ledger = &pool->ledger,
                                   .hooks = &hooks,
                                   .hints = pool->hints,
                                   .token = DAEMON_TOKEN,
                                   .owner = OWNER_DAEMON,
                                   .is_daemon = true};
}

static uint64_t settle(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    struct ledger_context context =
        evicting_context(container_of((struct ledger *)ledger, struct pool, ledger));
    return cache_settle(&context, index, word);
}

size_t caches_ledger_size(const struct pool *pool)
{
    uint32_t reserve = (uint32_t)pool->settings.reserve;
    return pool->has_caches ? ledger_size_with_caches(reserve) : ledger_size(reserve);
}

void caches_attach(struct pool *pool)
{
    if (!pool->has_caches)
        return;
    ledger_attach_caches(&pool->ledger);
    pool->ledger.settle = settle;
}

void caches_publish(struct pool *pool)
{
    struct ledger_header *header = pool->ledger.header;
    struct ledger_context context = evicting_context(pool);
    bool allows = pool->has_caches && pool->settings.thread_caches &&
                  !pool->clients_that_cannot_evict && !atomic_load(&header->features);
    atomic_store(&header->allows_caches, allows);
    if (!allows)
        caches_evict_all(&context, false);
}

void caches_on_tick(struct pool *pool)
{
    struct ledger_context context = evicting_context(pool);
    caches_tick(&context);
}

void caches_forget_client(struct pool *pool, uint16_t owner)
{
    struct ledger_context context = evicting_context(pool);
    caches_free(&context, owner);
}

void caches_end_circuit(const struct channel_view *view)
{
    uint64_t name = channel_circuit(view);
    struct pool *pool = pool_by_id(circuit_name_pool(name));
    struct ledger_context context = {0};
    if (pool)
        context = evicting_context(pool);
    if (name)
        circuit_end(view, pool ? &context : NULL, name);
}
