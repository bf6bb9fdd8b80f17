#include "daemon/model/pool_store.h"

#include "daemon/base/failure.h"
#include "daemon/store/settings.h"

static int write_pool(struct pool *pool, struct failure *failure)
{
    struct writer record;
    if (!store_begin(&record))
        return 0;
    put_text(&record, "name", pool->name);
    put_uint(&record, "id", pool->id);
    put_uint(&record, "serial", pool->serial);
    put_uint(&record, "salt", pool->ledger.geometry.salt);
    put_uint(&record, "stride", pool->settings.stride);
    put_uint(&record, "given", pool->settings.given);
    put_stored_settings(&record, &pool_key_table, &pool->settings, pool->in_file);
    put_uint(&record, "maker", pool->maker);
    put_bool(&record, "from_file", pool->from_file);
    put_bool(&record, "ephemeral", pool->ephemeral);
    put_bool(&record, "in_service", !pool->starting && !pool->removed);
    put_bool(&record, "counted", pool->is_counted);
    put_bool(&record, "used", pool->joins);
    return store_save(&pool->record, STORED_POOL, &record, failure);
}

int pool_store(struct pool *pool, struct failure *failure)
{
    if (!(pool->totals = store_draft(sizeof *pool->totals)))
        return fail_no_memory(failure);
    *pool->totals = (struct pool_totals){.serial = pool->serial, .id = pool->id};
    store_commit(pool->totals, STORED_POOL_TOTALS);
    if (keeper_keep(pool_fd_number(pool), pool->slots.fd, failure) ||
        keeper_keep(pool_fd_number(pool) + 1, pool->books.fd, failure))
        return failure->code;
    keeper_wait();
    return write_pool(pool, failure);
}

void pool_save(struct pool *pool)
{
    if (pool->record)
        write_pool(pool, NULL);
}
