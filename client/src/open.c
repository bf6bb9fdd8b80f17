/* Opening, mapping and closing pools. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "client/src/open.h"
#include "client/src/pool.h"

static unsigned char no_site_is_open[UINT16_MAX + 1];

static size_t held_size(const poold_pool *pool)
{
    return ((pool->ledger.first_reference + pool->ledger.reference_count) * sizeof *pool->held +
            ANY_PAGE - 1) /
           ANY_PAGE * ANY_PAGE;
}

void pool_free(poold_pool *pool)
{
    poold_client *client = pool->client;
    const struct ledger *ledger = &pool->ledger;
    if (pool->span) {
        client->pools[pool->id] = NULL;
        pool->span->end = 0;
        list_remove(&pool->in_client);
    }
    if (pool->is_sanitized) /* or whatever is mapped here next would be reported */
        asan_allow(ledger->data, pool->touched * ledger->geometry.stride);
    /* A forked child has no such mappings, and may have others in their place. */
    if (client->is_ours && ledger->data)
        munmap(ledger->data, pool->map_size);
    if (client->is_ours && ledger->header)
        munmap(ledger->header, ledger_size(ledger->geometry.reserve));
    if (pool->held)
        mapping_free_zeroes((void *)pool->held, held_size(pool));
    mapping_free_zeroes(pool, sizeof *pool);
}

static void choose_path(poold_pool *pool)
{
    const poold_hooks *hooks = &pool->hooks;
    bool is_plain = pool->is_direct && !pool->is_sanitized && !hooks->create && !hooks->acquire &&
                    !hooks->release;
    pool->fast.sites =
        is_plain ? (const unsigned char *)pool->client->site_is_published : no_site_is_open;
}

static struct poold_fast_ fast_view(const struct ledger *ledger, uint16_t owner)
{
    uint64_t free = tenancy(OWNER_NONE, SLOT_FREE), held = tenancy(owner, SLOT_HELD);
    return (struct poold_fast_){
        .header = (void *)ledger->header,
        .records = (char *)ledger->records,
        .markers = (void *)ledger->markers[0],
        .data = (char *)ledger->data,
        .index_field = ledger->index_field,
        .index_limit = ledger->index_limit,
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
    pool->map_size = get_uint(result, "map_size", 1, SIZE_MAX / 2, 0);
    pool->is_direct = get_object(result, "salt") && pool->client->journal;
    get_text(result, "pool", pool->name, sizeof pool->name);
    get_text(result, "audit", audit, sizeof audit);
    pool->is_read_only = get_bool(result, "read_only");
    pool->is_strict = strcmp(audit, "strict") == 0;
    if (exchange_check(open))
        return E_PROTOCOL;
    if (!geometry.reserve || !geometry.slot_size || geometry.slot_size > geometry.stride ||
        geometry.reserve * geometry.stride > pool->map_size || align & (align - 1) ||
        handle_pool(geometry.salt) != pool->id)
        return error_set(E_PROTOCOL, "the daemon's description of the pool does not add up");
    if (open->fds.count != 1u + pool->is_direct)
        return error_set(E_SYSTEM, "this process has run out of file descriptors");

    void *data = mapping_of_file(open->fds.fds[0], pool->map_size, align,
                                 pool->is_read_only ? ACCESS_READ : ACCESS_WRITE);
    void *books =
        data && pool->is_direct
            ? mapping_of_file(open->fds.fds[1], ledger_size(geometry.reserve), 0, ACCESS_WRITE)
            : NULL;
    ledger_attach(&pool->ledger, &geometry, books, data);
    if (data && !pool->is_direct)
        pool->held = mapping_of_zeroes(held_size(pool), 0, 0);
    return books || pool->held ? 0 : E_SYSTEM;
}

static void publish(poold_pool *pool)
{
    poold_client *client = pool->client;
    pool->fast = fast_view(&pool->ledger, client->owner);
    pool->ledger.clock_offset_ms = client->clock_offset_ms;
    /* ASan keeps track of 8 bytes at a time, so it cannot tell closer slots apart. */
    pool->is_sanitized = asan_is_present() && pool->ledger.geometry.stride % 8 == 0;
    pthread_mutexattr_t recursive; /* a misuse callback may run under it, and call the library */
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&pool->quota_lock, &recursive);
    pthread_mutexattr_destroy(&recursive);
    choose_path(pool);

    uint32_t at = 0;
    while (client->spans[at].end)
        at++;
    pool->span = &client->spans[at];
    pool->span->pool = pool;
    pool->span->start = (uintptr_t)pool->ledger.data;
    pool->span->end = (uintptr_t)pool->ledger.data + pool->map_size;
    if (at == client->spans_used)
        client->spans_used++;
    list_append(&client->open_pools, &pool->in_client);
    client->pools[pool->id] = pool;
}

