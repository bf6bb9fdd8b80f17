#include "tests/support/gate_helpers.h"

#include <poolclient_inline.h>

poold_slot cache_earn(struct user user)
{
    int64_t deadline = now_ms() + AWAIT_MS;
    for (poold_slot slot;; assert_ok(poold_release(user.client, slot.handle))) {
        assert_ok(poold_acquire(user.pool, &slot, 0));
        if (poold_cache_of_(user.pool)->state)
            return slot;
        if (now_ms() > deadline)
            FAIL("the thread never earned a cache");
    }
}

void cache_close_gate(struct user user)
{
    __atomic_fetch_and((uint64_t *)poold_cache_of_(user.pool)->gate, ~(uint64_t)UINT32_MAX,
                       __ATOMIC_SEQ_CST);
}
