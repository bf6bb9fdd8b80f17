#include "daemon/model/publish.h"

#include "daemon/model/caches.h"
#include "proto/base/bounds.h"

static uint32_t clamped(uint64_t value)
{
    return value < UINT32_MAX ? (uint32_t)value : UINT32_MAX;
}

uint32_t pool_ceiling(const struct pool *pool)
{
    return clamped(at_most(pool->settings.max_slots, pool->settings.reserve));
}

uint64_t pool_prefault_word(const struct pool *pool)
{
    bool wanted = pool->settings.prefault || pool->settings.lock;
    return wanted ? (pool->extent.trims + UINT64_C(1)) << 32 | pool->extent.dense : 0;
}

uint32_t pool_features(const struct pool *pool)
{
    const struct pool_settings *settings = &pool->settings;
    return (settings->strict ? FEATURE_STRICT : 0) | (settings->zero ? FEATURE_ZERO : 0) |
           (settings->fifo ? FEATURE_FIFO : 0) | (settings->ttl_ms ? FEATURE_TTL : 0) |
           (settings->quarantine_ms ? FEATURE_QUARANTINE : 0) |
           (settings->per_client_max != SETTING_UNLIMITED ? FEATURE_QUOTA : 0) |
           (pool->closing ? FEATURE_CLOSED : 0) | (pool->is_counted ? FEATURE_COUNTED : 0);
}

void pool_publish(struct pool *pool)
{
    const struct pool_settings *settings = &pool->settings;
    const struct extent *extent = &pool->extent;
    struct ledger_header *header = pool->ledger.header;
    bool has_room = extent->count < pool_ceiling(pool);
    uint32_t otherwise = pool->has_lossy_receivers ? CAN_DROP : 0;
    uint32_t spare = clamped(settings->min_idle);

    store_relaxed(&header->ttl_ms, clamped(settings->ttl_ms));
    store_relaxed(&header->offer_ttl_ms, clamped(settings->offer_ttl_ms));
    store_relaxed(&header->quarantine_ms, clamped(settings->quarantine_ms));
    store_relaxed(&header->per_client_max, clamped(settings->per_client_max));
    store_relaxed(&header->max_slots,
                  pool_ceiling(pool) > extent->count ? pool_ceiling(pool) : extent->count);
    store_relaxed(&header->prefault, pool_prefault_word(pool));
    store_relaxed(&header->low_water,
                  has_room && spare && spare <= extent->end ? extent->end - spare + 1 : 0);
    /* This precedes a trim, so that a client that then finds no slot asks the daemon. */
    atomic_store(&header->can_grow, has_room || extent->resizing ? CAN_GROW : otherwise);
    atomic_store(&header->has_envelopes, pool->ledger.envelopes != NULL);
    atomic_store(&header->features, pool_features(pool));
    caches_publish(pool);
}

uint32_t pool_peak(struct pool *pool)
{

    uint32_t peak = pool->is_counted ? clamped(load_relaxed(&pool->ledger.header->usage.peak))
                                     : ledger_frontier(&pool->ledger);
    if (peak > pool->totals->peak)
        pool->totals->peak = peak < pool->extent.high ? peak : pool->extent.high;
    return pool->totals->peak;
}

void pool_note_taken_back(struct pool *pool)
{
    atomic_fetch_add(&pool->ledger.header->holdings_epoch, 1);
}
