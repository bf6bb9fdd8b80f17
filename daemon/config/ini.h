/* Splits a config file into lines, and each line into its parts. Lines never continue, and
 * indentation means nothing. A byte that is not UTF-8 is read as Latin-1. */
#pragma once

#include "proto/base/refusal.h"

enum ini_kind {
    INI_BLANK,
    INI_SECTION, /* The line is `[word value]`. */
    INI_SETTING, /* The line is `word = value`. */
};

struct ini_line {
    enum ini_kind kind;
    const char *word;
    char *value;           /* It has no quotes, comment or outer blanks, and may be empty. */
    char adjacent_comment; /* This is a # or ; that ended the value with no blank between, or 0. */
};

/* Cuts the next line out of the text in place and moves *cursor past its LF, CRLF or CR. Returns
 * NULL if the line holds a NUL. *end must be a NUL. */
char *ini_cut_line(char **cursor, const char *end);
/* Splits `text` in place. */
bool ini_parse_line(char *text, struct ini_line *line, struct cause *cause);
