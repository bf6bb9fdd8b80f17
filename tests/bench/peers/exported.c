#include "tests/bench/peers/exported.h"

#include <err.h>

#include "tests/bench/peers/loops.h"

static poold_client *own_client;
static poold_pool *own_pool;

LOOP_INLINE void peer_acquire(poold_slot *slot, size_t index)
{
    (void)index;
    if ((poold_acquire_at)(own_pool, slot, 0, POOLD_HERE) != 0)
        errx(1, "acquire: %s", poold_last_error());
}

LOOP_INLINE void peer_release(poold_slot *slot, size_t index)
{
    (void)index;
    if ((poold_release_at)(own_client, slot->handle, POOLD_HERE) != 0)
        errx(1, "release: %s", poold_last_error());
}

void exported_run(poold_client *client, poold_pool *pool, const struct job *job)
{
    own_client = client;
    own_pool = pool;
    loop_run(job);
}
