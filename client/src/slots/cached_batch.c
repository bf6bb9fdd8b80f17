#include "client/src/slots/cached_batch.h"

#include "client/src/slots/release.h"

#define LEAST_BATCHES 64

size_t cached_settle_acquires(poold_pool *pool, poold_slot *slots, size_t count)
{
    size_t counted = 0;
    thread_cache_give_up(pool);
    for (size_t i = 0; i < count; i++)
        if (thread_cache_has_acquired(pool, slots[i].handle))
            slots[counted++] = slots[i];
    return counted;
}

int cached_settle_releases(poold_pool *pool, const poold_slot *slots, size_t count, uint16_t site)
{
    int first_error = 0;
    thread_cache_give_up(pool);
    for (size_t i = 0; i < count; i++) {
        if (thread_cache_has_released(pool, slots[i].handle))
            continue;
        int error = release_unhooked(pool->client, slots[i].handle, site);
        first_error = first_error ? first_error : error;
    }
    return error_set_code(first_error);
}

size_t cached_acquire_many(poold_pool *pool, poold_slot *restrict out, size_t count, uint16_t site)
{
    struct pool_thread *own = pool_own(pool);
    struct poold_cache_ *cache = &own->inlined.cache;
    struct poold_cell_ *cell = cache->head;
    if (!cell || !count)
        return 0;
    const uint64_t *gate = poold_gate_of_(cell->acquired);
    uint64_t time_and_site = poold_gate_(gate) + (uint64_t)site;
    size_t taken = 0, size = cache->blank.size;
    for (; cell && taken < count; cell = cell->next, taken++) {
        poold_handle handle = cell->state -= CELL_IDLE;
        out[taken] = (poold_slot){handle, cell->data, size, 0};
        poold_keep_last_acquire_(cell->acquired);
        poold_commit_acquire_(cell->acquired, handle + time_and_site);
    }
    cache->head = cell;
    if (own->batch.last_count != count || own->batch.last_first)
        own->batch.streak.length = 0;
    own->batch.last_count = count;
    own->batch.last_first = out->handle;
    return poold_gate_(gate) ? taken : cached_settle_acquires(pool, out, taken);
}

/* The slots have just been released, so their cells lead the list. */
static void join_batch(struct pool_thread *own, const poold_slot *slots, size_t count)
{
    struct poold_cache_ *cache = &own->inlined.cache;
    for (size_t i = 0; i < count; i++) {
        poold_slot slot = {slots[i].handle, poold_cell_of_(cache, slots[i].handle)->data,
                           .size = cache->blank.size};
        memcpy(own->batch.slots[i], &slot, sizeof own->batch.slots[i]);
        /* Release: pairs with read_cell(), which then finds the slot released. */
        store_release(&own->cache->is_in_batch[cache_cell_of(slot.handle)], true);
    }
    cache->head = poold_cell_of_(cache, slots->handle)->next;
    own->batch.idle = (uint32_t)count;
    own->batch.added = 0;
}

/* Call after releasing a whole call's slots into their cells. */
static void consider_batch(poold_pool *pool, const poold_slot *slots, size_t count)
{
    struct pool_thread *own = pool_own(pool);
    struct cached_batch *batch = &own->batch;
    if (batch->idle || batch->held || count != batch->last_count ||
        slots->handle != batch->last_first)
        return;
    batch->last_first = 0;
    if (!streak_add(&batch->streak, pool, 1, LEAST_BATCHES))
        return;
    streak_back_off(&batch->streak, pool, LEAST_BATCHES);
    join_batch(own, slots, count);
}

size_t cached_release_many(poold_pool *pool, const poold_slot *slots, size_t count, uint16_t site,
                           int *error)
{
    struct pool_thread *own = pool_own(pool);
    struct poold_cache_ *cache = &own->inlined.cache;
    struct poold_cell_ *head = cache->head;
    uint64_t step = cache->release_step, id = pool->id;
    size_t done = 0;
    for (; done < count; done++) {
        poold_handle handle = slots[done].handle;
        struct poold_cell_ *cell = poold_cell_of_(cache, handle);
        if (cell->state != handle || handle_pool(handle) != id)
            break;
        poold_commit_release_(cell->acquired, handle + site);
        cell->state = handle + step;
        cell->next = head;
        head = cell;
    }
    if (!done)
        return 0;
    cache->head = head;
    if (!poold_gate_(poold_gate_of_(head->acquired)))
        *error = cached_settle_releases(pool, slots, done, site);
    else if (done == count)
        consider_batch(pool, slots, count);
    return done;
}
