#include "daemon/base/tick.h"

#include "daemon/audit/findings.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/sizing.h"
#include "daemon/engine/sweep.h"
#include "daemon/model/channel.h"
#include "proto/base/clock.h"

static uv_timer_t timer;

static void on_tick(uv_timer_t *handle)
{
    (void)handle;
    int64_t now = clock_ms();
    bool in_use = false;
    list_for_each(struct pool, pool, &live_pools, link) {
        if (pool->member_count) {
            store_relaxed(&pool->ledger.header->tick, (uint32_t)(now / TICK_MS));
            findings_collect(pool);
        }
        in_use |= pool_poke_if_wanted(pool, now);
        in_use |= sweep_if_due(pool, now); /* last, since it may remove the pool */
    }
    sizing_keep_to_budget();
    in_use |= channels_tick();
    if (in_use)
        tick_wake();
}

void tick_wake(void)
{
    if (uv_is_active((uv_handle_t *)&timer))
        return;
    uv_update_time(uv_default_loop());
    uv_timer_start(&timer, on_tick, TICK_MS - (uint64_t)clock_ms() % TICK_MS, 0);
}

void tick_start(void)
{
    uv_timer_init(uv_default_loop(), &timer);
    tick_wake();
}
