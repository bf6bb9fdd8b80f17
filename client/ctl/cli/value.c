#include "client/ctl/cli/value.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/ctl/output/suggest.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/event.h"

static bool parse_text(const char *text, struct value *value)
{
    (void)value;
    return *text != '\0';
}

static bool parse_count(const char *text, struct value *value)
{
    errno = 0;
    value->number = strtoll(text, NULL, 10);
    return *text && !text[strspn(text, "0123456789")] && errno == 0;
}

static bool parse_duration(const char *text, struct value *value)
{
    return units_parse_duration(text, &value->number);
}

static bool parse_time(const char *text, struct value *value)
{
    int64_t ago;
    if (units_parse_duration(text, &ago))
        value->number = units_unix_ms() - ago;
    else if (!units_parse_time(text, &value->number))
        return false;
    if (value->number < 0)
        value->number = 0;
    return true;
}

static bool parse_handle(const char *text, struct value *value)
{
    bool hex = strncasecmp(text, "0x", 2) == 0;
    const char *digits = hex ? text + 2 : text;
    if (!*digits || digits[strspn(digits, hex ? "0123456789abcdefABCDEF" : "0123456789")])
        return false;
    errno = 0;
    value->handle = strtoull(digits, NULL, hex ? 16 : 10);
    return errno == 0;
}

static bool parse_setting(const char *text, struct value *value)
{
    (void)value;
    const char *equals = strchr(text, '=');
    return equals && equals != text && equals[1];
}

static void send_flag(poold_request *request, const char *key, const struct value *value)
{
    poold_request_set_bool(request, key, value->given);
}

static void send_text(poold_request *request, const char *key, const struct value *value)
{
    poold_request_set_text(request, key, value->text);
}

static void send_number(poold_request *request, const char *key, const struct value *value)
{
    poold_request_set_int(request, key, value->number);
}

static void send_handle(poold_request *request, const char *key, const struct value *value)
{
    poold_request_set_handle(request, key, value->handle);
}

static void send_settings(poold_request *request, const char *map, const struct value *value)
{
    poold_request_begin_map(request, map);
    for (char **word = value->words; *word; word++) {
        size_t length = strcspn(*word, "=");
        char *key = allocated(strndup(*word, length));
        poold_request_set_text(request, key, *word + length + 1);
        free(key);
    }
    poold_request_end_map(request);
}

static const struct kind {
    const char *expected;
    bool (*parse)(const char *text, struct value *value);
    const char *(*choice)(size_t index); /* the words allowed, up to a NULL */
    void (*send)(poold_request *request, const char *key, const struct value *value);
} kinds[] = {
    [VALUE_FLAG] = {.send = send_flag},
    [VALUE_TEXT] = {"some text", parse_text, .send = send_text},
    [VALUE_COUNT] = {"a number of slots, such as 64", parse_count, .send = send_number},
    [VALUE_DURATION] = {"a duration with its unit, such as 250ms, 30s, 5m or 1h30m", parse_duration,
                        .send = send_number},
    [VALUE_TIME] = {"a duration such as 10m, or a time such as 14:30 or \"2025-01-31 14:30:00\"",
                    parse_time, .send = send_number},
    [VALUE_HANDLE] = {"a 64-bit number, in decimal or as 0x hex", parse_handle,
                      .send = send_handle},
    [VALUE_EVENT] = {.choice = event_name, .send = send_text},
    [VALUE_SETTINGS] = {"a key and its value, such as max_slots=64", parse_setting,
                        .send = send_settings},
    [VALUE_COMMAND] = {0},
};

static bool check_choice(const struct parameter *parameter, const char *text)
{
    const struct kind *kind = &kinds[parameter->kind];
    struct suggestion suggestion = {.typed = text};
    struct strbuf all = {""};
    for (size_t i = 0; kind->choice(i); i++) {
        if (strcmp(kind->choice(i), text) == 0)
            return true;
        suggestion_offer(&suggestion, kind->choice(i));
        strbuf_add(&all, ", ", "%s", kind->choice(i));
    }
    if (suggestion.best)
        print_error("unknown %s \"%s\"%s", parameter->name, text,
                    suggestion_phrase(&suggestion).text);
    else
        print_error("unknown %s \"%s\"; expected one of %s", parameter->name, text, all.text);
    return false;
}

bool value_parse(const struct parameter *parameter, const char *text, struct value *value)
{
    const struct kind *kind = &kinds[parameter->kind];
    value->given = true;
    value->text = text;
    if (kind->choice)
        return check_choice(parameter, text);
    if (!kind->parse || kind->parse(text, value))
        return true;
    print_error("bad %s \"%s\": expected %s", parameter->name, text, kind->expected);
    return false;
}

void value_send(const struct parameter *parameter, const struct value *value,
                poold_request *request)
{
    if (parameter->key)
        kinds[parameter->kind].send(request, parameter->key, value);
}
