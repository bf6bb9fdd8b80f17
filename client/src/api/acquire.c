/* For bindings to languages with a global lock, which must know beforehand whether a call waits. */
#include "proto/ledger/acquire.h"
#include "client/src/slots/take.h"

int poold_acquire_idle_at(poold_pool *pool, poold_slot *out, poold_site *site)
{
    int error = pool_check(pool);
    if (error)
        return error;
    if (!pool->is_direct)
        return error_set(E_EXHAUSTED, "only the daemon has this pool's slots");
    /* Look first, since a failed acquire would ask for growth. */
    struct ledger_context context = pool_context(pool, 0);
    if (!slots_count_free(&context, 1))
        return error_set(E_EXHAUSTED, "no slot is idle");
    struct wish wish = {.pool = pool, .count = 1, .never_blocks = true, .is_quiet = true};
    return acquire(&wish, out, ORIGIN(site));
}

int poold_pool_of(poold_client *client, poold_handle handle, poold_pool **out)
{
    int error = client_check(client);
    if (error)
        return error;
    if (!out || !(*out = client->pools[handle_pool(handle)]))
        return error_set(E_INVALID, "not a handle of an open pool, or `out` is NULL");
    return 0;
}
