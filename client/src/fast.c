/* The fast path: what poolclient_inline.h does, for callers that do not inline it and for batches;
 * and an acquire that a slot near the cursor serves. Anything else, and every error, goes to the
 * general path with nothing changed, and is judged there. */
#define POOLD_IN_LIBRARY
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

/* Even a slot that was ours may have been trimmed and committed again since. */
static bool may_need_prefault(const poold_pool *pool)
{
    uint64_t wanted = load_relaxed(&pool->ledger.header->prefault);
    return wanted != load_relaxed(&pool->prefaulted) ||
           (wanted && (uint32_t)wanted < ledger_frontier(&pool->ledger));
}

/* May this call skip the general path? */
static bool is_plain_call(const poold_pool *pool, const poold_slot *out, const poold_site *site)
{
    return out && pool_is_plain(pool, site) && !may_need_prefault(pool);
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
    if (!is_plain_call(pool, out, site) || !poold_lane_v1)
        return NULL;
    struct hints *hints = pool_lane(pool, poold_lane_v1);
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
        write_slot(out, &pool->fast, handle_make(ledger, index, held));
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
    if (unlikely(!poold_acquire_fast_(pool, out, site)))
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
    if (unlikely(!poold_acquire_fast_(pool, out, site)))
        return try_slowly(pool, out, site, __builtin_return_address(0));
    return 0;
}

struct taking {
    struct poold_record_ *record;
    uint64_t held;
};

/* All or none: nothing is recorded until every slot is taken, so those can be put back untouched.
 */
static bool finish_batch(poold_pool *pool, poold_slot *out, const struct taking *takings,
                         size_t taken, size_t count, const poold_site *site)
{
    if (taken < count) {
        struct party party = pool_party(pool, 0);
        slots_put_back(&party, (struct handle_array){&out->handle, sizeof *out, taken});
        memset(out, 0, (taken + 1) * sizeof *out);
        return false;
    }
    uint16_t site_id = site_cached_id(site);
    uint32_t tick = load_relaxed(&pool->ledger.header->tick);
    for (const struct taking *each = takings; each < takings + count; each++)
        poold_record_acquire_(each->record, each->held, site_id, tick);
    return true;
}

static bool acquire_all_hinted(poold_pool *pool, poold_slot *out, size_t count,
                               const poold_site *site)
{
    if (!is_plain_call(pool, out, site))
        return false;
    const struct ledger *ledger = &pool->ledger;
    struct hints *hints = pool_lane(pool, poold_lane_v1);
    uint32_t top = load_relaxed(&hints->top);
    if (!count || count > top || count > HINT_DEPTH ||
        count > load_relaxed(&ledger->header->max_slots))
        return false;

    const struct poold_fast_ fast = pool->fast; /* a copy, which no swap makes it read again */
    struct taking takings[HINT_DEPTH];
    size_t taken = 0;
    for (; taken < count; taken++) {
        poold_handle last = load_relaxed(&hints->handles[--top % HINT_DEPTH]);
        uint64_t bits = last & fast.index_field;
        struct poold_record_ *record = poold_record_of_(&fast, bits);
        uint64_t word = __atomic_load_n(&record->word, __ATOMIC_SEQ_CST);
        takings[taken] = (struct taking){record, word + fast.issue_step};
        write_slot(&out[taken], &fast, last + fast.generation_unit);
        if (unlikely(!poold_fits_(&fast, last, bits, word, fast.free_offset)) ||
            !poold_swap_(record, word, word + fast.issue_step))
            break;
    }
    store_relaxed(&hints->top, top);
    return finish_batch(pool, out, takings, taken, count, site);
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

    struct taking takings[HINT_DEPTH];
    size_t taken = 0;
    uint32_t index = first;
    for (uint64_t held = 0; taken < count && (held = take_returned(pool, index)); taken++) {
        takings[taken] = (struct taking){(void *)&ledger->records[index], held};
        write_slot(&out[taken], &pool->fast, handle_make(ledger, index, held));
        index = index + 1 < end ? index + 1 : 0;
    }
    store_relaxed(&hints->cursor, index);
    return finish_batch(pool, out, takings, taken, count, site);
}

int poold_acquire_many_at(poold_pool *pool, poold_slot *out, size_t count, int timeout_ms,
                          poold_site *site)
{
    if (acquire_all_hinted(pool, out, count, site) || acquire_all_nearby(pool, out, count, site))
        return 0;
    return acquire(&(struct wish){.pool = pool, .count = count, .timeout_ms = timeout_ms}, out,
                   ORIGIN(site));
}

OUT_OF_LINE int release_slowly(poold_client *client, poold_handle handle, poold_site *site,
                               const void *caller)
{
    return release(client, handle, NO_DELAY, (struct origin){site, caller});
}

int poold_finish_release_v1(poold_pool *pool, poold_handle handle, poold_site *site, int has_won)
{
    struct party party = pool_party(pool, site_cached_id(site));
    uint64_t pushed = 0;
    hints_pop(party.hints, &pushed); /* either way, the general path pushes it if that is right */
    if (has_won) {
        slot_announce(&party, handle_index(&pool->ledger, handle));
        return 0;
    }
    slot_retract_evidence(&pool->ledger, handle, trace_make(party.owner, party.site));
    return release(pool->client, handle, NO_DELAY, ORIGIN(site));
}

HOT int poold_release_at(poold_client *client, poold_handle handle, poold_site *site)
{
    int result = poold_release_fast_(client, handle, site);
    return unlikely(result > 0) ? release_slowly(client, handle, site, __builtin_return_address(0))
                                : result;
}

/* Releases the first slot, and those after it while they need no other checks and none fails. */
ALWAYS_INLINE int release_direct_run(poold_pool *pool, const poold_slot *slots, size_t count,
                                     poold_site *site, size_t *done)
{
    uint16_t site_id = site_cached_id(site);
    unsigned pool_id = pool->id;
    for (size_t i = 0;;) {
        poold_handle handle = slots[i++].handle;
        int error = poold_is_plain_(&pool->fast, site_id)
                        ? poold_release_plain_(&pool->fast, handle, site, site_id)
                        : 1;
        if (unlikely(error || i == count || handle_pool(slots[i].handle) != pool_id)) {
            *done = i;
            return error > 0
                       ? release_slowly(pool->client, handle, site, __builtin_return_address(0))
                       : error;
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
