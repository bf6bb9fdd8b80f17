#include "daemon/methods/definition.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define VALUE_SIZE SETTING_TEXT_MAX

static const char *value_text(const msgpack_object *value, const char *key, char out[VALUE_SIZE],
                              struct failure *failure)
{
    if (value->type == MSGPACK_OBJECT_BOOLEAN)
        return value->via.boolean ? "yes" : "no";
    if (value->type != MSGPACK_OBJECT_POSITIVE_INTEGER)
        return as_text(value, key, out, VALUE_SIZE, failure);
    snprintf(out, VALUE_SIZE, "%" PRIu64, value->via.u64);
    return out;
}

static void append(char *text, size_t size, const char *key, const char *value)
{
    size_t length = strlen(text);
    snprintf(text + length, size - length, "%s%s=%s", length ? " " : "", key, value);
}

uint64_t definition_read(struct reader given, const struct key_table *table, void *object,
                         const char *section, char *text, size_t size)
{
    uint64_t keys = 0;
    text[0] = '\0';
    for (uint32_t i = 0; given.map && i < given.map->via.map.size && !given.failure->code; i++) {
        const msgpack_object_kv *pair = &given.map->via.map.ptr[i];
        char name[VALUE_SIZE], buffer[VALUE_SIZE];
        struct cause cause;
        const char *value =
            as_text(&pair->key, "a setting's name", name, sizeof name, given.failure)
                ? value_text(&pair->val, name, buffer, given.failure)
                : NULL;
        if (!value)
            break;
        int key = config_key_find(table, name);
        if (key < 0) {
            config_key_refuse_unknown(table, name, section ? "pool" : "daemon",
                                      section ? section : "", &cause);
            fail(given.failure, E_INVALID, "%s", cause.text);
        } else if (keys >> key & 1) {
            fail(given.failure, E_INVALID, "%s is given twice", table->keys[key].name);
        } else if (table->keys[key].type == KEY_TYPE_TEXT) {
            fail(given.failure, E_INVALID, "%s can be changed only in the file, with a reload",
                 table->keys[key].name);
        } else if (!config_key_set(&table->keys[key], object, value, &cause)) {
            fail(given.failure, E_INVALID, "%s", cause.text);
        } else {
            keys |= UINT64_C(1) << key;
            append(text, size, table->keys[key].name, value);
        }
    }
    return keys;
}

const char *definition_text(const struct pool_settings *settings, uint64_t keys, char *text,
                            size_t size)
{
    char value[SETTING_TEXT_MAX];
    text[0] = '\0';
    for (enum pool_key key = 0; key < POOL_KEY_COUNT; key++)
        if (keys >> key & 1)
            append(text, size, pool_key_name(key), pool_settings_format(settings, key, value));
    return text;
}
