/* Builds text in a fixed buffer that functions return by value. What does not fit is cut. */
#pragma once

#include "proto/base/refusal.h"

struct strbuf {
    char text[2048];
};

struct strbuf strbuf_of(const char *format, ...) PRINTF_LIKE(1, 2);
/* Appends text, with `separator` before it unless the buffer is still empty. */
void strbuf_add(struct strbuf *strbuf, const char *separator, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Quotes the word if a shell would need that, for a command that the user may paste. */
struct strbuf shell_quote(const char *word);
