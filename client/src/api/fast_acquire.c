/* The fast paths of an acquire: from the thread's cache, its circuit or its hints, or of the slots
 * after its cursor. */
#include "client/src/api/fast_path.h"
#include "client/src/slots/acquire.h"
#include "proto/ledger/acquire.h"

#define NEARBY_AHEAD 2

ALWAYS_INLINE void write_slot(poold_slot *out, const struct poold_fast_ *fast, poold_handle handle)
{
    out->handle = handle;
    out->data = fast->data + ((handle & fast->index_field) >> HANDLE_POOL_BITS) * fast->stride;
    out->size = fast->slot_size;
    out->tag = 0;
}

/* Even a slot that this thread released may have been trimmed and committed again since. */
static bool may_need_prefault(const poold_pool *pool)
{
    uint64_t wanted = load_relaxed(&pool->ledger.header->prefault);
    return wanted != load_relaxed(&pool->prefaulted) ||
           (wanted && (uint32_t)wanted < ledger_frontier(&pool->ledger));
}

static bool allows_fast_acquire(const poold_pool *pool, const poold_site *site)
{
    return pool_allows_fast_path(pool, site) && !may_need_prefault(pool);
}

/* Returns the thread's lane if it has no hints, as when others release its slots; else NULL. Such
 * slots tend to come back in the order in which they were taken, so the cursor predicts them. */
static struct hints *unhinted_lane(poold_pool *pool, const poold_site *site)
{
    if (!allows_fast_acquire(pool, site) || !poold_lane_v1)
        return NULL;
    struct hints *hints = pool_lane(pool, poold_lane_v1);
    return load_relaxed(&hints->top) ? NULL : hints;
}

/* Returns the end of the used slots that can be handed out without being made writable first. */
static uint32_t usable_end(const poold_pool *pool)
{
    uint32_t frontier = ledger_frontier(&pool->ledger), writable = pool->payload.writable;
    return frontier < writable ? frontier : writable;
}

ALWAYS_INLINE bool acquire_at_index(poold_pool *pool, struct hints *hints, uint32_t index,
                                    poold_slot *out, const poold_site *site)
{
    const struct ledger *ledger = &pool->ledger;
    uint64_t held = slot_issue(ledger, index, pool->client->owner);
    if (!held)
        return false;
    store_relaxed(&hints->cursor, index + 1);
    record_acquire(ledger, &ledger->records[index], held, site_cached_id(site));
    write_slot(out, &pool->fast, handle_make(ledger, index, held));
    return true;
}

/* Takes the first free slot from `from` on: in its group, or else wherever the markers lead. */
OUT_OF_LINE bool acquire_further(poold_pool *pool, struct hints *hints, uint32_t from,
                                 poold_slot *out, const poold_site *site)
{
    const struct ledger *ledger = &pool->ledger;
    uint32_t end = usable_end(pool), group_end = ((from >> MARKER_SHIFT) + 1) << MARKER_SHIFT;
    for (uint32_t index = from; index < group_end && index < end; index++)
        if (acquire_at_index(pool, hints, index, out, site))
            return true;
    uint32_t index =
        markers_find(ledger, from, marker_token(pool->client->owner, this_thread.serial));
    if (index >= end || !acquire_at_index(pool, hints, index, out, site))
        return false;
    markers_prefetch(ledger, index);
    return true;
}

/* Takes the slot that slot_take() would, if it is a used one after the cursor. */
static bool acquire_nearby(poold_pool *pool, poold_slot *out, const poold_site *site)
{
    struct hints *hints = unhinted_lane(pool, site);
    uint32_t end = hints ? usable_end(pool) : 0;
    if (!end)
        return false;
    uint32_t index = load_relaxed(&hints->cursor);
    index = index < end ? index : 0;
    if (POOLD_RARELY_(!acquire_at_index(pool, hints, index, out, site)))
        return acquire_further(pool, hints, index, out, site);
    /* The guess was right, so the next one probably is too. */
    if (index + NEARBY_AHEAD < end)
        ledger_prefetch(&pool->ledger, index + NEARBY_AHEAD);
    return true;
}

ALWAYS_INLINE bool acquire_from_circuit(poold_pool *pool, poold_slot *out, size_t count,
                                        const poold_site *site)
{
    return out && pool_allows_site(pool, site) && pool_own(pool)->inlined.circuit.sending.way &&
           circuit_acquire(pool, out, count, site_cached_id(site));
}

/* This stands for the timeout of a poold_try_acquire(), so that all arguments fit in registers. */
#define NEVER_BLOCKS INT64_MIN

