#include "client/ctl/cli/value.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/ctl/output/units.h"
#include "client/ctl/reports/event.h"
#include "proto/base/quantity.h"
#include "proto/base/suggest.h"

#define DURATION_MAX_MS (INT64_C(36500) * 24 * 60 * 60 * 1000)

/* Reads a count or a duration as the config file does, except that `never` is not 0 here. */
static bool parse_quantity(enum value_kind kind, const char *text, int64_t *number)
{
    char *copy = allocated(strdup(text));
    text = text_trim(copy);
    struct cause cause;
    uint64_t parsed = 0;
    bool ok = true;
    if (kind == VALUE_COUNT)
        ok = quantity_parse_count(text, &parsed, &cause) && parsed <= INT64_MAX;
    else if (strcasecmp(text, "never") == 0)
        parsed = kind == VALUE_TIMEOUT ? (uint64_t)-1 : DURATION_MAX_MS;
    else
        ok = quantity_parse_duration(text, &parsed, &cause) && parsed <= DURATION_MAX_MS;
    free(copy);
    *number = (int64_t)parsed;
    return ok;
}

static bool parse_time(const char *text, int64_t *unix_ms)
{
    int64_t ago;
    if (parse_quantity(VALUE_DURATION, text, &ago))
        *unix_ms = units_unix_ms() - ago;
    else if (!units_parse_time(text, unix_ms))
        return false;
    if (*unix_ms < 0)
        *unix_ms = 0;
    return true;
}

static bool parse_handle(const char *text, poold_handle *handle)
{
    bool hex = strncasecmp(text, "0x", 2) == 0;
    const char *digits = hex ? text + 2 : text;
    if (!*digits || digits[strspn(digits, hex ? "0123456789abcdefABCDEF" : "0123456789")])
        return false;
    errno = 0;
    *handle = strtoull(digits, NULL, hex ? 16 : 10);
    return errno == 0;
}

static bool check_event(const struct parameter *parameter, const char *text)
{
    struct suggestion suggestion = {.typed = text};
    struct strbuf all = {""};
    for (size_t i = 0; event_name(i); i++) {
        if (strcmp(event_name(i), text) == 0)
            return true;
        suggestion_offer(&suggestion, event_name(i));
        strbuf_add(&all, ", ", "%s", event_name(i));
    }
    if (suggestion.best)
        print_error("unknown %s \"%s\"%s", parameter->name, text,
                    suggestion_text(&suggestion).text);
    else
        print_error("unknown %s \"%s\"; expected one of %s", parameter->name, text, all.text);
    return false;
}

static bool refuse(const struct parameter *parameter, const char *text, const char *expected)
{
    print_error("bad %s \"%s\": expected %s", parameter->name, text, expected);
    return false;
}

bool value_parse(const struct parameter *parameter, const char *text, struct value *value)
{
    const char *equals = strchr(text, '=');
    value->text = text;
    switch (parameter->kind) {
    case VALUE_TEXT:
        return *text || refuse(parameter, text, "some text");
    case VALUE_COUNT:
        return parse_quantity(VALUE_COUNT, text, &value->number) ||
               refuse(parameter, text, "a number of slots, such as 64");
    case VALUE_DURATION:
    case VALUE_TIMEOUT:
        return parse_quantity(parameter->kind, text, &value->number) ||
               refuse(parameter, text, "a duration with its unit, such as 250ms, 30s, 5m or 1h30m");
    case VALUE_TIME:
        return parse_time(text, &value->number) ||
               refuse(parameter, text,
                      "a duration such as 10m, or a time such as 14:30 or \"2025-01-31 14:30:00\"");
    case VALUE_HANDLE:
        return parse_handle(text, &value->handle) ||
               refuse(parameter, text, "a 64-bit number, in decimal or as 0x hex");
    case VALUE_EVENT:
        return check_event(parameter, text);
    case VALUE_SETTINGS:
        return (equals && equals != text && equals[1]) ||
               refuse(parameter, text, "a key and its value, such as max_slots=64");
    default:
        return true;
    }
}

static void send_settings(poold_request *request, const char *map, char **words)
{
    poold_request_begin_map(request, map);
    for (; *words; words++) {
        size_t length = strcspn(*words, "=");
        char *key = allocated(strndup(*words, length));
        poold_request_set_text(request, key, *words + length + 1);
        free(key);
    }
    poold_request_end_map(request);
}

void value_send(const struct parameter *parameter, const struct value *value,
                poold_request *request)
{
    if (parameter->kind == VALUE_FLAG)
        poold_request_set_bool(request, parameter->key, true);
    else if (parameter->kind == VALUE_TEXT || parameter->kind == VALUE_EVENT)
        poold_request_set_text(request, parameter->key, value->text);
    else if (parameter->kind == VALUE_HANDLE)
        poold_request_set_handle(request, parameter->key, value->handle);
    else if (parameter->kind == VALUE_SETTINGS)
        send_settings(request, parameter->key, value->words);
    else
        poold_request_set_int(request, parameter->key, value->number);
}
