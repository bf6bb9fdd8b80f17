/* Times the C library's malloc. Its memory is not shared, so two processes never contend. */
#include <err.h>
#include <limits.h>
#include <malloc.h>
#include <stdlib.h>

#include "tests/bench/peers/loops.h"

static size_t block_size;

LOOP_INLINE void peer_acquire(poold_slot *slot, size_t index)
{
    (void)index;
    slot->data = malloc(block_size);
    if (!slot->data)
        errx(1, "out of memory");
}

LOOP_INLINE void peer_release(poold_slot *slot, size_t index)
{
    (void)index;
    free(slot->data);
}

static void run(const struct job *job)
{
    loop_run(job);
}

static const char *set_up(const struct params *params)
{
    block_size = params->size;
    /* Without this, each iteration would also time giving the heap back to the kernel. */
    if (!mallopt(M_TRIM_THRESHOLD, INT_MAX))
        errx(1, "cannot turn off heap trimming");
    return "not shared";
}

int main(int argc, char **argv)
{
    static const struct peer peer = {.set_up = set_up, .run = run};
    return peer_main(&peer, argc, argv);
}
