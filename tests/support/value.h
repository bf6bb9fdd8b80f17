/* Reading jansson values. A path is keys and indexes joined by dots: "pools.0.states.idle".
 * A value of the wrong type, or none, fails the test and shows the whole document. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Takes over a reference, and drops it when the test ends. */
json_t *value_keep(json_t *value);
/* Parses JSON text, or fails the test. */
json_t *value_parse(const char *text);
/* As json_pack(), with a kept result. */
json_t *value_of(const char *format, ...);
char *value_dump(const json_t *value);

/* NULL if it is absent. */
json_t *value_find(const json_t *root, const char *path);
int64_t value_int(const json_t *root, const char *path);
const char *value_text(const json_t *root, const char *path);
bool value_bool(const json_t *root, const char *path);
json_t *value_array(const json_t *root, const char *path);
/* The length of an array. */
size_t value_length(const json_t *root, const char *path);
/* The elements of an array that have `text` at `path`. */
json_t *value_select(const json_t *array, const char *path, const char *text);
/* The element of an array that must have exactly one. */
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
