/* Prints poolctl's output, a line at a time. Whatever is invisible or could steer a terminal is
 * escaped, wherever it came from, so callers never put a newline in a format. */
#pragma once

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>

#include "client/ctl/output/strbuf.h"
#include "proto/base/text.h"

/* Returns `allocation`, or ends the program if it is NULL. */
void *allocated(void *allocation) __attribute__((returns_nonnull));

/* Selects the locale whose character widths display_width() uses. */
void print_init(void);
/* These return escaped text that the caller frees. The second uses TEXT_VISIBLE. */
char *escaped_copy(const char *text, enum text_style style);
char *display_vformat(const char *format, va_list arguments) PRINTF_LIKE(1, 0);
/* Returns how many columns of a terminal the escaped text takes. */
size_t display_width(const char *text);
/* Escapes the text. If it is then wider than `columns`, it is cut and ends in '~'. */
struct strbuf display_cut(const char *text, size_t columns);

enum tone {
    TONE_PLAIN,
    TONE_HEADING,
    TONE_GOOD,
    TONE_WARNING,
    TONE_BAD,
};

/* Returns true for a terminal that understands escape sequences. */
bool is_terminal(FILE *out);
/* Returns true for such a terminal, unless NO_COLOR is set. */
bool has_colour_output(FILE *out);
/* Sets the colour of what follows, if `out` has colour. */
void print_tone(FILE *out, enum tone tone);

void print_toned(FILE *out, enum tone tone, const char *format, ...) PRINTF_LIKE(3, 4);
#define print_line(out, ...) print_toned(out, TONE_PLAIN, __VA_ARGS__)
void print_newline(FILE *out);
/* Prints a line on stderr, after "poolctl: ". */
void print_error(const char *format, ...) PRINTF_LIKE(1, 2);
/* Prints JSON with jansson's `flags`, and then `end`. */
void print_json(FILE *out, const json_t *value, size_t flags, const char *end);
