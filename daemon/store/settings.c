#include "daemon/store/settings.h"

#include "daemon/config/live.h"
#include "daemon/config/sections.h"
#include "daemon/store/store.h"

static void *settings_block;

/* Stores a list with its numeric ids, since a name may no longer be known after a restart. */
static void put_list(struct writer *writer, const char *key, const struct access_list *list)
{
    put_map(writer, key);
    put_text(writer, "text", list->text);
    put_array(writer, "entries");
    for (size_t i = 0; i < list->count; i++)
        put_uint(writer, NULL, list->entries[i]);
    put_end(writer);
    put_end(writer);
}

static void get_list(struct reader stored, struct access_list *list)
{
    msgpack_object_array entries = get_array(stored, "entries", ACCESS_ENTRIES);
    *list = (struct access_list){0};
    get_text(stored, "text", list->text, sizeof list->text);
    for (uint32_t i = 0; i < entries.size; i++)
        access_list_add(list, as_handle(&entries.ptr[i], "entries", stored.failure));
}

void put_stored_settings(struct writer *writer, const struct key_table *table, const void *object,
                         const uint64_t *in_file)
{
    put_map(writer, "settings");
    for (const struct config_key *key = table->keys; key < table->keys + table->count; key++) {
        if (key->type == KEY_TYPE_ACCESS)
            put_list(writer, key->name, (const void *)((const char *)object + key->offset));
        else if (key->type != KEY_TYPE_TEXT)
            put_uint(writer, key->name, config_key_get(key, object));
    }
    put_end(writer);
    put_map(writer, "file");
    for (size_t i = 0; i < table->count; i++)
        if (in_file[i] != config_key_get(&table->keys[i], object))
            put_uint(writer, table->keys[i].name, in_file[i]);
    put_end(writer);
}

void get_stored_settings(struct reader reader, const struct key_table *table, void *object,
                         uint64_t *in_file)
{
    struct reader stored = get_map(reader, "settings"), file = get_map(reader, "file");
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
    struct writer writer;
    uint64_t in_file[SECTION_KEYS_MAX];
    if (!store_begin(&writer))
        return;
    config_keys_get(daemon_section.table, live_config_as_loaded(), in_file);
    put_stored_settings(&writer, daemon_section.table, live_config(), in_file);
    store_save(&settings_block, STORED_SETTINGS, &writer, NULL);
}

int settings_restore(void *block, struct reader reader)
{
    struct config old = *live_config_as_loaded();
    uint64_t in_file[SECTION_KEYS_MAX];
    settings_block = block;
    get_stored_settings(reader, daemon_section.table, &old, in_file);
    config_keys_carry(daemon_section.table, live_config(), &old, in_file);
    return reader.failure->code;
}
