#include "daemon/model/pool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/base/failure.h"
#include "daemon/base/timer.h"
#include "daemon/model/user.h"
#include "daemon/store/settings.h"
#include "proto/base/clock.h"
#include "proto/base/hash.h"
#include "proto/base/text.h"

#define NAME_BUCKETS 8192

struct list live_pools = LIST_INIT(live_pools);
static struct pool *by_id[POOL_IDS];
static uint16_t by_name[NAME_BUCKETS]; /* a cache of ids */
/* Hints are not in the pool, so that they cost no memory until the daemon takes or frees a slot. */
static struct hints hints[POOL_IDS];
static size_t live_count;
static uint64_t address_space;
static uint64_t total_bytes;
static struct list scheduled = LIST_INIT(scheduled);

static bool is_taken(unsigned id)
{
    return by_id[id];
}

static uint64_t reserved_bytes(const struct pool_settings *settings)
{
    return settings->reserve * settings->stride;
}

unsigned pool_choose_id(const struct pool_settings *settings, struct failure *failure)
{
    char sizes[2][TEXT_BYTES_SIZE];
    unsigned id = 0;
    if (live_count < LIMIT_POOLS)
        id = store_next_id(&totals->pool_id, POOL_IDS - 1, is_taken);
    if (!id) {
        fail(failure, E_LIMIT, "the daemon has room for %d pools", LIMIT_POOLS);
        return 0;
    }
    if (address_space + reserved_bytes(settings) > LIMIT_ADDRESS_SPACE) {
        fail(failure, E_LIMIT, "reserving %s would take the pools past %s of address space",
             text_bytes(sizes[0], reserved_bytes(settings)),
             text_bytes(sizes[1], LIMIT_ADDRESS_SPACE));
        return 0;
    }
    return id;
}

struct pool *pool_new(const char *name, unsigned id, const struct pool_settings *settings,
                      struct failure *failure)
{
    struct pool *pool = aligned_alloc(_Alignof(struct pool), sizeof *pool);
    if (!pool)
        return fail_null(failure, E_SYSTEM, NO_MEMORY_TEXT);
    memset(pool, 0, sizeof *pool);
    pool->id = (uint16_t)id;
    pool->settings = *settings;
    pool->creator = NO_USER;
    pool->hints = &hints[id];
    snprintf(pool->name, sizeof pool->name, "%s", name);
    return pool;
}

void pool_register(struct pool *pool, uint64_t salt)
{
    assert(pool->id && !by_id[pool->id]);
    struct geometry geometry = {.salt = salt,
                                .stride = pool->settings.stride,
                                .slot_size = pool->settings.slot_size,
                                .reserve = (uint32_t)pool->settings.reserve};
    ledger_attach(&pool->ledger, &geometry, pool->ledger_memory.base, pool->slots.base);
    pool->ledger.bound = 0;
    pool->refs = 1;
    pool->queue.deadline = pool->timer_at = NEVER;
    pool->sweep.active_at = clock_ms();
    list_init(&pool->attachments);
    list_init(&pool->sizing.requests);
    list_init(&pool->queue.waiters);
    list_init(&pool->in_schedule);
    list_init(&pool->exhaustions);
    uv_timer_init(uv_default_loop(), &pool->timer);
    pool->timer.data = pool;
    list_append(&live_pools, &pool->link);
    by_id[pool->id] = pool;
    live_count++;
    address_space += reserved_bytes(&pool->settings);
}

void pool_unregister(struct pool *pool)
{
    assert(!list_is_empty(&pool->link) && live_count > 0);
    list_remove(&pool->link);
    live_count--;
}

uint64_t pool_acquires(const struct pool *pool)
{
    const struct pool_totals *its = pool->totals;
    return its->acquires > its->uncounted ? its->acquires - its->uncounted : 0;
}

uint64_t pools_committed_bytes(void)
{
    return total_bytes;
}

void pool_set_committed_bytes(struct pool *pool, uint64_t bytes)
{
    total_bytes += bytes - pool->extent.bytes;
    pool->extent.bytes = bytes;
}

void pool_schedule(struct pool *pool)
{
    if (!pool->removed && list_is_empty(&pool->in_schedule))
        list_append(&scheduled, &pool->in_schedule);
}

static void on_timer(uv_timer_t *timer)
{
    struct pool *pool = timer->data;
    pool->timer_at = NEVER;
    pool_schedule(pool);
}

void pool_schedule_at(struct pool *pool, int64_t time)
{
    timer_start_by(&pool->timer, on_timer, &pool->timer_at, time);
}

struct pool *pool_take_scheduled(void)
{
    struct pool *pool = list_first(struct pool, &scheduled, in_schedule);
    if (pool)
        list_remove(&pool->in_schedule);
    return pool;
}

void pools_schedule_for_budget(void)
{
    list_for_each(struct pool, pool, &live_pools, link)
        if (pool->sizing.awaits_budget || pool->queue.length ||
            !list_is_empty(&pool->sizing.requests))
            pool_schedule(pool);
}

void pool_schedule_sweep(struct pool *pool)
{
    pool->sweep.due = 0;
    tick_wake();
}

struct pool *pool_ref(struct pool *pool)
{
    assert(pool->refs > 0);
    pool->refs++;
    return pool;
}

/* Freeing gigabytes takes long enough to be done off the loop. */
static void dispose(uv_work_t *work)
{
    struct pool *pool = container_of(work, struct pool, disposal);
    memory_destroy(&pool->slots);
    memory_destroy(&pool->ledger_memory);
    if (pool->ledger.envelopes)
        memory_destroy(&pool->envelope_memory);
}

