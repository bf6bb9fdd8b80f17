#include "daemon/model/pool.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/audit/actor.h"
#include "daemon/base/machine.h"
#include "daemon/engine/sizing.h"
#include "daemon/engine/wait_queue.h"
#include "daemon/model/access.h"
#include "daemon/model/client.h"
#include "daemon/model/template.h"
#include "daemon/net/call.h"
#include "daemon/startup/restore_pools.h"
#include "proto/base/clock.h"
#include "proto/base/hash.h"
#include "proto/base/text.h"

#define NAME_BUCKETS 8192

struct list live_pools = LIST_INIT(live_pools);
static struct pool *by_id[POOL_IDS];
static uint16_t by_name[NAME_BUCKETS]; /* a cache of ids */
/* Not in the pool, so that one whose slots the daemon never takes or frees costs no memory here. */
static struct hints hints[POOL_IDS];
static size_t live_count;
static uint64_t address_space;

static bool is_taken(unsigned id)
{
    return by_id[id];
}

static uint64_t reserved_bytes(const struct pool_settings *settings)
{
    return settings->reserve * settings->stride;
}

static int make_memory(struct pool *pool, struct failure *failure)
{
    const struct pool_settings *settings = &pool->settings;

    char label[2][LIMIT_NAME + 16];
    snprintf(label[0], sizeof label[0], "poold-slots:%s", pool->name);
    snprintf(label[1], sizeof label[1], "poold-ledger:%s", pool->name);
    struct failure cause;

    if (memory_create(&pool->slots, label[0], reserved_bytes(settings), settings->huge_pages,
                      &cause) ||
        memory_create(&pool->books, label[1], ledger_size((uint32_t)settings->reserve), false,
                      &cause)) {
        memory_destroy(&pool->slots);
        return fail(failure, cause.code, "pool \"%s\": %s", pool->name, cause.message);
    }
    return 0;
}

struct pool *pool_new(const char *name, unsigned id, const struct pool_settings *settings,
                      struct failure *failure)
{
    struct pool *pool = aligned_alloc(_Alignof(struct pool), sizeof *pool);
    if (!pool) {
        fail_no_memory(failure);
        return NULL;
    }
    memset(pool, 0, sizeof *pool);
    pool->id = (uint16_t)id;
    pool->settings = *settings;
    pool->maker = NO_USER;
    pool->hints = &hints[id];
    snprintf(pool->name, sizeof pool->name, "%s", name);
    return pool;
}

void pool_enlist(struct pool *pool, uint64_t salt)
{
    struct geometry geometry = {.salt = salt,
                                .stride = pool->settings.stride,
                                .slot_size = pool->settings.slot_size,
                                .reserve = (uint32_t)pool->settings.reserve};
    ledger_attach(&pool->ledger, &geometry, pool->books.base, pool->slots.base);
    pool->ledger.bound = 0;
    pool->refs = 1;
    pool->queue.deadline = pool->timer_at = NEVER;
    pool->upkeep.active_at = clock_ms();
    list_init(&pool->members);
    list_init(&pool->sizing.orders);
    list_init(&pool->queue.waiters);
    list_init(&pool->in_poked);
    list_init(&pool->exhaustions);
    uv_timer_init(uv_default_loop(), &pool->timer);
    pool->timer.data = pool;
    list_append(&live_pools, &pool->link);
    by_id[pool->id] = pool;
    live_count++;
    address_space += reserved_bytes(&pool->settings);
}

struct pool *pool_create(const char *name, const struct pool_settings *settings,
                         struct failure *failure)
{
    char sizes[2][TEXT_BYTES_SIZE];
    unsigned id =
        live_count < LIMIT_POOLS ? store_next_id(&totals->pool_id, POOL_IDS - 1, is_taken) : 0;
    if (!id) {
        fail(failure, E_LIMIT, "the daemon has room for %d pools", LIMIT_POOLS);
        return NULL;
    }
    if (address_space + reserved_bytes(settings) > LIMIT_ADDRESS_SPACE) {
        fail(failure, E_LIMIT, "reserving %s would take the pools past %s of address space",
             text_bytes(sizes[0], reserved_bytes(settings)),
             text_bytes(sizes[1], LIMIT_ADDRESS_SPACE));
        return NULL;
    }

    struct pool *pool = pool_new(name, id, settings, failure);
    if (!pool || make_memory(pool, failure)) {
        free(pool);
        return NULL;
    }
    pool->serial = ++totals->pool_serial;
    pool->starting = true;
    pool_enlist(pool, machine_random() << HANDLE_POOL_BITS | id);
    pool->ledger.header->magic = LEDGER_MAGIC;
    pool->ledger.header->version = LAYOUT_VERSION;
    pool->ledger.header->reserve = (uint32_t)settings->reserve;
    if (pool_store(pool, failure)) {
        pool_remove(pool);
        return NULL;
    }
    pool_change_settings(pool, settings);
    clients_announce_catalog();
    return pool;
}

