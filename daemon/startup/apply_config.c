#include "daemon/startup/apply_config.h"

#include <stdio.h>

#include "daemon/audit/audit.h"
#include "daemon/base/failure.h"
#include "daemon/base/log.h"
#include "daemon/base/machine.h"
#include "daemon/base/timer.h"
#include "daemon/config/live.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/pool_lifecycle.h"
#include "daemon/engine/reconfigure.h"
#include "daemon/engine/resize.h"
#include "daemon/engine/sizing.h"
#include "daemon/model/template.h"
#include "daemon/net/listener.h"
#include "daemon/startup/config_definitions.h"
#include "daemon/store/settings.h"

/* Marks the pool as coming from the file, and remembers what the file says of it. */
static void tie_to_file(struct pool *pool, const struct pool_config *given)
{
    pool->from_file = true;
    pool->ephemeral = pool->starting = false;
    pool->creator = NO_USER;
    config_keys_get(&pool_key_table, &given->settings, pool->in_file);
}

/* Ties the pool to the file, with these settings. `shortfall` is as for config_apply_anew(). */
static void follow_file(struct pool *pool, const struct pool_config *given,
                        const struct pool_settings *settings, struct failure *shortfall)
{
    struct failure failure;
    tie_to_file(pool, given);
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

/* Turns the pools that have left the file into run-time pools. */
static void detach_unlisted_pools(const struct config *config)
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
static bool merge_pool(struct pool *pool, const struct pool_config *given)
{
    struct pool_settings settings = given->settings;
    struct failure failure;
    enum pool_key blame = POOL_KEY_SLOTS;
    uint64_t carried = 0;
    if (pool->from_file)
        carried = config_keys_carry(&pool_key_table, &settings, &pool->settings, pool->in_file);
    settings.given = (settings.given & ~carried) | (pool->settings.given & carried);
    if (pool_fit_settings(pool, &settings, &blame, &failure) == 0) {
        follow_file(pool, given, &settings, NULL);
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

/* Merges the file's pools with the inherited ones. What cannot be done is only logged, since the
 * pools that are in use come first. */
static void merge_pools(const struct config *file)
{
    for (const struct pool_config *given = file->pools; given < file->pools + file->pool_count;
         given++) {
        struct failure failure;
        struct pool *pool = pool_by_name(given->name);
        if (pool && merge_pool(pool, given))
            continue;
        if ((pool = pool_create(given->name, &given->settings, &failure)))
            follow_file(pool, given, &given->settings, NULL);
        else
            log_line("%s", failure.message);
    }
    detach_unlisted_pools(file);
    list_for_each(struct pool, pool, &live_pools, link)
        sizing_restore_minimum(pool);
}

/* Checks that the machine has memory for the slots that the config's pools do not have yet. */
static int check_memory(const struct config *config, struct failure *failure)
{
    const struct pool_config *largest = NULL;
    uint64_t total = 0, most = 0;
    for (size_t i = 0; i < config->pool_count; i++) {
        const struct pool_settings *settings = &config->pools[i].settings;
        const struct pool *pool = pool_by_name(config->pools[i].name);
        uint64_t present = pool ? pool->extent.count : 0;
        uint64_t each = (settings->huge_pages ? 0 : settings->stride) + sizeof(struct record);
        uint64_t bytes = settings->slots > present ? (settings->slots - present) * each : 0;
        total += bytes;
        if (bytes > most) {
            most = bytes;
            largest = &config->pools[i];
        }
    }
    if (!largest)
        return 0;
    char what[LIMIT_NAME + 64];
    snprintf(what, sizeof what, "pool \"%s\"%s", largest->name,
             total > most ? ", with the others," : "");
    if (machine_check_memory(total, resize_machine_bytes(), what, failure))
        return config_blame_line(config, largest->line, failure);
    return 0;
}

static void fall_short(const struct failure *failure, struct failure *shortfall)
{
    log_line("%s", failure->message);
    if (shortfall && shortfall->code != E_LATER)
        *shortfall = *failure;
}

/* Failures are only reported, since this daemon has pools in use and must go on. */
static void redefine_templates_and_channels(bool is_restart, struct failure *shortfall)
{
    struct failure failure = {0};
    if (config_define_templates(live_config_as_loaded(), is_restart, &failure))
        fall_short(&failure, shortfall);
    if (config_define_channels(live_config_as_loaded(), is_restart, &failure))
        fall_short(&failure, shortfall);
}

int config_apply_at_start(struct failure *failure)
{
    const struct config *file = live_config_as_loaded();
    int log_fd = -1;
    if ((!fd_store_had_state() && check_memory(file, failure)) ||
        (file->audit_log && (log_fd = audit_open_log(file->audit_log, failure)) < 0))
        return failure->code;
    audit_use_log(log_fd);
    settings_save();
    if (fd_store_had_state()) {
        merge_pools(file);
        redefine_templates_and_channels(true, NULL);
        return 0;
    }
    for (size_t i = 0; i < file->pool_count; i++) {
        const struct pool_config *given = &file->pools[i];
        struct pool *pool = pool_create(given->name, &given->settings, failure);
        if (!pool || resize_grow_now(pool, (uint32_t)given->settings.slots, failure))
            return config_blame_line(file, given->line, failure);
        tie_to_file(pool, given);
        pool_save(pool);
    }
    if (config_define_templates(file, false, failure))
        return failure->code;
    return config_define_channels(file, false, failure);
}

/* Creates the pools that are new, still without slots, and fits the settings of the others. */
static int prepare_pools(struct config *config, struct failure *failure)
{
    for (size_t i = 0; i < config->pool_count; i++) {
        struct pool_config *given = &config->pools[i];
        struct pool *pool = pool_by_name(given->name);
        enum pool_key blame;
        if ((pool && pool_fit_settings(pool, &given->settings, &blame, failure)) ||
            (!pool && !pool_create(given->name, &given->settings, failure)))
            return config_blame_line(config, given->line, failure);
    }
    return 0;
}

static int preflight_pools(const struct config *config, struct failure *failure)
{
    struct preflight preflight = {0};
    for (const struct pool_config *given = config->pools;
         given < config->pools + config->pool_count; given++)
        if (preflight_add(&preflight, pool_by_name(given->name), &given->settings, failure))
            return config_blame_line(config, given->line, failure);
    return 0;
}

static void apply_pools(const struct config *config, struct failure *shortfall)
{
    detach_unlisted_pools(config);
    for (const struct pool_config *given = config->pools;
         given < config->pools + config->pool_count; given++)
        follow_file(pool_by_name(given->name), given, &given->settings, shortfall);
}

static void remove_pools_after(const struct list *last)
{
    while (live_pools.previous != last)
        pool_remove(container_of(live_pools.previous, struct pool, link));
}

int config_apply_anew(struct config *config, struct failure *shortfall, struct failure *failure)
{
    const struct list *last_old = live_pools.previous;
    if (check_memory(config, failure) || prepare_pools(config, failure) ||
        pools_check_minimum_sizes(config->memory_budget, config, 0, failure) ||
        preflight_pools(config, failure)) {
        remove_pools_after(last_old);
        return failure->code;
    }
    if (config->socket_mode != live_config()->socket_mode)
        listener_set_mode((mode_t)config->socket_mode);
    live_config_replace(config);
    settings_save();
    apply_pools(config, shortfall);
    pools_schedule_for_budget();
    tick_wake();
    redefine_templates_and_channels(false, shortfall);
    return 0;
}
