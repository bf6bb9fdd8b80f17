/* Serves `settings` and `set`, which show and change the daemon's and the pools' settings. */
#include "daemon/store/settings.h"

#include <limits.h>

#include "daemon/audit/audit.h"
#include "daemon/base/machine.h"
#include "daemon/config/live.h"
#include "daemon/config/sections.h"
#include "daemon/engine/journals.h"
#include "daemon/engine/reconfigure.h"
#include "daemon/engine/resize.h"
#include "daemon/engine/sizing.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/query.h"
#include "daemon/methods/resize.h"
#include "daemon/model/access.h"
#include "daemon/net/listener.h"
#include "proto/base/text.h"

#define CHANGES_TEXT_SIZE 800
#define POOL_COST 256 /* of listing one pool's settings, in the records of a scan */

static void put_value(struct writer *writer, const char *name, const struct config_key *key,
                      const void *object)
{
    char clean[TEXT_CLEAN_SIZE(PATH_MAX)];
    const char *log = live_config_as_loaded()->audit_log;
    if (key->type == KEY_TYPE_TEXT) /* audit_log is the only such key in these tables */
        text_clean(clean, sizeof clean, log ? log : "none");
    else
        text_clean(clean, sizeof clean, config_key_format(key, object).text);
    put_text(writer, name, clean);
}

/* `in_file` is NULL for a pool that is not in the file. */
static void put_settings(struct writer *writer, const struct key_table *table, const void *live,
                         const void *in_file, uint64_t given)
{
    put_array(writer, "settings");
    for (size_t i = 0; i < table->count; i++) {
        const struct config_key *key = &table->keys[i];
        bool differs = in_file && config_key_get(key, live) != config_key_get(key, in_file);
        put_map(writer, NULL);
        put_text(writer, "key", key->name);
        put_value(writer, "value", key, live);
        put_bool(writer, "given", given >> i & 1);
        put_bool(writer, "fixed", key->fixed);
        if (differs)
            put_value(writer, "file_value", key, in_file);
        put_end(writer);
    }
    put_end(writer);
}

static void put_pool_settings(struct writer *writer, const struct pool *pool)
{
    const struct pool_config *in_file =
        pool->from_file ? config_find_pool(live_config_as_loaded(), pool->name) : NULL;
    put_map(writer, NULL);
    put_text(writer, "name", pool->name);
    put_text(writer, "origin", in_file ? "file" : "runtime");
    put_bool(writer, "ephemeral", pool->ephemeral);
    put_settings(writer, &pool_key_table, &pool->settings, in_file ? &in_file->settings : NULL,
                 pool->settings.given);
    put_end(writer);
}

/* Leaves the list of pools open. */
static void begin_result(struct writer *result)
{
    char path[1024];
    const char *file = live_config_as_loaded()->path;
    put_text(result, "file", file ? text_clean(path, sizeof path, file) : NULL);
    put_map(result, "daemon");
    put_settings(result, daemon_section.table, live_config(), live_config_as_loaded(), UINT64_MAX);
    put_end(result);
    put_array(result, "pools");
}

static void list_pool(struct scan *scan, struct pool *pool)
{
    struct query *query = query_of(scan);
    if (!pool->removed)
        put_pool_settings(&query->reply, pool);
    scan->budget -= POOL_COST;
    scan_skip_pool(scan);
}

static void end_list(struct scan *scan)
{
    struct query *query = query_of(scan);
    put_end(&query->reply);
    query_reply(scan);
}

/* All pools are listed in steps. One pool is listed at once, since programs ask for that. */
int method_settings(struct call *call)
{
    if (get_object(call->args, "pool")) {
        const struct pool *pool = argument_pool(call, call->args);
        if (call->failure->code)
            return call->failure->code;
        begin_result(call->result);
        if (!pool->removed)
            put_pool_settings(call->result, pool);
        put_end(call->result);
        return 0;
    }
    struct query *query = query_new(call, sizeof *query, NULL);
    if (!query)
        return call->failure->code;
    begin_result(&query->reply);
    query->scan.enter = list_pool;
    return query_start(query, end_list, JOBS_ORDINARY);
}

