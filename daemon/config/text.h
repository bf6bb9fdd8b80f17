/* Text as people save it. Inside the reader everything is UTF-8; a byte that is not stands for
 * itself, as in Latin-1, so that an old editor's comments and no-break spaces do no harm. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A NUL-terminated UTF-8 copy of a file in UTF-8, or in UTF-16 with a byte order mark. NULs in the
 * file are kept, and counted in *length. NULL when out of memory. */
char *config_text_decode(const char *bytes, size_t size, size_t *length);

/* The length in bytes of the blank at `text`, no-break and zero-width ones included, or 0. */
size_t config_text_blank(const char *text);
/* The length in bytes of the character at `text`. */
size_t config_text_step(const char *text);
size_t config_text_leading_blanks(const char *text);
/* Cuts trailing blanks in place, and returns the first character that is none. */
char *config_text_trim(char *text);
bool config_text_has_control(const char *text);

/* Copies `text` with control and invisible characters escaped; ends in "..." if it is cut. */
void config_text_escape(char *out, size_t size, const char *text);

struct config_quote {
    char text[80];
};

/* `text`, escaped and in double quotes. Use as config_quote(word).text within one expression. */
struct config_quote config_quote(const char *text);
