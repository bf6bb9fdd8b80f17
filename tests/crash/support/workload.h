/* A crew of client processes that work a direct and a brokered pool, and check every byte.
 *
 * Each acquires, releases, offers, shares, sends to the others' queues, broadcasts and receives at
 * random. A slot's bytes follow from a stamp that no other slot has had, and are verified before it
 * is given up and when it arrives, so one that is issued twice shows. A member aborts on any
 * changed byte, on any error that it has not asked for, and on a parcel that comes twice or out of
 * order. */
#pragma once

#include <stdatomic.h>

#include "tests/support/daemon.h"

#define WORKLOAD_WORKERS 4
#define WORKLOAD_SLOTS 96 /* in each of the pools "direct" and "brokered" */
#define WORKLOAD_BYTES 512

/* In memory that all share. */
struct workload {
    struct daemon *daemon;
    bool has_kills; /* otherwise no parcel may be missing either */
    struct child *workers[WORKLOAD_WORKERS];
    _Atomic bool is_ending;
    _Atomic uint64_t stamps;
    _Atomic uint64_t calls[WORKLOAD_WORKERS];
    uint64_t sent[WORKLOAD_WORKERS][WORKLOAD_WORKERS],
        received[WORKLOAD_WORKERS][WORKLOAD_WORKERS]; /* by sender, receiver */
};

/* Starts a supervised daemon and the members. It lasts until the test ends. */
struct workload *workload_start(bool has_kills);
/* Kills one, and starts another in its place. */
void workload_replace(struct workload *workload, size_t worker);
/* Returns once each has made another call. */
void workload_await_progress(struct workload *workload);
/* They give back what they hold and leave; then what is still queued is received. */
void workload_finish(struct workload *workload);

void workload_fill(struct workload *workload, const poold_slot *slot);
void workload_verify(const poold_slot *slot);