OUT_OF_LINE int acquire_generally(poold_pool *pool, poold_slot *out, int64_t timeout_ms,
                                  struct caller caller)
{
    bool never_blocks = timeout_ms == NEVER_BLOCKS;
    struct acquire_request request = {.pool = pool,
                                      .count = 1,
                                      .timeout_ms = never_blocks ? 0 : (int)timeout_ms,
                                      .never_blocks = never_blocks};
    return acquire(&request, out, caller);
}

/* Returns true, with the slot, if an acquire that is in doubt counts. */
OUT_OF_LINE bool settle_acquire(poold_pool *pool, poold_slot *out, int step)
{
    if (step == POOLD_CIRCUIT_IN_DOUBT_)
        return circuit_settle_acquire(pool, out);
    poold_handle handle = pool_own(pool)->inlined.cache.head->state - CELL_IDLE;
    thread_cache_give_up(pool);
    if (!thread_cache_has_acquired(pool, handle))
        return false;
    write_slot(out, &pool->fast, handle);
    return true;
}

/* `step` is what has become of the inlined step. */
OUT_OF_LINE int acquire_slowly(poold_pool *pool, poold_slot *out, int64_t timeout_ms,
                               poold_site *site, int step, const void *return_address)
{
    if (step == POOLD_NOT_MADE_ ? acquire_from_circuit(pool, out, 1, site)
                                : settle_acquire(pool, out, step))
        return 0;
    if (out && acquire_nearby(pool, out, site))
        return 0;
    return acquire_generally(pool, out, timeout_ms, (struct caller){site, return_address});
}

OUT_OF_LINE int acquire_by_swap(poold_pool *pool, poold_slot *out, int64_t timeout_ms,
                                poold_site *site, const void *return_address)
{
    if (poold_acquire_plain_(&pool->fast, out, site_cached_id(site)))
        return 0;
    return acquire_slowly(pool, out, timeout_ms, site, POOLD_NOT_MADE_, return_address);
}

ALWAYS_INLINE int finish_acquire(poold_pool *pool, poold_slot *out, int64_t timeout_ms,
                                 poold_site *site, int step, const void *return_address)
{
    if (step == POOLD_NEEDS_SWAP_)
        return acquire_by_swap(pool, out, timeout_ms, site, return_address);
    return acquire_slowly(pool, out, timeout_ms, site, step, return_address);
}

int poold_acquire_v2(poold_pool *pool, poold_slot *out, int timeout_ms, poold_site *site, int step)
{
    return acquire_slowly(pool, out, timeout_ms, site, step, __builtin_return_address(0));
}

int poold_try_acquire_v2(poold_pool *pool, poold_slot *out, poold_site *site, int step)
{
    return acquire_slowly(pool, out, NEVER_BLOCKS, site, step, __builtin_return_address(0));
}

HOT int poold_acquire_at(poold_pool *pool, poold_slot *out, int timeout_ms, poold_site *site)
{
    SET_ASIDE(timeout_ms);
    SET_ASIDE(site);
    int step = poold_acquire_fast_(pool, out, site, false);
    if (POOLD_RARELY_(step))
        return finish_acquire(pool, out, aside_timeout_ms, aside_site, step,
                              __builtin_return_address(0));
    return 0;
}

HOT int poold_try_acquire_at(poold_pool *pool, poold_slot *out, poold_site *site)
{
    int step = poold_acquire_fast_(pool, out, site, false);
    if (POOLD_RARELY_(step))
        return finish_acquire(pool, out, NEVER_BLOCKS, site, step, __builtin_return_address(0));
    return 0;
}

void poold_count_streak_v2(poold_pool *pool)
{
    thread_cache_count(pool, POOLD_STREAK_STEP_);
}

/* A batch is all or none. Nothing is recorded until every slot is taken, so that a partial batch
 * can be put back untouched. `words` are the new state words of the slots in `out`. */
ALWAYS_INLINE bool finish_batch(poold_pool *pool, poold_slot *restrict out, const uint64_t *words,
                                size_t taken, size_t count, const poold_site *site)
{
    if (POOLD_RARELY_(taken < count)) {
        struct ledger_context context = pool_context(pool, 0);
        slots_put_back(&context, (struct handle_array){&out->handle, sizeof *out, taken});
        return false;
    }
    const struct poold_fast_ fast = pool->fast; /* a copy, so that stores force no reloads */
    uint16_t site_id = site_cached_id(site);
    uint32_t tick = load_relaxed(&pool->ledger.header->tick);
    for (size_t i = 0; i < count; i++) {
        poold_handle handle = out[i].handle;
        poold_record_acquire_(poold_record_of_(&fast, handle & fast.index_field), words[i], site_id,
                              tick);
        write_slot(&out[i], &fast, handle);
    }
    return true;
}

