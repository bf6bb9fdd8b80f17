/* The config file, read whole into plain data. Reading changes nothing in the daemon. */
#pragma once

#include "daemon/config/settings.h"
#include "proto/limits.h"

struct pool_config {
    char name[LIMIT_NAME + 1];
    unsigned line;
    struct pool_settings settings; /* finished */
};

struct template_config {
    char name[LIMIT_NAME + 1];
    unsigned line;
    char pool[LIMIT_NAME + 1]; /* empty: the smallest size class that fits */
    uint8_t *bytes;            /* the contents of `file`; NULL without one */
    size_t size;
    char (*parts)[LIMIT_NAME + 1]; /* other templates, which have no parts themselves */
    size_t part_count;
};

struct channel_config {
    char name[LIMIT_NAME + 1];
    unsigned line;
    uint64_t depth;
    uint64_t broadcast; /* mode = queue | broadcast */
};

struct config {
    char *path;             /* NULL for the built-in pools */
    uint64_t memory_budget; /* bytes of slots in all pools; default SETTING_UNLIMITED */
    uint64_t max_clients;   /* default 8192, at most LIMIT_CLIENTS */
    uint64_t socket_mode;   /* octal; default 0600 */
    char *audit_log;        /* NULL: none */

    struct pool_config *pools;
    size_t pool_count;
    struct template_config *templates;
    size_t template_count;
    struct channel_config *channels;
    size_t channel_count;
};

/* "file:line: cause", or "file: cause". */
struct config_error {
    char text[1024];
};

/* Each returns NULL and fills `error` on failure. Paths in a file are relative to its folder. */
struct config *config_load(const char *path, struct config_error *error);
struct config *config_parse(const char *path, const char *text, size_t size,
                            struct config_error *error);
/* The growing size classes that are served when there is no file. */
struct config *config_builtin(struct config_error *error);
void config_free(struct config *config);
