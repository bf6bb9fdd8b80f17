#include "daemon/model/envelopes.h"

#include <stdio.h>

#include "daemon/model/publish.h"
#include "proto/ledger/envelope.h"

int envelopes_create(struct pool *pool, struct failure *failure)
{
    struct memory *memory = &pool->envelope_memory;
    char label[LIMIT_NAME + 20];
    if (pool->ledger.envelopes)
        return 0;
    snprintf(label, sizeof label, "poold-envelopes:%s", pool->name);
    if (memory_create(memory, label, envelopes_size(&pool->ledger), false, failure))
        return failure->code;
    if (fd_store_add(STORED_FD_ENVELOPES + pool->id, memory->fd, failure)) {
        memory_destroy(memory);
        return failure->code;
    }
    pool->ledger.envelopes = memory->base;
    pool_save(pool);
    pool_publish(pool);
    return 0;
}

int envelopes_adopt(struct pool *pool, struct failure *failure)
{
    struct failure cause;
    if (memory_adopt(&pool->envelope_memory, fd_store_take(STORED_FD_ENVELOPES + pool->id),
                     envelopes_size(&pool->ledger), false, &cause))
        return fail(failure, cause.code, "pool \"%s\": %s", pool->name, cause.message);
    pool->ledger.envelopes = pool->envelope_memory.base;
    return 0;
}
