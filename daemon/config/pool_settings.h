/* Holds a pool's settings, and the one table of keys behind the config file, `poolctl set` and
 * pools made at run time.
 *
 * To build settings, call pool_settings_init(), then config_key_set() for each key, marking it in
 * `given`, and then pool_settings_finish(). Finishing again derives the other keys anew. */
#pragma once

#include "daemon/config/key.h"

enum pool_key {
    POOL_KEY_SLOT_SIZE,
    POOL_KEY_SLOTS,
    POOL_KEY_MAX_SLOTS,
    POOL_KEY_RESERVE,
    POOL_KEY_ALIGN,
    POOL_KEY_MODE,
    POOL_KEY_AUDIT,
    POOL_KEY_LEAK_AFTER,
    POOL_KEY_GROW_BY,
    POOL_KEY_MIN_IDLE,
    POOL_KEY_MAX_IDLE,
    POOL_KEY_IDLE_TIMEOUT,
    POOL_KEY_PREFAULT,
    POOL_KEY_LOCK,
    POOL_KEY_HUGE_PAGES,
    POOL_KEY_ORDER,
    POOL_KEY_QUARANTINE,
    POOL_KEY_TTL,
    POOL_KEY_ON_EXPIRY,
    POOL_KEY_PER_CLIENT_MAX,
    POOL_KEY_RESET,
    POOL_KEY_SIZE_CLASS,
    POOL_KEY_OFFER_TTL,
    POOL_KEY_WRITERS,
    POOL_KEY_READERS,
    POOL_KEY_THREAD_CACHES,
    POOL_KEY_COUNT
};

/* Every value starts with a uint64_t, so that the key table can treat them alike. The table gives
 * each one's range and words. A duration of 0 is `never`. */
struct pool_settings {
    uint64_t slot_size;
    uint64_t slots;
    uint64_t max_slots;
    uint64_t reserve; /* The pool has address space for this many slots. */
    uint64_t align;
    uint64_t brokered; /* This is 1 for `mode = brokered`. */
    uint64_t strict;   /* This is 1 for `audit = strict`. */
    uint64_t leak_after_ms;
    uint64_t grow_by; /* A slab has this many slots. */
    uint64_t min_idle;
    uint64_t max_idle;
    uint64_t idle_timeout_ms;
    uint64_t prefault;
    uint64_t lock;
    uint64_t huge_pages;
    uint64_t fifo; /* This is 1 for `order = fifo`. */
    uint64_t quarantine_ms;
    uint64_t ttl_ms;
    uint64_t reuse_on_expiry; /* This is 1 for `on_expiry = reuse`. */
    uint64_t per_client_max;
    uint64_t zero;       /* This is 1 for `reset = zero`. */
    uint64_t size_class; /* Acquire-by-size may choose this pool. */
    uint64_t offer_ttl_ms;
    struct access_list writers, readers;
    uint64_t thread_caches;

    uint64_t stride; /* This is slot_size, plus the guard if strict, rounded up to align. */
    uint64_t given;  /* Bit k says that key k was set rather than derived. */
};

/* This is indexed by enum pool_key. */
extern const struct key_table pool_key_table;

void pool_settings_init(struct pool_settings *settings);
const char *pool_key_name(enum pool_key key);
/* Returns true for the keys that shape the mapping. */
bool pool_key_is_fixed(enum pool_key key);

bool pool_settings_is_given(const struct pool_settings *settings, enum pool_key key);
uint64_t pool_settings_get(const struct pool_settings *settings, enum pool_key key);
/* Writes the value as a config file would give it, such as "4M", "30s" or "never". */
const char *pool_settings_format(const struct pool_settings *settings, enum pool_key key,
                                 char out[SETTING_TEXT_MAX]);
