#include "daemon/config/pool_settings.h"

#include <stdio.h>

#include "proto/ledger/ledger.h"

#define FIELD(member) .offset = offsetof(struct pool_settings, member)
#define SLOTS_FROM(least) .type = KEY_TYPE_COUNT, .min = (least), .max = LIMIT_SLOTS
#define SIZE_UP_TO(most) .type = KEY_TYPE_SIZE, .min = 1, .max = (most)
#define DURATION .type = KEY_TYPE_DURATION, .max = LIMIT_DURATION_MS
#define SWITCH .type = KEY_TYPE_SWITCH
#define CHOICE(first, second) .type = KEY_TYPE_CHOICE, .choices = {first, second}

static const struct config_key keys[POOL_KEY_COUNT] = {
    [POOL_KEY_SLOT_SIZE] = {"slot_size", FIELD(slot_size), SIZE_UP_TO(LIMIT_SLOT_SIZE),
                            .fixed = true},
    [POOL_KEY_SLOTS] = {"slots", FIELD(slots), SLOTS_FROM(0)},
    [POOL_KEY_MAX_SLOTS] = {"max_slots", FIELD(max_slots), SLOTS_FROM(1), .unlimited = true},
    [POOL_KEY_RESERVE] = {"reserve", FIELD(reserve), SLOTS_FROM(1), .fixed = true},
    [POOL_KEY_ALIGN] = {"align", FIELD(align), SIZE_UP_TO(LIMIT_ALIGN), .power_of_two = true,
                        .fixed = true},
    [POOL_KEY_MODE] = {"mode", FIELD(brokered), CHOICE("direct", "brokered"), .fixed = true},
    [POOL_KEY_AUDIT] = {"audit", FIELD(strict), CHOICE("basic", "strict"), .fixed = true},
    [POOL_KEY_LEAK_AFTER] = {"leak_after", FIELD(leak_after_ms), DURATION},
    [POOL_KEY_GROW_BY] = {"grow_by", FIELD(grow_by), SLOTS_FROM(1)},
    [POOL_KEY_MIN_IDLE] = {"min_idle", FIELD(min_idle), SLOTS_FROM(0)},
    [POOL_KEY_MAX_IDLE] = {"max_idle", FIELD(max_idle), SLOTS_FROM(0), .unlimited = true},
    [POOL_KEY_IDLE_TIMEOUT] = {"idle_timeout", FIELD(idle_timeout_ms), DURATION},
    [POOL_KEY_PREFAULT] = {"prefault", FIELD(prefault), SWITCH},
    [POOL_KEY_LOCK] = {"lock", FIELD(lock), SWITCH},
    [POOL_KEY_HUGE_PAGES] = {"huge_pages", FIELD(huge_pages), SWITCH, .fixed = true},
    [POOL_KEY_ORDER] = {"order", FIELD(fifo), CHOICE("lifo", "fifo")},
    [POOL_KEY_QUARANTINE] = {"quarantine", FIELD(quarantine_ms), DURATION},
    [POOL_KEY_TTL] = {"ttl", FIELD(ttl_ms), DURATION},
    [POOL_KEY_ON_EXPIRY] = {"on_expiry", FIELD(reuse_on_expiry), CHOICE("wait", "reuse")},
    [POOL_KEY_PER_CLIENT_MAX] = {"per_client_max", FIELD(per_client_max), SLOTS_FROM(1),
                                 .unlimited = true},
    [POOL_KEY_RESET] = {"reset", FIELD(zero), CHOICE("none", "zero")},
    [POOL_KEY_SIZE_CLASS] = {"size_class", FIELD(size_class), SWITCH},
    [POOL_KEY_OFFER_TTL] = {"offer_ttl", FIELD(offer_ttl_ms), DURATION},
    [POOL_KEY_WRITERS] = {"writers", FIELD(writers), .type = KEY_TYPE_ACCESS},
    [POOL_KEY_READERS] = {"readers", FIELD(readers), .type = KEY_TYPE_ACCESS},
    [POOL_KEY_THREAD_CACHES] = {"thread_caches", FIELD(thread_caches), SWITCH},
};

const struct key_table pool_key_table = {keys, POOL_KEY_COUNT};

void pool_settings_init(struct pool_settings *settings)
{
    *settings = (struct pool_settings){
        .leak_after_ms = UINT64_C(5) * 60 * 1000,
        .max_idle = SETTING_UNLIMITED,
        .per_client_max = SETTING_UNLIMITED,
        .size_class = 1,
        .thread_caches = 1,
        .offer_ttl_ms = UINT64_C(60) * 1000,
    };
}

const char *pool_key_name(enum pool_key key)
{
    return keys[key].name;
}

bool pool_key_is_fixed(enum pool_key key)
{
    return keys[key].fixed;
}

bool pool_settings_is_given(const struct pool_settings *settings, enum pool_key key)
{
    return (settings->given >> key & 1) != 0;
}

uint64_t pool_settings_get(const struct pool_settings *settings, enum pool_key key)
{
    return config_key_get(&keys[key], settings);
}

const char *pool_settings_format(const struct pool_settings *settings, enum pool_key key,
                                 char out[SETTING_TEXT_MAX])
{
    snprintf(out, SETTING_TEXT_MAX, "%s", config_key_format(&keys[key], settings).text);
    return out;
}