static void tell_closed(poold_client *client, unsigned id)
{
    struct exchange close;
    exchange_begin(&close, &client->link, "close");
    put_uint(&close.request, "pool", id);
    exchange_post(&close);
}

static int adopt(poold_client *client, struct exchange *open, poold_pool **out)
{
    unsigned id = (unsigned)get_uint(open->result, "pool_id", 1, POOL_IDS - 1, 0);
    if (!id)
        return error_set(E_PROTOCOL, "the daemon's reply names no pool");
    *out = client->pools[id];
    if (*out)
        return 0;
    poold_pool *pool = mapping_of_zeroes(sizeof *pool, 0, 0);
    int error = E_SYSTEM;
    if (pool) {
        pool->client = client;
        pool->id = (uint16_t)id;
        error = map_pool(pool, open);
    }
    if (error) {
        if (pool)
            pool_free(pool);
        tell_closed(client, id);
        return error;
    }
    publish(pool);
    *out = pool;
    return 0;
}

int pool_open(poold_client *client, struct exchange *open, poold_pool **out)
{
    put_uint(&open->request, "direct", LAYOUT_VERSION);
    forks_hold();
    int error = client_run_for_fds(client, open);
    if (!error)
        error = adopt(client, open, out);
    descriptors_close(&open->fds);
    forks_allow();
    if (!error)
        pool_prefault(*out, get_uint(open->result, "prefault", 0, UINT64_MAX, 0));
    return error;
}

int pool_keep(poold_client *client, unsigned id, bool read_only, poold_pool **out)
{
    int error = 0;
    *out = client->pools[id];
    if (!*out) {
        struct exchange open;
        exchange_begin(&open, &client->link, "open");
        put_uint(&open.request, "pool", id);
        put_bool(&open.request, "read_only", read_only);
        error = pool_open(client, &open, out);
        exchange_end(&open);
    }
    if (!error)
        (*out)->is_kept = true;
    return error;
}

/* Ends the exchange. */
static int open_for_program(poold_client *client, struct exchange *open, poold_pool **out)
{
    pthread_mutex_lock(&client->catalog_lock);
    int error = pool_open(client, open, out);
    if (!error)
        (*out)->opens++;
    pthread_mutex_unlock(&client->catalog_lock);
    exchange_end(open);
    return error;
}

static int check_arguments(const poold_client *client, bool is_named, poold_pool **out)
{
    if (out)
        *out = NULL;
    int error = client_check(client);
    if (!error && (!is_named || !out))
        return error_set(E_INVALID, "the pool's name, size or definition is missing, or `out` is");
    return error;
}

static int open_by_name(poold_client *client, const char *pool_name, bool read_only,
                        poold_pool **out)
{
    struct exchange open;
    int error = check_arguments(client, pool_name, out);
    if (error)
        return error;
    exchange_begin(&open, &client->link, "open");
    put_text(&open.request, "pool", pool_name);
    put_bool(&open.request, "read_only", read_only);
    return open_for_program(client, &open, out);
}

int poold_open(poold_client *client, const char *pool_name, poold_pool **out)
{
    return open_by_name(client, pool_name, false, out);
}

int poold_open_read_only(poold_client *client, const char *pool_name, poold_pool **out)
{
    return open_by_name(client, pool_name, true, out);
}

static int put_setting(struct writer *request, const char *setting)
{
    char key[128];
    const char *equals = strchr(setting, '=');
    if (!equals)
        return error_format(E_INVALID, "the setting \"%.64s\" is not key=value", setting);
    while (*setting == ' ')
        setting++;
    snprintf(key, sizeof key, "%.*s", (int)strcspn(setting, " ="), setting);
    put_text(request, key, equals + 1 + strspn(equals + 1, " "));
    return 0;
}

int poold_open_or_create(poold_client *client, const char *pool_name,
                         const poold_pool_definition *definition, poold_pool **out)
{
    poold_pool_definition ours;
    struct exchange open;
    int error = check_arguments(client, pool_name && definition, out);
    if (error || (error = copy_sized(&ours, sizeof ours, definition)))
        return error;
    exchange_begin(&open, &client->link, "open");
    put_text(&open.request, "pool", pool_name);
    put_bool(&open.request, "ephemeral", ours.ephemeral);
    put_map(&open.request, "create");
    if (ours.slot_size)
        put_uint(&open.request, "slot_size", ours.slot_size);
    if (ours.slots)
        put_uint(&open.request, "slots", ours.slots);
    if (ours.max_slots == POOLD_UNLIMITED)
        put_text(&open.request, "max_slots", "unlimited");
    else if (ours.max_slots)
        put_uint(&open.request, "max_slots", ours.max_slots);
    for (size_t i = 0; ours.settings && ours.settings[i] && !error; i++)
        error = i < LIMIT_KEYS / 2 ? put_setting(&open.request, ours.settings[i])
                                   : error_set(E_INVALID, "more settings than a pool has keys");
    put_end(&open.request);
    if (!error)
        return open_for_program(client, &open, out);
    exchange_end(&open);
    return error;
}