static void disposed(uv_work_t *work, int status)
{
    (void)status;
    free(container_of(work, struct pool, disposal));
}

static void on_timer_closed(uv_handle_t *handle)
{
    struct pool *pool = handle->data;
    pool_set_committed_bytes(pool, 0);
    free(pool->sizing.failure);
    pools_schedule_for_budget();
    store_free(pool->totals);
    free(pool->extent.present);
    free(pool->fifo.slots);
    uv_queue_work(uv_default_loop(), &pool->disposal, dispose, disposed);
}

static int write_pool(struct pool *pool, struct failure *failure)
{
    struct writer writer;
    if (!store_begin(&writer))
        return 0;
    put_text(&writer, "name", pool->name);
    put_uint(&writer, "id", pool->id);
    put_uint(&writer, "serial", pool->serial);
    put_uint(&writer, "salt", pool->ledger.geometry.salt);
    put_uint(&writer, "stride", pool->settings.stride);
    put_uint(&writer, "given", pool->settings.given);
    put_stored_settings(&writer, &pool_key_table, &pool->settings, pool->in_file);
    put_uint(&writer, "maker", pool->creator);
    put_bool(&writer, "from_file", pool->from_file);
    put_bool(&writer, "ephemeral", pool->ephemeral);
    put_bool(&writer, "in_service", !pool->starting && !pool->removed);
    put_bool(&writer, "caches", pool->has_caches);
    put_bool(&writer, "envelopes", pool->ledger.envelopes);
    put_bool(&writer, "counted", pool->is_counted);
    put_bool(&writer, "used", pool->opens);
    return store_save(&pool->block, STORED_POOL, &writer, failure);
}

int pool_store(struct pool *pool, struct failure *failure)
{
    if (!(pool->totals = store_draft(sizeof *pool->totals)))
        return fail_no_memory(failure);
    *pool->totals = (struct pool_totals){.serial = pool->serial, .id = pool->id};
    store_commit(pool->totals, STORED_POOL_TOTALS);
    if (fd_store_add(pool_fd_number(pool), pool->slots.fd, failure) ||
        fd_store_add(pool_fd_number(pool) + 1, pool->ledger_memory.fd, failure))
        return failure->code;
    return write_pool(pool, failure);
}

void pool_save(struct pool *pool)
{
    if (pool->block)
        write_pool(pool, NULL);
}

/* Ids go round, so the pages that only free ids share are given back, or all would stay touched. */
static void forget_hints(size_t id)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), reach = page / sizeof *hints + 1;
    size_t first = id, end = id + 1;
    if (hints[id].top) /* they would mean other slots to the next pool with this id */
        hints[id].top = 0;
    while (first > 0 && id - first < reach && !by_id[first - 1])
        first--;
    while (end < POOL_IDS && end - id <= reach && !by_id[end])
        end++;
    char *from = (char *)&hints[first] + (-(uintptr_t)&hints[first] & (page - 1));
    char *to = (char *)&hints[end] - ((uintptr_t)&hints[end] & (page - 1));
    if (from < to)
        madvise(from, (size_t)(to - from), MADV_DONTNEED);
}

void pool_unref(struct pool *pool)
{
    if (!pool || --pool->refs)
        return;
    assert(pool->removed && !pool->attachment_count && !pool->pins);
    store_free(pool->block);
    fd_store_remove(pool_fd_number(pool));
    fd_store_remove(pool_fd_number(pool) + 1);
    if (pool->ledger.envelopes)
        fd_store_remove(STORED_FD_ENVELOPES + pool->id);
    by_id[pool->id] = NULL;
    forget_hints(pool->id);
    address_space -= reserved_bytes(&pool->settings);
    list_remove(&pool->in_schedule);
    uv_close((uv_handle_t *)&pool->timer, on_timer_closed);
}

static bool has_name(const struct pool *pool, const char *name)
{
    return pool && !pool->removed && strcmp(pool->name, name) == 0;
}

struct pool *pool_by_name(const char *name)
{
    uint16_t *cached = &by_name[hash_bytes(0, name, strlen(name)) % NAME_BUCKETS];
    if (has_name(by_id[*cached], name))
        return by_id[*cached];
    list_for_each(struct pool, pool, &live_pools, link) {
        if (has_name(pool, name)) {
            *cached = pool->id;
            return pool;
        }
    }
    return NULL;
}

struct pool *pool_by_id(unsigned id)
{
    return id < POOL_IDS ? by_id[id] : NULL;
}

int pool_fail_unknown(const char *name, struct failure *failure)
{
    char known[256] = "";
    size_t length = 0;
    list_for_each(struct pool, pool, &live_pools, link) {
        bool fits = length + strlen(pool->name) + 10 < sizeof known;
        length += (size_t)snprintf(known + length, sizeof known - length, "%s%s",
                                   length ? ", " : "", fits ? pool->name : "...");
        if (!fits)
            break;
    }
    return fail(failure, E_NOT_FOUND, "there is no pool \"%s\"; the daemon has %s", name,
                length ? known : "none");
}

uint32_t pool_in_use(const struct pool *pool)
{
    uint32_t count = 0;
    for (unsigned state = SLOT_HELD; state <= SLOT_STATE_COUNT; state++)
        count += pool->counters.states[state];
    return count;
}

struct pool *context_pool(const struct ledger_context *context)
{
    return container_of((struct ledger *)context->ledger, struct pool, ledger);
}
