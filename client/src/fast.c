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

/* Its hints come first: in a forked child they are empty, and the ledger is not mapped. */
ALWAYS_INLINE bool acquire_hinted(poold_pool *pool, poold_slot *out, const poold_site *site)
{
    const struct ledger *ledger = &pool->ledger;
    struct hints *hints = pool_lane(pool, this_thread.lane_offset);
    uint32_t top = load_relaxed(&hints->top);
    if (unlikely(!top || load_relaxed(pool->features)))
        return false;
    uint16_t id = site_cached_id(site);
    if (unlikely(!load_relaxed(&pool->site_is_published[id])))
        return false;

    uint32_t index = load_relaxed(&hints->slots[--top % HINT_DEPTH]);
    struct record *record = &ledger->records[index];
    uint64_t word = record_seize(record, pool->held_tenancy);
    if (unlikely(!word))
        return false;
    store_relaxed(&hints->top, top);
    record_acquire(ledger, record, word, id);
    *out = (poold_slot){handle_make(ledger, index, word), ledger_slot_data(ledger, index),
                        ledger->geometry.slot_size, 0};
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
    if (unlikely(!pool || !out || !site || !acquire_hinted(pool, out, site)))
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
    if (unlikely(!pool || !out || !site || !acquire_hinted(pool, out, site)))
        return try_slowly(pool, out, site, __builtin_return_address(0));
    return 0;
}

OUT_OF_LINE int announce(poold_pool *pool, uint32_t index)
{
    struct party party = pool_party(pool, 0);
    slot_announce(&party, index);
    return 0;
}

OUT_OF_LINE int release_slowly(poold_client *client, poold_handle handle, poold_site *site,
                               const void *caller)
{
    return release(client, handle, NO_DELAY, (struct origin){site, caller});
}

OUT_OF_LINE int release_after_losing(poold_client *client, poold_handle handle, poold_site *site,
                                     const void *caller, uint64_t word)
{
    const poold_pool *pool = client->pools[handle_pool(handle)];
    slot_retract_evidence(&pool->ledger, handle_index(&pool->ledger, handle), word,
                          site_cached_id(site));
    return release_slowly(client, handle, site, caller);
}

ALWAYS_INLINE int release_one(poold_client *client, poold_handle handle, poold_site *site)
{
    /* Acquire: pairs with the store that ends an open. */
    poold_pool *pool =
        atomic_load_explicit(&client->pools[handle_pool(handle)], memory_order_acquire);
    uint16_t id = site_cached_id(site);
    if (unlikely(!pool || load_relaxed(pool->features) ||
                 !load_relaxed(&client->site_is_published[id])))
        return release_slowly(client, handle, site, __builtin_return_address(0));
    const struct ledger *ledger = &pool->ledger;
    uint32_t index = handle_index(ledger, handle);
    if (unlikely(index >= ledger->geometry.reserve))
        return release_slowly(client, handle, site, __builtin_return_address(0));
    struct record *record = &ledger->records[index];
    uint64_t word = atomic_load(&record->word);
    if (unlikely((word & WORD_TENANCY) != pool->held_tenancy ||
                 handle_make(ledger, index, word) != handle))
        return release_slowly(client, handle, site, __builtin_return_address(0));

    if (unlikely(!record_free(record, word, id)))
        return release_after_losing(client, handle, site, __builtin_return_address(0), word);
    uint32_t lane = this_thread.lane_offset;
    if (unlikely(!markers_cover(ledger, index) || wake_is_wanted(ledger) || !lane))
        return announce(pool, index);
    hints_push(pool_lane(pool, lane), index);
    return 0;
}

int poold_release_at(poold_client *client, poold_handle handle, poold_site *site)
{
    if (unlikely(!client || !site))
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
