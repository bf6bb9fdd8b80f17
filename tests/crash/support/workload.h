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

#define CREW_SIZE 4
#define CREW_SLOTS 96 /* in each of the pools "direct" and "brokered" */
#define CREW_BYTES 512

/* In memory that all share. */
struct crew {
    struct daemon *daemon;
    bool is_mortal; /* otherwise no parcel may be missing either */
    struct child *members[CREW_SIZE];
    _Atomic bool is_ending;
    _Atomic uint64_t stamps;
    _Atomic uint64_t calls[CREW_SIZE];
    uint64_t sent[CREW_SIZE][CREW_SIZE], received[CREW_SIZE][CREW_SIZE]; /* by sender, receiver */
};

/* Starts a supervised daemon and the members. It lasts until the test ends. */
struct crew *crew_start(bool is_mortal);
/* Kills one, and starts another in its place. */
void crew_replace(struct crew *crew, size_t member);
/* Returns once each has made another call. */
void crew_await_progress(struct crew *crew);
/* They give back what they hold and leave; then what is still queued is received. */
void crew_finish(struct crew *crew);

void crew_fill(struct crew *crew, const poold_slot *slot);
void crew_verify(const poold_slot *slot);
