/* Times DPDK's mempool with its per-core cache, and its ring, inlined and linked statically.
 *
 * DPDK's own multi-process mode needs huge pages. Without them its heap is still a shared mapping,
 * so forked workers share the pool, each under an lcore number of its own. */
#include <err.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_mempool.h>
#include <rte_ring.h>
#include <rte_version.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/wire/limits.h"
#include "tests/bench/peers/handoff_loops.h"

#define CACHE_SLOTS 256
#define CACHED_AT_MOST \
    (2 * CACHE_SLOTS * 3 / 2) /* each of two caches flushes at 1.5 times its size */
#define SPARE_MIB 256

static struct rte_mempool *pool;
static struct rte_ring *rings[2], *outbox, *inbox;

LOOP_INLINE void peer_acquire(poold_slot *slot, size_t index)
{
    (void)index;
    if (rte_mempool_get(pool, &slot->data) != 0)
        errx(1, "the mempool is empty");
}

LOOP_INLINE void peer_release(poold_slot *slot, size_t index)
{
    (void)index;
    rte_mempool_put(pool, slot->data);
}

static void run(const struct job *job)
{
    loop_run(job);
}

static void run_batch(const struct job *job)
{
    static void *objects[LIMIT_RELEASE_BATCH];
    unsigned hold = job->hold;
    for (size_t left = job->iterations; left > 0; left--) {
        if (rte_mempool_get_bulk(pool, objects, hold) != 0)
            errx(1, "the mempool is empty");
        loop_use(objects);
        rte_mempool_put_bulk(pool, objects, hold);
        loop_use(objects);
    }
}

LOOP_INLINE bool peer_send(poold_slot *slot)
{
    return rte_ring_enqueue(outbox, slot->data) == 0;
}

LOOP_INLINE bool peer_receive(poold_slot *slot)
{
    return rte_ring_dequeue(inbox, &slot->data) == 0;
}

LOOP_INLINE void peer_release_received(poold_slot *slot)
{
    peer_release(slot, 0);
}

static void hand_off(const struct handoff_job *job)
{
    handoff_run(job);
}

static void link_workers(const struct params *params, int worker)
{
    if (params->sleep)
        errx(2, "a ring cannot be slept on");
    outbox = rings[worker];
    inbox = rings[1 - worker];
}

static void create_rings(const struct params *params)
{
    static const char *const names[] = {"there", "back"};
    unsigned flags = RING_F_EXACT_SZ | (params->many ? 0 : RING_F_SP_ENQ | RING_F_SC_DEQ);
    for (size_t i = 0; i < RTE_DIM(rings); i++) {
        rings[i] = rte_ring_create(names[i], params->depth, SOCKET_ID_ANY, flags);
        if (!rings[i])
            errx(1, "cannot create a ring: %s", rte_strerror(rte_errno));
    }
}

static void start_eal(const struct params *params, long slots)
{
    char cores[32];
    char mib[32];
    snprintf(mib, sizeof(mib), "%ld", SPARE_MIB + (slots * params->size >> 20));
    snprintf(cores, sizeof(cores), "--lcores=0@%d", params_worker_cpu(params, 0));
    char *argv[] = {"dpdk",     cores,         "--no-huge",      "-m",           mib,
                    "--no-pci", "--no-shconf", "--no-telemetry", "--log-level=4"};
    /* Without this, DPDK leaves a folder in /run. */
    if (setenv("RUNTIME_DIRECTORY", params->folder, 1) < 0)
        err(1, "cannot set RUNTIME_DIRECTORY");
    if (rte_eal_init(RTE_DIM(argv), argv) < 0)
        errx(1, "cannot start DPDK: %s", rte_strerror(rte_errno));
}

static const char *set_up(const struct params *params)
{
    /* A small pool is enlarged by what the caches can hold, so that they can have their full
     * size. */
    long slots = params->slots + (params->slots < CACHED_AT_MOST ? CACHED_AT_MOST : 0);
    start_eal(params, slots);
    create_rings(params);
    pool = rte_mempool_create("bench", slots, params->size, CACHE_SLOTS, 0, NULL, NULL, NULL, NULL,
                              SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
    if (!pool)
        errx(1, "cannot create the mempool: %s", rte_strerror(rte_errno));
    return rte_version();
}

static void enter(int worker)
{
    RTE_PER_LCORE(_lcore_id) = worker;
}

/* What the workers left in their caches shows that they used them, and that the pool is shared. */
static void tear_down(void)
{
    if (rte_mempool_default_cache(pool, 0)->len + rte_mempool_default_cache(pool, 1)->len == 0)
        errx(1, "the workers did not use a shared, cached mempool");
}

int main(int argc, char **argv)
{
    static const struct peer peer = {.set_up = set_up,
                                     .enter = enter,
                                     .run = run,
                                     .run_batch = run_batch,
                                     .link = link_workers,
                                     .hand_off = hand_off,
                                     .tear_down = tear_down};
    return peer_main(&peer, argc, argv);
}
