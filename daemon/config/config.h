/* Holds a config file as plain data. */
#pragma once

#include <sys/types.h>

#include "daemon/config/pool_settings.h"
#include "proto/wire/errors.h"
#include "proto/wire/limits.h"

#define CONFIG_DEPTH_DEFAULT 16

/* Every kind of named section starts with these members, so that one piece of code can search and
 * extend their arrays. */
#define SECTION_START          \
    char name[LIMIT_NAME + 1]; \
    unsigned line

struct section_start {
    SECTION_START;
};

struct pool_config {
    SECTION_START;
    struct pool_settings settings; /* These have been through pool_settings_finish(). */
};

struct template_config {
    SECTION_START;
    char pool[LIMIT_NAME + 1]; /* If this is empty, the smallest size class that fits is used. */
    uint8_t *bytes;            /* These are the contents of `file`, or NULL. */
    size_t size;
    char (*parts)[LIMIT_NAME + 1]; /* These name templates that have no parts themselves. */
    size_t part_count;
    unsigned pool_line, file_line, parts_line; /* Each is 0 if the key was not given. */
};

struct channel_settings {
    uint64_t depth;
    uint64_t mode;      /* This is an enum channel_mode. */
    uint64_t when_full; /* This is an enum when_full. */
    struct access_list writers, readers;
    uint64_t history;
    uint64_t max_held;
    char type[LIMIT_TYPE + 1]; /* This is empty if the channel has none. */
};

#define CHANNEL_SETTINGS_DEFAULT \
    ((struct channel_settings){.depth = CONFIG_DEPTH_DEFAULT, .max_held = SETTING_UNLIMITED})
#define CHANNEL_KEY_COUNT 8

struct channel_config {
    SECTION_START;
    struct channel_settings settings;
};

struct config {
    char *path;             /* This is NULL for the built-in pools. */
    uint64_t memory_budget; /* This limits the bytes of slots in all pools. */
    uint64_t auto_size_classes;
    uint64_t max_clients;
    uint64_t socket_mode; /* The default is 0600, or 0666 if the file lets other users in. */
    struct access_list admin_group;
    /* These limit each user who is not an administrator. */
    uint64_t user_max_clients, user_max_fds, user_max_channels, user_max_pools, user_max_bytes;
    char *audit_log; /* This is NULL if there is no audit log. */

    struct pool_config *pools;
    size_t pool_count;
    struct template_config *templates;
    size_t template_count;
    struct channel_config *channels;
    size_t channel_count;
};

void config_free(struct config *config);

/* These return NULL if nothing has that name. */
const void *config_find_section(const void *array, size_t count, size_t size, const char *name);
const struct pool_config *config_find_pool(const struct config *config, const char *name);
const struct template_config *config_find_template(const struct config *config, const char *name);
/* Returns a config that has only the defaults, or NULL if memory ran out. */
struct config *config_new(const char *path);
/* Puts the file's name and a line before the failure's message, and returns its code. */
int config_blame_line(const struct config *config, unsigned line, struct failure *failure);
