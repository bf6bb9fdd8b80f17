/* Builds a line of text in a fixed buffer, which functions can return by value. */
#pragma once

#include "proto/base/refusal.h"

/* A phrase that is returned by value, and cut if it does not fit. */
struct strbuf {
    char text[2048];
};

struct strbuf strbuf_of(const char *format, ...) PRINTF_LIKE(1, 2);
/* Appends, after `separator` unless the phrase is still empty. */
void strbuf_add(struct strbuf *strbuf, const char *separator, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Quoted if need be, for a command that the reader may paste. */
struct strbuf shell_quote(const char *word);
