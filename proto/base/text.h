/* Makes text safe to show, whoever wrote it, finds its blanks, and writes sizes for people. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* This is room for the escaped form of `length` bytes, in any style but TEXT_JSON. */
#define TEXT_CLEAN_SIZE(length) (4 * (length) + 1)
#define TEXT_BYTES_SIZE 48

/* Every style escapes what is unsafe: invalid UTF-8, control characters, and characters that break
 * lines or reorder text. All but the first also escape those that are invisible or pass for a
 * space. */
enum text_style {
    TEXT_CLEAN,   /* Each byte becomes \xNN. This is for the wire and the logs. */
    TEXT_VISIBLE, /* Each byte becomes \xNN. This is for a terminal. */
    TEXT_QUOTED,  /* A character beyond ASCII becomes \uNNNN, and a double quote \". */
    TEXT_JSON,    /* Each character but a newline becomes \uNNNN, which keeps JSON's meaning. */
};

/* Copies as much of `text` as fits, and never part of a character or of an escape sequence.
 * Returns the rest of `text`. */
const char *text_escape(char *out, size_t size, const char *text, enum text_style style);
/* Escapes `text` in the style TEXT_CLEAN, and returns `out`. */
char *text_clean(char *out, size_t size, const char *text);

/* Returns how many bytes of blanks start `text`. No-break and zero-width spaces are blanks too. */
size_t text_blanks_length(const char *text);
/* Returns how many bytes come before the first blank, or the first of the ASCII `stops`. */
size_t text_word_length(const char *text, const char *stops);
/* Cuts trailing blanks in place, and returns the first character that is no blank. */
char *text_trim(char *text);

enum size_style {
    SIZE_EXACT_IEC, /* "100 B", "4 MiB", "2.9 MiB (3110400 bytes)" */
    SIZE_ROUNDED,   /* "100 B", "4 MiB", "3.0 MiB" */
    SIZE_EXACT,     /* "100 bytes", "4M", "2.9M (3110400 bytes)" */
};

/* Writes a size in the largest unit that it fills. Both return `out`. The second is for
 * messages, which may compare two sizes, so its style is SIZE_EXACT_IEC. */
char *text_size(char *out, size_t size, uint64_t bytes, enum size_style style);
char *text_bytes(char out[TEXT_BYTES_SIZE], uint64_t bytes);
