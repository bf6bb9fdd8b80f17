#include "daemon/store/settings.h"

#include <string.h>

#include "daemon/audit/audit.h"
#include "daemon/base/log.h"
#include "daemon/config/reader.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/sizing.h"
#include "daemon/model/template.h"
#include "daemon/startup/apply_config.h"
#include "daemon/startup/restore_pools.h"
#include "daemon/store/store.h"

static void *daemon_record;

/* With its ids, since a name may no longer be known. */
static void put_list(struct writer *record, const char *key, const struct access_list *list)
{
    put_map(record, key);
    put_text(record, "text", list->text);
    put_array(record, "entries");
    for (size_t i = 0; i < list->count; i++)
        put_uint(record, NULL, list->entries[i]);
    put_end(record);
    put_end(record);
}

static void get_list(struct reader stored, struct access_list *list)
{
    msgpack_object_array entries = get_array(stored, "entries", ACCESS_ENTRIES);
    *list = (struct access_list){0};
    get_text(stored, "text", list->text, sizeof list->text);
    for (uint32_t i = 0; i < entries.size; i++)
        access_list_add(list, as_handle(&entries.ptr[i], "entries", stored.failure));
}

void put_stored_settings(struct writer *record, const struct key_table *table, const void *object,
                         const uint64_t *in_file)
{
    put_map(record, "settings");
    for (const struct config_key *key = table->keys; key < table->keys + table->count; key++) {
        if (key->type == KEY_TYPE_ACCESS)
            put_list(record, key->name, (const void *)((const char *)object + key->offset));
        else if (key->type != KEY_TYPE_TEXT)
            put_uint(record, key->name, config_key_get(key, object));
    }
    put_end(record);
    put_map(record, "file");
    for (size_t i = 0; i < table->count; i++)
        if (in_file[i] != config_key_get(&table->keys[i], object))
            put_uint(record, table->keys[i].name, in_file[i]);
    put_end(record);
}

void get_stored_settings(struct reader record, const struct key_table *table, void *object,
                         uint64_t *in_file)
{
    struct reader stored = get_map(record, "settings"), file = get_map(record, "file");
    for (size_t i = 0; i < table->count; i++) {
        const struct config_key *key = &table->keys[i];
        void *field = (char *)object + key->offset;
        if (key->type == KEY_TYPE_ACCESS && get_object(stored, key->name))
            get_list(get_map(stored, key->name), field);
        else if (key->type != KEY_TYPE_ACCESS && key->type != KEY_TYPE_TEXT)
            *(uint64_t *)field =
                get_uint(stored, key->name, 0, config_key_most(key), config_key_get(key, object));
        in_file[i] = get_uint(file, key->name, 0, UINT64_MAX, config_key_get(key, object));
    }
}

void settings_save(void)
{
    struct writer record;
    uint64_t in_file[SECTION_KEYS_MAX];
    if (!store_begin(&record))
        return;
    config_keys_get(daemon_section.table, setup_file(), in_file);
    put_stored_settings(&record, daemon_section.table, setup_live(), in_file);
    store_save(&daemon_record, STORED_SETTINGS, &record, NULL);
}

int settings_restore(void *block, struct reader record)
{
    struct config old = *setup_file();
    uint64_t in_file[SECTION_KEYS_MAX];
    daemon_record = block;
    get_stored_settings(record, daemon_section.table, &old, in_file);
    config_keys_carry(daemon_section.table, setup_live(), &old, in_file);
    return record.failure->code;
}

/* Would another pool's template lose a part for good? The file's are defined again. */
static bool lends_a_part(const struct pool *pool)
{
    list_for_each(struct template, whole, &templates, link) {
        for (size_t i = 0; whole->pool != pool && i < whole->part_count; i++) {
            const struct template *part = template_part(whole, i);
            if (part && part->pool == pool && !config_find_template(setup_file(), part->name))
                return true;
        }
    }
    return false;
}

static bool is_unused(struct pool *pool)
{
    return !pool->member_count && !lends_a_part(pool) &&
           pool_count_free(pool, pool->extent.count) == pool->extent.count;
}

/* False if the pool has made way for one of another shape. */
static bool merge(struct pool *pool, const struct pool_config *given)
{
    struct pool_settings settings = given->settings;
    struct failure failure;
    enum pool_key blame = POOL_KEY_SLOTS;
    uint64_t carried = pool->from_file ? config_keys_carry(&pool_key_table, &settings,
                                                           &pool->settings, pool->in_file)
                                       : 0;
    settings.given = (settings.given & ~carried) | (pool->settings.given & carried);
    if (setup_fit_settings(pool, &settings, &blame, &failure) == 0) {
        setup_follow_file(pool, given, &settings, NULL);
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

void settings_merge_pools(const struct config *file)
{
    for (const struct pool_config *given = file->pools; given < file->pools + file->pool_count;
         given++) {
        struct failure failure;
        struct pool *pool = pool_by_name(given->name);
        if (pool && merge(pool, given))
            continue;
        if ((pool = pool_create(given->name, &given->settings, &failure)))
            setup_follow_file(pool, given, &given->settings, NULL);
        else
            log_line("%s", failure.message);
    }
    setup_release_pools(file);
    list_for_each(struct pool, pool, &live_pools, link)
        sizing_restore_floor(pool);
}
