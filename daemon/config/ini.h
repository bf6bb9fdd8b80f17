/* The syntax of one line. Lines never continue, and indentation means nothing. */
#pragma once

#include "proto/base/refusal.h"

enum ini_kind {
    INI_BLANK,
    INI_SECTION, /* [word value] */
    INI_SETTING, /* word = value */
};

struct ini_line {
    enum ini_kind kind;
    const char *word;
    char *value;           /* without quotes, comment or surrounding blanks; may be empty */
    char adjacent_comment; /* the # or ; that ended the value with no blank before it, or 0 */
};

/* Cuts the next line out of the text in place and moves *cursor past its LF, CRLF or CR.
 * NULL if the line holds a NUL. *end must be a NUL. */
char *ini_cut_line(char **cursor, const char *end);
/* Splits `text` in place. */
bool ini_parse_line(char *text, struct ini_line *line, struct cause *cause);
