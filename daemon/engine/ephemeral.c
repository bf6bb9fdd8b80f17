#include "daemon/engine/ephemeral.h"

#include <stdlib.h>

#include "daemon/audit/audit.h"
#include "daemon/engine/pool_lifecycle.h"
#include "daemon/engine/sizing.h"

static bool is_abandoned(const struct pool *pool)
{
    return pool->ephemeral && !pool->closing && pool->opens && pool->sweep.opens == pool->opens &&
           !pool->user_count && !pool->pins && !pool_in_use(pool);
}

static void remove_abandoned(struct pool *pool)
{
    audit_admin(NULL, pool, "destroy", "the ephemeral pool's last user has gone");
    pool_remove(pool);
}

static void on_emptied(struct resize_request *trim, struct pool *pool,
                       const struct failure *failure)
{
    (void)failure;
    free(trim);
    pool->sweep.is_emptying = false;
    if (pool->closing)
        return;
    if (is_abandoned(pool) && !pool->extent.count)
        remove_abandoned(pool);
    else
        sizing_restore_minimum(pool);
}

/* A receiver may map the pool for long after, so its memory is given back first. As in a destroy,
 * that also proves that nobody has slipped in. Huge pages cannot be given back. */
void ephemeral_remove_if_abandoned(struct pool *pool)
{
    if (pool->sweep.is_emptying || !is_abandoned(pool))
        return;
    if (!pool->attachment_count || pool->slots.huge) {
        remove_abandoned(pool);
        return;
    }
    struct resize_request *trim = malloc(sizeof *trim);
    if (!trim)
        return; /* the next sweep tries again */
    *trim = (struct resize_request){.kind = RESIZE_TRIM_TO, .done = on_emptied};
    pool->sweep.is_emptying = true;
    sizing_request(pool, trim);
}
