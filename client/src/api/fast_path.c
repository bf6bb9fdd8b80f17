/* The fast paths of acquire and release: those of poolclient_inline.h, for callers that do not
 * inline them and for batches, and an acquire of slots after the thread's cursor. Any other
 * case, and every error, goes to the general path in slots/. */
#define POOLD_IN_LIBRARY
#include "client/src/model/context.h"
#include "client/src/slots/acquire.h"
#include "client/src/slots/circuit_end.h"
#include "client/src/slots/release.h"
#include "client/src/slots/thread_cache.h"
#include "proto/ledger/acquire.h"
#include "proto/ledger/markers.h"
#include "proto/ledger/release.h"
#include "proto/ledger/wake.h"

#define NEARBY_AHEAD 2

#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define OUT_OF_LINE static __attribute__((noinline))
/* Starts a function on a cache line, so that its speed does not depend on the link order. */
#define HOT __attribute__((aligned(64)))

#define SAME_FIELD(ours, theirs, field) \
    (offsetof(struct ours, field) == offsetof(struct theirs, field))
static_assert(POOLD_POOL_BITS_ == HANDLE_POOL_BITS &&
                  1 << POOLD_RECORD_BITS_ == sizeof(struct record) &&
                  POOLD_MARKER_BITS_ == MARKER_SHIFT &&
                  POOLD_GENERATION_SHIFT_ == WORD_GENERATION_SHIFT && +POOLD_HELD_ == +SLOT_HELD &&
                  +POOLD_MARKER_SET_ == +MARKER_SET && +POOLD_WANTED_ == +WANTED_BY_ANY &&
                  POOLD_HINTS_ == HINT_DEPTH,
              "what programs have inlined");
static_assert(SAME_FIELD(ledger_header, poold_header_, features) &&
                  SAME_FIELD(ledger_header, poold_header_, tick) &&
                  SAME_FIELD(ledger_header, poold_header_, wanted) &&
                  SAME_FIELD(record, poold_record_, acquired) &&
                  SAME_FIELD(record, poold_record_, tick) &&
                  SAME_FIELD(record, poold_record_, released) &&
                  SAME_FIELD(hints, poold_lane_, top) &&
                  offsetof(poold_pool, lanes) == POOLD_LANES_AT_ &&
                  offsetof(poold_pool, fast) == 0 && offsetof(poold_client, pools) == 0,
              "what programs have inlined");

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

static bool allows_fast_acquire(const poold_pool *pool, const poold_slot *out,
                                const poold_site *site)
{
    return out && pool_allows_fast_path(pool, site) && !may_need_prefault(pool);
}

/* Returns the thread's lane if it has no hints, as when others release its slots; else NULL. Such
 * slots tend to come back in the order in which they were taken, so the cursor predicts them. */
static struct hints *unhinted_lane(poold_pool *pool, const poold_slot *out, const poold_site *site)
{
    if (!allows_fast_acquire(pool, out, site) || !poold_lane_v1)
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
    struct hints *hints = unhinted_lane(pool, out, site);
    uint32_t end = hints ? usable_end(pool) : 0;
    if (!end)
        return false;
    uint32_t index = load_relaxed(&hints->cursor);
    index = index < end ? index : 0;
    if (unlikely(!acquire_at_index(pool, hints, index, out, site)))
        return acquire_further(pool, hints, index, out, site);
    /* The guess was right, so the next one probably is too. */
    if (index + NEARBY_AHEAD < end)
        ledger_prefetch(&pool->ledger, index + NEARBY_AHEAD);
    return true;
}

