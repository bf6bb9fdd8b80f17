#include "daemon/config/name.h"

#include <string.h>

#include "daemon/config/text.h"
#include "proto/wire/limits.h"

bool name_check(const char *name, struct cause *cause)
{
    static const char allowed[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-";

    if (!*name)
        return config_refuse(cause, "the name is empty");
    if (name[strspn(name, allowed)] != '\0')
        return config_refuse(cause, "the name %s may have only A-Z, a-z, 0-9, _, . and -",
                             config_quote(name).text);
    if (*name == '-' || *name == '.')
        return config_refuse(cause, "the name %s may not start with - or .",
                             config_quote(name).text);
    if (strlen(name) > LIMIT_NAME)
        return config_refuse(cause, "the name %s is longer than %d characters",
                             config_quote(name).text, LIMIT_NAME);
    return true;
}