static int set_daemon(struct call *call, struct reader given)
{
    char text[CHANGES_TEXT_SIZE];
    struct config changed = *live_config();
    definition_read(given, daemon_section.table, &changed, NULL, text, sizeof text);
    if (call->failure->code ||
        pools_check_minimum_sizes(changed.memory_budget, NULL, 0, call->failure))
        return call->failure->code;
    if (changed.socket_mode != live_config()->socket_mode)
        listener_set_mode((mode_t)changed.socket_mode);
    *live_config() = changed;
    settings_save();
    pools_schedule_for_budget();
    audit_admin(call->client, NULL, "set", "%s", text);
    return 0;
}

static int check_growth(const struct pool *pool, const struct pool_settings *settings,
                        struct failure *failure)
{
    if (settings->slots <= pool->settings.slots)
        return 0;
    uint64_t more = (settings->slots - pool->settings.slots) * settings->stride;
    if (pools_check_minimum_sizes(live_config()->memory_budget, NULL, more, failure))
        return failure->code;
    if (settings->slots <= pool->extent.count)
        return 0;
    char sizes[2][TEXT_BYTES_SIZE];
    uint64_t need = settings->slots - pool->extent.count;
    sizing_new_attempt();
    if (!sizing_can_afford(pool, need))
        return fail(failure, E_EXHAUSTED,
                    "that many slots need %s more, which a memory_budget of %s has no room for",
                    text_bytes(sizes[0], need * settings->stride),
                    text_bytes(sizes[1], live_config()->memory_budget));
    uint64_t bytes = settings->huge_pages ? 0 : need * settings->stride;
    return machine_check_memory(bytes, resize_machine_bytes(), "that many slots", failure);
}

static int set_pool(struct call *call, struct reader given)
{
    struct pool *pool = argument_serving_pool(call);
    if (!pool)
        return call->failure->code;
    char text[CHANGES_TEXT_SIZE];
    struct pool_settings settings = pool->settings;
    enum pool_key blame;
    uint64_t keys =
        definition_read(given, &pool_key_table, &settings, pool->name, text, sizeof text);
    bool grows = keys >> POOL_KEY_SLOTS & 1;
    settings.given |= keys;
    if (call->failure->code || pool_fit_settings(pool, &settings, &blame, call->failure) ||
        check_growth(pool, &settings, call->failure) ||
        (grows && preflight_add(&(struct preflight){0}, pool, &settings, call->failure)) ||
        pool_apply_settings(pool, &settings, call->failure))
        return call->failure->code;
    audit_admin(call->client, pool, "set", "%s", text);
    return reply_after_growth(call, pool, grows ? (uint32_t)settings.slots : 0);
}

/* A pool's creator may change who uses it, but nothing that affects what the creator is charged. */
static bool sets_own_lists(struct call *call)
{
    struct reader given = get_map(call->args, "settings");
    const struct pool *pool =
        get_object(call->args, "pool") ? argument_any_pool(call, call->args) : NULL;
    uint32_t lists = !!get_object(given, "writers") + !!get_object(given, "readers");
    return pool && pool->creator == call->client->uid && given.map &&
           given.map->via.map.size == lists;
}

int method_set(struct call *call)
{
    if (!client_is_admin(call->client) && !sets_own_lists(call))
        return client_check_admin(call->client, "set", call->failure);
    journals_collect_all();
    struct reader given = get_map(call->args, "settings");
    if (!call->failure->code && (!given.map || !given.map->via.map.size))
        return fail(call->failure, E_INVALID, "\"settings\" must have a key and a value");
    if (!get_object(call->args, "pool"))
        return set_daemon(call, given);
    return set_pool(call, given);
}
