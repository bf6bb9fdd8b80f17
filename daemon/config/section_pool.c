/* Reads [pool NAME], whose keys are in pool_settings.c. */
#include "daemon/config/derive.h"
#include "daemon/config/reader.h"

static bool open_pool(struct config_reader *reader)
{
    struct config *config = reader->config;
    struct pool_config *pools =
        config_reader_add_section(reader, config->pools, &config->pool_count, sizeof *pools);
    if (!pools)
        return false;
    config->pools = pools;
    struct pool_config *pool = reader->object;
    pool_settings_init(&pool->settings);
    reader->object = &pool->settings;
    return true;
}

static bool close_pool(struct config_reader *reader)
{
    struct pool_settings *settings = reader->object;
    for (enum pool_key key = 0; key < POOL_KEY_COUNT; key++)
        if (reader->key_lines[key])
            settings->given |= UINT64_C(1) << key;

    enum pool_key bad_key;
    struct cause cause;
    if (pool_settings_finish(settings, &bad_key, &cause))
        return true;
    if (reader->key_lines[bad_key])
        reader->error_line = reader->key_lines[bad_key];
    return refuse_with(&reader->cause, "in [pool %s], %s", reader->name, cause.text);
}

/* The error names the pool with which the sum passes the limit. */
static bool verify_address_space(struct config_reader *reader)
{
    uint64_t total = 0;

    for (size_t i = 0; i < reader->config->pool_count; i++) {
        const struct pool_config *pool = &reader->config->pools[i];
        total += pool->settings.reserve * pool->settings.stride;
        if (total <= LIMIT_ADDRESS_SPACE)
            continue;
        reader->error_line = pool->line;
        return refuse_with(&reader->cause,
                           "with [pool %s], the pools reserve %s of address space; "
                           "the limit is %s, so give some a smaller reserve",
                           pool->name, quantity_describe_size(total).text,
                           quantity_describe_size(LIMIT_ADDRESS_SPACE).text);
    }
    return true;
}

const struct section_type pool_section = {
    .word = "pool",
    .table = &pool_key_table,
    .limit = LIMIT_POOLS,
    .open = open_pool,
    .close = close_pool,
    .verify = verify_address_space,
};
