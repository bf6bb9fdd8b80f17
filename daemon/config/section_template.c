/* Reads [template NAME]. Its file is read at once. Its pool and parts may be defined further down,
 * so they are checked at the end. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/config/file.h"
#include "daemon/config/name.h"
#include "daemon/config/reader.h"
#include "proto/base/suggest.h"
#include "proto/base/text.h"

enum {
    KEY_POOL,
    KEY_FILE,
    KEY_PARTS,
    KEY_COUNT
};

static const struct config_key keys[KEY_COUNT] = {
    [KEY_POOL] = {"pool", .type = KEY_TYPE_TEXT},
    [KEY_FILE] = {"file", .type = KEY_TYPE_TEXT},
    [KEY_PARTS] = {"parts", .type = KEY_TYPE_TEXT},
};

static bool open_template(struct config_reader *reader)
{
    struct config *config = reader->config;
    struct template_config *templates = config_reader_add_section(
        reader, config->templates, &config->template_count, sizeof *templates);
    if (!templates)
        return false;
    config->templates = templates;
    return true;
}

static bool read_bytes(struct config_reader *reader, const char *path)
{
    struct template_config *template = reader->object;
    struct file_contents contents;
    char shown[256];
    int failure =
        config_file_read(path, LIMIT_TEMPLATE_BYTES - reader->template_bytes, true, &contents);

    escape_and_shorten(shown, sizeof shown, path);
    if (failure == EFBIG)
        return refuse_with(&reader->cause,
                           "file: \"%s\" is too large; all templates together may have %s", shown,
                           quantity_describe_size(LIMIT_TEMPLATE_BYTES).text);
    if (failure)
        return refuse_with(&reader->cause, "file: cannot read \"%s\": %s", shown,
                           failure == ESPIPE ? "Not a regular file" : strerror(failure));
    template->bytes = contents.bytes;
    template->size = contents.size;
    reader->template_bytes += contents.size;
    return contents.size > 0 || refuse_with(&reader->cause, "file: \"%s\" is empty", shown);
}

/* This is longer than any name, so that a word which had to be cut is still refused. */
#define WORD_MAX (2 * LIMIT_NAME)

static const char *skip_separators(const char *at)
{
    at += text_blanks_length(at);
    while (*at == ',')
        at += 1 + text_blanks_length(at + 1);
    return at;
}

/* Copies the word at `at`, and returns what follows it and its trailing blanks. */
static const char *take_word(const char *at, char word[WORD_MAX])
{
    const char *end = at + text_word_length(at, ",*");
    snprintf(word, WORD_MAX, "%.*s", (int)(end - at), at);
    return end + text_blanks_length(end);
}

/* Reads a `*N` if there is one. Returns 0 if N is not a count. */
static unsigned long take_repeat(const char **at)
{
    char digits[WORD_MAX];

    if (**at != '*')
        return 1;
    *at = take_word(*at + 1 + text_blanks_length(*at + 1), digits);
    return digits[strspn(digits, "0123456789")] ? 0 : strtoul(digits, NULL, 10);
}

static bool take_part(struct template_config *template, const char **at, struct cause *cause)
{
    char name[WORD_MAX];
    struct cause detail;

    *at = take_word(*at, name);
    if (!name_check(name, &detail))
        return refuse_with(cause, "parts: %s", detail.text);
    unsigned long repeat = take_repeat(at);
    if (repeat == 0)
        return refuse_with(cause, "parts: the * after \"%s\" needs a count from 1, as in %s*3",
                           name, name);
    if (repeat > LIMIT_PARTS - template->part_count)
        return refuse_with(cause, "parts: too many; the limit is %d", LIMIT_PARTS);
    while (repeat-- > 0)
        memcpy(template->parts[template->part_count++], name, strlen(name) + 1);
    return true;
}

/* Reads names between commas or blanks, where `name*3` means three. */
static bool parse_parts(struct template_config *template, const char *text, struct cause *cause)
{
    template->parts = calloc(LIMIT_PARTS, sizeof *template->parts);
    if (!template->parts)
        return refuse_with(cause, "out of memory");
    for (text = skip_separators(text); *text; text = skip_separators(text))
        if (!take_part(template, &text, cause))
            return false;
    return template->part_count > 0 || refuse_with(cause, "parts has no value");
}

