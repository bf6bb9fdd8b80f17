/* An input is a script: lines of words. Any bytes are some script, so no input is wasted.
 *
 * A value is a number, true, false, nil, `{ key=value ... }`, `[ value ... ]`, `#N` for N bytes,
 * `*N` for N letters, `$keyN` for the Nth newest value that a reply had under that key, or text. */
#pragma once

#include "proto/wire/writer.h"
#include "tests/fuzz/harness/harness.h"

#define SCRIPT_LINES 200

struct line {
    char text[1024];
    size_t size;
    char *rest;
};

struct command {
    const char *name;
    void (*run)(struct line *line);
};

/* Runs each line with the command that its first word names. `commands` ends with an entry whose
 * name is NULL. That entry's function, if it has one, gets all other lines whole. */
void script_run(const uint8_t *data, size_t size, const struct command *commands);

/* Returns the next word, or "" at the line's end. */
char *line_word(struct line *line);
uint64_t line_number(struct line *line);
/* Decodes the rest of the line, in which `%xx` is a byte, and returns its size. */
size_t line_bytes(struct line *line, char **bytes);
/* Writes the value that starts with `word`. */
void line_put_value(struct line *line, struct writer *writer, const char *key, const char *word);
/* Writes `key=value` words into the open map, until a `}` or the line's end. */
void line_put_pairs(struct line *line, struct writer *writer);

/* Makes a reply's handles, tickets, endpoints, calls and tokens available as `$keyN`. */
void script_remember(const msgpack_object *reply);
