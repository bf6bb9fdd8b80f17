/* [daemon]: what holds for all pools, and the check that they start within the budget. */
#include "daemon/config/reader.h"
#include "daemon/config/refusal.h"

enum {
    MEMORY_BUDGET,
    MAX_CLIENTS,
    SOCKET_MODE,
    AUDIT_LOG,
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
    if (key != AUDIT_LOG)
        return config_reader_set_number(reader, key, line);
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
    reader->blame = reader->budget_line;
    return config_refuse(&reader->cause,
                         "memory_budget is %s, but the pools need %s at start; "
                         "the largest is [pool %s] on line %u, with %s",
                         quantity_describe_size(config->memory_budget).text,
                         quantity_describe_size(total).text, largest->name, largest->line,
                         quantity_describe_size(largest_bytes).text);
}

static const struct key_table table = {keys, KEY_COUNT};

const struct section_type daemon_section = {
    .word = "daemon",
    .table = &table,
    .open = open_daemon,
    .set = set_daemon,
    .verify = verify_budget,
};
