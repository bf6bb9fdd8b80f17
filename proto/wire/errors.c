#include "proto/wire/errors.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *code;
    const char *text;
} errors[] = {{"ok", "success"},
#define X(name, value, code, text) [-(value)] = {code, text},
              ERROR_MAP(X)
#undef X
};

enum {
    ERROR_COUNT = sizeof errors / sizeof errors[0]
};

int fail(struct failure *failure, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(failure->message, sizeof failure->message, format, args);
    va_end(args);
    failure->code = code;
    return code;
}

const char *error_code(int error)
{
    return error <= 0 && error > -ERROR_COUNT ? errors[-error].code : "unknown";
}

const char *error_text(int error)
{
    return error <= 0 && error > -ERROR_COUNT ? errors[-error].text : "unknown error";
}

int error_from_code(const char *code)
{
    for (int i = 1; i < ERROR_COUNT; i++)
        if (strcmp(errors[i].code, code) == 0)
            return -i;
    return E_PROTOCOL;
}

const char *event_name(enum event event)
{
    static const char *const names[] = {
#define X(name, text) text,
        EVENT_MAP(X)
#undef X
    };
    return names[event];
}

enum event event_of_error(int error)
{
    switch (error) {
    case E_DOUBLE_RELEASE:
        return EVENT_DOUBLE_RELEASE;
    case E_STALE:
        return EVENT_STALE_RELEASE;
    case E_NOT_OWNER:
        return EVENT_FOREIGN_RELEASE;
    default:
        return EVENT_INVALID_RELEASE;
    }
}
