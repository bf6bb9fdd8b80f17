/* poold, as a program uses it: the real daemon, and the shared library through its macros. */
#include <err.h>
#include <stdlib.h>

#include "tests/bench/peers/laps.h"
#include "tests/bench/rig/daemon.h"

static poold_client *client;
static poold_pool *pool;
static poold_client *bystander;

LAPS_INLINE void peer_acquire(poold_slot *slot, size_t index)
{
    (void)index;
    if (poold_acquire(pool, slot, 0) != 0)
        errx(1, "acquire: %s", poold_last_error());
}

LAPS_INLINE void peer_release(poold_slot *slot, size_t index)
{
    (void)index;
    if (poold_release(client, slot->handle) != 0)
        errx(1, "release: %s", poold_last_error());
}

static void run(const struct job *job)
{
    laps_run(job);
}

static void run_batch(const struct job *job)
{
    poold_slot *slots = job->slots;
    size_t hold = job->hold;
    for (size_t left = job->laps; left > 0; left--) {
        if (poold_acquire_many(pool, slots, hold, 0) != 0)
            errx(1, "acquire: %s", poold_last_error());
        laps_use(slots);
        if (poold_release_many(client, slots, hold) != 0)
            errx(1, "release: %s", poold_last_error());
        laps_use(slots);
    }
}

/* Takes every slot and gives back a random few, the same ones each time. This is another process
 * than the workers, so they have to find those. */
static void fill_pool(const struct params *params)
{
    size_t held = params->slots;
    poold_handle *handles = calloc(held, sizeof(*handles));
    if (!handles)
        err(1, "cannot allocate %zu handles", held);
    poold_pool *filled;
    daemon_open(&bystander, &filled);
    for (size_t i = 0; i < held; i++) {
        poold_slot slot;
        daemon_check(poold_acquire(filled, &slot, 0), "filling the pool");
        handles[i] = slot.handle;
    }

    unsigned short seed[3] = {1, 2, 3};
    size_t kept = held * params->full / 100;
    while (held > kept) {
        size_t chosen = (size_t)nrand48(seed) % held;
        daemon_check(poold_release(bystander, handles[chosen]), "thinning the pool");
        handles[chosen] = handles[--held];
    }
    free(handles);
}

static const char *set_up(const struct params *params)
{
    daemon_start(params);
    if (params->full > 0)
        fill_pool(params);
    return NULL;
}

static void attach(const struct params *params)
{
    (void)params;
    daemon_open(&client, &pool);
}

static void detach(void)
{
    poold_disconnect(client);
}

static void tear_down(void)
{
    daemon_stop();
    poold_disconnect(bystander);
}

int main(int argc, char **argv)
{
    static const struct peer peer = {.set_up = set_up,
                                     .attach = attach,
                                     .run = run,
                                     .run_batch = run_batch,
                                     .detach = detach,
                                     .tear_down = tear_down};
    return peer_main(&peer, argc, argv);
}