static bool set_template(struct config_reader *reader, int key, const struct ini_line *line)
{
    struct template_config *template = reader->object;
    struct cause detail;

    if (key == KEY_FILE) {
        char *path = config_reader_path(reader, key, line);
        bool done = path && read_bytes(reader, path);
        free(path);
        return done;
    }
    if (key == KEY_PARTS)
        return config_reader_check_uncut(reader, key, line) &&
               parse_parts(template, line->value, &reader->cause);
    if (!name_check(line->value, &detail))
        return refuse_with(&reader->cause, "pool: %s", detail.text);
    memcpy(template->pool, line->value, strlen(line->value) + 1);
    return true;
}

static bool close_template(struct config_reader *reader)
{
    struct template_config *template = reader->object;

    template->pool_line = reader->key_lines[KEY_POOL];
    template->file_line = reader->key_lines[KEY_FILE];
    template->parts_line = reader->key_lines[KEY_PARTS];
    return template->pool_line || template->file_line ||
           refuse_with(&reader->cause, "[template %s] needs a file, a pool or both",
                       template->name);
}

static bool verify_size_class(struct config_reader *reader, const struct template_config *template)
{
    for (size_t i = 0; i < reader->config->pool_count; i++) {
        const struct pool_settings *settings = &reader->config->pools[i].settings;
        if (settings->size_class && settings->slot_size >= template->size)
            return true;
    }
    reader->error_line = template->file_line;
    return refuse_with(&reader->cause,
                       "[template %s] has %s, and no size class has slots that large; "
                       "add such a pool, or name one with pool = NAME",
                       template->name, quantity_describe_size(template->size).text);
}

static bool verify_pool(struct config_reader *reader, const struct template_config *template)
{
    if (!*template->pool)
        return verify_size_class(reader, template);
    const struct pool_config *pool = config_find_pool(reader->config, template->pool);
    if (!pool) {
        struct suggestion suggestion = {.typed = template->pool};
        for (size_t i = 0; i < reader->config->pool_count; i++)
            suggestion_offer(&suggestion, reader->config->pools[i].name);
        reader->error_line = template->pool_line;
        return refuse_with(&reader->cause, "pool: there is no [pool %s]%s", template->pool,
                           suggestion_text(&suggestion).text);
    }
    if (template->size <= pool->settings.slot_size)
        return true;
    reader->error_line = template->file_line;
    return refuse_with(&reader->cause, "[template %s] has %s, but a slot of [pool %s] has %s",
                       template->name, quantity_describe_size(template->size).text, pool->name,
                       quantity_describe_size(pool->settings.slot_size).text);
}

static bool verify_part(struct config_reader *reader, const struct template_config *template,
                        const char *name)
{
    const struct template_config *part = config_find_template(reader->config, name);

    reader->error_line = template->parts_line;
    if (!part) {
        struct suggestion suggestion = {.typed = name};
        for (size_t i = 0; i < reader->config->template_count; i++)
            suggestion_offer(&suggestion, reader->config->templates[i].name);
        return refuse_with(&reader->cause, "parts: there is no [template %s]%s", name,
                           suggestion_text(&suggestion).text);
    }
    if (part == template)
        return refuse_with(&reader->cause, "parts: [template %s] cannot be its own part", name);
    if (part->part_count > 0)
        return refuse_with(&reader->cause,
                           "parts: [template %s] has parts itself, on line %u; parts do not nest",
                           name, part->parts_line);
    return true;
}

static bool verify_templates(struct config_reader *reader)
{
    for (size_t i = 0; i < reader->config->template_count; i++) {
        const struct template_config *template = &reader->config->templates[i];
        if (!verify_pool(reader, template))
            return false;
        for (size_t part = 0; part < template->part_count; part++)
            if (!verify_part(reader, template, template->parts[part]))
                return false;
    }
    return true;
}

const struct section_type template_section = {
    .word = "template",
    .table = &(const struct key_table){keys, KEY_COUNT},
    .limit = LIMIT_TEMPLATES,
    .open = open_template,
    .set_text = set_template,
    .close = close_template,
    .verify = verify_templates,
};
