#include "daemon/config/name.h"

#include <string.h>

#include "proto/wire/limits.h"

bool name_check(const char *name, struct cause *cause)
{
    static const char allowed[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-";

    if (!*name)
        return refuse_with(cause, "the name is empty");
    if (name[strspn(name, allowed)] != '\0')
        return refuse_with(cause, "the name %s may have only A-Z, a-z, 0-9, _, . and -",
                           short_text_quote(name).text);
    if (*name == '-' || *name == '.')
        return refuse_with(cause, "the name %s may not start with - or .",
                           short_text_quote(name).text);
    if (strlen(name) > LIMIT_NAME)
        return refuse_with(cause, "the name %s is longer than %d characters",
                           short_text_quote(name).text, LIMIT_NAME);
    return true;
}
