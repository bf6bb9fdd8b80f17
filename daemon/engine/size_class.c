#include "daemon/engine/size_class.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/audit/audit.h"
#include "daemon/base/failure.h"
#include "daemon/config/derive.h"
#include "daemon/config/live.h"
#include "daemon/engine/pool_lifecycle.h"
#include "daemon/engine/reconfigure.h"
#include "daemon/model/access.h"
#include "proto/base/bounds.h"
#include "proto/base/text.h"

#define LARGEST_SMALL_SIZE (UINT64_C(64) << 10)
#define IDLE_TIMEOUT_MS 10000
/* A class reserves address space for the whole budget, within these bounds. */
#define RESERVED_BYTES_MIN (UINT64_C(4) << 30)
#define RESERVED_BYTES_MAX (UINT64_C(64) << 30)

static struct pool *smallest_that_fits(const struct client *client, uint64_t size, uint64_t *from)
{
    struct pool *best = NULL;
    *from = 1;
    list_for_each(struct pool, pool, &live_pools, link) {
        uint64_t slot_size = pool->settings.slot_size;
        if (!pool->settings.size_class || pool->ephemeral || pool->closing ||
            (client && access_to_pool(client, pool) != RIGHT_WRITE))
            continue;
        if (slot_size < size && slot_size >= *from)
            *from = slot_size + 1;
        if (slot_size >= size && (!best || slot_size < best->settings.slot_size))
            best = pool;
    }
    return best;
}

static void give(struct pool_settings *settings, enum pool_key key, uint64_t value)
{
    *(uint64_t *)(void *)((char *)settings + pool_key_table.keys[key].offset) = value;
    settings->given |= UINT64_C(1) << key;
}

static struct pool *make_class(uint64_t slot_size, struct failure *failure)
{
    char name[LIMIT_NAME + 1];
    bool is_in_mib = slot_size % (1 << 20) == 0;
    snprintf(name, sizeof name, "size-%" PRIu64 "%s", slot_size >> (is_in_mib ? 20 : 10),
             is_in_mib ? "m" : "k");
    if (pool_by_name(name))
        return fail_null(failure, E_NOT_FOUND,
                         "no size class can be made for that size: another pool is named \"%s\"",
                         name);

    uint64_t reserved = at_most(live_config()->memory_budget, RESERVED_BYTES_MAX);
    if (reserved < RESERVED_BYTES_MIN)
        reserved = RESERVED_BYTES_MIN;
    struct pool_settings settings;
    struct cause cause;
    enum pool_key blame;
    pool_settings_init(&settings);
    give(&settings, POOL_KEY_SLOT_SIZE, slot_size);
    give(&settings, POOL_KEY_MAX_SLOTS, SETTING_UNLIMITED);
    give(&settings, POOL_KEY_RESERVE, reserved / slot_size);
    give(&settings, POOL_KEY_IDLE_TIMEOUT, IDLE_TIMEOUT_MS);
    if (!pool_settings_finish(&settings, &blame, &cause))
        return fail_null(failure, E_INVALID, "pool \"%s\": %s", name, cause.text);
    struct pool *pool = pool_create(name, &settings, failure);
    if (!pool)
        return NULL;
    pool->starting = false; /* it has no first slots to wait for */
    pool_save(pool);
    audit_admin(NULL, pool, "create", "for auto_size_classes");
    return pool;
}

/* An acquire would otherwise wait for ever. */
static int check_budget(uint64_t slot_size, struct failure *failure)
{
    char sizes[2][TEXT_BYTES_SIZE];
    struct failure ignored;
    uint64_t budget = live_config()->memory_budget;
    if (pools_check_minimum_sizes(budget, NULL, slot_size, &ignored) == 0)
        return 0;
    return fail(failure, E_EXHAUSTED, "a memory_budget of %s has no room for even one slot of %s",
                text_bytes(sizes[0], budget), text_bytes(sizes[1], slot_size));
}

/* `best` is the smallest class that fits, or NULL. It serves if no closer one can be made. */
static struct pool *close_fit(struct pool *best, uint64_t size, uint64_t *from,
                              struct failure *failure)
{
    char sizes[2][TEXT_BYTES_SIZE];
    if (size > LIMIT_SLOT_SIZE)
        return fail_null(failure, E_NOT_FOUND,
                         "no size class has slots of %s; a slot has at most %s",
                         text_bytes(sizes[0], size), text_bytes(sizes[1], LIMIT_SLOT_SIZE));
    uint64_t step = LARGEST_SMALL_SIZE / 4;
    while (8 * step < size)
        step *= 2;
    uint64_t slot_size = (size + step - 1) / step * step;
    if (size <= LARGEST_SMALL_SIZE)
        slot_size = step = LARGEST_SMALL_SIZE;
    if (*from <= slot_size - step)
        *from = slot_size - step + 1;
    if (best && best->settings.slot_size <= slot_size)
        return !best->extent.count && check_budget(best->settings.stride, failure) ? NULL : best;

    struct failure ignored;
    if (!(best && best->extent.count) && check_budget(slot_size, failure))
        return NULL;
    struct pool *made = make_class(slot_size, best ? &ignored : failure);
    return made ? made : best;
}

struct pool *pool_by_size(const struct client *client, uint64_t size, uint64_t *from,
                          struct failure *failure)
{
    char sizes[2][TEXT_BYTES_SIZE];
    bool is_admin = !client || client_is_admin(client);
    struct pool *best = smallest_that_fits(client, size, from);
    if (is_admin && live_config()->auto_size_classes)
        return close_fit(best, size, from, failure);
    if (!best)
        fail(failure, E_NOT_FOUND, "no size class %shas slots of %s; the largest has %s",
             is_admin ? "" : "whose `writers` include this user ", text_bytes(sizes[0], size),
             text_bytes(sizes[1], *from - 1));
    return best;
}
