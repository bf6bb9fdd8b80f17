/* The fast path: an acquire that hints or a slot near the cursor serve, and a release with nothing
 * else to do. Anything else, and every error, goes to the general path with nothing changed, and is
 * judged there.
 *
 * Its time follows its count of instructions, and a saved register costs two. So the single calls
 * read a value again sooner than keep it, and leave by a jump for whatever is rare. */
#include "client/src/acquire.h"
#include "client/src/release.h"
#include "proto/acquire.h"
#include "proto/markers.h"
#include "proto/release.h"
#include "proto/wake.h"

#define NEARBY_AHEAD 2

#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define OUT_OF_LINE static __attribute__((noinline))
/* Starts a cache line, so that its speed does not depend on what is linked before it. */
#define HOT __attribute__((aligned(64)))

/* Hides what is known of a value, where the compiler would otherwise hold more of them in registers
 * than it has, or compute one from a slower equal. */
#define forget(value) __asm__("" : "+r"(value))
#define fence_compiler() atomic_signal_fence(memory_order_seq_cst)

/* One branch for two questions: a published site reads 1, and only "no features" is less. */
ALWAYS_INLINE bool is_plain(const poold_pool *pool, const _Atomic bool *site_is_published)
{
    uint32_t limit = load_relaxed(site_is_published);
    forget(limit);
    return load_relaxed(pool->features) < limit;
}

/* The handle has a store of its own, because a release may load it at once, and gets it sooner from
 * there than from a vector. The constant half is one copy. */
ALWAYS_INLINE void write_slot(poold_slot *out, const poold_pool *pool, poold_handle handle)
{
    const struct ledger *ledger = &pool->ledger;
    out->handle = handle;
    fence_compiler();
    out->data = ledger->data +
                ((handle & ledger->index_field) >> HANDLE_POOL_BITS) * ledger->geometry.stride;
    memcpy(&out->size, &pool->blank.size, sizeof *out - offsetof(poold_slot, size));
}

/* Takes the slot that was last issued as `last`, if it has been free since, and gives its new word.
 * The new handle comes from the hint, and the word only confirms it, so neither waits for the
 * other. */
ALWAYS_INLINE bool take_again(const poold_pool *pool, poold_handle last, struct record *record,
                              uint64_t *held)
{
    uint64_t word = atomic_load(&record->word);
    if (unlikely(!handle_fits(&pool->ledger, last, word, pool->free_offset)))
        return false;
    forget(word);
    *held = word + pool->issue_step;
    return atomic_compare_exchange_strong(&record->word, &word, *held);
}

ALWAYS_INLINE bool acquire_hinted(poold_pool *pool, poold_slot *out, const poold_site *site)
{
    if (unlikely(!pool))
        return false;
    /* The hints come first: in a forked child they are empty, and the ledger is not mapped. */
    struct hints *hints = pool_lane(pool, this_thread.lane_offset);
    uint32_t top = load_relaxed(&hints->top);
    if (unlikely(!top) || unlikely(!site))
        return false;
    if (unlikely(!is_plain(pool, &pool->site_is_published[site_cached_id(site)])) || unlikely(!out))
        return false;
    store_relaxed(&hints->top, --top); /* a hint that fails is lost, which a search makes up for */

    const struct ledger *ledger = &pool->ledger;
    poold_handle last = load_relaxed(&hints->handles[top % HINT_DEPTH]);
    struct record *record = handle_record(ledger, last);
    uint64_t held = 0;
    if (unlikely(!take_again(pool, last, record, &held)))
        return false;
    record_acquire(ledger, record, held, site_cached_id(site));
    write_slot(out, pool, last + ledger->generation_unit);
    return true;
}

/* Even a slot that was ours may have been trimmed and committed again since. */
static bool may_need_prefault(const poold_pool *pool)
{
    uint64_t wanted = load_relaxed(&pool->ledger.header->prefault);
    return wanted != load_relaxed(&pool->prefaulted) ||
           (wanted && (uint32_t)wanted < ledger_frontier(&pool->ledger));
}

/* May this call skip the general path? Not in a forked child, where no site is published. */
static bool is_plain_call(const poold_pool *pool, const poold_slot *out, const poold_site *site)
{
    return pool && out && site && load_relaxed(&pool->site_is_published[site_cached_id(site)]) &&
           !load_relaxed(pool->features) && !may_need_prefault(pool);
}

/* Takes a slot that has come back from another thread, if it is free. Returns its word, or 0. */
ALWAYS_INLINE uint64_t take_returned(const poold_pool *pool, uint32_t index)
{
    const struct ledger *ledger = &pool->ledger;
    uint64_t word = ledger_word(ledger, index);
    uint64_t held = word_issued(word, tenancy(pool->client->owner, SLOT_HELD));
    return word_state(word) == SLOT_FREE && ledger_swap(ledger, index, word, held) ? held : 0;
}

/* NULL unless this is a thread whose slots are released by others, and which so never has a hint.
 * They tend to come back in the order in which it took them, so it looks after its cursor first. */
