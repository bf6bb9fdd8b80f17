#include "daemon/startup/apply_config.h"

#include <stdio.h>

#include "daemon/audit/audit.h"
#include "daemon/base/log.h"
#include "daemon/base/machine.h"
#include "daemon/base/timer.h"
#include "daemon/config/defaults.h"
#include "daemon/config/live.h"
#include "daemon/engine/pool_lifecycle.h"
#include "daemon/engine/preflight.h"
#include "daemon/engine/reconfigure.h"
#include "daemon/engine/resize.h"
#include "daemon/model/pool_store.h"
#include "daemon/net/listener.h"
#include "daemon/startup/config_definitions.h"
#include "daemon/startup/config_pools.h"
#include "daemon/store/settings.h"

static const char *given_path;

void config_adopt(struct config *config, const char *path)
{
    live_config_replace(config);
    given_path = path;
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
    return machine_check_memory(total, what, failure)
               ? config_blame_line(config, largest->line, failure)
               : 0;
}

static int open_audit_log(const struct config *config, int *fd, struct failure *failure)
{
    *fd = config->audit_log ? audit_open_log(config->audit_log, failure) : -1;
    return config->audit_log && *fd < 0 ? failure->code : 0;
}

/* Failures are only logged, since this daemon has pools in use and must go on. */
static void redefine_templates_and_channels(bool is_restart, struct failure *shortfall)
{
    struct failure failure = {0};
    if (config_define_templates(live_config_as_loaded(), is_restart, &failure))
        log_line("%s", failure.message);
    if (failure.code && shortfall)
        *shortfall = failure;
    if (config_define_channels(live_config_as_loaded(), is_restart, &failure))
        log_line("%s", failure.message);
}

int config_apply_at_start(struct failure *failure)
{
    const struct config *file = live_config_as_loaded();
    int log_fd = -1;
    if ((!store_is_inherited() && check_memory(file, failure)) ||
        open_audit_log(file, &log_fd, failure))
        return failure->code;
    audit_use_log(log_fd);
    settings_save();
    if (store_is_inherited()) {
        pools_merge_config(file);
        redefine_templates_and_channels(true, NULL);
        return 0;
    }
    for (size_t i = 0; i < file->pool_count; i++) {
        const struct pool_config *given = &file->pools[i];
        struct pool *pool = pool_create(given->name, &given->settings, failure);
        if (!pool || resize_grow_now(pool, (uint32_t)given->settings.slots, failure))
            return config_blame_line(file, given->line, failure);
        pool_tie_to_file(pool, given);
        pool_save(pool);
    }
    return config_define_templates(file, false, failure)
               ? failure->code
               : config_define_channels(file, false, failure);
}

/* Creates the pools that are new, still without slots, and fits the settings of the others. */
static int prepare_pools(struct config *config, struct failure *failure)
{
    for (size_t i = 0; i < config->pool_count; i++) {
        struct pool_config *given = &config->pools[i];
        struct pool *pool = pool_by_name(given->name);
        enum pool_key blame;
        if (pool ? pool_fit_settings(pool, &given->settings, &blame, failure) != 0
                 : !pool_create(given->name, &given->settings, failure))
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
    pools_detach_from_config(config);
    for (const struct pool_config *given = config->pools;
         given < config->pools + config->pool_count; given++)
        pool_follow_config(pool_by_name(given->name), given, &given->settings, shortfall);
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
        pools_check_minimum_sizes(config->memory_budget, config, 0, failure) ||
        preflight_pools(config, failure) || open_audit_log(config, &log_fd, failure)) {
        remove_pools_after(last_old);
        return failure->code;
    }
    audit_use_log(log_fd);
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

int config_reload(struct client *by, struct failure *shortfall, struct failure *failure)
{
    struct config_error error;
    struct config *config =
        given_path ? config_load(given_path, &error) : config_load_default(&error);
    if (config && apply(config, shortfall, failure) == 0) {
        audit_admin(by, NULL, "reload", "%s", config->path ? config->path : "built-in pools");
        return 0;
    }
    if (!config)
        fail(failure, E_INVALID, "%s", error.text);
    config_free(config);

    /* The same signal rotates the audit log, which must work even if the config is refused. */
    struct failure reopening;
    int log_fd = -1;
    if (open_audit_log(live_config_as_loaded(), &log_fd, &reopening) == 0)
        audit_use_log(log_fd);
    log_line("reload refused, and nothing changed: %s", failure->message);
    audit_admin(by, NULL, "reload", "refused: %s", failure->message);
    return failure->code;
}
