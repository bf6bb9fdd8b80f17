#include "proto/wire/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIXMAP 0x80
#define FIXARRAY 0x90
#define FIXSTR_MOST 31
#define WIDE_HEAD 5 /* array 32 or map 32 */

void writer_init(struct writer *writer)
{
    writer->bytes = writer->small;
    writer->capacity = sizeof writer->small;
    writer->size = 0;
    writer->failed = false;
    writer->depth = 0;
    writer->open[0].count = 0;
}

void writer_free(struct writer *writer)
{
    if (writer->bytes != writer->small)
        free(writer->bytes);
    writer_init(writer);
}

struct fields *writer_take_fields(struct writer *writer)
{
    struct fields *fields = writer->failed ? NULL : malloc(sizeof *fields + writer->size);
    if (fields) {
        fields->count = writer->open[0].count;
        fields->size = (uint32_t)writer->size;
        memcpy(fields->bytes, writer->bytes, writer->size);
    }
    writer_free(writer);
    return fields;
}

static __attribute__((noinline)) bool enlarge(struct writer *writer, size_t more)
{
    size_t capacity = (writer->size + more) * 2;
    bool small = writer->bytes == writer->small;
    char *bytes = realloc(small ? NULL : writer->bytes, capacity);
    if (!bytes)
        return false;
    if (small)
        memcpy(bytes, writer->small, writer->size);
    writer->bytes = bytes;
    writer->capacity = capacity;
    return true;
}

/* Adds `size` bytes to the message and returns where they start, or NULL if memory ran out. */
static inline char *extend(struct writer *writer, size_t size)
{
    if (writer->failed || (size > writer->capacity - writer->size && !enlarge(writer, size))) {
        writer->failed = true;
        return NULL;
    }
    writer->size += size;
    return writer->bytes + writer->size - size;
}

/* This is inline so that the packer's writes of a few bytes become plain stores. */
static inline int append(void *context, const char *bytes, size_t size)
{
    char *to = extend(context, size);
    if (to && size)
        memcpy(to, bytes, size);
    return to ? 0 : -1;
}

static void pack_text(struct writer *writer, const char *text)
{
    size_t length = strlen(text);
    if (length > FIXSTR_MOST) {
        msgpack_packer packer = {writer, append};
        msgpack_pack_str(&packer, length);
        msgpack_pack_str_body(&packer, text, length);
        return;
    }
    char *to = extend(writer, 1 + length); /* one write for a key, instead of two */
    if (to) {
        *to = (char)(0xa0 | length);
        // NOLINTNEXTLINE(bugprone-not-null-terminated-result): msgpack text has no NUL
        memcpy(to + 1, text, length);
    }
}

/* Counts an element and writes its key. Its value goes to the packer that is returned. */
static inline __attribute__((always_inline)) msgpack_packer element(struct writer *writer,
                                                                    const char *key)
{
    msgpack_packer packer = {writer, append};
    writer->open[writer->depth].count++;
    if (key)
        pack_text(writer, key);
    return packer;
}

static void open_container(struct writer *writer, const char *key, char type)
{
    element(writer, key);
    if (writer->depth == LIMIT_DEPTH) {
        writer->failed = true;
        return;
    }
    writer->depth++;
    writer->open[writer->depth].head = writer->size;
    writer->open[writer->depth].count = 0;
    append(writer, &type, 1); /* a fixarray or fixmap, which put_end() widens if it has to */
}

void put_map(struct writer *writer, const char *key)
{
    open_container(writer, key, (char)FIXMAP);
}

void put_array(struct writer *writer, const char *key)
{
    open_container(writer, key, (char)FIXARRAY);
}

void put_end(struct writer *writer)
{
    if (writer->depth == 0)
        return;
    size_t at = writer->open[writer->depth].head;
    uint32_t count = writer->open[writer->depth--].count;
    if (writer->failed || (count > 15 && !extend(writer, WIDE_HEAD - 1)))
        return;
    uint8_t *head = (uint8_t *)writer->bytes + at;
    if (count <= 15) {
        *head |= count;
        return;
    }
    memmove(head + WIDE_HEAD, head + 1, writer->size - at - WIDE_HEAD);
    *head = *head == FIXMAP ? 0xdf : 0xdd;
    for (int i = 1; i < WIDE_HEAD; i++)
        head[i] = (uint8_t)(count >> (32 - 8 * i));
}

void put_nil(struct writer *writer, const char *key)
{
    msgpack_packer packer = element(writer, key);
    msgpack_pack_nil(&packer);
}

void put_bool(struct writer *writer, const char *key, bool value)
{
    msgpack_packer packer = element(writer, key);
    if (value)
        msgpack_pack_true(&packer);
    else
        msgpack_pack_false(&packer);
}

void put_uint(struct writer *writer, const char *key, uint64_t value)
{
    msgpack_packer packer = element(writer, key);
    msgpack_pack_uint64(&packer, value);
}

void put_int(struct writer *writer, const char *key, int64_t value)
{
    msgpack_packer packer = element(writer, key);
    msgpack_pack_int64(&packer, value);
}

void put_text(struct writer *writer, const char *key, const char *value)
{
    msgpack_packer packer = element(writer, key);
    if (value)
        pack_text(writer, value);
    else
        msgpack_pack_nil(&packer);
}

void put_bytes(struct writer *writer, const char *key, const void *bytes, size_t size)
{
    msgpack_packer packer = element(writer, key);
    msgpack_pack_bin(&packer, size);
    msgpack_pack_bin_body(&packer, bytes, size);
}

void put_decimal(struct writer *writer, const char *key, uint64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, value);
    put_text(writer, key, text);
}

void put_object(struct writer *writer, const char *key, const msgpack_object *object)
{
    msgpack_packer packer = element(writer, key);
    msgpack_pack_object(&packer, *object);
}

void put_packed(struct writer *writer, const char *bytes, size_t size)
{
    writer->open[0].count++;
    append(writer, bytes, size);
}

void put_fields(struct writer *writer, const struct fields *fields)
{
    if (!fields)
        return;
    writer->open[writer->depth].count += fields->count;
    append(writer, fields->bytes, fields->size);
}
