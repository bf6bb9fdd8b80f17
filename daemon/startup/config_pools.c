#include "daemon/startup/config_pools.h"

#include "daemon/audit/audit.h"
#include "daemon/base/log.h"
#include "daemon/config/live.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/pool_lifecycle.h"
#include "daemon/engine/reconfigure.h"
#include "daemon/engine/sizing.h"
#include "daemon/model/pool_store.h"
#include "daemon/model/template.h"

void pool_tie_to_file(struct pool *pool, const struct pool_config *given)
{
    pool->from_file = true;
    pool->ephemeral = pool->starting = false;
    pool->creator = NO_USER;
    config_keys_get(&pool_key_table, &given->settings, pool->in_file);
}

void pool_follow_config(struct pool *pool, const struct pool_config *given,
                        const struct pool_settings *settings, struct failure *shortfall)
{
    struct failure failure;
    pool_tie_to_file(pool, given);
    if (pool_apply_settings(pool, settings, &failure)) {
        struct pool_settings unlocked = *settings;
        log_line("pool \"%s\" stays unlocked: %s", pool->name, failure.message);
        if (shortfall)
            fail(shortfall, failure.code, "pool \"%s\" stays unlocked: %s", pool->name,
                 failure.message);
        unlocked.lock = false;
        pool_apply_settings(pool, &unlocked, &failure);
    }
    sizing_restore_minimum(pool);
}

void pools_detach_from_config(const struct config *config)
{
    list_for_each(struct pool, pool, &live_pools, link) {
        if (!pool->from_file || config_find_pool(config, pool->name))
            continue;
        log_line("pool \"%s\" has left the config, and stays until it is destroyed", pool->name);
        pool->from_file = false;
        pool_save(pool);
    }
}

/* Returns true if another pool's template has a part here that the file would not define again. */
static bool has_part_of_other_template(const struct pool *pool)
{
    list_for_each(struct template, whole, &templates, link) {
        for (size_t i = 0; whole->pool != pool && i < whole->part_count; i++) {
            const struct template *part = template_part(whole, i);
            if (part && part->pool == pool &&
                !config_find_template(live_config_as_loaded(), part->name))
                return true;
        }
    }
    return false;
}

static bool is_unused(struct pool *pool)
{
    return !pool->attachment_count && !has_part_of_other_template(pool) &&
           pool_count_free(pool, pool->extent.count) == pool->extent.count;
}

/* Returns false if the pool was removed to make way for one with other fixed settings. */
static bool merge(struct pool *pool, const struct pool_config *given)
{
    struct pool_settings settings = given->settings;
    struct failure failure;
    enum pool_key blame = POOL_KEY_SLOTS;
    uint64_t carried = pool->from_file ? config_keys_carry(&pool_key_table, &settings,
                                                           &pool->settings, pool->in_file)
                                       : 0;
    settings.given = (settings.given & ~carried) | (pool->settings.given & carried);
    if (pool_fit_settings(pool, &settings, &blame, &failure) == 0) {
        pool_follow_config(pool, given, &settings, NULL);
    } else if (pool_key_is_fixed(blame) && is_unused(pool)) {
        audit_admin(NULL, pool, "destroy", "it was unused, and the config has changed its %s",
                    pool_key_name(blame));
        pool_remove(pool);
        return false;
    } else {
        log_line("pool \"%s\" keeps all of its settings: %s", pool->name, failure.message);
    }
    return true;
}

void pools_merge_config(const struct config *file)
{
    for (const struct pool_config *given = file->pools; given < file->pools + file->pool_count;
         given++) {
        struct failure failure;
        struct pool *pool = pool_by_name(given->name);
        if (pool && merge(pool, given))
            continue;
        if ((pool = pool_create(given->name, &given->settings, &failure)))
            pool_follow_config(pool, given, &given->settings, NULL);
        else
            log_line("%s", failure.message);
    }
    pools_detach_from_config(file);
    list_for_each(struct pool, pool, &live_pools, link)
        sizing_restore_minimum(pool);
}
