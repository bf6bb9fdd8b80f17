#include "daemon/engine/empty_pool.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/base/failure.h"
#include "daemon/config/derive.h"
#include "daemon/engine/pool_lifecycle.h"

static void give(struct pool_settings *settings, enum pool_key key, uint64_t *field, uint64_t value)
{
    *field = value;
    settings->given |= UINT64_C(1) << key;
}

struct pool *empty_pool_of(const struct channel *channel, bool *created, struct failure *failure)
{
    const struct access_list *readers = &channel->settings.readers;
    char name[LIMIT_NAME + 1];
    struct pool_settings settings;
    struct cause cause;
    enum pool_key blame;
    /* No client can create a pool whose name starts with a dot. */
    snprintf(name, sizeof name, ".empty-%" PRIu32 "-%" PRId64, channel->view.id,
             channel->created_at);
    struct pool *pool = pool_by_name(name);
    if (pool)
        return pool;

    pool_settings_init(&settings);
    give(&settings, POOL_KEY_SLOT_SIZE, &settings.slot_size, 8);
    give(&settings, POOL_KEY_ALIGN, &settings.align, 8);
    give(&settings, POOL_KEY_SLOTS, &settings.slots, UINT64_C(1) << channel->view.cell_bits);
    give(&settings, POOL_KEY_MAX_SLOTS, &settings.max_slots, settings.slots);
    give(&settings, POOL_KEY_RESERVE, &settings.reserve, settings.slots);
    give(&settings, POOL_KEY_SIZE_CLASS, &settings.size_class, false);
    settings.writers = channel->settings.writers;
    settings.readers = *readers;
    for (size_t i = 0; channel->view.mode == MODE_SERVICE && i < readers->count; i++)
        if (settings.writers.count < ACCESS_ENTRIES) /* servers send too */
            access_list_add(&settings.writers, readers->entries[i]);
    if (!pool_settings_finish(&settings, &blame, &cause))
        return fail_null(failure, E_SYSTEM, "pool \"%s\": %s", name, cause.text);
    if (!(pool = pool_create(name, &settings, failure)))
        return NULL;
    pool->ephemeral = *created = true;
    pool->creator = channel->creator;
    return pool;
}
