/* The fast path: an acquire that a hint serves, and a release with nothing else to do. Anything
 * else, and every error, goes to the general path with nothing changed, and is judged there. */
#include "client/src/acquire.h"
#include "client/src/release.h"
#include "proto/acquire.h"
#include "proto/markers.h"
#include "proto/release.h"
#include "proto/wake.h"

#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))

/* Hides what is known of a value, where the compiler would otherwise hold more of them in registers
 * than it has, or compute one from a slower equal. */
#define forget(value) __asm__("" : "+r"(value))

/* The two swaps take most of the time, and loads and arithmetic hide behind them. Stores do not, so
 * no register is saved, and a slot is written in two halves. */
ALWAYS_INLINE void write_slot(poold_slot *out, const poold_pool *pool, poold_handle handle)
{
    void *data = ledger_slot_data(&pool->ledger, handle_index(&pool->ledger, handle));
#if UINTPTR_MAX == UINT64_MAX
    typedef uint64_t half __attribute__((vector_size(16)));
    memcpy(out, &(half){handle, (uintptr_t)data}, sizeof(half));
    memcpy((char *)out + sizeof(half), (const char *)&pool->blank + sizeof(half), sizeof(half));
#else
    *out = (poold_slot){handle, data, pool->blank.size, 0};
#endif
}

ALWAYS_INLINE bool acquire_hinted(poold_pool *pool, poold_slot *out, const poold_site *site)
{
    if (unlikely(!pool))
        return false;
    /* The hints come first: in a forked child they are empty, and the ledger is not mapped. */
    struct hints *hints = pool_lane(pool, this_thread.lane_offset);
    uint32_t top = load_relaxed(&hints->top);
    if (unlikely(!top) || unlikely(!site) || unlikely(load_relaxed(pool->features)) ||
        unlikely(!out) || unlikely(!load_relaxed(&pool->site_is_published[site_cached_id(site)])))
        return false;
    store_relaxed(&hints->top, --top);

    /* The handle comes from the hint, and the word only confirms it, so neither waits for the
     * other. A hint that fails is lost, which a search makes up for. */
    const struct ledger *ledger = &pool->ledger;
    poold_handle last = load_relaxed(&hints->handles[top % HINT_DEPTH]);
    struct record *record = handle_record(ledger, last);
    uint64_t word = atomic_load(&record->word);
    if (unlikely(!handle_fits(ledger, last, word, pool->free_offset)))
        return false;
    forget(word);
    uint64_t held = word + pool->issue_step;
    if (unlikely(!atomic_compare_exchange_strong(&record->word, &word, held)))
        return false;
    record_acquire(ledger, record, held, site_cached_id(site));
    write_slot(out, pool, last + ledger->generation_unit);
    return true;
}

OUT_OF_LINE int acquire_slowly(poold_pool *pool, poold_slot *out, int timeout_ms, poold_site *site,
                               const void *caller)
{
    return acquire(&(struct wish){.pool = pool, .count = 1, .timeout_ms = timeout_ms}, out,
                   (struct origin){site, caller});
}

int poold_acquire_at(poold_pool *pool, poold_slot *out, int timeout_ms, poold_site *site)
{
    if (unlikely(!acquire_hinted(pool, out, site)))
        return acquire_slowly(pool, out, timeout_ms, site, __builtin_return_address(0));
    return 0;
}

OUT_OF_LINE int try_slowly(poold_pool *pool, poold_slot *out, poold_site *site, const void *caller)
{
    return acquire(&(struct wish){.pool = pool, .count = 1, .never_blocks = true}, out,
                   (struct origin){site, caller});
}

int poold_try_acquire_at(poold_pool *pool, poold_slot *out, poold_site *site)
{
    if (unlikely(!acquire_hinted(pool, out, site)))
        return try_slowly(pool, out, site, __builtin_return_address(0));
    return 0;
}

OUT_OF_LINE int announce(poold_pool *pool, poold_handle handle)
{
    struct party party = pool_party(pool, 0);
    slot_announce(&party, handle_index(&pool->ledger, handle));
    return 0;
}

OUT_OF_LINE int release_slowly(poold_client *client, poold_handle handle, poold_site *site,
                               const void *caller)
{
    return release(client, handle, NO_DELAY, (struct origin){site, caller});
}

OUT_OF_LINE int release_after_losing(poold_client *client, poold_handle handle, poold_site *site,
                                     const void *caller)
{
    const poold_pool *pool = client->pools[handle_pool(handle)];
    slot_retract_evidence(&pool->ledger, handle, trace_make(client->owner, site_cached_id(site)));
    return release_slowly(client, handle, site, caller);
}

/* The record of a handle that the client plainly holds, and its word; or NULL. */
ALWAYS_INLINE struct record *plain_record(const poold_client *client, const poold_pool *pool,
                                          poold_handle handle, const poold_site *site,
                                          uint64_t *word)
{
    if (unlikely(!pool) || unlikely(!site) || unlikely(load_relaxed(pool->features)) ||
        unlikely(!load_relaxed(&client->site_is_published[site_cached_id(site)])))
        return NULL;
    const struct ledger *ledger = &pool->ledger;
    if (unlikely((handle & ledger->index_field) >= ledger->index_limit))
        return NULL;
    struct record *record = handle_record(ledger, handle);
    *word = atomic_load(&record->word);
    if (!record)
        __builtin_unreachable();
    return unlikely(!handle_fits(ledger, handle, *word, pool->held_offset)) ? NULL : record;
}

ALWAYS_INLINE int release_one(poold_client *client, poold_handle handle, poold_site *site)
{
    /* Acquire: pairs with the store that ends an open. */
    poold_pool *pool =
        atomic_load_explicit(&client->pools[handle_pool(handle)], memory_order_acquire);
    uint64_t word = 0;
    struct record *record = plain_record(client, pool, handle, site, &word);
    if (unlikely(!record))
        return release_slowly(client, handle, site, __builtin_return_address(0));
    if (unlikely(!record_free(record, word, word + pool->free_step, site_cached_id(site))))
        return release_after_losing(client, handle, site, __builtin_return_address(0));

    const struct ledger *ledger = &pool->ledger;
    uint32_t lane = this_thread.lane_offset;
    if (unlikely(!markers_cover(ledger, (handle & ledger->index_field) >> HANDLE_POOL_BITS)) ||
        unlikely(wake_is_wanted(ledger)) || unlikely(!lane))
        return announce(pool, handle);
    hints_push(pool_lane(pool, lane), handle);
    return 0;
}

int poold_release_at(poold_client *client, poold_handle handle, poold_site *site)
{
    if (unlikely(!client))
        return release_slowly(client, handle, site, __builtin_return_address(0));
    return release_one(client, handle, site);
}

int poold_release_many_at(poold_client *client, const poold_slot *slots, size_t count,
                          poold_site *site)
{
    int first_error = client_check(client);
    if (first_error || (count && !slots))
        return first_error ? first_error : error_set(E_INVALID, "`slots` is NULL");
    for (size_t i = 0; i < count;) {
        const poold_pool *pool = client->pools[handle_pool(slots[i].handle)];
        size_t done = 1;
        int error = pool && pool->is_direct
                        ? release_one(client, slots[i].handle, site ? site : &no_site)
                        : release_brokered_run(client, slots + i, count - i, ORIGIN(site), &done);
        if (error && first_error)
            error_plain(first_error);
        first_error = first_error ? first_error : error;
        i += done;
    }
    return first_error;
}
