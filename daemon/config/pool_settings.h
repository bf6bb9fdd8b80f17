/* A pool's settings, and the one table of keys behind the config file, `poolctl set` and pools made
 * at run time.
 *
 * Settings are built in three steps: pool_settings_init(), pool_settings_set() for each key, and
 * pool_settings_finish(), which derives what was not given and checks the keys against each other.
 * Finishing again after further sets derives those values anew. */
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
    POOL_KEY_COUNT
};

/* Every value starts with a uint64_t, so that the key table can treat them alike. A choice is 0 for
 * its first word and 1 for its second. A duration of 0 is `never`. */
struct pool_settings {
    uint64_t slot_size;       /* required; 1 byte to 1 GiB */
    uint64_t slots;           /* required unless max_slots is given (then 0); up to 16 Mi */
    uint64_t max_slots;       /* default: slots; or SETTING_UNLIMITED */
    uint64_t reserve;         /* slots of address space, fixed for the pool's life */
    uint64_t align;           /* a power of two up to 2 MiB; default 64, or 4 KiB from that size */
    uint64_t brokered;        /* mode = direct | brokered */
    uint64_t strict;          /* audit = basic | strict */
    uint64_t leak_after_ms;   /* default 5 minutes */
    uint64_t grow_by;         /* slots in a slab */
    uint64_t min_idle;        /* default 0 */
    uint64_t max_idle;        /* default SETTING_UNLIMITED */
    uint64_t idle_timeout_ms; /* default never */
    uint64_t prefault;        /* default no */
    uint64_t lock;            /* default no */
    uint64_t huge_pages;      /* default no */
    uint64_t fifo;            /* order = lifo | fifo */
    uint64_t quarantine_ms;   /* default never */
    uint64_t ttl_ms;          /* default never */
    uint64_t reuse_on_expiry; /* on_expiry = wait | reuse */
    uint64_t per_client_max;  /* default SETTING_UNLIMITED */
    uint64_t zero;            /* reset = none | zero */
    uint64_t size_class;      /* may acquire-by-size choose this pool? default yes */
    uint64_t offer_ttl_ms;    /* default 60 seconds */
    struct access_list writers, readers;

    uint64_t stride; /* derived: slot_size, and the guard if strict, rounded up to align */
    uint64_t given;  /* bit k: key k was set rather than derived */
};

/* Indexed by enum pool_key. */
extern const struct key_table pool_key_table;

void pool_settings_init(struct pool_settings *settings);
const char *pool_key_name(enum pool_key key);
/* True for keys that shape the mapping: slot_size, reserve, align, mode, audit and huge_pages. */
bool pool_key_is_fixed(enum pool_key key);

bool pool_settings_is_given(const struct pool_settings *settings, enum pool_key key);
uint64_t pool_settings_get(const struct pool_settings *settings, enum pool_key key);
/* The value as a config file would give it ("4M", "30s", "never"); it reads back the same. */
const char *pool_settings_format(const struct pool_settings *settings, enum pool_key key,
                                 char out[SETTING_TEXT_MAX]);
