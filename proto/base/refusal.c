#include "proto/base/refusal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "proto/base/text.h"

bool refuse_with(struct cause *cause, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause->text, sizeof cause->text, format, arguments);
    va_end(arguments);
    return false;
}

bool refuse_more(struct cause *cause, const char *format, ...)
{
    size_t used = strlen(cause->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause->text + used, sizeof cause->text - used, format, arguments);
    va_end(arguments);
    return false;
}

struct short_text short_text_of(const char *format, ...)
{
    struct short_text out;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out.text, sizeof out.text, format, arguments);
    va_end(arguments);
    return out;
}

struct short_text short_text_quote(const char *text)
{
    char escaped[78];
    escape_and_shorten(escaped, sizeof escaped, text);
    return short_text_of("\"%s\"", escaped);
}

void escape_and_shorten(char *out, size_t size, const char *text)
{
    if (*text_escape(out, size - strlen("..."), text, TEXT_QUOTED))
        memcpy(out + strlen(out), "...", sizeof "...");
}
