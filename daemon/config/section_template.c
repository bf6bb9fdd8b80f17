/* [template NAME]. Its file is read at once; its pool and parts may be defined further down, so
 * they are checked at the end. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/config/file.h"
#include "daemon/config/name.h"
#include "daemon/config/parts.h"
#include "daemon/config/reader.h"
#include "proto/base/suggest.h"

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

static bool set_file(struct config_reader *reader, const struct ini_line *line)
{
    char *path = config_reader_path(reader, KEY_FILE, line);
    bool done = path && read_bytes(reader, path);

    free(path);
    return done;
}

static bool set_template(struct config_reader *reader, int key, const struct ini_line *line)
{
    struct template_config *template = reader->object;
    struct cause detail;

    if (key == KEY_FILE)
        return set_file(reader, line);
    if (key == KEY_PARTS)
        return config_reader_check_uncut(reader, key, line) &&
               template_parse_parts(template, line->value, &reader->cause);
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
    const struct pool_config *pool = config_find_pool(reader->config, template->pool);

    if (!pool) {
        struct suggestion suggestion = {.typed = template->pool};
        for (size_t i = 0; i < reader->config->pool_count; i++)
            suggestion_offer(&suggestion, reader->config->pools[i].name);
        reader->error_line = template->pool_line;
        refuse_with(&reader->cause, "pool: there is no [pool %s]", template->pool);
        return suggestion_append(&suggestion, &reader->cause);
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
        refuse_with(&reader->cause, "parts: there is no [template %s]", name);
        return suggestion_append(&suggestion, &reader->cause);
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
        if (!(*template->pool ? verify_pool : verify_size_class)(reader, template))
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
