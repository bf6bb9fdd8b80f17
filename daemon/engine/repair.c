#include "daemon/engine/repair.h"

#include "daemon/engine/pool_context.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/wake.h"

void pool_repair_slot(struct pool *pool, uint32_t index, uint64_t word)
{
    const struct ledger *ledger = &pool->ledger;
    if (word_state(word) == SLOT_FREE && !ledger_is_reference(ledger, index))
        markers_repair(ledger, index, DAEMON_TOKEN);
    if (word_state(word) == SLOT_SHARED)
        ledger_swap(ledger, index, word, word | FLAG_MISCOUNTED);
    if (word_has_deadline(word))
        deadline_announce(ledger, index, 1);
}

void pool_finish_repair(struct pool *pool, bool has_shared)
{
    struct ledger_context daemon = pool_context(pool, NULL, 0);
    pool->gauges_are_suspect = true;
    if (has_shared) {
        pool->shares_are_suspect = true;
        pool_schedule_sweep(pool);
    }
    wake_waiters(&daemon);
    pool_schedule(pool);
}
