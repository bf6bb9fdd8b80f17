#include "client/ctl/output/strbuf.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct strbuf strbuf_of(const char *format, ...)
{
    struct strbuf strbuf;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(strbuf.text, sizeof strbuf.text, format, arguments);
    va_end(arguments);
    return strbuf;
}

void strbuf_add(struct strbuf *strbuf, const char *separator, const char *format, ...)
{
    size_t used = strlen(strbuf->text);
    if (used > 0)
        snprintf(strbuf->text + used, sizeof strbuf->text - used, "%s", separator);
    used = strlen(strbuf->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(strbuf->text + used, sizeof strbuf->text - used, format, arguments);
    va_end(arguments);
}

struct strbuf shell_quote(const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+./:@";
    if (*word && !word[strspn(word, plain)])
        return strbuf_of("%s", word);
    struct strbuf quoted = {"'"};
    for (; *word; word++) {
        if (*word == '\'')
            strbuf_add(&quoted, "", "'\\''");
        else
            strbuf_add(&quoted, "", "%c", *word);
    }
    strbuf_add(&quoted, "", "'");
    return quoted;
}
