#include "daemon/methods/arguments.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/failure.h"
#include "daemon/engine/handoff.h"
#include "daemon/methods/postpone.h"
#include "daemon/model/access.h"

#define VALUE_SIZE SETTING_TEXT_MAX

struct pool *argument_any_pool(struct call *call, struct reader from)
{
    char name[NAME_ARGUMENT_SIZE];
    const msgpack_object *given = get_object(from, "pool");
    struct pool *pool = NULL;
    if (call->failure->code)
        return NULL;
    if (!given) {
        get_required(from, "pool");
    } else if (given->type == MSGPACK_OBJECT_POSITIVE_INTEGER) {
        pool = given->via.u64 < POOL_IDS ? pool_by_id((unsigned)given->via.u64) : NULL;
        if (!pool)
            fail(call->failure, E_NOT_FOUND, "no pool has the id %" PRIu64, given->via.u64);
    } else if (as_text(given, "pool", name, sizeof name, call->failure)) {
        pool = pool_by_name(name);
        if (!pool)
            pool_fail_unknown(name, call->failure);
    }
    return pool;
}

struct pool *argument_pool(struct call *call, struct reader from)
{
    struct pool *pool = argument_any_pool(call, from);
    if (!pool || access_sees_pool(call->client, pool))
        return pool;
    access_check_pool(call->client, pool, RIGHT_READ, call->failure);
    return NULL;
}

struct pool *argument_serving_pool(struct call *call)
{
    struct pool *pool = argument_pool(call, call->args);
    if (pool && pool->closing)
        return fail_null(call->failure, E_NOT_FOUND, "pool \"%s\" is being destroyed", pool->name);
    return pool;
}

struct attachment *require_attachment(struct call *call, struct pool *pool)
{
    struct attachment *attachment = pool ? attachment_find(call->client, pool) : NULL;
    if (pool && !attachment)
        fail(call->failure, E_INVALID, "pool \"%s\" is not open; \"open\" must come first",
             pool->name);
    return attachment;
}

int require_writer(struct call *call, struct pool *pool)
{
    const struct attachment *attachment = attachment_find(call->client, pool);
    if (attachment && attachment->read_only)
        return fail(call->failure, E_DENIED, "this client has pool \"%s\" open read-only",
                    pool->name);
    return 0;
}

struct attachment *argument_attachment(struct call *call)
{
    return require_attachment(call, argument_pool(call, call->args));
}

enum pool_use argument_pool_use(struct call *call)
{
    const msgpack_object *use = get_object(call->args, "retain_for");
    if (use && object_is_text(use, "acquiring"))
        return USE_FOR_ACQUIRING;
    if (use && object_is_text(use, "receiving"))
        return USE_FOR_RECEIVING;
    if (use)
        fail(call->failure, E_INVALID, "\"retain_for\" must be \"acquiring\" or \"receiving\"");
    return USE_BY_PROGRAM;
}

int call_fail_for_unopened(struct call *call, const struct pool *pool)
{
    struct writer keys;
    writer_init(&keys);
    fail_for_unopened(call->failure, pool, &keys);
    call->error_fields = writer_take_fields(&keys);
    return E_NOT_OPEN;
}

struct channel *argument_channel(struct call *call)
{
    char name[NAME_ARGUMENT_SIZE];
    if (!get_text(call->args, "channel", name, sizeof name) || call->failure->code)
        return NULL;
    struct channel *channel = channel_by_name(name);
    if (!channel)
        return fail_null(call->failure, E_NOT_FOUND, "there is no channel \"%s\"", name);
    access_check_channel(call->client, channel, RIGHT_READ, call->failure);
    return call->failure->code ? NULL : channel;
}

struct endpoint *argument_endpoint(struct call *call)
{
    get_required(call->args, "endpoint");
    uint64_t id = get_uint(call->args, "endpoint", 0, UINT64_MAX, 0);
    if (call->failure->code)
        return NULL;
    struct endpoint *endpoint = endpoint_find(call->client, id);
    if (!endpoint)
        fail(call->failure, E_INVALID, "this client has no endpoint %" PRIu64, id);
    return endpoint;
}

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
        if (!as_text(&pair->key, "a setting's name", name, sizeof name, given.failure))
            break;
        const char *value = value_text(&pair->val, name, buffer, given.failure);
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
        } else if (postponed_key_set(&table->keys[key], object, value, given.failure) == 0) {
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
