/* These read jansson values. A path is keys and indexes joined by dots: "pools.0.states.idle". A
 * value that is missing or has the wrong type fails the test, which then shows the whole
 * document. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Takes over a reference, and drops it when the test ends. */
json_t *value_keep(json_t *value);
/* Parses JSON text, or fails the test. */
json_t *value_parse(const char *text);
/* This is json_pack(), with a result that lasts until the test ends. */
json_t *value_of(const char *format, ...);
char *value_dump(const json_t *value);

/* Returns NULL if there is no such value. */
json_t *value_find(const json_t *root, const char *path);
int64_t value_int(const json_t *root, const char *path);
const char *value_text(const json_t *root, const char *path);
bool value_bool(const json_t *root, const char *path);
json_t *value_array(const json_t *root, const char *path);
/* Returns the length of an array. */
size_t value_length(const json_t *root, const char *path);
/* Returns the elements of an array that have `text` at `path`. */
json_t *value_select(const json_t *array, const char *path, const char *text);
/* Requires that an array has exactly one element, and returns it. */
json_t *value_only(const json_t *array);

#define assert_int_at(root, path, expected) \
    value_check(__FILE__, __LINE__, root, path, json_integer((json_int_t)(expected)))
#define assert_text_at(root, path, expected) \
    value_check(__FILE__, __LINE__, root, path, json_string(expected))
#define assert_bool_at(root, path, expected) \
    value_check(__FILE__, __LINE__, root, path, json_boolean(expected))
#define assert_absent(root, path) value_check(__FILE__, __LINE__, root, path, NULL)
#define assert_length_at(root, path, expected) \
    value_check_length(__FILE__, __LINE__, root, path, expected)
void value_check(const char *file, int line, const json_t *root, const char *path,
                 json_t *expected);
void value_check_length(const char *file, int line, const json_t *root, const char *path,
                        size_t expected);
