#include "daemon/engine/empty_pool.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/base/failure.h"
#include "daemon/config/derive.h"
#include "daemon/engine/pool_lifecycle.h"
#include "daemon/model/access.h"

static void give(struct pool_settings *settings, enum pool_key key, uint64_t *field, uint64_t value)
{
    *field = value;
    settings->given |= UINT64_C(1) << key;
}

/* No client can create a pool whose name starts with a dot. */
static struct pool *find(const struct channel *channel, char name[LIMIT_NAME + 1])
{
    snprintf(name, LIMIT_NAME + 1, ".empty-%" PRIu32 "-%" PRId64, channel->view.id,
             channel->created_at);
    return pool_by_name(name);
}

static void copy_access(struct pool_settings *settings, const struct channel *channel)
{
    const struct access_list *readers = &channel->settings.readers;
    settings->writers = channel->settings.writers;
    settings->readers = *readers;
    for (size_t i = 0; channel->view.mode == MODE_SERVICE && i < readers->count; i++)
        if (settings->writers.count < ACCESS_ENTRIES) /* servers send too */
            access_list_add(&settings->writers, readers->entries[i]);
}

void empty_pool_follow_access(const struct channel *channel)
{
    char name[LIMIT_NAME + 1];
    struct pool *pool = find(channel, name);
    if (!pool)
        return;
    copy_access(&pool->settings, channel);
    pool->creator = channel->creator;
    pool_save(pool);
}

struct pool *empty_pool_of(const struct channel *channel, bool *created, struct failure *failure)
{
    char name[LIMIT_NAME + 1];
    struct pool_settings settings;
    struct cause cause;
    enum pool_key blame;
    struct pool *pool = find(channel, name);
    if (pool)
        return pool;

    pool_settings_init(&settings);
    give(&settings, POOL_KEY_SLOT_SIZE, &settings.slot_size, 8);
    give(&settings, POOL_KEY_ALIGN, &settings.align, 8);
    give(&settings, POOL_KEY_SLOTS, &settings.slots, UINT64_C(1) << channel->view.cell_bits);
    uint64_t replies = channel->view.mode == MODE_SERVICE ? LIMIT_SUBSCRIBERS * LIMIT_CALLS : 0;
    give(&settings, POOL_KEY_MAX_SLOTS, &settings.max_slots, settings.slots + replies);
    give(&settings, POOL_KEY_RESERVE, &settings.reserve, settings.max_slots);
    give(&settings, POOL_KEY_SIZE_CLASS, &settings.size_class, false);
    copy_access(&settings, channel);
    if (!pool_settings_finish(&settings, &blame, &cause))
        return fail_null(failure, E_SYSTEM, "pool \"%s\": %s", name, cause.text);
    if (access_check_new_empty_pool(channel, failure) ||
        !(pool = pool_create(name, &settings, failure)))
        return NULL;
    pool->ephemeral = *created = true;
    pool->creator = channel->creator;
    return pool;
}
