#include "client/src/model/attach.h"
#include "client/src/model/context.h"
#include "proto/ledger/cache.h"
#include "proto/ledger/envelope.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "client/src/base/tsan.h"

static unsigned char no_site_is_open[UINT16_MAX + 1];

static size_t mapped_size(uint32_t reserve, bool has_caches)
{
    return has_caches ? ledger_size_with_caches(reserve) : ledger_size(reserve);
}

static size_t held_size(const struct ledger *ledger)
{
    return WHOLE_PAGES((ledger->first_reference + ledger->reference_count) * sizeof(uint64_t));
}

void pool_unpublish(poold_pool *pool)
{
    pool->client->pools[pool->id] = NULL;
    pool->range->end = 0;
    pool->range = NULL;
    list_remove(&pool->in_client);
}

void pool_unmap(poold_pool *pool)
{
    const poold_client *client = pool->client;
    const struct ledger *ledger = &pool->ledger;
    asan_tracker_free(pool->asan);
    slot_descriptor_close(&pool->for_reading);
    slot_descriptor_close(&pool->for_writing);
    /* A forked child has no such mappings, and may have others in their place. */
    if (client->is_ours)
        payload_unmap(&pool->payload);
    if (client->is_ours && ledger->envelopes)
        munmap(ledger->envelopes, envelopes_size(ledger));
    if (client->is_ours && ledger->header)
        munmap(ledger->header, mapped_size(ledger->geometry.reserve, ledger->caches));
    if (pool->held)
        mapping_free_zeroes((void *)pool->held, held_size(ledger));
    pool->asan = NULL;
    pool->held = NULL;
    pool->payload.start = NULL;
    pool->ledger = (struct ledger){0};
    madvise(pool->lanes, sizeof pool->lanes, MADV_DONTNEED);
}

void pool_free(poold_pool *pool)
{
    if (pool->range)
        pool_unpublish(pool);
    pool_unmap(pool);
    mapping_free_zeroes(pool, sizeof *pool);
}

void pool_choose_path(poold_pool *pool)
{
    const poold_hooks *hooks = &pool->hooks;
    bool is_fast = pool->is_direct && !pool->asan && !tsan_is_present() && !hooks->create &&
                   !hooks->acquire && !hooks->release && !pool->is_retired &&
                   !is_interrupted(&pool->interrupts);
    const unsigned char *sites =
        is_fast ? (const unsigned char *)pool->client->site_is_published : no_site_is_open;
    __atomic_store_n(&pool->fast.sites, sites, __ATOMIC_RELAXED);
}

/* Works out what the inline headers need to know of the ledger. */
static struct poold_fast_ fast_view(const struct ledger *ledger, uint16_t owner)
{
    uint64_t free = owner_and_state(OWNER_NONE, SLOT_FREE),
             held = owner_and_state(owner, SLOT_HELD);
    return (struct poold_fast_){
        .header = (void *)ledger->header,
        .records = (char *)ledger->records,
        .markers = (void *)ledger->markers[0],
        .data = (char *)ledger->data,
        .index_field = ledger->index_field,
        .index_limit = 0, /* see pool_allow_writing() */
        .word_scale = ledger->word_scale,
        .generation_unit = ledger->generation_unit,
        .stride = ledger->geometry.stride,
        .slot_size = ledger->geometry.slot_size,
        .free_offset = ledger->geometry.salt - free * ledger->word_scale,
        .held_offset = ledger->geometry.salt - held * ledger->word_scale,
        .issue_step = word_issued(free, held) - free,
        .free_step = free - held,
    };
}

static int blame_reserve(const poold_pool *pool, const struct geometry *geometry)
{
    char cause[sizeof(struct failure)];
    snprintf(cause, sizeof cause, "%s", this_thread.last_error);
    return error_format(E_SYSTEM, "pool \"%s\", with a reserve of %u slots: %s", pool->name,
                        geometry->reserve, cause);
}

