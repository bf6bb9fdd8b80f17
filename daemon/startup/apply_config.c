#include "daemon/startup/apply_config.h"

#include <stdio.h>
#include <unistd.h>

#include "daemon/audit/audit.h"
#include "daemon/base/log.h"
#include "daemon/base/machine.h"
#include "daemon/base/tick.h"
#include "daemon/engine/preflight.h"
#include "daemon/engine/resize.h"
#include "daemon/engine/sizing.h"
#include "daemon/net/listener.h"
#include "daemon/startup/define.h"
#include "daemon/startup/restore_pools.h"
#include "daemon/store/settings.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"

static struct config *file;
static struct config live;
static const char *given_path;
static int64_t started_at;
static uid_t uid;

void setup_adopt(struct config *config, const char *path)
{
    file = config;
    live = *config;
    given_path = path;
    uid = geteuid();
}

int64_t setup_uptime_ms(void)
{
    return clock_ms() - started_at;
}

uid_t setup_uid(void)
{
    return uid;
}

const struct config *setup_file(void)
{
    return file;
}

struct config *setup_live(void)
{
    return &live;
}

int setup_blame_line(const struct config *config, unsigned line, struct failure *failure)
{
    struct failure cause = *failure;
    if (!config->path)
        return failure->code;
    return fail(failure, cause.code, "%s:%u: %s", config->path, line, cause.message);
}

int setup_fit_settings(const struct pool *pool, struct pool_settings *settings,
                       enum pool_key *blame, struct failure *failure)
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

int setup_apply_settings(struct pool *pool, const struct pool_settings *settings,
                         struct failure *failure)
{
    if (settings->lock != pool->settings.lock && resize_lock(pool, settings->lock, failure))
        return failure->code;
    pool_change_settings(pool, settings);
    pool_save(pool);
    return 0;
}

static void tie_to_file(struct pool *pool, const struct pool_config *given)
{
    pool->from_file = true;
    pool->ephemeral = pool->starting = false;
    pool->maker = NO_USER;
    config_keys_get(&pool_key_table, &given->settings, pool->in_file);
}

void setup_follow_file(struct pool *pool, const struct pool_config *given,
                       const struct pool_settings *settings, struct failure *shortfall)
{
    struct failure failure;
    tie_to_file(pool, given);
    if (setup_apply_settings(pool, settings, &failure)) {
        struct pool_settings unlocked = *settings;
        log_line("pool \"%s\" stays unlocked: %s", pool->name, failure.message);
        if (shortfall)
            fail(shortfall, failure.code, "pool \"%s\" stays unlocked: %s", pool->name,
                 failure.message);
        unlocked.lock = false;
        setup_apply_settings(pool, &unlocked, &failure);
    }
    sizing_restore_floor(pool);
}

void setup_release_pools(const struct config *config)
{
    list_for_each(struct pool, pool, &live_pools, link) {
        if (!pool->from_file || config_find_pool(config, pool->name))
            continue;
        log_line("pool \"%s\" has left the config, and stays until it is destroyed", pool->name);
        pool->from_file = false;
        pool_save(pool);
    }
}

int setup_check_floors(uint64_t budget, const struct config *config, uint64_t more,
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

/* Of the machine, for the slots that the config's pools do not have yet. */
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
    return machine_check_memory(total, what, failure)
               ? setup_blame_line(config, largest->line, failure)
               : 0;
}

static int open_audit_log(const struct config *config, int *fd, struct failure *failure)
{
    *fd = config->audit_log ? audit_open_log(config->audit_log, failure) : -1;
    return config->audit_log && *fd < 0 ? failure->code : 0;
}

/* For a daemon that has pools in use, and so goes on whatever fails. */
static void redefine_rest(bool keeps_changes, struct failure *shortfall)
{
    struct failure failure = {0};
    if (define_templates(file, keeps_changes, &failure))
        log_line("%s", failure.message);
    if (failure.code && shortfall)
        *shortfall = failure;
    if (define_channels(file, keeps_changes, &failure))
        log_line("%s", failure.message);
}