static bool acquire_all_hinted(poold_pool *pool, poold_slot *out, size_t count,
                               const poold_site *site)
{
    if (!allows_fast_acquire(pool, site))
        return false;
    const struct ledger *ledger = &pool->ledger;
    struct hints *hints = pool_lane(pool, poold_lane_v1);
    uint32_t top = load_relaxed(&hints->top);
    if (!count || count > top || count > HINT_DEPTH ||
        count > load_relaxed(&ledger->header->max_slots))
        return false;

    const struct poold_fast_ *fast = &pool->fast;
    uint64_t words[HINT_DEPTH];
    size_t taken = 0;
    for (; taken < count; taken++) {
        poold_handle last = load_relaxed(&hints->handles[--top % HINT_DEPTH]);
        uint64_t bits = last & fast->index_field;
        poold_handle handle = last + fast->generation_unit;
        uint64_t held;
        if (!poold_issue_(fast, poold_record_of_(fast, bits), last, bits, &held))
            break;
        words[taken] = held;
        out[taken].handle = handle;
    }
    store_relaxed(&hints->top, top);
    return finish_batch(pool, out, words, taken, count, site);
}

/* Takes the `count` used slots after the cursor, if every one of them is free. */
static bool acquire_all_nearby(poold_pool *pool, poold_slot *out, size_t count,
                               const poold_site *site)
{
    struct hints *hints = unhinted_lane(pool, site);
    if (!hints || !count || count > HINT_DEPTH)
        return false;
    const struct ledger *ledger = &pool->ledger;
    uint32_t end = usable_end(pool);
    if (count > end || count > load_relaxed(&ledger->header->max_slots))
        return false;
    uint32_t first = load_relaxed(&hints->cursor) % end;
    /* The last is the likeliest to be still held, so check it before disturbing any. */
    if (word_state(ledger_raw_word(ledger, (uint32_t)((first + count - 1) % end))) != SLOT_FREE)
        return false;
    for (uint32_t i = 0, index = first; i < count; i++, index = index + 1 < end ? index + 1 : 0)
        ledger_prefetch(ledger, index);

    uint64_t words[HINT_DEPTH];
    size_t taken = 0;
    uint32_t index = first;
    for (; taken < count && (words[taken] = slot_issue(ledger, index, pool->client->owner));
         taken++) {
        out[taken].handle = handle_make(ledger, index, words[taken]);
        index = index + 1 < end ? index + 1 : 0;
    }
    store_relaxed(&hints->cursor, index);
    return finish_batch(pool, out, words, taken, count, site);
}

ALWAYS_INLINE bool may_acquire_cached(const poold_pool *pool, const poold_slot *out, size_t count,
                                      const poold_site *site)
{
    return out && pool_allows_site(pool, site) &&
           count <= load_relaxed(&pool->ledger.header->max_slots);
}

/* `step` is what has become of acquiring the cache's batch. */
OUT_OF_LINE int acquire_many_slowly(poold_pool *pool, poold_slot *out, size_t count, int timeout_ms,
                                    struct caller caller, int step)
{
    const poold_site *site = caller.site;
    size_t cached = 0;
    if (step == POOLD_CACHE_IN_DOUBT_)
        cached = cached_settle_acquires(pool, out, count);
    else if (acquire_from_circuit(pool, out, count, site))
        return 0;
    else if (may_acquire_cached(pool, out, count, site))
        cached = cached_acquire_many(pool, out, count, site_cached_id(site));
    if (cached && cached == count)
        return 0;
    poold_slot *rest = cached ? out + cached : out;
    if (out && acquire_all_hinted(pool, rest, count - cached, site)) {
        thread_cache_count(pool, count - cached);
        return 0;
    }
    if (out && acquire_all_nearby(pool, rest, count - cached, site))
        return 0;
    if (cached) {
        struct ledger_context context = pool_context(pool, 0);
        slots_put_back(&context, (struct handle_array){&out->handle, sizeof *out, cached});
    }
    struct acquire_request request = {.pool = pool, .count = count, .timeout_ms = timeout_ms};
    return acquire(&request, out, caller);
}

HOT int poold_acquire_many_at(poold_pool *pool, poold_slot *out, size_t count, int timeout_ms,
                              poold_site *site)
{
    int step = may_acquire_cached(pool, out, count, site)
                   ? cached_acquire_whole(pool, out, count, site_cached_id(site))
                   : POOLD_NOT_MADE_;
    return step ? acquire_many_slowly(pool, out, count, timeout_ms, CALLER(site), step) : 0;
}
