/* Reads [daemon], and checks that the pools start within its memory budget. */
#include "daemon/config/reader.h"
#include "proto/ledger/ledger.h"

#define FIELD(member) #member, offsetof(struct config, member)

static const struct config_key keys[] = {
    {FIELD(memory_budget), KEY_TYPE_SIZE, .unlimited = true, .percent = true, .min = 1,
     .max = LIMIT_ADDRESS_SPACE},
    {FIELD(max_clients), KEY_TYPE_COUNT, .min = 1, .max = LIMIT_CLIENTS},
    {FIELD(socket_mode), KEY_TYPE_OCTAL, .max = 0777},
    {"audit_log", .type = KEY_TYPE_TEXT},
    {FIELD(admin_group), KEY_TYPE_ACCESS, .groups_only = true},
    {FIELD(user_max_clients), KEY_TYPE_COUNT, .min = 1, .max = LIMIT_CLIENTS},
    {FIELD(user_max_fds), KEY_TYPE_COUNT, .min = 2,
     .max = (uint64_t)LIMIT_CLIENTS * LIMIT_UNREAD_FDS},
    {FIELD(user_max_channels), KEY_TYPE_COUNT, .max = LIMIT_CHANNELS},
    {FIELD(user_max_pools), KEY_TYPE_COUNT, .max = LIMIT_POOLS},
    {FIELD(user_max_bytes), KEY_TYPE_SIZE, .unlimited = true, .min = 1, .max = LIMIT_ADDRESS_SPACE},
    {FIELD(auto_size_classes), .type = KEY_TYPE_SWITCH},
};

static bool open_daemon(struct config_reader *reader)
{
    if (reader->daemon_line)
        return config_reader_refuse_repeat(reader, reader->daemon_line);
    reader->daemon_line = reader->line;
    reader->object = reader->config;
    return true;
}

static bool set_audit_log(struct config_reader *reader, int key, const struct ini_line *line)
{
    reader->config->audit_log = config_reader_path(reader, key, line);
    return reader->config->audit_log != NULL;
}

static bool close_daemon(struct config_reader *reader)
{
    const struct key_table *table = reader->type->table;
    reader->budget_line = reader->key_lines[config_key_find(table, "memory_budget")];
    reader->has_socket_mode = reader->key_lines[config_key_find(table, "socket_mode")] != 0;
    return true;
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

const struct section_type daemon_section = {
    .word = "daemon",
    .table = &(const struct key_table){keys, sizeof keys / sizeof *keys},
    .open = open_daemon,
    .set_text = set_audit_log,
    .close = close_daemon,
    .verify = verify_daemon,
};