static struct hints *unhinted_lane(poold_pool *pool, const poold_slot *out, const poold_site *site)
{
    if (!is_plain_call(pool, out, site) || !this_thread.lane_offset)
        return NULL;
    struct hints *hints = pool_lane(pool, this_thread.lane_offset);
    return load_relaxed(&hints->top) ? NULL : hints;
}

/* This takes the slot that slot_take() would. */
static bool acquire_nearby(poold_pool *pool, poold_slot *out, const poold_site *site)
{
    struct hints *hints = unhinted_lane(pool, out, site);
    if (!hints)
        return false;
    const struct ledger *ledger = &pool->ledger;
    uint32_t end = ledger_frontier(ledger);
    uint32_t index = load_relaxed(&hints->cursor);
    index = index < end ? index : 0;
    uint32_t group_end = ((index >> MARKER_SHIFT) + 1) << MARKER_SHIFT; /* markers lead further */
    for (uint32_t first = index; index < group_end && index < end; index++) {
        uint64_t held = take_returned(pool, index);
        if (!held)
            continue;
        /* The guess was right, so the next one probably is too. */
        if (index == first && index + NEARBY_AHEAD < end)
            ledger_prefetch(ledger, index + NEARBY_AHEAD);
        store_relaxed(&hints->cursor, index + 1);
        record_acquire(ledger, &ledger->records[index], held, site_cached_id(site));
        write_slot(out, pool, handle_make(ledger, index, held));
        return true;
    }
    return false;
}

OUT_OF_LINE int acquire_slowly(poold_pool *pool, poold_slot *out, int timeout_ms, poold_site *site,
                               const void *caller)
{
    if (acquire_nearby(pool, out, site))
        return 0;
    return acquire(&(struct wish){.pool = pool, .count = 1, .timeout_ms = timeout_ms}, out,
                   (struct origin){site, caller});
}

HOT int poold_acquire_at(poold_pool *pool, poold_slot *out, int timeout_ms, poold_site *site)
{
    if (unlikely(!acquire_hinted(pool, out, site)))
        return acquire_slowly(pool, out, timeout_ms, site, __builtin_return_address(0));
    return 0;
}

OUT_OF_LINE int try_slowly(poold_pool *pool, poold_slot *out, poold_site *site, const void *caller)
{
    if (acquire_nearby(pool, out, site))
        return 0;
    return acquire(&(struct wish){.pool = pool, .count = 1, .never_blocks = true}, out,
                   (struct origin){site, caller});
}

HOT int poold_try_acquire_at(poold_pool *pool, poold_slot *out, poold_site *site)
{
    if (unlikely(!acquire_hinted(pool, out, site)))
        return try_slowly(pool, out, site, __builtin_return_address(0));
    return 0;
}

/* All or none: nothing is recorded until every slot is taken, so those can be put back untouched.
 */
static bool finish_batch(poold_pool *pool, poold_slot *out, const uint64_t *held, size_t taken,
                         size_t count, const poold_site *site)
{
    const struct ledger *ledger = &pool->ledger;
    if (taken < count) {
        struct party party = pool_party(pool, 0);
        slots_put_back(&party, (struct handle_array){&out->handle, sizeof *out, taken});
        memset(out, 0, taken * sizeof *out);
        return false;
    }
    uint16_t site_id = site_cached_id(site);
    for (size_t i = 0; i < count; i++)
        record_acquire(ledger, handle_record(ledger, out[i].handle), held[i], site_id);
    return true;
}

static bool acquire_all_hinted(poold_pool *pool, poold_slot *out, size_t count,
                               const poold_site *site)
{
    if (!is_plain_call(pool, out, site))
        return false;
    const struct ledger *ledger = &pool->ledger;
    struct hints *hints = pool_lane(pool, this_thread.lane_offset);
    uint32_t top = load_relaxed(&hints->top);
    if (!count || count > top || count > HINT_DEPTH ||
        count > load_relaxed(&ledger->header->max_slots))
        return false;

    uint64_t held[HINT_DEPTH];
    size_t taken = 0;
    for (; taken < count; taken++) {
        poold_handle last = load_relaxed(&hints->handles[--top % HINT_DEPTH]);
        if (unlikely(!take_again(pool, last, handle_record(ledger, last), &held[taken])))
            break;
        write_slot(&out[taken], pool, last + ledger->generation_unit);
    }
    store_relaxed(&hints->top, top);
    return finish_batch(pool, out, held, taken, count, site);
}

/* The used slots after the cursor, if every one of them is free. */
static bool acquire_all_nearby(poold_pool *pool, poold_slot *out, size_t count,
                               const poold_site *site)
{
    struct hints *hints = count && count <= HINT_DEPTH ? unhinted_lane(pool, out, site) : NULL;
    const struct ledger *ledger = hints ? &pool->ledger : NULL;
    uint32_t end = hints ? ledger_frontier(ledger) : 0;
    if (!hints || count > end || count > load_relaxed(&ledger->header->max_slots))
        return false;
    uint32_t first = load_relaxed(&hints->cursor) % end;
    /* The last is the likeliest to be out still, and then nothing need be disturbed. */
    if (word_state(ledger_word(ledger, (uint32_t)((first + count - 1) % end))) != SLOT_FREE)
        return false;
    for (uint32_t i = 0, index = first; i < count; i++, index = index + 1 < end ? index + 1 : 0)
        ledger_prefetch(ledger, index);

    uint64_t held[HINT_DEPTH];
    size_t taken = 0;
    uint32_t index = first;
    for (; taken < count && (held[taken] = take_returned(pool, index)); taken++) {
        write_slot(&out[taken], pool, handle_make(ledger, index, held[taken]));
        index = index + 1 < end ? index + 1 : 0;
    }
    store_relaxed(&hints->cursor, index);
    return finish_batch(pool, out, held, taken, count, site);
}

