/* The fast paths of a release: into the thread's cache or its circuit, or with a single swap. */
#include "client/src/api/fast_path.h"
#include "client/src/slots/release.h"
#include "proto/ledger/release.h"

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

/* Returns true if a release that is in doubt counts. */
OUT_OF_LINE bool settle_release(poold_pool *pool, poold_handle handle, int step)
{
    if (step == POOLD_CIRCUIT_IN_DOUBT_)
        return circuit_give_up(pool, &pool_own(pool)->inlined.circuit.receiving);
    thread_cache_give_up(pool);
    return thread_cache_has_released(pool, handle);
}

/* `step` is what has become of the inlined step. */
OUT_OF_LINE int release_slowly(poold_client *client, poold_handle handle, poold_site *site,
                               int step, const void *return_address)
{
    poold_pool *pool = client ? client->pools[handle_pool(handle)] : NULL;
    int result = 1;
    if (step != POOLD_NOT_MADE_) {
        result = !settle_release(pool, handle, step);
    } else if (pool_allows_fast_path(pool, site)) {
        struct poold_thread_ *own = poold_thread_of_(pool);
        uint16_t id = site_cached_id(site);
        if (own->circuit.receiving.way)
            circuit_end_is_free(pool, &own->circuit.receiving);
        if (own->cache.state != CACHE_UNEARNED && thread_cache_admit(pool, handle, id))
            return 0;
        result = poold_release_plain_(&pool->fast, handle, site, id);
    }
    if (result <= 0)
        return result;
    return release(client, handle, NO_DELAY, (struct caller){site, return_address});
}

OUT_OF_LINE int release_by_swap(poold_client *client, poold_handle handle, poold_site *site,
                                const void *return_address)
{
    poold_pool *pool = client->pools[handle_pool(handle)];
    int result = pool ? poold_release_plain_(&pool->fast, handle, site, site_cached_id(site)) : 1;
    return result <= 0 ? result
                       : release(client, handle, NO_DELAY, (struct caller){site, return_address});
}

int poold_release_v2(poold_client *client, poold_handle handle, poold_site *site, int step)
{
    return release_slowly(client, handle, site, step, __builtin_return_address(0));
}

HOT int poold_release_at(poold_client *client, poold_handle handle, poold_site *site)
{
    int step = poold_release_fast_(client, handle, site, false);
    if (POOLD_RARELY_(step == POOLD_NEEDS_SWAP_))
        return release_by_swap(client, handle, site, __builtin_return_address(0));
    if (POOLD_RARELY_(step))
        return release_slowly(client, handle, site, step, __builtin_return_address(0));
    return 0;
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
        if (POOLD_RARELY_(handle_pool(handle) != pool->id) || POOLD_RARELY_(bits >= limit))
            break;
        struct poold_record_ *record = poold_record_of_(fast, bits);
        uint64_t word = __atomic_load_n(&record->word, __ATOMIC_SEQ_CST);
        if (POOLD_RARELY_(!poold_fits_(fast, handle, bits, word, fast->held_offset)))
            break;
        const uint64_t *marker = &fast->markers[bits >> (HANDLE_POOL_BITS + MARKER_SHIFT)];
        __atomic_store_n(&record->released, poold_evidence_(word, site), __ATOMIC_RELAXED);
        if (!poold_swap_(record, word, word + fast->free_step)) {
            slot_retract_evidence(&pool->ledger, handle, actor_make(pool->client->owner, site));
            break;
        }
        store_relaxed(&hints->handles[top++ % HINT_DEPTH], handle);
        slot++;
        if (POOLD_RARELY_(__atomic_load_n(marker, __ATOMIC_SEQ_CST) != MARKER_SET)) {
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
    const struct poold_thread_ *own = poold_thread_of_(pool);
    size_t done = own->circuit.receiving.way ? circuit_release(pool, slots, count, site) : 0;
    if (done)
        return done;
    if (own->cache.state == CACHE_UNEARNED)
        return release_run(pool, slots, count, site);
    if ((done = cached_release_many(pool, slots, count, site, error)))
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

OUT_OF_LINE int release_in_parts(poold_client *client, const poold_slot *slots, size_t count,
                                 struct caller caller)
{
    int first_error = client_check_args(client, slots || !count, "`slots` is NULL");
    if (first_error)
        return first_error;
    poold_site *site = caller.site = caller.site ? caller.site : &no_site;
    for (size_t i = 0, done = 0; i < count; i += done) {
        poold_pool *pool = client->pools[handle_pool(slots[i].handle)];
        int error = 0;
        done = 0;
        if (pool_allows_fast_path(pool, site))
            done = release_some_quickly(pool, slots + i, count - i, site_cached_id(site), &error);
        if (!done)
            error = release_some_slowly(client, slots + i, count - i, caller, &done);
        if (error && first_error) /* the last error must describe the one that is returned */
            error_set_code(first_error);
        first_error = first_error ? first_error : error;
    }
    return first_error;
}

HOT int poold_release_many_at(poold_client *client, const poold_slot *slots, size_t count,
                              poold_site *site)
{
    poold_pool *pool = client && slots && count ? client->pools[handle_pool(slots->handle)] : NULL;
    int step = pool_allows_site(pool, site)
                   ? cached_release_whole(pool, slots, count, site_cached_id(site))
                   : POOLD_NOT_MADE_;
    if (POOLD_RARELY_(step == POOLD_CACHE_IN_DOUBT_))
        return cached_settle_releases(pool, slots, count, site_cached_id(site));
    return step ? release_in_parts(client, slots, count, CALLER(site)) : 0;
}
