/* Restores pools and templates. */
#include <stdlib.h>

#include "daemon/base/failure.h"
#include "daemon/base/log.h"
#include "daemon/engine/pool_lifecycle.h"
#include "daemon/engine/resize.h"
#include "daemon/model/caches.h"
#include "daemon/model/envelopes.h"
#include "daemon/model/template.h"
#include "daemon/model/user.h"
#include "daemon/startup/restore.h"
#include "daemon/store/settings.h"

static int adopt_memory(struct pool *pool, struct failure *failure)
{
    const struct pool_settings *settings = &pool->settings;
    struct failure cause;
    if (!pool->id || pool_by_id(pool->id) || !settings->slot_size || !settings->reserve ||
        !settings->grow_by || settings->stride < settings->slot_size)
        return fail(failure, E_PROTOCOL, "the record of pool \"%s\" is damaged", pool->name);
    if (memory_adopt(&pool->slots, fd_store_take(pool_fd_number(pool)),
                     settings->reserve * settings->stride, settings->huge_pages, &cause) ||
        memory_adopt(&pool->ledger_memory, fd_store_take(pool_fd_number(pool) + 1),
                     caches_ledger_size(pool), false, &cause))
        return fail(failure, cause.code, "pool \"%s\": %s", pool->name, cause.message);
    return 0;
}

int pool_restore(void *block, struct reader reader)
{
    char name[LIMIT_NAME + 1] = "";
    struct pool_settings settings;
    pool_settings_init(&settings);
    get_text(reader, "name", name, sizeof name);
    struct pool *pool = pool_new(name, (unsigned)get_uint(reader, "id", 1, POOL_IDS - 1, 0),
                                 &settings, reader.failure);
    if (!pool)
        return reader.failure->code;
    get_stored_settings(reader, &pool_key_table, &pool->settings, pool->in_file);
    pool->settings.stride = get_uint(reader, "stride", 1, 2 * LIMIT_SLOT_SIZE, 0);
    pool->settings.given = get_uint(reader, "given", 0, UINT64_MAX, 0);
    pool->serial = get_uint(reader, "serial", 0, UINT64_MAX, 0);
    pool->creator = (uid_t)get_uint(reader, "maker", 0, UINT32_MAX, NO_USER);
    pool->from_file = get_bool(reader, "from_file");
    pool->ephemeral = get_bool(reader, "ephemeral");
    pool->starting = !get_bool(reader, "in_service");
    pool->has_caches = get_bool(reader, "caches");
    pool->is_counted = get_bool(reader, "counted");
    pool->opens = get_bool(reader, "used");
    pool->block = block;
    uint64_t salt = get_uint(reader, "salt", 0, UINT64_MAX, 0);
    if (reader.failure->code || adopt_memory(pool, reader.failure)) {
        free(pool);
        return reader.failure->code;
    }
    pool_register(pool, salt);
    caches_attach(pool);
    return get_bool(reader, "envelopes") ? envelopes_adopt(pool, reader.failure) : 0;
}

int pool_restore_totals(void *block, struct failure *failure)
{
    (void)failure;
    struct pool_totals *stored = block;
    struct pool *pool = pool_by_id(stored->id);
    if (pool && pool->serial == stored->serial)
        pool->totals = stored;
    else
        store_free(stored);
    return 0;
}

int pools_restore_extents(struct failure *failure)
{
    list_for_each(struct pool, pool, &live_pools, link) {
        if (!pool->totals || pool->totals->high > pool->settings.reserve ||
            pool->totals->dense > pool->totals->high)
            return fail(failure, E_PROTOCOL, "the size of pool \"%s\" is not on record",
                        pool->name);
        if (resize_restore(pool, failure))
            return failure->code;
    }
    return 0;
}

void pools_resume(void)
{
    list_for_each(struct pool, pool, &live_pools, link) {
        struct failure failure;
        struct pool_settings settings = pool->settings;
        resize_resume(pool);
        if (pool->starting) {
            pool_remove(pool);
            continue;
        }
        if (settings.lock && resize_lock(pool, true, &failure))
            log_line("pool \"%s\" stays unlocked: %s", pool->name, failure.message);
        pool->settings.fifo = false; /* so that start_fifo() runs again */
        pool_change_settings(pool, &settings);
    }
}

int template_restore(void *block, struct reader reader)
{
    struct failure *failure = reader.failure;
    msgpack_object_array parts = get_array(reader, "parts", LIMIT_PARTS);
    struct template *template = calloc(1, sizeof *template + parts.size * sizeof(template_name));
    if (!template)
        return fail_no_memory(failure);
    get_text(reader, "name", template->name, sizeof template->name);
    template->id = (uint16_t)get_uint(reader, "id", 1, LIMIT_TEMPLATES, 0);
    template->serial = get_uint(reader, "serial", 0, UINT64_MAX, 0);
    template->pool = pool_by_id((unsigned)get_uint(reader, "pool", 0, POOL_IDS, 0));
    template->size =
        get_uint(reader, "size", 0, template->pool ? template->pool->settings.slot_size : 0, 0);
    template->growths = get_uint(reader, "growths", 0, UINT64_MAX, 0);
    template->uses_second_fd = get_bool(reader, "side");
    template->from_file = get_bool(reader, "from_file");
    template->block = block;
    template->fd = template->size ? fd_store_take(template_fd_number(template)) : -1;
    for (; template->part_count < parts.size; template->part_count++)
        as_text(&parts.ptr[template->part_count], "parts", template->parts[template->part_count],
                sizeof(template_name), failure);
    if (failure->code || template_adopt(template, failure))
        free(template);
    return failure->code;
}
