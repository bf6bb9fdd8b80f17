/* Makes one pass over a config file, handing each section to the code for its type.
 *
 * The reader stops at the first refusal. Whoever refuses fills `cause`, and sets `error_line` if
 * the line at fault is not the one being read. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/config/ini.h"

#define SECTION_KEYS_MAX POOL_KEY_COUNT

struct config_reader;

struct section_type {
    const char *word;
    const struct key_table *table;
    size_t limit; /* A file may have this many. It is 0 for a type that takes no name. */
    /* This is NULL for name_check(). */
    bool (*check_name)(const char *name, struct cause *cause);
    /* This adds the section to the config, and points reader->object at its values. */
    bool (*open)(struct config_reader *reader);
    /* This reads a key of KEY_TYPE_TEXT. The reader stores the others in reader->object itself. */
    bool (*set_text)(struct config_reader *reader, int key, const struct ini_line *line);
    /* If set, this checks the section after its last line. */
    bool (*close)(struct config_reader *reader);
    /* If set, this checks all sections of the type against the whole file. */
    bool (*verify)(struct config_reader *reader);
};

struct config_reader {
    const struct section_type *const *types; /* The array ends with NULL. */
    struct config *config;
    const char *path;
    unsigned line;
    unsigned error_line;
    struct cause cause;

    /* These describe the open section. */
    const struct section_type *type;
    char name[LIMIT_NAME + 1];
    void *object;
    unsigned section_line;
    unsigned key_lines[SECTION_KEYS_MAX]; /* Each is 0 if the key was not given. */

    unsigned daemon_line;
    unsigned budget_line;
    bool has_socket_mode;
    uint64_t template_bytes;
};

bool config_reader_run(struct config_reader *reader, char *text, size_t length);

/* The rest are for the sections' own code. Each refuses by returning false or NULL. */
bool config_reader_refuse_repeat(struct config_reader *reader, unsigned first_line);
/* Appends the open section to an array of its kind, and points reader->object at it. Only its name
 * and line are set. Returns the array, which may have moved. */
void *config_reader_add_section(struct config_reader *reader, void *array, size_t *count,
                                size_t size);
/* Refuses a text value that may have been cut short by a comment. */
bool config_reader_check_uncut(struct config_reader *reader, int key, const struct ini_line *line);
/* Returns the value as an allocated path. A relative one starts from the file's folder. */
char *config_reader_path(struct config_reader *reader, int key, const struct ini_line *line);
