/* All of poolctl's output passes through here, a line at a time. Whatever could steer a terminal
 * (control characters, bidirectional overrides, bytes that are not UTF-8) is spelled out, wherever
 * it came from, so callers never put a newline in a format. */
#pragma once

#include <jansson.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

/* A phrase that is returned by value, and cut if it does not fit. */
struct phrase {
    char text[2048];
};

struct phrase phrase_of(const char *format, ...) PRINTF_LIKE(1, 2);
/* Appends, after `separator` unless the phrase is still empty. */
void phrase_add(struct phrase *phrase, const char *separator, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Returns `allocation`, or ends the program if it is NULL. */
void *allocated(void *allocation) __attribute__((returns_nonnull));

/* Selects the character tables behind text_width(). */
void text_init(void);
/* Safe, valid UTF-8 that the caller frees. */
char *text_escape(const char *text);
char *text_vformat(const char *format, va_list arguments) PRINTF_LIKE(1, 0);
/* Terminal columns taken by escaped text. */
size_t text_width(const char *text);
/* How many bytes from the start of escaped text fit in `columns`. */
size_t text_fit(const char *text, size_t columns);
/* The text, escaped. If that is wider than `columns`, it is cut and ends in '~'. */
struct phrase text_cut(const char *text, size_t columns);
/* Quoted if need be, for a command that the reader may paste. */
struct phrase text_shell_word(const char *word);

enum tone {
    TONE_PLAIN,
    TONE_HEADING,
    TONE_GOOD,
    TONE_WARNING,
    TONE_BAD,
};

/* True for a terminal that understands escape sequences. */
bool text_is_screen(FILE *out);
/* True for such a terminal, unless NO_COLOR is set. */
bool text_has_colour(FILE *out);
/* Sets the tone of what follows, where `out` has colour. */
void text_tone(FILE *out, enum tone tone);

void text_toned_line(FILE *out, enum tone tone, const char *format, ...) PRINTF_LIKE(3, 4);
void text_line(FILE *out, const char *format, ...) PRINTF_LIKE(2, 3);
void text_gap(FILE *out);
/* A line on stderr, after "poolctl: ". */
void text_complain(const char *format, ...) PRINTF_LIKE(1, 2);
/* Writes JSON with jansson's `flags`, and no newline after it. */
void text_json(FILE *out, const json_t *value, size_t flags);
