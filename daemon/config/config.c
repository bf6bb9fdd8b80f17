#include "daemon/config/config.h"

#include <stdlib.h>
#include <string.h>

struct config *config_new(const char *path)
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

const void *config_find_section(const void *array, size_t count, size_t size, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp((const char *)array + i * size, name) == 0)
            return (const char *)array + i * size;
    return NULL;
}

const struct pool_config *config_find_pool(const struct config *config, const char *name)
{
    return config_find_section(config->pools, config->pool_count, sizeof *config->pools, name);
}

const struct template_config *config_find_template(const struct config *config, const char *name)
{
    return config_find_section(config->templates, config->template_count, sizeof *config->templates,
                               name);
}

int config_blame_line(const struct config *config, unsigned line, struct failure *failure)
{
    struct failure cause = *failure;
    if (!config->path)
        return failure->code;
    return fail(failure, cause.code, "%s:%u: %s", config->path, line, cause.message);
}
