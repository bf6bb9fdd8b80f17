#include "daemon/model/pool_store.h"

#include "daemon/base/failure.h"
#include "daemon/store/settings.h"

static int write_pool(struct pool *pool, struct failure *failure)
{
    struct writer saved;
    if (!store_begin(&saved))
        return 0;
    put_text(&saved, "name", pool->name);
    put_uint(&saved, "id", pool->id);
    put_uint(&saved, "serial", pool->serial);
    put_uint(&saved, "salt", pool->ledger.geometry.salt);
    put_uint(&saved, "stride", pool->settings.stride);
    put_uint(&saved, "given", pool->settings.given);
    put_stored_settings(&saved, &pool_key_table, &pool->settings, pool->in_file);
    put_uint(&saved, "maker", pool->creator);
    put_bool(&saved, "from_file", pool->from_file);
    put_bool(&saved, "ephemeral", pool->ephemeral);
    put_bool(&saved, "in_service", !pool->starting && !pool->removed);
    put_bool(&saved, "counted", pool->is_counted);
    put_bool(&saved, "used", pool->joins);
    return store_save(&pool->stored, STORED_POOL, &saved, failure);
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
    fd_store_wait();
    return write_pool(pool, failure);
}

void pool_save(struct pool *pool)
{
    if (pool->stored)
        write_pool(pool, NULL);
}
