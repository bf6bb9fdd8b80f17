/* All of poolctl's output passes through here, a line at a time. Whatever could steer a terminal
 * (control characters, bidirectional overrides, bytes that are not UTF-8) is spelled out, wherever
 * it came from, so callers never put a newline in a format. */
#pragma once

#include <jansson.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "proto/base/refusal.h"
#include "proto/base/text.h"

/* A phrase that is returned by value, and cut if it does not fit. */
struct strbuf {
    char text[2048];
};

struct strbuf strbuf_of(const char *format, ...) PRINTF_LIKE(1, 2);
/* Appends, after `separator` unless the phrase is still empty. */
void strbuf_add(struct strbuf *strbuf, const char *separator, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Returns `allocation`, or ends the program if it is NULL. */
void *allocated(void *allocation) __attribute__((returns_nonnull));

/* Selects the character tables behind display_width(). */
void print_init(void);
/* Safe, valid UTF-8 that the caller frees. */
char *escaped_copy(const char *text, enum text_style style);
char *display_vformat(const char *format, va_list arguments) PRINTF_LIKE(1, 0);
/* Terminal columns taken by escaped text. */
size_t display_width(const char *text);
/* How many bytes from the start of escaped text fit in `columns`. */
size_t display_fit(const char *text, size_t columns);
/* The text, escaped. If that is wider than `columns`, it is cut and ends in '~'. */
struct strbuf display_cut(const char *text, size_t columns);
/* Quoted if need be, for a command that the reader may paste. */
struct strbuf shell_quote(const char *word);

enum tone {
    TONE_PLAIN,
    TONE_HEADING,
    TONE_GOOD,
    TONE_WARNING,
    TONE_BAD,
};

/* True for a terminal that understands escape sequences. */
bool is_terminal(FILE *out);
/* True for such a terminal, unless NO_COLOR is set. */
bool has_colour_output(FILE *out);
/* Sets the tone of what follows, where `out` has colour. */
void print_tone(FILE *out, enum tone tone);

void print_toned(FILE *out, enum tone tone, const char *format, ...) PRINTF_LIKE(3, 4);
void print_line(FILE *out, const char *format, ...) PRINTF_LIKE(2, 3);
void print_newline(FILE *out);
/* A line on stderr, after "poolctl: ". */
void print_error(const char *format, ...) PRINTF_LIKE(1, 2);
/* Writes JSON with jansson's `flags`, and no newline after it. */
void print_json(FILE *out, const json_t *value, size_t flags);
