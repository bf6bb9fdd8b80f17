#include "daemon/config/derive.h"

#include <inttypes.h>
#include <sys/param.h>

#include "proto/wire/limits.h"

/* Each key is within its own range by now, so no product here overflows. */

#define CACHE_LINE 64
#define BLOCK 4096 /* The page size would make a 4K slot take 64K on some machines. */
#define SLAB_BYTES (UINT64_C(1) << 20)
#define SLAB_SLOTS_MAX 1024

/* To let max_slots be raised, the reserve is this many times it, or the headroom if more. */
#define RESERVE_FACTOR 4
#define HEADROOM_BYTES (UINT64_C(1) << 30)
#define HEADROOM_SLOTS_MIN 16
#define HEADROOM_SLOTS_MAX 65536
#define UNLIMITED_BYTES (UINT64_C(64) << 30)
#define UNLIMITED_SLOTS (UINT64_C(1) << 20)

static uint64_t default_reserve(const struct pool_settings *settings)
{
    if (settings->max_slots == SETTING_UNLIMITED)
        return MAX(settings->slots, MIN(UNLIMITED_SLOTS, UNLIMITED_BYTES / settings->stride));

    uint64_t headroom = MIN(HEADROOM_SLOTS_MAX, HEADROOM_BYTES / settings->stride);
    headroom = MAX(headroom, HEADROOM_SLOTS_MIN);
    uint64_t preferred = MAX(RESERVE_FACTOR * settings->max_slots, headroom);
    uint64_t cap = MIN(LIMIT_SLOTS, LIMIT_POOL_ADDRESS_SPACE / settings->stride);
    return MAX(MIN(preferred, cap), settings->max_slots);
}

static void derive(struct pool_settings *settings)
{
    if (!pool_settings_is_given(settings, POOL_KEY_SLOTS))
        settings->slots = 0;
    if (!pool_settings_is_given(settings, POOL_KEY_MAX_SLOTS))
        settings->max_slots = settings->slots;
    if (!pool_settings_is_given(settings, POOL_KEY_ALIGN))
        settings->align = settings->slot_size >= BLOCK ? BLOCK : CACHE_LINE;

    uint64_t bytes = settings->slot_size + (settings->strict ? GUARD_BYTES : 0);
    settings->stride = (bytes + settings->align - 1) & ~(settings->align - 1);

    uint64_t slab_slots = MIN(SLAB_BYTES / settings->stride, SLAB_SLOTS_MAX);
    if (!pool_settings_is_given(settings, POOL_KEY_GROW_BY))
        settings->grow_by = MAX(1, MIN(slab_slots, settings->max_slots));
    if (!pool_settings_is_given(settings, POOL_KEY_RESERVE))
        settings->reserve = default_reserve(settings);
}

static bool check_required(const struct pool_settings *settings, enum pool_key *bad_key,
                           struct cause *cause)
{
    *bad_key = POOL_KEY_SLOT_SIZE;
    if (settings->slot_size == 0)
        return refuse_with(cause, "slot_size is missing; add one, such as slot_size = 4K");
    *bad_key = POOL_KEY_SLOTS;
    if (pool_settings_is_given(settings, POOL_KEY_MAX_SLOTS))
        return true;
    if (!pool_settings_is_given(settings, POOL_KEY_SLOTS))
        return refuse_with(cause, "slots is missing; give slots, max_slots or both");
    if (settings->slots == 0)
        return refuse_with(cause, "slots is 0, so the pool could never hold a slot; "
                                  "add max_slots to let it grow");
    return true;
}

static bool check_order(const struct pool_settings *settings, enum pool_key *bad_key,
                        struct cause *cause)
{
    static const struct {
        enum pool_key low, high, bad_key;
    } rules[] = {
        {POOL_KEY_SLOTS, POOL_KEY_MAX_SLOTS, POOL_KEY_MAX_SLOTS},
        {POOL_KEY_SLOTS, POOL_KEY_RESERVE, POOL_KEY_RESERVE},
        {POOL_KEY_MAX_SLOTS, POOL_KEY_RESERVE, POOL_KEY_RESERVE},
        {POOL_KEY_MIN_IDLE, POOL_KEY_MAX_IDLE, POOL_KEY_MIN_IDLE},
        {POOL_KEY_MIN_IDLE, POOL_KEY_MAX_SLOTS, POOL_KEY_MIN_IDLE},
        {POOL_KEY_MIN_IDLE, POOL_KEY_RESERVE, POOL_KEY_MIN_IDLE},
    };

    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
        uint64_t low = pool_settings_get(settings, rules[i].low);
        uint64_t high = pool_settings_get(settings, rules[i].high);
        if (low == SETTING_UNLIMITED || low <= high)
            continue;
        *bad_key = rules[i].bad_key;
        return refuse_with(cause, "%s (%" PRIu64 ") is more than %s (%" PRIu64 "%s)",
                           pool_key_name(rules[i].low), low, pool_key_name(rules[i].high), high,
                           pool_settings_is_given(settings, rules[i].high) ? "" : " by default");
    }
    return true;
}

static bool check_address_space(const struct pool_settings *settings, enum pool_key *bad_key,
                                struct cause *cause)
{
    uint64_t bytes = settings->reserve * settings->stride;

    if (bytes <= LIMIT_POOL_ADDRESS_SPACE)
        return true;
    if (pool_settings_is_given(settings, POOL_KEY_RESERVE))
        *bad_key = POOL_KEY_RESERVE;
    else
        *bad_key = settings->reserve == settings->slots ? POOL_KEY_SLOTS : POOL_KEY_MAX_SLOTS;
    return refuse_with(
        cause, "%s: %" PRIu64 " slots of %s need %s of address space; a pool may have %s",
        pool_key_name(*bad_key), settings->reserve, quantity_describe_size(settings->stride).text,
        quantity_describe_size(bytes).text, quantity_describe_size(LIMIT_POOL_ADDRESS_SPACE).text);
}

bool pool_settings_finish(struct pool_settings *settings, enum pool_key *bad_key,
                          struct cause *cause)
{
    struct pool_settings finished = *settings;

    if (!check_required(&finished, bad_key, cause))
        return false;
    derive(&finished);
    if (!check_order(&finished, bad_key, cause) || !check_address_space(&finished, bad_key, cause))
        return false;
    *settings = finished;
    return true;
}