int poold_acquire_many_at(poold_pool *pool, poold_slot *out, size_t count, int timeout_ms,
                          poold_site *site)
{
    if (acquire_all_hinted(pool, out, count, site) || acquire_all_nearby(pool, out, count, site))
        return 0;
    return acquire(&(struct wish){.pool = pool, .count = count, .timeout_ms = timeout_ms}, out,
                   ORIGIN(site));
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

OUT_OF_LINE int release_in(poold_pool *pool, poold_handle handle, poold_site *site,
                           const void *caller)
{
    return release_slowly(pool->client, handle, site, caller);
}

OUT_OF_LINE int release_after_losing(poold_pool *pool, poold_handle handle, poold_site *site,
                                     const void *caller)
{
    slot_retract_evidence(&pool->ledger, handle,
                          trace_make(pool->client->owner, site_cached_id(site)));
    return release_in(pool, handle, site, caller);
}

/* Call when is_plain() holds. Rare cases find the client through the pool, which frees a register.
 */
ALWAYS_INLINE int release_plain(poold_pool *pool, poold_handle handle, poold_site *site,
                                uint16_t site_id)
{
    const struct ledger *ledger = &pool->ledger;
    uint64_t index_bits = handle & ledger->index_field;
    if (unlikely(index_bits >= ledger->index_limit))
        return release_in(pool, handle, site, __builtin_return_address(0));
    struct record *record = handle_record(ledger, handle);
    uint64_t word = atomic_load(&record->word);
    if (unlikely(!handle_fits(ledger, handle, word, pool->held_offset)))
        return release_in(pool, handle, site, __builtin_return_address(0));
    if (unlikely(!record_free(record, word, word + pool->free_step, site_id)))
        return release_after_losing(pool, handle, site, __builtin_return_address(0));

    uint32_t lane = this_thread.lane_offset;
    if (unlikely(!markers_cover(ledger, index_bits >> HANDLE_POOL_BITS)) ||
        unlikely(wake_is_wanted(ledger)) || unlikely(!lane))
        return announce(pool, handle);
    hints_push(pool_lane(pool, lane), handle);
    return 0;
}

HOT int poold_release_at(poold_client *client, poold_handle handle, poold_site *site)
{
    if (unlikely(!client))
        return release_slowly(client, handle, site, __builtin_return_address(0));
    /* Acquire: pairs with the store that ends an open. */
    poold_pool *pool =
        atomic_load_explicit(&client->pools[handle_pool(handle)], memory_order_acquire);
    if (unlikely(!pool) || unlikely(!site))
        return release_slowly(client, handle, site, __builtin_return_address(0));
    uint16_t site_id = site_cached_id(site);
    if (unlikely(!is_plain(pool, &client->site_is_published[site_id])))
        return release_slowly(client, handle, site, __builtin_return_address(0));
    return release_plain(pool, handle, site, site_id);
}

/* Releases the first slot, and those after it while they need no other checks and none fails. */
ALWAYS_INLINE int release_direct_run(poold_pool *pool, const poold_slot *slots, size_t count,
                                     poold_site *site, size_t *done)
{
    uint16_t site_id = site_cached_id(site);
    if (!is_plain(pool, &pool->site_is_published[site_id]))
        return release_in(pool, slots->handle, site, __builtin_return_address(0));
    unsigned pool_id = pool->id;
    for (size_t i = 0;;) {
        int error = release_plain(pool, slots[i++].handle, site, site_id);
        if (unlikely(error || i == count || handle_pool(slots[i].handle) != pool_id ||
                     load_relaxed(pool->features))) {
            *done = i;
            return error;
        }
    }
}

int poold_release_many_at(poold_client *client, const poold_slot *slots, size_t count,
                          poold_site *site)
{
    int first_error = client_check(client);
    if (first_error || (count && !slots))
        return first_error ? first_error : error_set(E_INVALID, "`slots` is NULL");
    for (size_t i = 0; i < count;) {
        poold_pool *pool = client->pools[handle_pool(slots[i].handle)];
        size_t done = 1;
        int error =
            pool && pool->is_direct
                ? release_direct_run(pool, slots + i, count - i, site ? site : &no_site, &done)
                : release_brokered_run(client, slots + i, count - i, ORIGIN(site), &done);
        if (error && first_error)
            error_plain(first_error);
        first_error = first_error ? first_error : error;
        i += done;
    }
    return first_error;
}