int poold_open_size(poold_client *client, size_t size, poold_pool **out)
{
    struct exchange open;
    int error = check_arguments(client, size, out);
    if (error)
        return error;
    exchange_begin(&open, &client->link, "open");
    put_uint(&open.request, "size", size);
    return open_for_program(client, &open, out);
}

int pool_for_size(poold_client *client, size_t size, poold_pool **out)
{
    uint64_t epoch = client_catalog_epoch(client);
    for (*out = client->size_classes; *out; *out = (*out)->next_class)
        if ((*out)->class_epoch == epoch && size >= (*out)->class_from &&
            size <= (*out)->ledger.geometry.slot_size)
            return 0;

    struct exchange open;
    exchange_begin(&open, &client->link, "open");
    put_uint(&open.request, "size", size);
    pthread_mutex_lock(&client->catalog_lock);
    int error = pool_open(client, &open, out);
    if (!error) {
        poold_pool *pool = *out;
        pool->class_from = get_uint(open.result, "size_from", 1, size, size);
        pool->class_epoch = epoch;
        if (!pool->is_class) {
            pool->next_class = client->size_classes;
            client->size_classes = pool;
        }
        pool->is_class = pool->is_kept = true;
    }
    pthread_mutex_unlock(&client->catalog_lock);
    exchange_end(&open);
    return error;
}

static int check_holds_nothing(const poold_pool *pool)
{
    uint32_t count =
        pool->is_direct ? ledger_count_held(&pool->ledger, pool->client->owner, false) : 0;
    for (uint32_t index = 0; !pool->is_direct && (index = pool_next_used(pool, index)) != NO_SLOT;
         index++)
        count += pool_held_at(pool, index) != 0;
    return count ? error_format(E_BUSY, "this client still holds %u slots of pool \"%s\"", count,
                                pool->name)
                 : 0;
}

static int ask_to_close(poold_pool *pool, bool dry_run)
{
    struct exchange close;
    pool_begin_exchange(pool, &close, "close");
    put_bool(&close.request, "dry_run", dry_run);
    close.must_arrive = !dry_run;
    return exchange_finish(&close, 0);
}

static int close_last(poold_pool *pool)
{
    if (pool->pendings)
        return error_format(E_BUSY, "an acquire is pending on pool \"%s\"", pool->name);
    int error = check_holds_nothing(pool);
    /* Only the daemon knows whether a brokered pool's slots have been revoked. */
    if (error && !pool->is_direct)
        error = ask_to_close(pool, true) ? check_holds_nothing(pool) : 0;
    /* Another thread may meet its slots in a channel at any time. */
    pool->is_kept |= !error && !list_is_empty(&pool->client->channels);
    if (error || pool->is_kept)
        return error;
    /* Once this is sent, only a refusal can keep the pool open. */
    error = ask_to_close(pool, false);
    return error == E_BUSY ? error : 0;
}

int poold_close(poold_pool *pool)
{
    int error = pool_check(pool);
    if (error)
        return error;
    poold_client *client = pool->client;
    pthread_mutex_lock(&client->catalog_lock);
    if (pool->opens == 0)
        error = error_set(E_INVALID, "the pool was not opened by the program");
    else if (pool->opens == 1)
        error = close_last(pool);
    if (!error && --pool->opens == 0 && !pool->is_kept) {
        forks_hold();
        pool_free(pool);
        forks_allow();
    }
    pthread_mutex_unlock(&client->catalog_lock);
    return error;
}

int poold_pool_get_info(poold_pool *pool, poold_pool_info *info)
{
    int error = pool_check(pool);
    if (error)
        return error;
    if (!info || info->size < sizeof info->size)
        return error_set(E_INVALID, "the struct's `size` must be set to its sizeof");
    const struct geometry *geometry = &pool->ledger.geometry;
    poold_pool_info ours = {info->size,       pool->name,        geometry->slot_size,
                            geometry->stride, pool->ledger.data, geometry->reserve,
                            pool->is_direct,  pool->is_read_only};
    memcpy(info, &ours, info->size < sizeof ours ? info->size : sizeof ours);
    return 0;
}

int poold_set_hooks(poold_pool *pool, const poold_hooks *hooks)
{
    poold_hooks ours;
    int error = pool_check(pool);
    if (error || (error = copy_sized(&ours, sizeof ours, hooks)))
        return error;
    pool->hooks = ours;
    pool->client->has_hooks = true;
    choose_path(pool);
    return 0;
}
