/* A random workload: worker processes use a direct and a brokered pool, and check every byte.
 *
 * Each worker acquires, releases, offers, shares, sends to the others' queues, broadcasts,
 * receives, publishes and reads a latest value, takes over, calls and serves at random. Now and
 * then it has a burst, in which it gets a thread cache or a circuit, except under ASan. A slot's
 * bytes are computed from a stamp that no other slot has had, and are verified when the slot
 * arrives and before it is given up. So a slot that is issued twice is noticed. A worker aborts on
 * a changed byte, on an unexpected error, and on a message that comes twice or out of order. */
#pragma once

#include <stdatomic.h>

#include "tests/support/daemon.h"

#define WORKLOAD_WORKERS 4
#define WORKLOAD_SLOTS 96 /* in each of the pools "direct" and "brokered" */
#define WORKLOAD_BYTES 512

/* This lives in memory that the test and the workers share. */
struct workload {
    struct daemon *daemon;
    bool has_kills; /* of workers; if there are none, no message may be missing */
    struct child *workers[WORKLOAD_WORKERS];
    _Atomic bool is_ending;
    _Atomic uint64_t stamps;
    _Atomic uint64_t calls[WORKLOAD_WORKERS];
    _Atomic uint64_t hot_bursts[2]; /* that ended in a cache, and on a circuit */
    uint64_t sent[WORKLOAD_WORKERS][WORKLOAD_WORKERS],
        received[WORKLOAD_WORKERS][WORKLOAD_WORKERS]; /* by sender, receiver */
};

/* Starts a supervised daemon and the workers. The result lasts until the test ends. */
struct workload *workload_start(bool has_kills);
/* Kills a worker, and starts another in its place. */
void workload_replace(struct workload *workload, size_t worker);
/* Returns once each worker has made another call. */
void workload_await_progress(struct workload *workload);
/* Has the workers release their slots and exit, and then receives what is still queued. */
void workload_finish(struct workload *workload);

/* These write a new stamp's bytes into a slot, and require that a slot's bytes match its stamp. */
void workload_fill(struct workload *workload, const poold_slot *slot);
void workload_verify(const poold_slot *slot);
