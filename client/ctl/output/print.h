/* All of poolctl's output passes through here, a line at a time. Whatever could steer a terminal
 * (control characters, bidirectional overrides, bytes that are not UTF-8) is spelled out, wherever
 * it came from, so callers never put a newline in a format. */
#pragma once

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>

#include "client/ctl/output/strbuf.h"
#include "proto/base/text.h"

/* Returns `allocation`, or ends the program if it is NULL. */
void *allocated(void *allocation) __attribute__((returns_nonnull));

/* Selects the character tables behind display_width(). */
void print_init(void);
/* Safe, valid UTF-8 that the caller frees. */
char *escaped_copy(const char *text, enum text_style style);
char *display_vformat(const char *format, va_list arguments) PRINTF_LIKE(1, 0);
/* Terminal columns taken by escaped text. */
size_t display_width(const char *text);
/* The text, escaped. If that is wider than `columns`, it is cut and ends in '~'. */
struct strbuf display_cut(const char *text, size_t columns);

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
#define print_line(out, ...) print_toned(out, TONE_PLAIN, __VA_ARGS__)
void print_newline(FILE *out);
/* A line on stderr, after "poolctl: ". */
void print_error(const char *format, ...) PRINTF_LIKE(1, 2);
/* Writes JSON with jansson's `flags`, and no newline after it. */
void print_json(FILE *out, const json_t *value, size_t flags, const char *end);
