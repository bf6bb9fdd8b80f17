#include "daemon/engine/preflight.h"

#include "daemon/engine/resize.h"

int preflight_add(struct preflight *preflight, const struct pool *pool,
                  const struct pool_settings *settings, struct failure *failure)
{
    const struct extent *extent = &pool->extent;
    struct failure cause = {0};
    uint64_t lacking = settings->slots > extent->count ? settings->slots - extent->count : 0;
    /* A growth that is under way has an unknown share of its memory already. */
    uint64_t more = extent->resizing ? 0 : resize_cost(pool, (uint32_t)lacking, UINT64_MAX).bytes;
    if (pool->slots.huge) {
        preflight->huge += more;
        if (more)
            memory_check_huge(preflight->huge, pool->slots.page, &cause);
    } else {
        int64_t change = (int64_t)(settings->lock ? extent->bytes + more : 0) -
                         (int64_t)(pool->settings.lock ? extent->bytes : 0);
        preflight->locked += change;
        if (change > 0 && preflight->locked > 0)
            memory_check_lock((uint64_t)preflight->locked, &cause);
    }
    return cause.code ? fail(failure, cause.code, "pool \"%s\": %s", pool->name, cause.message) : 0;
}