uint64_t pool_acquires(const struct pool *pool)
{
    const struct pool_totals *its = pool->totals;
    return its->acquires > its->uncounted ? its->acquires - its->uncounted : 0;
}

/* They are moved, since a successor may remove the pool again. */
static void bequeath_acquires(struct pool *pool)
{
    uint64_t acquires = pool->totals ? pool_acquires(pool) : 0;
    if (!acquires)
        return;
    pool->totals->uncounted += acquires;
    totals->destroyed_acquires += acquires;
}

void pool_remove(struct pool *pool)
{
    pool->removed = pool->closing = true;
    pool_save(pool);
    bequeath_acquires(pool);
    list_remove(&pool->link);
    live_count--;
    pool_publish(pool);
    waiters_fail_all(pool);
    sizing_cancel_orders(pool);
    templates_drop_pool(pool);
    clients_announce_catalog();
    pool_unref(pool);
}

struct pool *pool_ref(struct pool *pool)
{
    pool->refs++;
    return pool;
}

/* Freeing gigabytes takes long enough to be done off the loop. */
struct disposal {
    uv_work_t work;
    struct memory slots;
    struct memory books;
};

static void dispose(uv_work_t *work)
{
    struct disposal *disposal = (struct disposal *)work;
    memory_destroy(&disposal->slots);
    memory_destroy(&disposal->books);
}

static void disposed(uv_work_t *work, int status)
{
    (void)status;
    free(work);
}

static void on_timer_closed(uv_handle_t *handle)
{
    struct pool *pool = handle->data;
    struct disposal *disposal = malloc(sizeof *disposal);
    struct disposal contents = {.slots = pool->slots, .books = pool->books};
    if (disposal) {
        *disposal = contents;
        uv_queue_work(uv_default_loop(), &disposal->work, dispose, disposed);
    } else {
        dispose(&contents.work);
    }
    sizing_forget(pool);
    store_free(pool->totals);
    free(pool->extent.present);
    free(pool->ring.slots);
    free(pool);
}

void pool_unref(struct pool *pool)
{
    if (!pool || --pool->refs)
        return;
    pool_unstore(pool);
    if (pool->hints->top) /* they would mean other slots to the next pool with this id */
        pool->hints->top = 0;
    by_id[pool->id] = NULL;
    address_space -= reserved_bytes(&pool->settings);
    list_remove(&pool->in_poked);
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

struct pool *pool_of_handle(uint64_t handle)
{
    struct pool *pool = by_id[handle_pool(handle)];
    return pool && ledger_has_record(&pool->ledger, handle_index(&pool->ledger, handle)) ? pool
                                                                                         : NULL;
}

int fail_for_handle(struct failure *failure, int error, uint64_t handle)
{
    const struct pool *pool = pool_of_handle(handle);
    if (!pool)
        return fail(failure, error, "%" PRIu64 " is not a handle", handle);
    uint32_t index = handle_index(&pool->ledger, handle);
    uint64_t word = ledger_word(&pool->ledger, index);
    bool is_part =
        word_state(word) == SLOT_PART && handle_make(&pool->ledger, index, word) == handle;
    if (shown_index(pool, handle) == NO_SLOT)
        return fail(failure, error, "pool \"%s\": %s", pool->name, error_text(error));
    return fail(
        failure, error, "pool \"%s\", slot %" PRIu32 ": %s", pool->name, shown_index(pool, handle),
        error == E_INVALID && is_part ? "a part goes only with its parent" : error_text(error));
}

struct pool *pool_by_size(const struct client *client, uint64_t size, uint64_t *from,
                          struct failure *failure)
{
    char sizes[2][TEXT_BYTES_SIZE];
    struct pool *best = NULL;
    *from = 1;
    list_for_each(struct pool, pool, &live_pools, link) {
        uint64_t slot_size = pool->settings.slot_size;
        if (!pool->settings.size_class || pool->ephemeral || pool->closing ||
            (client && access_to_pool(client, pool) != RIGHT_WRITE))
            continue;
        if (slot_size < size && slot_size >= *from)
            *from = slot_size + 1;
        if (slot_size >= size && (!best || slot_size < best->settings.slot_size))
            best = pool;
    }
    if (!best)
        fail(failure, E_NOT_FOUND, "no size class %shas slots of %s; the largest has %s",
             client && !client_is_admin(client) ? "whose `writers` include this user " : "",
             text_bytes(sizes[0], size), text_bytes(sizes[1], *from - 1));
    return best;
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