ALWAYS_INLINE bool acquire_from_circuit(poold_pool *pool, poold_slot *out, size_t count,
                                        const poold_site *site)
{
    return out && pool_allows_fast_path(pool, site) && pool_own_cache(pool)->sending.name &&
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

/* `stored` is as for poold_acquire_v2(). */
OUT_OF_LINE int acquire_slowly(poold_pool *pool, poold_slot *out, int64_t timeout_ms,
                               poold_site *site, uint64_t stored, const void *return_address)
{
    if (unlikely(stored)) {
        thread_cache_give_up(pool);
        if (thread_cache_has_counted(pool, stored, stored)) {
            write_slot(out, &pool->fast, stored);
            return 0;
        }
    }
    if (acquire_nearby(pool, out, site))
        return 0;
    return acquire_generally(pool, out, timeout_ms, (struct caller){site, return_address});
}

OUT_OF_LINE int acquire_for_circuit(poold_pool *pool, poold_slot *out, int64_t timeout_ms,
                                    poold_site *site, const void *return_address)
{
    enum circuit_step step = out && circuit_allows_site(pool, site)
                                 ? circuit_acquire_one(pool, out, site_cached_id(site))
                                 : STEP_NOT_MADE;
    if (step == STEP_MADE)
        return 0;
    if (step == STEP_IN_DOUBT ? circuit_give_up(pool, &pool_own_cache(pool)->sending)
                              : acquire_from_circuit(pool, out, 1, site))
        return 0;
    return acquire_slowly(pool, out, timeout_ms, site, 0, return_address);
}

ALWAYS_INLINE int acquire_uncached(poold_pool *pool, poold_slot *out, int64_t timeout_ms,
                                   poold_site *site, uint64_t stored, const void *return_address)
{
    if (!stored && pool && pool_own_cache(pool)->sending.name)
        return acquire_for_circuit(pool, out, timeout_ms, site, return_address);
    return acquire_slowly(pool, out, timeout_ms, site, stored, return_address);
}

int poold_acquire_v2(poold_pool *pool, poold_slot *out, int timeout_ms, poold_site *site,
                     uint64_t stored)
{
    return acquire_uncached(pool, out, timeout_ms, site, stored, __builtin_return_address(0));
}

int poold_try_acquire_v2(poold_pool *pool, poold_slot *out, poold_site *site, uint64_t stored)
{
    return acquire_uncached(pool, out, NEVER_BLOCKS, site, stored, __builtin_return_address(0));
}

HOT int poold_acquire_at(poold_pool *pool, poold_slot *out, int timeout_ms, poold_site *site)
{
    uint64_t stored = 0;
    if (unlikely(!poold_acquire_fast_(pool, out, site, &stored)))
        return acquire_uncached(pool, out, timeout_ms, site, stored, __builtin_return_address(0));
    return 0;
}

HOT int poold_try_acquire_at(poold_pool *pool, poold_slot *out, poold_site *site)
{
    uint64_t stored = 0;
    if (unlikely(!poold_acquire_fast_(pool, out, site, &stored)))
        return acquire_uncached(pool, out, NEVER_BLOCKS, site, stored, __builtin_return_address(0));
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
    if (unlikely(taken < count)) {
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
    if (!allows_fast_acquire(pool, out, site))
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
    struct hints *hints = unhinted_lane(pool, out, site);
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

int poold_acquire_many_at(poold_pool *pool, poold_slot *out, size_t count, int timeout_ms,
                          poold_site *site)
{
    size_t cached = 0;
    if (acquire_from_circuit(pool, out, count, site))
        return 0;
    if (out && pool_allows_fast_path(pool, site) &&
        count <= load_relaxed(&pool->ledger.header->max_slots))
        cached = thread_cache_acquire(pool, out, count, site_cached_id(site));
    if (cached && cached == count)
        return 0;
    poold_slot *rest = cached ? out + cached : out;
    if (acquire_all_hinted(pool, rest, count - cached, site)) {
        thread_cache_count(pool, count - cached);
        return 0;
    }
    if (acquire_all_nearby(pool, rest, count - cached, site))
        return 0;
    if (cached) {
        struct ledger_context context = pool_context(pool, 0);
        slots_put_back(&context, (struct handle_array){&out->handle, sizeof *out, cached});
    }
    struct acquire_request request = {.pool = pool, .count = count, .timeout_ms = timeout_ms};
    return acquire(&request, out, CALLER(site));
}

int poold_finish_release_v1(poold_pool *pool, poold_handle handle, poold_site *site, int has_won)
{
    struct ledger_context context = pool_context(pool, site_cached_id(site));
    uint64_t pushed = 0;
    hints_pop(context.hints, &pushed); /* the calls below push the hint again if it is right */
    if (has_won) {
        slot_announce(&context, handle_index(&pool->ledger, handle));
        return 0;
    }
    slot_retract_evidence(&pool->ledger, handle, actor_make(context.owner, context.site));
    return release(pool->client, handle, NO_DELAY, CALLER(site));
}

/* `stored` is as for poold_release_v2(), and `step` is what circuit_release_one() has done. */
OUT_OF_LINE int release_slowly(poold_client *client, poold_handle handle, poold_site *site,
                               uint64_t stored, enum circuit_step step, const void *return_address)
{
    poold_pool *pool = client ? client->pools[handle_pool(handle)] : NULL;
    int result = 1;
    if (stored) {
        thread_cache_give_up(pool);
        result = !thread_cache_has_counted(pool, handle, stored);
    } else if (step == STEP_IN_DOUBT) {
        result = !circuit_give_up(pool, &pool_own_cache(pool)->receiving);
    } else if (pool_allows_fast_path(pool, site)) {
        const struct poold_cache_ *cache = poold_cache_of_(pool);
        uint16_t id = site_cached_id(site);
        if (cache->receives && circuit_release(pool, &(poold_slot){.handle = handle}, 1, id))
            return 0;
        if (cache->state != CACHE_UNEARNED && thread_cache_admit(pool, handle, id))
            return 0;
        result = poold_release_plain_(&pool->fast, handle, site, id);
    }
    if (result <= 0)
        return result;
    return release(client, handle, NO_DELAY, (struct caller){site, return_address});
}

int poold_release_v2(poold_client *client, poold_handle handle, poold_site *site, uint64_t stored)
{
    poold_pool *pool = client ? client->pools[handle_pool(handle)] : NULL;
    enum circuit_step step = !stored && pool && circuit_allows_site(pool, site)
                                 ? circuit_release_one(pool, handle, site_cached_id(site))
                                 : STEP_NOT_MADE;
    if (step == STEP_MADE)
        return 0;
    return release_slowly(client, handle, site, stored, step, __builtin_return_address(0));
}

HOT int poold_release_at(poold_client *client, poold_handle handle, poold_site *site)
{
    uint64_t stored = 0;
    int result = poold_release_fast_(client, handle, site, &stored);
    if (unlikely(result > 0))
        return release_slowly(client, handle, site, stored, STEP_NOT_MADE,
                              __builtin_return_address(0));
    return result;
}

/* Releases the leading slots of one pool while they need no other checks, and returns how many. The
 * steps are those of poold_release_plain_(), but it looks for waiters once, at the end. */
OUT_OF_LINE size_t release_run(poold_pool *pool, const poold_slot *slots, size_t count,
                               uint16_t site)
{
    const struct poold_fast_ *fast = &pool->fast;
    struct hints *hints = pool_lane(pool, poold_lane_v1);
    uint32_t top = load_relaxed(&hints->top);
    uint64_t limit = __atomic_load_n(&fast->index_limit, __ATOMIC_RELAXED);
    const poold_slot *slot = slots, *end = slots + (count < HINT_DEPTH ? count : HINT_DEPTH);
    bool is_marked = true;
    while (slot < end) {
        poold_handle handle = slot->handle;
        uint64_t bits = handle & fast->index_field;
        if (unlikely(handle_pool(handle) != pool->id) || unlikely(bits >= limit))
            break;
        struct poold_record_ *record = poold_record_of_(fast, bits);
        uint64_t word = __atomic_load_n(&record->word, __ATOMIC_SEQ_CST);
        if (unlikely(!poold_fits_(fast, handle, bits, word, fast->held_offset)))
            break;
        const uint64_t *marker = &fast->markers[bits >> (HANDLE_POOL_BITS + MARKER_SHIFT)];
        __atomic_store_n(&record->released, poold_evidence_(word, site), __ATOMIC_RELAXED);
        if (!poold_swap_(record, word, word + fast->free_step)) {
            slot_retract_evidence(&pool->ledger, handle, actor_make(pool->client->owner, site));
            break;
        }
        store_relaxed(&hints->handles[top++ % HINT_DEPTH], handle);
        slot++;
        if (unlikely(__atomic_load_n(marker, __ATOMIC_SEQ_CST) != MARKER_SET)) {
            is_marked = false;
            break;
        }
    }
    bool must_announce = slot > slots && (!is_marked || wake_is_wanted(&pool->ledger));
    store_relaxed(&hints->top, top - must_announce); /* slot_announce() pushes one again */
    if (must_announce) {
        struct ledger_context context = pool_context(pool, site);
        slot_announce(&context, handle_index(&pool->ledger, slot[-1].handle));
    }
    return (size_t)(slot - slots);
}

/* Returns how many of the leading slots it has dealt with. *error is that of the first refused. */
static size_t release_some_quickly(poold_pool *pool, const poold_slot *slots, size_t count,
                                   uint16_t site, int *error)
{
    size_t done = poold_cache_of_(pool)->receives ? circuit_release(pool, slots, count, site) : 0;
    if (done)
        return done;
    if (poold_cache_of_(pool)->state == CACHE_UNEARNED)
        return release_run(pool, slots, count, site);
    if ((done = thread_cache_release(pool, slots, count, site, error)))
        return done;
    return thread_cache_admit(pool, slots->handle, site) ? 1 : release_run(pool, slots, 1, site);
}

/* Releases one slot of a direct pool; or in one request, the leading slots that are in none. */
static int release_some_slowly(poold_client *client, const poold_slot *slots, size_t count,
                               struct caller caller, size_t *done)
{
    *done = 1;
    if (handle_direct_pool(client, slots->handle))
        return release(client, slots->handle, NO_DELAY, caller);
    while (*done < count && *done < LIMIT_RELEASE_BATCH &&
           !handle_direct_pool(client, slots[*done].handle))
        ++*done;
    struct release_options options = {site_for_handle(client, slots->handle, caller),
                                      .runs_hooks = true};
    return release_through_daemon(client, slots, *done, options);
}

int poold_release_many_at(poold_client *client, const poold_slot *slots, size_t count,
                          poold_site *site)
{
    int first_error = client_check_args(client, slots || !count, "`slots` is NULL");
    if (first_error)
        return first_error;
    site = site ? site : &no_site;
    for (size_t i = 0, done = 0; i < count; i += done) {
        poold_pool *pool = client->pools[handle_pool(slots[i].handle)];
        int error = 0;
        done = 0;
        if (pool_allows_fast_path(pool, site))
            done = release_some_quickly(pool, slots + i, count - i, site_cached_id(site), &error);
        if (!done)
            error = release_some_slowly(client, slots + i, count - i, CALLER(site), &done);
        if (error && first_error) /* the last error must describe the one that is returned */
            error_set_code(first_error);
        first_error = first_error ? first_error : error;
    }
    return first_error;
}
