#include "daemon/config/reader.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "daemon/config/name.h"
#include "proto/base/suggest.h"

static struct short_text heading(const struct section_type *type, const char *name)
{
    if (type->limit)
        return short_text_of("[%s %s]", type->word, name);
    return short_text_of("[%s]", type->word);
}

bool config_reader_refuse_repeat(struct config_reader *reader, unsigned first_line)
{
    return refuse_with(&reader->cause, "%s is repeated; the first is on line %u",
                       heading(reader->type, reader->name).text, first_line);
}

void *config_reader_add_section(struct config_reader *reader, void *array, size_t *count,
                                size_t size)
{
    const struct section_start *first = config_find_section(array, *count, size, reader->name);
    if (first) {
        config_reader_refuse_repeat(reader, first->line);
        return NULL;
    }
    if (*count >= reader->type->limit) {
        refuse_with(&reader->cause, "too many %ss; the limit is %zu", reader->type->word,
                    reader->type->limit);
        return NULL;
    }
    /* The capacity is the next power of two, so the array is full when the count is one, or 0. */
    if ((*count & (*count - 1)) == 0)
        array = reallocarray(array, *count ? 2 * *count : 1, size);
    if (!array) {
        refuse_with(&reader->cause, "out of memory");
        return NULL;
    }
    struct section_start start = {.line = reader->line};
    memcpy(start.name, reader->name, sizeof start.name);
    reader->object = memset((char *)array + *count * size, 0, size);
    memcpy(reader->object, &start, sizeof start);
    ++*count;
    return array;
}

bool config_reader_check_uncut(struct config_reader *reader, int key, const struct ini_line *line)
{
    if (!line->adjacent_comment)
        return true;
    return refuse_with(&reader->cause,
                       "%s: the %c after %s is ambiguous; put a space before a comment, "
                       "or quote the whole value",
                       reader->type->table->keys[key].name, line->adjacent_comment,
                       short_text_quote(line->value).text);
}

static const char *path_problem(const char *path)
{
    for (const char *at = path; *at; at++)
        if (iscntrl((unsigned char)*at))
            return "has a control character";
    if (path[0] == '~' || path[0] == '$')
        return "is not expanded; write the full path";
    return NULL;
}

char *config_reader_path(struct config_reader *reader, int key, const struct ini_line *line)
{
    const char *problem = path_problem(line->value);
    const char *slash = strrchr(reader->path, '/');
    int folder = slash && line->value[0] != '/' ? (int)(slash + 1 - reader->path) : 0;
    char *path;

    if (!config_reader_check_uncut(reader, key, line))
        return NULL;
    if (problem) {
        refuse_with(&reader->cause, "%s: %s %s", reader->type->table->keys[key].name,
                    short_text_quote(line->value).text, problem);
        return NULL;
    }
    if (asprintf(&path, "%.*s%s", folder, reader->path, line->value) < 0) {
        refuse_with(&reader->cause, "out of memory");
        return NULL;
    }
    return path;
}

static bool close_section(struct config_reader *reader)
{
    if (!reader->type || !reader->type->close)
        return true;
    reader->error_line = reader->section_line;
    return reader->type->close(reader);
}

static bool refuse_section(struct config_reader *reader, const char *word)
{
    struct suggestion suggestion = {.typed = word};

    refuse_with(&reader->cause, "unknown section %s", short_text_quote(word).text);
    for (const struct section_type *const *type = reader->types; *type; type++)
        suggestion_offer(&suggestion, (*type)->word);
    if (suggestion.best)
        return refuse_more(&reader->cause, "%s", suggestion_text(&suggestion).text);
    return refuse_more(&reader->cause,
                       "; use [daemon], [pool NAME], [template NAME] or [channel NAME]");
}

static bool check_section_name(const struct section_type *type, const char *name,
                               struct cause *cause)
{
    if (!type->limit)
        return !*name || refuse_with(cause, "[%s] takes no name", type->word);
    if (!*name)
        return refuse_with(cause, "[%s] needs a name, as in [%s NAME]", type->word, type->word);
    return (type->check_name ? type->check_name : name_check)(name, cause);
}

static bool open_section(struct config_reader *reader, const struct ini_line *line)
{
    const struct section_type *const *type = reader->types;

    if (!close_section(reader))
        return false;
    reader->error_line = reader->line;
    while (*type && strcasecmp((*type)->word, line->word) != 0)
        type++;
    if (!*type)
        return refuse_section(reader, line->word);
    if (!check_section_name(*type, line->value, &reader->cause))
        return false;
    assert((*type)->table->count <= SECTION_KEYS_MAX);
    reader->type = *type;
    reader->section_line = reader->line;
    snprintf(reader->name, sizeof reader->name, "%s", line->value);
    memset(reader->key_lines, 0, sizeof reader->key_lines);
    return reader->type->open(reader);
}

static bool refuse_key(struct config_reader *reader, const char *name)
{
    const struct section_type *const *home = reader->types;

    while (*home && config_key_find((*home)->table, name) < 0)
        home++;
    if (reader->type && !*home)
        return config_key_refuse_unknown(reader->type->table, name, reader->type->word,
                                         reader->name, &reader->cause);
    if (reader->type)
        refuse_with(&reader->cause, "unknown key %s in %s", short_text_quote(name).text,
                    heading(reader->type, reader->name).text);
    else
        refuse_with(&reader->cause, "%s comes before any section", short_text_quote(name).text);
    if (*home)
        refuse_more(&reader->cause, "; it belongs in %s", heading(*home, "NAME").text);
    return false;
}

static bool set_value(struct config_reader *reader, int key, const struct ini_line *line)
{
    const struct config_key *row = &reader->type->table->keys[key];
    if (row->type == KEY_TYPE_ACCESS && !config_reader_check_uncut(reader, key, line))
        return false;
    return config_key_set(row, reader->object, line->value, &reader->cause);
}

static bool apply_setting(struct config_reader *reader, const struct ini_line *line)
{
    int key = reader->type ? config_key_find(reader->type->table, line->word) : -1;

    if (key < 0)
        return refuse_key(reader, line->word);
    const char *name = reader->type->table->keys[key].name;
    if (reader->key_lines[key])
        return refuse_with(&reader->cause, "%s is repeated in %s; the first is on line %u", name,
                           heading(reader->type, reader->name).text, reader->key_lines[key]);
    if (!*line->value)
        return refuse_with(&reader->cause, "%s has no value", name);
    reader->key_lines[key] = reader->line;
    if (reader->type->table->keys[key].type == KEY_TYPE_TEXT)
        return reader->type->set_text(reader, key, line);
    return set_value(reader, key, line);
}

static bool read_line(struct config_reader *reader, char *text)
{
    struct ini_line line;

    if (!text)
        return refuse_with(&reader->cause, "found a NUL byte, as in UTF-16 or a binary file; "
                                           "save the file as UTF-8 text");
    if (!ini_parse_line(text, &line, &reader->cause))
        return false;
    if (line.kind == INI_SECTION)
        return open_section(reader, &line);
    return line.kind == INI_BLANK || apply_setting(reader, &line);
}

bool config_reader_run(struct config_reader *reader, char *text, size_t length)
{
    const char *end = text + length;

    while (text < end) {
        reader->error_line = ++reader->line;
        if (!read_line(reader, ini_cut_line(&text, end)))
            return false;
    }
    if (!close_section(reader))
        return false;
    for (const struct section_type *const *type = reader->types; *type; type++)
        if ((*type)->verify && !(*type)->verify(reader))
            return false;
    return true;
}