int setup_start(struct failure *failure)
{
    int log_fd = -1;
    started_at = clock_ms();
    if ((!store_is_inherited() && check_memory(file, failure)) ||
        open_audit_log(file, &log_fd, failure))
        return failure->code;
    audit_use_log(log_fd);
    settings_save();
    if (store_is_inherited()) {
        settings_merge_pools(file);
        redefine_rest(true, NULL);
        return 0;
    }
    for (size_t i = 0; i < file->pool_count; i++) {
        const struct pool_config *given = &file->pools[i];
        struct pool *pool = pool_create(given->name, &given->settings, failure);
        if (!pool || resize_grow_now(pool, (uint32_t)given->settings.slots, failure))
            return setup_blame_line(file, given->line, failure);
        tie_to_file(pool, given);
        pool_save(pool);
    }
    return define_templates(file, false, failure) ? failure->code
                                                  : define_channels(file, false, failure);
}

/* Makes the pools that are new, still without memory, and fits the settings of the others. */
static int prepare_pools(struct config *config, struct failure *failure)
{
    for (size_t i = 0; i < config->pool_count; i++) {
        struct pool_config *given = &config->pools[i];
        struct pool *pool = pool_by_name(given->name);
        enum pool_key blame;
        if (pool ? setup_fit_settings(pool, &given->settings, &blame, failure) != 0
                 : !pool_create(given->name, &given->settings, failure))
            return setup_blame_line(config, given->line, failure);
    }
    return 0;
}

static int forecast_pools(const struct config *config, struct failure *failure)
{
    struct forecast forecast = {0};
    for (const struct pool_config *given = config->pools;
         given < config->pools + config->pool_count; given++)
        if (forecast_add(&forecast, pool_by_name(given->name), &given->settings, failure))
            return setup_blame_line(config, given->line, failure);
    return 0;
}

static void apply_pools(const struct config *config, struct failure *shortfall)
{
    setup_release_pools(config);
    for (const struct pool_config *given = config->pools;
         given < config->pools + config->pool_count; given++)
        setup_follow_file(pool_by_name(given->name), given, &given->settings, shortfall);
}

static void remove_pools_after(const struct list *last)
{
    while (live_pools.previous != last)
        pool_remove(container_of(live_pools.previous, struct pool, link));
}

static int apply(struct config *config, struct failure *shortfall, struct failure *failure)
{
    const struct list *last_old = live_pools.previous;
    int log_fd = -1;
    if (check_memory(config, failure) || prepare_pools(config, failure) ||
        setup_check_floors(config->memory_budget, config, 0, failure) ||
        forecast_pools(config, failure) || open_audit_log(config, &log_fd, failure)) {
        remove_pools_after(last_old);
        return failure->code;
    }
    audit_use_log(log_fd);
    if (config->socket_mode != live.socket_mode)
        listener_set_mode((mode_t)config->socket_mode);
    config_free(file);
    setup_adopt(config, given_path);
    settings_save();
    apply_pools(config, shortfall);
    sizing_budget_changed();
    tick_wake();
    redefine_rest(false, shortfall);
    return 0;
}

int setup_reload(struct client *by, struct failure *shortfall, struct failure *failure)
{
    struct config_error error;
    struct config *config =
        given_path ? config_load(given_path, &error) : config_load_default(&error);
    if (config && apply(config, shortfall, failure) == 0) {
        audit_admin(by, NULL, "reload", "%s", file->path ? file->path : "built-in pools");
        return 0;
    }
    if (!config)
        fail(failure, E_INVALID, "%s", error.text);
    config_free(config);

    /* The log is rotated with the same signal, and that must not depend on the file. */
    struct failure reopening;
    int log_fd = -1;
    if (open_audit_log(file, &log_fd, &reopening) == 0)
        audit_use_log(log_fd);
    log_line("reload refused, and nothing changed: %s", failure->message);
    audit_admin(by, NULL, "reload", "refused: %s", failure->message);
    return failure->code;
}
