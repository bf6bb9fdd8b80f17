#include "daemon/engine/reconfigure.h"

#include "daemon/config/derive.h"
#include "daemon/engine/pool_lifecycle.h"
#include "daemon/engine/resize.h"
#include "proto/base/text.h"

int pool_fit_settings(const struct pool *pool, struct pool_settings *settings, enum pool_key *blame,
                      struct failure *failure)
{
    char texts[2][SETTING_TEXT_MAX];
    struct cause cause;
    uint64_t given = settings->given;
    if (!pool_settings_is_given(settings, POOL_KEY_RESERVE))
        settings->reserve = pool->settings.reserve;
    settings->given |= UINT64_C(1) << POOL_KEY_RESERVE;
    bool finished = pool_settings_finish(settings, blame, &cause);
    settings->given = given;

    for (enum pool_key key = 0; key < POOL_KEY_COUNT; key++) {
        if (!pool_key_is_fixed(key) ||
            pool_settings_get(settings, key) == pool_settings_get(&pool->settings, key))
            continue;
        *blame = key;
        return fail(failure, E_INVALID,
                    "%s is fixed for the life of pool \"%s\": it is %s, and cannot become %s "
                    "until the pool is destroyed, or the daemon restarted while it is unused",
                    pool_key_name(key), pool->name,
                    pool_settings_format(&pool->settings, key, texts[0]),
                    pool_settings_format(settings, key, texts[1]));
    }
    return finished ? 0 : fail(failure, E_INVALID, "pool \"%s\": %s", pool->name, cause.text);
}

int pool_apply_settings(struct pool *pool, const struct pool_settings *settings,
                        struct failure *failure)
{
    if (settings->lock != pool->settings.lock && resize_lock(pool, settings->lock, failure))
        return failure->code;
    pool_change_settings(pool, settings);
    pool_save(pool);
    return 0;
}

int pools_check_minimum_sizes(uint64_t budget, const struct config *config, uint64_t more,
                              struct failure *failure)
{
    char sizes[2][TEXT_BYTES_SIZE];
    uint64_t total = more;
    list_for_each(struct pool, pool, &live_pools, link) {
        const struct pool_config *given = config ? config_find_pool(config, pool->name) : NULL;
        total += (given ? given->settings.slots : pool->settings.slots) * pool->settings.stride;
    }
    if (total <= budget)
        return 0;
    return fail(failure, E_INVALID, "the pools' slots would need %s, and memory_budget is %s",
                text_bytes(sizes[0], total), text_bytes(sizes[1], budget));
}

int preflight_add(struct preflight *preflight, const struct pool *pool,
                  const struct pool_settings *settings, struct failure *failure)
{
    const struct extent *extent = &pool->extent;
    struct failure cause = {0};
    uint64_t lacking = settings->slots > extent->count ? settings->slots - extent->count : 0;
    /* A growth that is under way has an unknown share of its memory already. */
    uint64_t more = extent->resizing ? 0 : resize_cost(pool, (uint32_t)lacking, UINT64_MAX).bytes;
    if (pool->slots.huge) {
        preflight->huge += more;
        if (more)
            memory_check_huge(preflight->huge, pool->slots.page, &cause);
    } else {
        int64_t change = (int64_t)(settings->lock ? extent->bytes + more : 0) -
                         (int64_t)(pool->settings.lock ? extent->bytes : 0);
        preflight->locked += change;
        if (change > 0 && preflight->locked > 0)
            memory_check_lock((uint64_t)preflight->locked, &cause);
    }
    return cause.code ? fail(failure, cause.code, "pool \"%s\": %s", pool->name, cause.message) : 0;
}
