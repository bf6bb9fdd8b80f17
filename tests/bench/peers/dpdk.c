/* DPDK's mempool with its per-core cache, inlined from its headers and linked statically.
 *
 * DPDK's own multi-process mode needs huge pages. Without them its heap is still a shared mapping,
 * so forked workers share the pool, each under an lcore number of its own. */
#include <err.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_mempool.h>
#include <rte_version.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/limits.h"
#include "tests/bench/peers/laps.h"

#define CACHE_SLOTS 256

static struct rte_mempool *pool;

LAPS_INLINE void peer_acquire(poold_slot *slot, size_t index)
{
    (void)index;
    if (rte_mempool_get(pool, &slot->data) != 0)
        errx(1, "the mempool is empty");
}

LAPS_INLINE void peer_release(poold_slot *slot, size_t index)
{
    (void)index;
    rte_mempool_put(pool, slot->data);
}

static void run(const struct job *job)
{
    laps_run(job);
}

static void run_batch(const struct job *job)
{
    static void *objects[LIMIT_RELEASE_BATCH];
    unsigned hold = job->hold;
    for (size_t left = job->laps; left > 0; left--) {
        if (rte_mempool_get_bulk(pool, objects, hold) != 0)
            errx(1, "the mempool is empty");
        laps_use(objects);
        rte_mempool_put_bulk(pool, objects, hold);
        laps_use(objects);
    }
}

static void start_eal(const struct params *params)
{
    char cores[32];
    snprintf(cores, sizeof(cores), "--lcores=0@%d", params_worker_cpu(params, 0));
    char *argv[] = {"dpdk",     cores,         "--no-huge",      "-m",           "256",
                    "--no-pci", "--no-shconf", "--no-telemetry", "--log-level=4"};
    /* Or it leaves a folder in /run. */
    if (setenv("RUNTIME_DIRECTORY", params->folder, 1) < 0)
        err(1, "cannot set RUNTIME_DIRECTORY");
    if (rte_eal_init(RTE_DIM(argv), argv) < 0)
        errx(1, "cannot start DPDK: %s", rte_strerror(rte_errno));
}

static const char *set_up(const struct params *params)
{
    start_eal(params);
    pool = rte_mempool_create("bench", params->slots, params->size, CACHE_SLOTS, 0, NULL, NULL,
                              NULL, NULL, SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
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
                                     .tear_down = tear_down};
    return peer_main(&peer, argc, argv);
}