static int map_pool(poold_pool *pool, struct exchange *open)
{
    struct reader result = open->result;
    char audit[16] = "";
    struct geometry geometry = {
        .salt = get_uint(result, "salt", 0, UINT64_MAX, pool->id),
        .slot_size = get_uint(result, "slot_size", 1, LIMIT_SLOT_SIZE, 0),
        .stride = get_uint(result, "stride", 1, 2 * LIMIT_SLOT_SIZE, 0),
        .reserve = (uint32_t)get_uint(result, "reserve", 1, LIMIT_SLOTS, 0),
    };
    size_t align = get_uint(result, "align", 1, LIMIT_SLOT_SIZE, 1);
    uint64_t map_size = get_uint(result, "map_size", 1, INT64_MAX, 0);
    uint64_t committed = get_uint(result, "committed", 0, geometry.reserve, 0);
    pool->is_direct = get_object(result, "salt") && pool->client->journal;
    get_text(result, "pool", pool->name, sizeof pool->name);
    get_text(result, "audit", audit, sizeof audit);
    pool->is_read_only = get_bool(result, "read_only");
    pool->is_strict = strcmp(audit, "strict") == 0;
    if (exchange_check(open))
        return E_PROTOCOL;
    if (!geometry.reserve || !geometry.slot_size || geometry.slot_size > geometry.stride ||
        geometry.reserve * geometry.stride > map_size || align & (align - 1) ||
        handle_pool(geometry.salt) != pool->id)
        return error_set(E_PROTOCOL, "the daemon's description of the pool does not add up");
    int error = exchange_check_fds(open, 1u + pool->is_direct);
    if (error)
        return error;

    struct payload_file file = {open->fds.fds[0], pool->is_read_only, map_size,           align,
                                geometry.stride,  geometry.reserve,   (uint32_t)committed};
    error = payload_map(&pool->payload, &file);
    if (error)
        return error == E_SYSTEM ? blame_reserve(pool, &geometry) : error;
    /* With a part mapped, every slot comes in a reply, where one that is beyond it is refused. */
    pool->is_direct &= pool->payload.slots == geometry.reserve;
    void *memory = NULL;
    bool has_caches = get_bool(result, "caches");
    if (pool->is_direct)
        memory = mapping_of_file(open->fds.fds[1], mapped_size(geometry.reserve, has_caches), 0,
                                 ACCESS_WRITE);
    ledger_attach(&pool->ledger, &geometry, memory, pool->payload.start);
    if (!pool->is_direct)
        pool->held = mapping_of_zeroes(held_size(&pool->ledger), 0, 0);
    if (!memory && !pool->held)
        return blame_reserve(pool, &geometry);
    if (memory && has_caches) {
        ledger_attach_caches(&pool->ledger);
        pool->ledger.settle = pool_settle;
    }
    if (memory)
        mapping_lock(pool->ledger.records, committed * sizeof(struct record));
    return asan_tracker_new(&pool->ledger, pool->is_strict, &pool->asan);
}

/* Adds the pool to the client. Other threads may use it once `pools` has it, so that comes last. */
static void publish(poold_pool *pool)
{
    poold_client *client = pool->client;
    pool->fast = fast_view(&pool->ledger, client->owner);
    pool->ledger.clock_offset_ms = client->clock_offset_ms;
    pthread_mutexattr_t recursive; /* a misuse callback may run under it, and call the library */
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&pool->quota_lock, &recursive);
    pthread_mutexattr_destroy(&recursive);
    pool_choose_path(pool);
    if (pool->is_strict) /* it reports a reader's damage instead, and its last reader poisons */
        pool_allow_writing(pool);

    uint32_t at = 0;
    while (client->ranges[at].end)
        at++;
    pool->range = &client->ranges[at];
    pool->range->pool = pool;
    pool->range->start = (uintptr_t)pool->ledger.data;
    pool->range->end = (uintptr_t)pool->ledger.data + pool->payload.size;
    if (at == client->ranges_used)
        client->ranges_used++;
    assert(!client->pools[pool->id]);
    list_append(&client->open_pools, &pool->in_client);
    client->pools[pool->id] = pool;
}

int pool_attach(poold_client *client, unsigned id, struct exchange *open, poold_pool **out)
{
    TSAN_HIDE();
    MAPPING_GROUP();
    poold_pool *pool = mapping_of_zeroes(sizeof *pool, 0, 0);
    if (!pool)
        return E_SYSTEM;
    pool->client = client;
    pool->id = (uint16_t)id;
    int error = map_pool(pool, open);
    if (error) {
        pool_free(pool);
        return error;
    }
    publish(pool);
    *out = pool;
    return 0;
}
