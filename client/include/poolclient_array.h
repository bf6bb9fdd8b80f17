/* ---- Arrays ----
 *
 * poolclient_array.h has the layout in which the Python package puts arrays in a slot, with their
 * names, types and shapes. The header has 64 bytes, and each description 192:
 *
 *   poold_array_header | one poold_array for each array | the items, each array at a multiple of 64
 *
 * Numbers are in the machine's byte order, items are in C order, and spare bytes are 0. These
 * functions are inline, and the library also exports them, for other languages. They return 0 or a
 * negative POOLD_E_* value without setting poold_last_error(), and no pointer may be NULL. A
 * receiver should check an array's type and shape before it uses the items:
 *
 *     poold_array luma;
 *     if (poold_arrays_find(&slot, "luma", &luma) == 0 && strcmp(luma.dtype, "|u1") == 0 &&
 *         luma.item_size == 1 && luma.dimensions == 2)
 *         show(poold_array_items(&slot, &luma), luma.shape[1], luma.shape[0]); */
#ifndef POOLCLIENT_ARRAY_H
#define POOLCLIENT_ARRAY_H

#include <string.h>

#include "poolclient.h"

#ifndef POOLD_ARRAY_FUNCTION_
#define POOLD_ARRAY_FUNCTION_ static inline
#endif

#define POOLD_ARRAY_MAGIC "POOLDARR"
#define POOLD_ARRAY_VERSION 1
#define POOLD_ARRAY_ALIGN 64
#define POOLD_ARRAY_DIMENSIONS 8

/* A slot with arrays starts with this. */
typedef struct {
    char magic[8]; /* with no NUL */
    uint32_t version;
    uint32_t count;
    uint64_t spare[6];
} poold_array_header;

/* This describes one array. */
typedef struct {
    char name[64];  /* UTF-8, ending with a NUL; empty for a lone array */
    char dtype[32]; /* as NumPy's dtype.str, such as "|u1" or "<f4", ending with a NUL */
    uint32_t item_size;
    uint32_t dimensions;
    uint64_t offset; /* of the items, from the slot's start */
    uint64_t shape[POOLD_ARRAY_DIMENSIONS];
    uint64_t spare[2];
} poold_array;

/* This fails to compile if the sizes change, since C99 has no static_assert. */
typedef char
    poold_array_layout_[sizeof(poold_array_header) == 64 && sizeof(poold_array) == 192 ? 1 : -1];

/* Counts the bytes of an array's items. It gives POOLD_E_INVALID for a malformed description. */
POOLD_ARRAY_FUNCTION_ int poold_array_bytes(const poold_array *array, size_t *bytes)
{
    if (!array->item_size || array->dimensions > POOLD_ARRAY_DIMENSIONS ||
        !memchr(array->name, 0, sizeof array->name) ||
        !memchr(array->dtype, 0, sizeof array->dtype))
        return POOLD_E_INVALID;
    size_t product = array->item_size;
    int is_empty = 0;
    for (uint32_t i = 0; i < array->dimensions; i++) {
        if (array->shape[i] > SIZE_MAX / 4 / product)
            return POOLD_E_INVALID;
        is_empty |= array->shape[i] == 0;
        product *= array->shape[i] ? (size_t)array->shape[i] : 1;
    }
    *bytes = is_empty ? 0 : product;
    return 0;
}

/* Sets each array's offset, and *size to the bytes that a slot needs for them all. */
POOLD_ARRAY_FUNCTION_ int poold_arrays_plan(poold_array *arrays, uint32_t count, size_t *size)
{
    uint64_t end = sizeof(poold_array_header) + (uint64_t)count * sizeof *arrays;
    for (uint32_t i = 0; i < count; i++) {
        size_t bytes = 0;
        if (poold_array_bytes(&arrays[i], &bytes) || end > SIZE_MAX / 4)
            return POOLD_E_INVALID;
        arrays[i].offset = (end + POOLD_ARRAY_ALIGN - 1) / POOLD_ARRAY_ALIGN * POOLD_ARRAY_ALIGN;
        end = arrays[i].offset + bytes;
    }
    *size = (size_t)end;
    return 0;
}

/* Plans the arrays, describes them in the slot, and cuts slot->size to what they take. The items
 * are left to the caller. It gives POOLD_E_LIMIT if they do not fit in slot->size. */
POOLD_ARRAY_FUNCTION_ int poold_arrays_write(poold_slot *slot, poold_array *arrays, uint32_t count)
{
    poold_array_header header = {{0}, POOLD_ARRAY_VERSION, count, {0}};
    size_t size = 0;
    int error = poold_arrays_plan(arrays, count, &size);
    if (error || size > slot->size)
        return error ? error : POOLD_E_LIMIT;
    memcpy(header.magic, POOLD_ARRAY_MAGIC, sizeof header.magic);
    memcpy(slot->data, &header, sizeof header);
    if (count)
        memcpy((char *)slot->data + sizeof header, arrays, count * sizeof *arrays);
    slot->size = size;
    return 0;
}

/* Counts the arrays in a slot. It gives POOLD_E_INVALID if the slot has no array header, and
 * POOLD_E_VERSION if the header has another version. */
POOLD_ARRAY_FUNCTION_ int poold_arrays_count(const poold_slot *slot, uint32_t *count)
{
    poold_array_header header;
    if (slot->size < sizeof header)
        return POOLD_E_INVALID;
    memcpy(&header, slot->data, sizeof header);
    if (memcmp(header.magic, POOLD_ARRAY_MAGIC, sizeof header.magic) != 0)
        return POOLD_E_INVALID;
    if (header.version != POOLD_ARRAY_VERSION)
        return POOLD_E_VERSION;
    if (header.count > (slot->size - sizeof header) / sizeof(poold_array))
        return POOLD_E_INVALID;
    *count = header.count;
    return 0;
}

/* Copies out a description, and checks that its items lie within the slot, whatever the sender
 * wrote. It gives POOLD_E_NOT_FOUND for an index past the last array. */
POOLD_ARRAY_FUNCTION_ int poold_arrays_read(const poold_slot *slot, uint32_t index,
                                            poold_array *out)
{
    uint32_t count = 0;
    size_t bytes = 0;
    int error = poold_arrays_count(slot, &count);
    if (error || index >= count)
        return error ? error : POOLD_E_NOT_FOUND;
    memcpy(out, (const char *)slot->data + sizeof(poold_array_header) + index * sizeof *out,
           sizeof *out);
    if (poold_array_bytes(out, &bytes) || out->offset % POOLD_ARRAY_ALIGN ||
        out->offset > slot->size || bytes > slot->size - out->offset)
        return POOLD_E_INVALID;
    return 0;
}

/* Does the same for the array with this name. */
POOLD_ARRAY_FUNCTION_ int poold_arrays_find(const poold_slot *slot, const char *name,
                                            poold_array *out)
{
    for (uint32_t index = 0;; index++) {
        int error = poold_arrays_read(slot, index, out);
        if (error || strcmp(out->name, name) == 0)
            return error;
    }
}

/* Returns the address of an array's first item. */
POOLD_ARRAY_FUNCTION_ void *poold_array_items(const poold_slot *slot, const poold_array *array)
{
    return (char *)slot->data + array->offset;
}

#endif
