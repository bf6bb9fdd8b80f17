/* Times poold as a program uses it: with the real daemon, and the shared library through its
 * macros. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "proto/wire/limits.h"
#include "tests/bench/harness/daemon.h"
#include "tests/bench/harness/idle_clients.h"
#include "tests/bench/harness/other_pools.h"
#include "tests/bench/harness/top.h"
#include "tests/bench/peers/exported.h"
#include "tests/bench/peers/handoff_loops.h"
#include "tests/bench/peers/messages.h"

#define WAIT_MS 5000

static poold_client *client;
static poold_pool *pool;
static poold_client *bystander;
static poold_channel *outbox, *inbox;
static int timeout_ms; /* of a send or a receive */
static struct message_link messages;
static bool is_exported, is_away, is_crowd;

/* In a pool with nothing to spare, a search can miss a slot that is being freed behind it. */
__attribute__((noinline, cold)) static void acquire_again(poold_slot *slot, int error)
{
    if (!is_crowd || error != POOLD_E_EXHAUSTED || poold_acquire(pool, slot, WAIT_MS) != 0)
        errx(1, "acquire: %s", poold_last_error());
}

LOOP_INLINE void peer_acquire(poold_slot *slot, size_t index)
{
    (void)index;
    int error = poold_acquire(pool, slot, 0);
    if (error)
        acquire_again(slot, error);
}

LOOP_INLINE void peer_release(poold_slot *slot, size_t index)
{
    (void)index;
    if (poold_release(client, slot->handle) != 0)
        errx(1, "release: %s", poold_last_error());
}

static void run(const struct job *job)
{
    if (is_exported)
        exported_run(client, pool, job);
    else
        loop_run(job);
}

static void run_batch(const struct job *job)
{
    poold_slot *slots = job->slots;
    size_t hold = job->hold;
    for (size_t left = job->iterations; left > 0; left--) {
        if (poold_acquire_many(pool, slots, hold, 0) != 0)
            errx(1, "acquire: %s", poold_last_error());
        loop_use(slots);
        if (poold_release_many(client, slots, hold) != 0)
            errx(1, "release: %s", poold_last_error());
        loop_use(slots);
    }
}

/* Returns false if the call is to be made again. */
LOOP_INLINE bool went_through(int result, const char *what)
{
    if (result != 0 && result != POOLD_E_TIMEOUT)
        errx(1, "%s: %s", what, poold_last_error());
    return result == 0;
}

LOOP_INLINE bool peer_send(poold_slot *slot)
{
    return went_through(poold_send_slot(outbox, slot, timeout_ms), "send");
}

LOOP_INLINE bool peer_receive(poold_slot *slot)
{
    return went_through(poold_recv(inbox, slot, timeout_ms), "receive");
}

LOOP_INLINE void peer_release_received(poold_slot *slot)
{
    peer_release(slot, 0);
}

static void hand_off(const struct handoff_job *job)
{
#ifndef OTHER_BUILD
    if (messages.calls || messages.header_size) {
        messages_hand_off(&messages, job);
        return;
    }
#endif
    handoff_run(job);
}

static void stream_batches(const struct handoff_job *job, poold_slot *slots)
{
    size_t batch = job->batch;
    for (uint64_t number = job->first; number < job->first + job->count;) {
        if (poold_acquire_many(pool, slots, batch, 0) != 0)
            errx(1, "acquire: %s", poold_last_error());
        for (size_t i = 0; i < batch; i++)
            handoff_stamp(&slots[i], number++);
        for (size_t done = 0, sent; done < batch; done += sent) {
            if (!went_through(
                    poold_send_many(outbox, slots + done, batch - done, timeout_ms, &sent), "send"))
                handoff_relax();
        }
    }
}

/* The leader sends nothing after a stamp with a flag until it has an answer, so only the last of a
 * batch can have one. */
static void follow_batches(const struct handoff_job *job, poold_slot *slots)
{
    uint64_t number = job->first;
    uint64_t stamp = 0;
    do {
        size_t count;
        while (
            !went_through(poold_recv_many(inbox, slots, job->batch, timeout_ms, &count), "receive"))
            handoff_relax();
        for (size_t i = 0; i < count; i++)
            stamp = handoff_read(&slots[i], number++);
        if (poold_release_many(client, slots, count) != 0)
            errx(1, "release: %s", poold_last_error());
    } while (handoff_answer(stamp));
}

static void hand_off_batch(const struct handoff_job *job)
{
    static poold_slot slots[LIMIT_RELEASE_BATCH];
    if (job->kind == HANDOFF_FOLLOW)
        follow_batches(job, slots);
    else
        stream_batches(job, slots);
}

static void link_workers(const struct params *params, int worker)
{
    static const char *const names[] = {"there", "back"};
    poold_channel_options options = {.size = sizeof(options),
                                     .mode = POOLD_QUEUE,
                                     .when_full = POOLD_FULL_WAIT,
                                     .depth = params->depth,
                                     .spin_us = params->sleep ? -1 : (int)params->spin_us};
#ifndef OTHER_BUILD
    if (params->calls)
        options.mode = POOLD_SERVICE;
#endif
    daemon_check(poold_channel_open_with(client, names[worker], POOLD_SEND, &options, &outbox),
                 "opening a channel to send");
    daemon_check(poold_channel_open_with(client, names[1 - worker], POOLD_RECV, &options, &inbox),
                 "opening a channel to receive");
    timeout_ms = options.spin_us ? -1 : 0;
    messages = (struct message_link){
        client, pool, outbox, inbox, timeout_ms, (size_t)params->header, params->calls};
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
    idle_clients_start(params);
    if (params->full > 0)
        fill_pool(params);
    if (params->top)
        top_start(params);
    return NULL;
}

static void attach(const struct params *params)
{
    daemon_open(&client, &pool);
    if (params->neighbours)
        other_pools_visit(client);
    is_exported = params->exported;
    is_crowd = strcmp(params->shape, "crowd") == 0;
    is_away = params->away;
    if (is_away)
        daemon_take_down();
}

static void detach(void)
{
    if (is_away)
        daemon_bring_back();
    poold_disconnect(client);
}

static void tear_down(void)
{
    top_stop();
    daemon_stop();
    poold_disconnect(bystander);
}

int main(int argc, char **argv)
{
    static const struct peer peer = {.set_up = set_up,
                                     .attach = attach,
                                     .run = run,
                                     .run_batch = run_batch,
                                     .link = link_workers,
                                     .hand_off = hand_off,
                                     .hand_off_batch = hand_off_batch,
                                     .detach = detach,
                                     .count_barriers = daemon_count_barriers,
                                     .tear_down = tear_down};
    return peer_main(&peer, argc, argv);
}
