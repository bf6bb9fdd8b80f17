#include "daemon/config/name.h"

#include <string.h>

#include "proto/wire/limits.h"

static bool check(const char *name, bool may_have_slashes, struct cause *cause)
{
    static const char allowed[] =
        "/ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-";

    if (!*name)
        return refuse_with(cause, "the name is empty");
    if (name[strspn(name, allowed + !may_have_slashes)] != '\0')
        return refuse_with(cause, "the name %s may have only A-Z, a-z, 0-9, _, %s. and -",
                           short_text_quote(name).text, may_have_slashes ? "/, " : "");
    if (*name == '-' || *name == '.')
        return refuse_with(cause, "the name %s may not start with - or .",
                           short_text_quote(name).text);
    if (strlen(name) > LIMIT_NAME)
        return refuse_with(cause, "the name %s is longer than %d characters",
                           short_text_quote(name).text, LIMIT_NAME);
    return true;
}

bool name_check(const char *name, struct cause *cause)
{
    return check(name, false, cause);
}

bool name_check_channel(const char *name, struct cause *cause)
{
    return check(name, true, cause);
}

bool name_check_type(const char *name, struct cause *cause)
{
    for (const char *at = name; *at; at++)
        if (*at < ' ' || *at > '~')
            return refuse_with(cause, "the type %s may have only printable ASCII",
                               short_text_quote(name).text);
    if (strlen(name) > LIMIT_TYPE)
        return refuse_with(cause, "the type %s is longer than %d characters",
                           short_text_quote(name).text, LIMIT_TYPE);
    return true;
}
