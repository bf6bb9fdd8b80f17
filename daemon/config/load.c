#include "daemon/config/load.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/config/file.h"
#include "daemon/config/sections.h"
#include "daemon/config/text.h"

/* In the order in which they are verified. */
static const struct section_type *const types[] = {&pool_section, &daemon_section,
                                                   &template_section, &channel_section, NULL};

/* Line 0 is the file as a whole. */
static void report(struct config_error *error, const char *path, unsigned line,
                   const struct cause *cause)
{
    char shown[sizeof error->text - sizeof cause->text - 16];

    config_text_escape(shown, sizeof shown, path);
    if (line)
        snprintf(error->text, sizeof error->text, "%s:%u: %s", shown, line, cause->text);
    else
        snprintf(error->text, sizeof error->text, "%s: %s", shown, cause->text);
}

static struct config *report_failure(struct config_error *error, const char *path, int failure)
{
    struct cause cause;

    if (failure == EFBIG)
        config_refuse(&cause, "too large; a config file may have %s",
                      quantity_describe_size(CONFIG_FILE_MAX).text);
    else
        config_refuse(&cause, "cannot read it: %s", strerror(failure));
    report(error, path, 0, &cause);
    return NULL;
}

static struct config *parse_decoded(const char *path, char *text, size_t length,
                                    struct config_error *error)
{
    struct config_reader reader = {.config = config_new(path), .path = path, .types = types};

    if (!reader.config)
        return report_failure(error, path, ENOMEM);
    if (config_reader_run(&reader, text, length))
        return reader.config;
    report(error, path, reader.error_line, &reader.cause);
    config_free(reader.config);
    return NULL;
}

struct config *config_parse(const char *path, const char *text, size_t size,
                            struct config_error *error)
{
    size_t length;

    if (size > CONFIG_FILE_MAX)
        return report_failure(error, path, EFBIG);
    char *decoded = config_text_decode(text, size, &length);
    if (!decoded)
        return report_failure(error, path, ENOMEM);
    struct config *config = parse_decoded(path, decoded, length, error);
    free(decoded);
    return config;
}

struct config *config_load(const char *path, struct config_error *error)
{
    struct file_contents contents;
    int failure = config_file_read(path, CONFIG_FILE_MAX, false, &contents);

    if (failure)
        return report_failure(error, path, failure);
    struct config *config = config_parse(path, (const char *)contents.bytes, contents.size, error);
    free(contents.bytes);
    return config;
}
