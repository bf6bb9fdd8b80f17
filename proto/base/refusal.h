/* Builds the message that says why a piece of input was refused. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

/* This says why a key or a value was refused. It names no file or line. */
struct cause {
    char text[400];
};

/* The first sets the cause and the second appends to it. Both return false, so that a parser can
 * return their result. Pass text from outside through short_text_quote(). */
bool refuse_with(struct cause *cause, const char *format, ...) PRINTF_LIKE(2, 3);
bool refuse_more(struct cause *cause, const char *format, ...) PRINTF_LIKE(2, 3);

/* Functions return this by value. Use the result's `text` within the same expression. */
struct short_text {
    char text[256];
};

struct short_text short_text_of(const char *format, ...) PRINTF_LIKE(1, 2);
/* Returns `text` escaped, cut short if it is long, and in double quotes. */
struct short_text short_text_quote(const char *text);
/* Escapes `text` to stand between double quotes, ending it with "..." if it does not fit. */
void escape_and_shorten(char *out, size_t size, const char *text);
