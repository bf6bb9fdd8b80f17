/* Measures the least that a hand-off to a sleeping receiver could cost: a store and a FUTEX_WAKE on
 * one side, and a FUTEX_WAIT on the other. There is no pool. The stamp travels in the futex's own
 * cache line, and there is one for each direction. */
#include <errno.h>
#include <linux/futex.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/bench/harness/process.h"
#include "tests/bench/peers/handoff_loops.h"

struct mailbox {
    alignas(128) uint64_t stamp;
    atomic_uint sent;
};

static struct mailbox *mailboxes, *outbox, *inbox;
static unsigned sent, received;

LOOP_INLINE void peer_acquire(poold_slot *slot, size_t index)
{
    (void)index;
    slot->data = &outbox->stamp;
}

LOOP_INLINE void peer_release(poold_slot *slot, size_t index)
{
    (void)slot;
    (void)index;
}

LOOP_INLINE bool peer_send(poold_slot *slot)
{
    (void)slot;
    /* Publishes the stamp to the load in peer_receive(). */
    atomic_store_explicit(&outbox->sent, ++sent, memory_order_release);
    if (syscall(SYS_futex, &outbox->sent, FUTEX_WAKE, 1, NULL, NULL, 0) < 0)
        err(1, "cannot wake a futex");
    return true;
}

LOOP_INLINE bool peer_receive(poold_slot *slot)
{
    while (atomic_load_explicit(&inbox->sent, memory_order_acquire) == received) {
        if (syscall(SYS_futex, &inbox->sent, FUTEX_WAIT, received, NULL, NULL, 0) < 0 &&
            errno != EAGAIN && errno != EINTR)
            err(1, "cannot wait on a futex");
    }
    received++;
    slot->data = &inbox->stamp;
    return true;
}

LOOP_INLINE void peer_release_received(poold_slot *slot)
{
    peer_release(slot, 0);
}

static void hand_off(const struct handoff_job *job)
{
    handoff_run(job);
}

static const char *set_up(const struct params *params)
{
    if (strcmp(params->shape, "ping-pong") != 0 || !params->sleep)
        errx(2, "the futex takes only shape=ping-pong with sleep=1");
    mailboxes = process_share(2 * sizeof(*mailboxes));
    return NULL;
}

static void link_workers(const struct params *params, int worker)
{
    (void)params;
    outbox = &mailboxes[worker];
    inbox = &mailboxes[1 - worker];
}

int main(int argc, char **argv)
{
    static const struct peer peer = {.set_up = set_up, .link = link_workers, .hand_off = hand_off};
    return peer_main(&peer, argc, argv);
}
