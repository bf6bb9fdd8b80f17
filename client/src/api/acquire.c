/* The acquires that have no fast path: with options, by size, and for bindings. */
#include "client/src/slots/acquire.h"
#include "client/src/model/context.h"
#include "client/src/model/open.h"
#include "proto/ledger/acquire.h"

int poold_acquire_with_at(poold_pool *pool, poold_slot *out, size_t count,
                          const poold_acquire_options *options, poold_site *site)
{
    struct acquire_request request = {.pool = pool, .count = count};
    int error = request_read_options(&request, options);
    if (error)
        return error;
    return acquire(&request, out, CALLER(site));
}

int poold_acquire_size_at(poold_client *client, size_t size, poold_slot *out, int timeout_ms,
                          poold_site *site)
{
    struct acquire_request request = {.count = 1, .timeout_ms = timeout_ms};
    int error = client_check(client);
    if (error || (error = pool_for_size(client, size ? size : 1, &request.pool)))
        return error;
    return acquire(&request, out, CALLER(site));
}

/* A binding to a language with a global lock must know beforehand whether a call will wait. */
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
    struct acquire_request request = {
        .pool = pool, .count = 1, .never_blocks = true, .is_quiet = true};
    return acquire(&request, out, CALLER(site));
}
