/* Lets a forked child inherit a pool's bytes. The ledger is never inherited, so the child can
 * neither acquire nor release a slot. It does share the mapping's lease with its parent. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "client/src/model/pool.h"

static int advise(poold_client *client, const void *data, bool is_inherited, poold_mapping *out)
{
    int error = client_check(client);
    if (error)
        return error;
    poold_pool *pool = pool_by_pointer(client, data);
    if (!pool)
        return error_set_code(E_NOT_POOLED);
    if (!payload_set_inherited(&pool->payload, is_inherited))
        return error_format(E_SYSTEM, "cannot change what a fork does with pool \"%s\": %s",
                            pool->name, strerror(errno));
    if (out)
        *out = (poold_mapping){pool->ledger.data, pool->payload.size};
    return 0;
}

int poold_fork_keep(poold_client *client, const void *data, poold_mapping *out)
{
    return advise(client, data, true, out);
}

int poold_fork_omit(poold_client *client, const void *data)
{
    return advise(client, data, false, NULL);
}

void poold_fork_unmap(poold_mapping *mapping)
{
    if (!mapping || !mapping->start)
        return;
    munmap(mapping->start, mapping->length);
    *mapping = (poold_mapping){0};
}
