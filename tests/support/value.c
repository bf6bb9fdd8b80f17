#include "tests/support/value.h"

#include <stdlib.h>
#include <string.h>

#include "tests/support/testing.h"

static void drop(void *value)
{
    json_decref(value);
}

json_t *value_keep(json_t *value)
{
    return testing_defer(drop, value);
}

json_t *value_parse(const char *text)
{
    json_error_t error;
    json_t *value = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    if (!value)
        FAIL("not JSON (%s):\n%s", error.text, text);
    return value_keep(value);
}

json_t *value_of(const char *format, ...)
{
    json_error_t error;
    va_list arguments;
    va_start(arguments, format);
    json_t *value = json_vpack_ex(&error, 0, format, arguments);
    va_end(arguments);
    if (!value)
        FAIL("cannot build %s: %s", format, error.text);
    return value_keep(value);
}

char *value_dump(const json_t *value)
{
    char *text = value ? json_dumps(value, JSON_ENCODE_ANY) : NULL;
    return text ? testing_defer(free, text) : text_of("nothing");
}

json_t *value_find(const json_t *root, const char *path)
{
    while (root && *path) {
        char key[64] = "";
        size_t length = strcspn(path, ".");
        require(length < sizeof key);
        memcpy(key, path, length);
        root = json_is_array(root) ? json_array_get(root, strtoul(key, NULL, 10))
                                   : json_object_get(root, key);
        path += length + (path[length] == '.');
    }
    return (json_t *)root;
}

static json_t *find_typed(const json_t *root, const char *path, json_type type, const char *name)
{
    json_t *value = value_find(root, path);
    if (!value || json_typeof(value) != type)
        FAIL("no %s at \"%s\" in %.4000s", name, path, value_dump(root));
    return value;
}

int64_t value_int(const json_t *root, const char *path)
{
    return json_integer_value(find_typed(root, path, JSON_INTEGER, "integer"));
}

const char *value_text(const json_t *root, const char *path)
{
    return json_string_value(find_typed(root, path, JSON_STRING, "text"));
}

bool value_bool(const json_t *root, const char *path)
{
    if (value_find(root, path) == json_true())
        return true;
    find_typed(root, path, JSON_FALSE, "boolean");
    return false;
}

json_t *value_array(const json_t *root, const char *path)
{
    return find_typed(root, path, JSON_ARRAY, "array");
}

size_t value_length(const json_t *root, const char *path)
{
    return json_array_size(value_array(root, path));
}

json_t *value_select(const json_t *array, const char *path, const char *text)
{
    json_t *chosen = value_keep(json_array());
    for (size_t i = 0; i < value_length(array, ""); i++) {
        json_t *element = json_array_get(array, i);
        const char *found = json_string_value(value_find(element, path));
        if (found && strcmp(found, text) == 0)
            json_array_append(chosen, element);
    }
    return chosen;
}

json_t *value_only(const json_t *array)
{
    assert_length_at(array, "", 1);
    return json_array_get(array, 0);
}

void value_check(const char *file, int line, const json_t *root, const char *path, json_t *expected)
{
    const json_t *found = value_find(root, path);
    value_keep(expected);
    if (!root || (expected ? !json_equal(found, expected) : found != NULL))
        testing_fail(file, line, "expected %s at \"%s\", found %s, in %.4000s",
                     value_dump(expected), path, value_dump(found), value_dump(root));
}

void value_check_length(const char *file, int line, const json_t *root, const char *path,
                        size_t expected)
{
    if (value_length(root, path) != expected)
        testing_fail(file, line, "expected %zu elements at \"%s\", found %zu, in %.4000s", expected,
                     path, value_length(root, path), value_dump(root));
}
