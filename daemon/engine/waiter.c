#include "daemon/engine/waiter.h"

#include <stdlib.h>

uint32_t waiter_need(const struct waiter *waiter, const struct pool *pool)
{
    uint32_t need = 0;
    for (size_t i = 0; i < waiter->demand_count; i++)
        if (!pool || waiter->demands[i].attachment->pool == pool)
            need += waiter->demands[i].count;
    return need;
}

void waiter_free(struct waiter *waiter)
{
    for (size_t i = 0; i < waiter->demand_count; i++)
        template_unref(waiter->demands[i].template);
    free(waiter->handles);
    free(waiter);
}
