/* The config file, read whole into plain data. Reading changes nothing in the daemon. */
#pragma once

#include <sys/types.h>

#include "daemon/config/settings.h"
#include "proto/wire/limits.h"

/* docs/config.md quotes these. */
#define CONFIG_FILE_MAX ((size_t)4 << 20)
#define CONFIG_DEPTH_DEFAULT 16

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
    unsigned pool_line, file_line, parts_line; /* 0: not given */
};

struct channel_settings {
    uint64_t depth;
    uint64_t broadcast; /* mode = queue | broadcast */
    uint64_t when_full; /* wait | fail | drop_oldest */
    struct access_list writers, readers;
};

#define CHANNEL_KEY_COUNT 5

struct channel_config {
    char name[LIMIT_NAME + 1];
    unsigned line;
    struct channel_settings settings;
};

struct config {
    char *path;             /* NULL for the built-in pools */
    uint64_t memory_budget; /* bytes of slots in all pools; default SETTING_UNLIMITED */
    uint64_t max_clients;   /* default 8192, at most LIMIT_CLIENTS */
    uint64_t socket_mode;   /* octal; default 0600, or 0666 if the file lets other users in */
    struct access_list admin_group;
    /* For each user who is no administrator. */
    uint64_t user_max_clients, user_max_fds, user_max_channels, user_max_pools, user_max_bytes;
    char *audit_log; /* NULL: none */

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
/* Without --config: the file at this user's default path if there is one, else config_builtin(). */
struct config *config_load_default(struct config_error *error);
struct config *config_load_for_user(uid_t user, struct config_error *error);
void config_free(struct config *config);

/* Where that user's file would be. False if the environment names no folder, or it is too long. */
bool config_default_path(uid_t user, char *out, size_t size);

/* NULL if there is none. */
const struct pool_config *config_find_pool(const struct config *config, const char *name);
const struct template_config *config_find_template(const struct config *config, const char *name);
