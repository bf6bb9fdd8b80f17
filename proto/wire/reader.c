#include "proto/wire/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void refuse(struct failure *failure, const char *what, const char *why)
{
    if (!failure->code)
        fail(failure, E_INVALID, "\"%s\" %s", what, why);
}

/* Most comparisons fail at the first byte, so this neither measures `text` nor calls anything. */
static inline bool is_text(const msgpack_object *object, const char *text)
{
    if (object->type != MSGPACK_OBJECT_STR)
        return false;
    uint32_t at = 0, size = object->via.str.size;
    while (at < size && text[at] && object->via.str.ptr[at] == text[at])
        at++;
    return at == size && !text[at];
}

bool object_is_text(const msgpack_object *object, const char *text)
{
    return is_text(object, text);
}

struct reader reader_of(const msgpack_object *object, const char *what, struct failure *failure)
{
    if (object && object->type == MSGPACK_OBJECT_MAP)
        return (struct reader){object, failure};
    if (object && object->type != MSGPACK_OBJECT_NIL)
        refuse(failure, what, "must be a map");
    return (struct reader){NULL, failure};
}

const msgpack_object *get_object(struct reader reader, const char *key)
{
    const msgpack_object *found = NULL;
    for (uint32_t i = 0; reader.map && i < reader.map->via.map.size; i++) {
        const msgpack_object_kv *pair = &reader.map->via.map.ptr[i];
        if (!is_text(&pair->key, key))
            continue;
        if (found)
            refuse(reader.failure, key, "is given twice");
        found = &pair->val;
    }
    return found && found->type != MSGPACK_OBJECT_NIL ? found : NULL;
}

void get_required(struct reader reader, const char *key)
{
    if (!get_object(reader, key))
        refuse(reader.failure, key, "is required");
}

static const msgpack_object *get_typed(struct reader reader, const char *key,
                                       msgpack_object_type type, const char *why)
{
    const msgpack_object *object = get_object(reader, key);
    if (!object || object->type == type)
        return object;
    refuse(reader.failure, key, why);
    return NULL;
}

uint64_t get_uint(struct reader reader, const char *key, uint64_t least, uint64_t most,
                  uint64_t fallback)
{
    const msgpack_object *object = get_object(reader, key);
    if (!object)
        return fallback;
    if (object->type == MSGPACK_OBJECT_POSITIVE_INTEGER && object->via.u64 >= least &&
        object->via.u64 <= most)
        return object->via.u64;
    if (!reader.failure->code)
        fail(reader.failure, E_INVALID, "\"%s\" must be an integer from %" PRIu64 " to %" PRIu64,
             key, least, most);
    return fallback;
}

int64_t get_int(struct reader reader, const char *key, int64_t least, int64_t most,
                int64_t fallback)
{
    const msgpack_object *object = get_object(reader, key);
    if (!object)
        return fallback;
    bool integer = object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER ||
                   (object->type == MSGPACK_OBJECT_POSITIVE_INTEGER && object->via.i64 >= 0);
    if (integer && object->via.i64 >= least && object->via.i64 <= most)
        return object->via.i64;
    if (!reader.failure->code)
        fail(reader.failure, E_INVALID, "\"%s\" must be an integer from %" PRId64 " to %" PRId64,
             key, least, most);
    return fallback;
}

bool get_bool(struct reader reader, const char *key)
{
    const msgpack_object *object =
        get_typed(reader, key, MSGPACK_OBJECT_BOOLEAN, "must be true or false");
    return object && object->via.boolean;
}

static const char *copy_text(const msgpack_object *object, const char *what, char *out, size_t size,
                             bool cut, struct failure *failure)
{
    if (object->type != MSGPACK_OBJECT_STR) {
        refuse(failure, what, "must be text");
        return NULL;
    }
    size_t length = object->via.str.size;
    if (length && memchr(object->via.str.ptr, '\0', length)) {
        refuse(failure, what, "contains a NUL");
        return NULL;
    }
    if (length >= size && !cut) {
        if (!failure->code)
            fail(failure, E_INVALID, "\"%s\" is longer than %zu bytes", what, size - 1);
        return NULL;
    }
    if (length >= size)
        length = size - 1;
    if (length)
        memcpy(out, object->via.str.ptr, length);
    out[length] = '\0';
    return out;
}

const char *as_text(const msgpack_object *object, const char *what, char *out, size_t size,
                    struct failure *failure)
{
    return copy_text(object, what, out, size, false, failure);
}

const char *get_text(struct reader reader, const char *key, char *out, size_t size)
{
    const msgpack_object *object = get_object(reader, key);
    return object ? copy_text(object, key, out, size, false, reader.failure) : NULL;
}

const char *get_cut_text(struct reader reader, const char *key, char *out, size_t size)
{
    const msgpack_object *object = get_object(reader, key);
    return object ? copy_text(object, key, out, size, true, reader.failure) : NULL;
}

msgpack_object_array get_array(struct reader reader, const char *key, size_t most)
{
    const msgpack_object *object = get_typed(reader, key, MSGPACK_OBJECT_ARRAY, "must be an array");
    if (object && object->via.array.size <= most)
        return object->via.array;
    if (object && !reader.failure->code)
        fail(reader.failure, E_LIMIT, "\"%s\" has more than %zu elements", key, most);
    return (msgpack_object_array){0};
}

msgpack_object_bin get_bytes(struct reader reader, const char *key)
{
    const msgpack_object *object = get_typed(reader, key, MSGPACK_OBJECT_BIN, "must be binary");
    return object ? object->via.bin : (msgpack_object_bin){0};
}

struct reader get_map(struct reader reader, const char *key)
{
    return reader_of(get_object(reader, key), key, reader.failure);
}

uint64_t as_handle(const msgpack_object *object, const char *what, struct failure *failure)
{
    char text[24];
    if (object && object->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        return object->via.u64;
    if (object && object->type == MSGPACK_OBJECT_STR &&
        as_text(object, what, text, sizeof text, failure) && text[0] >= '0' && text[0] <= '9') {
        char *end = NULL;
        errno = 0;
        uint64_t handle = strtoull(text, &end, 10);
        if (!errno && !*end)
            return handle;
    }
    refuse(failure, what, object ? "must be an unsigned integer" : "is required");
    return 0;
}
