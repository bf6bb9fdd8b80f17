/* Builds a msgpack message without knowing its element counts beforehand.
 *
 * Each put adds one element to the innermost open container; `key` is NULL in an array. Running out
 * of memory sets `failed` and makes the rest do nothing, so only the end needs checking. */
#pragma once

#include <msgpack.h>
#include <stdbool.h>

#include "proto/wire/limits.h"

struct writer {
    char *bytes;
    size_t size;
    size_t capacity;
    bool failed;
    unsigned depth;
    struct {
        size_t head;
        uint32_t count;
    } open[LIMIT_DEPTH + 1];
    char small[256]; /* most messages fit, and then nothing is allocated; do not move a writer */
};

/* Holds packed keys and values with no map around them, which put_fields() adds to a map. */
struct fields {
    uint32_t count;
    uint32_t size;
    char bytes[];
};

void writer_init(struct writer *writer);
void writer_free(struct writer *writer);
/* Frees the writer, and returns its keys and values for the caller to free(), or NULL. */
struct fields *writer_take_fields(struct writer *writer);

void put_map(struct writer *writer, const char *key);
void put_array(struct writer *writer, const char *key);
void put_end(struct writer *writer);
void put_nil(struct writer *writer, const char *key);
void put_bool(struct writer *writer, const char *key, bool value);
void put_uint(struct writer *writer, const char *key, uint64_t value);
void put_int(struct writer *writer, const char *key, int64_t value);
/* Writes nil if `value` is NULL. */
void put_text(struct writer *writer, const char *key, const char *value);
void put_bytes(struct writer *writer, const char *key, const void *bytes, size_t size);
/* Writes a number as decimal text, because JSON readers round large numbers. */
void put_decimal(struct writer *writer, const char *key, uint64_t value);
void put_object(struct writer *writer, const char *key, const msgpack_object *object);
/* Appends a message that is already packed. No container may be open. */
void put_packed(struct writer *writer, const char *bytes, size_t size);
/* Does nothing if `fields` is NULL. */
void put_fields(struct writer *writer, const struct fields *fields);
