#include "daemon/model/pool_store.h"

#include "daemon/base/failure.h"
#include "daemon/store/settings.h"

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
    fd_store_wait();
    return write_pool(pool, failure);
}

void pool_save(struct pool *pool)
{
    if (pool->block)
        write_pool(pool, NULL);
}
