/* Reads the daemon's JSON results. A key that is absent, or of another type, reads as empty. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline bool field_has(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return value && !json_is_null(value);
}

static inline const char *field_text_or(const json_t *object, const char *key, const char *absent)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : absent;
}

static inline const char *field_text(const json_t *object, const char *key)
{
    return field_text_or(object, key, "");
}

static inline bool field_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(field_text(object, key), text) == 0;
}

static inline int64_t field_int(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static inline bool field_true(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* Returns the length of an array. */
static inline size_t field_length(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key));
}

static inline json_t *field_item(const json_t *object, const char *key, size_t index)
{
    return json_array_get(json_object_get(object, key), index);
}

/* Runs the body for each `item` of an array. The inner loop only declares `item`: it sets
 * `item##_broke` before the body, and clears it again unless the body breaks. */
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name
#define for_each_item(item, array)                                               \
    for (size_t item##_index = 0, item##_broke = false;                          \
         !item##_broke && item##_index < json_array_size(array); item##_index++) \
        for (json_t *item = json_array_get(array, item##_index); (item##_broke = !item##_broke);)
#define field_for_each(item, object, key) for_each_item(item, json_object_get(object, key))
// NOLINTEND(bugprone-macro-parentheses)

/* Returns the element of an array that has `text` under `by`, or NULL. */
static inline json_t *field_find(const json_t *object, const char *key, const char *by,
                                 const char *text)
{
    field_for_each(item, object, key)
        if (field_is(item, by, text))
            return item;
    return NULL;
}

/* Counts the elements of an array whose `flag` is true. */
static inline int64_t field_count_true(const json_t *object, const char *key, const char *flag)
{
    int64_t count = 0;
    field_for_each(item, object, key)
        count += field_true(item, flag);
    return count;
}
