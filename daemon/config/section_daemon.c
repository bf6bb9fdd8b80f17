/* [daemon]: what holds for all pools, and the check that they start within the budget. */
#include "daemon/config/reader.h"
#include "proto/ledger/ledger.h"

enum {
    MEMORY_BUDGET,
    MAX_CLIENTS,
    SOCKET_MODE,
    AUDIT_LOG,
    ADMIN_GROUP,
    USER_MAX_CLIENTS,
    USER_MAX_FDS,
    USER_MAX_CHANNELS,
    USER_MAX_POOLS,
    USER_MAX_BYTES,
    KEY_COUNT
};

static const struct config_key keys[KEY_COUNT] = {
    [MEMORY_BUDGET] = {"memory_budget", offsetof(struct config, memory_budget), KEY_TYPE_SIZE,
                       .unlimited = true, .min = 1, .max = LIMIT_ADDRESS_SPACE},
    [MAX_CLIENTS] = {"max_clients", offsetof(struct config, max_clients), KEY_TYPE_COUNT, .min = 1,
                     .max = LIMIT_CLIENTS},
    [SOCKET_MODE] = {"socket_mode", offsetof(struct config, socket_mode), KEY_TYPE_OCTAL,
                     .max = 0777},
    [AUDIT_LOG] = {"audit_log", .type = KEY_TYPE_TEXT},
    [ADMIN_GROUP] = {"admin_group", offsetof(struct config, admin_group), KEY_TYPE_ACCESS,
                     .groups_only = true},
    [USER_MAX_CLIENTS] = {"user_max_clients", offsetof(struct config, user_max_clients),
                          KEY_TYPE_COUNT, .min = 1, .max = LIMIT_CLIENTS},
    [USER_MAX_FDS] = {"user_max_fds", offsetof(struct config, user_max_fds), KEY_TYPE_COUNT,
                      .min = 2, .max = (uint64_t)LIMIT_CLIENTS * LIMIT_UNREAD_FDS},
    [USER_MAX_CHANNELS] = {"user_max_channels", offsetof(struct config, user_max_channels),
                           KEY_TYPE_COUNT, .max = LIMIT_CHANNELS},
    [USER_MAX_POOLS] = {"user_max_pools", offsetof(struct config, user_max_pools), KEY_TYPE_COUNT,
                        .max = LIMIT_POOLS},
    [USER_MAX_BYTES] = {"user_max_bytes", offsetof(struct config, user_max_bytes), KEY_TYPE_SIZE,
                        .unlimited = true, .min = 1, .max = LIMIT_ADDRESS_SPACE},
};

static bool open_daemon(struct config_reader *reader)
{
    if (reader->daemon_line)
        return config_reader_refuse_repeat(reader, reader->daemon_line);
    reader->daemon_line = reader->line;
    reader->object = reader->config;
    return true;
}

static bool set_daemon(struct config_reader *reader, int key, const struct ini_line *line)
{
    if (key == MEMORY_BUDGET)
        reader->budget_line = reader->line;
    reader->has_socket_mode |= key == SOCKET_MODE;
    if (key != AUDIT_LOG)
        return config_reader_set_value(reader, key, line);
    reader->config->audit_log = config_reader_path(reader, key, line);
    return reader->config->audit_log != NULL;
}

static bool verify_budget(struct config_reader *reader)
{
    const struct config *config = reader->config;
    const struct pool_config *largest = NULL;
    uint64_t largest_bytes = 0;
    uint64_t total = 0;

    for (size_t i = 0; i < config->pool_count; i++) {
        uint64_t bytes = config->pools[i].settings.slots * config->pools[i].settings.stride;
        total += bytes;
        if (bytes > largest_bytes) {
            largest = &config->pools[i];
            largest_bytes = bytes;
        }
    }
    if (!largest || total <= config->memory_budget)
        return true;
    reader->error_line = reader->budget_line;
    return refuse_with(&reader->cause,
                       "memory_budget is %s, but the pools need %s at start; "
                       "the largest is [pool %s] on line %u, with %s",
                       quantity_describe_size(config->memory_budget).text,
                       quantity_describe_size(total).text, largest->name, largest->line,
                       quantity_describe_size(largest_bytes).text);
}

static bool lets_others_in(const struct config *config)
{
    bool does = config->admin_group.count || config->user_max_pools;
    for (size_t i = 0; i < config->pool_count; i++)
        does |= config->pools[i].settings.writers.count || config->pools[i].settings.readers.count;
    for (size_t i = 0; i < config->channel_count; i++)
        does |= config->channels[i].settings.writers.count ||
                config->channels[i].settings.readers.count;
    return does;
}

static bool verify_daemon(struct config_reader *reader)
{
    if (!reader->has_socket_mode && lets_others_in(reader->config))
        reader->config->socket_mode = 0666;
    return verify_budget(reader);
}

static const struct key_table table = {keys, KEY_COUNT};

const struct section_type daemon_section = {
    .word = "daemon",
    .table = &table,
    .open = open_daemon,
    .set = set_daemon,
    .verify = verify_daemon,
};
