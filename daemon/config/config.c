#include "daemon/config/config.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/config/file.h"
#include "daemon/config/reader.h"
#include "daemon/config/refusal.h"
#include "daemon/config/text.h"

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

static struct config *config_new(const char *path)
{
    struct config *config = calloc(1, sizeof *config);

    if (!config)
        return NULL;
    config->memory_budget = SETTING_UNLIMITED;
    config->max_clients = 8192;
    config->socket_mode = 0600;
    config->user_max_clients = 1024;
    config->user_max_fds = 1024;
    config->user_max_channels = 64;
    config->user_max_bytes = UINT64_C(256) << 20;
    config->path = strdup(path);
    if (!config->path) {
        free(config);
        return NULL;
    }
    return config;
}

static struct config *parse_decoded(const char *path, char *text, size_t length,
                                    struct config_error *error)
{
    struct config_reader reader = {.config = config_new(path), .path = path};

    if (!reader.config)
        return report_failure(error, path, ENOMEM);
    if (config_reader_run(&reader, text, length))
        return reader.config;
    report(error, path, reader.blame, &reader.cause);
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

void config_free(struct config *config)
{
    if (!config)
        return;
    for (size_t i = 0; i < config->template_count; i++) {
        free(config->templates[i].bytes);
        free(config->templates[i].parts);
    }
    free(config->templates);
    free(config->channels);
    free(config->pools);
    free(config->audit_log);
    free(config->path);
    free(config);
}
