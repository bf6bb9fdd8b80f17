/* This fixture is a ledger in the test's own memory, with no daemon. Its clients are threads.
 *
 * The threads touch slots with plain reads and writes, which only the ledger's transitions order.
 * So TSan reports a race if a transition orders too little. */
#pragma once

#include "proto/ledger/acquire.h"
#include "tests/support/testing.h"

#define FIXTURE_WORKERS 5
#define FIXTURE_SLOT_SIZE 64

struct ledger_fixture;

struct worker {
    struct hints hints;
    struct ledger_context context;
    struct ledger_fixture *fixture;
    unsigned number; /* from 0 */
    uint64_t uses;
    void (*job)(struct worker *worker);
};

struct ledger_fixture {
    struct worker workers[FIXTURE_WORKERS];
    struct ledger ledger;
    uint64_t *uses; /* by slot */
    _Atomic unsigned findings;
    _Atomic unsigned finished; /* how many workers of this run have returned */
    void *shared;              /* for the test's own use */
};

/* Makes a ledger in which every slot is free. It lasts until the test ends. */
struct ledger_fixture *fixture_new(uint32_t slots, uint32_t features);
/* Returns zeroed memory that starts a cache line, and lasts until the test ends. */
void *fixture_memory(size_t size);
/* Runs `job` in the first `count` workers at once, and waits for them. */
void fixture_run(struct ledger_fixture *fixture, unsigned count,
                 void (*job)(struct worker *worker));
/* Checks that no use of a slot was lost, no reference is left, and every slot can be taken. */
void fixture_drain(struct ledger_fixture *fixture);
uint64_t fixture_generations(const struct ledger_fixture *fixture);

/* Retries until it has a slot, and returns the handle. */
uint64_t worker_acquire(struct worker *worker);
/* Fills a slot that the worker holds with `value`, and counts that as a use. */
void worker_write(struct worker *worker, uint64_t handle, uint64_t value);
/* Returns the value that a slot was filled with. The handle may be a reference to the slot. */
uint64_t worker_read(const struct worker *worker, uint64_t handle);
void worker_release(struct worker *worker, uint64_t handle);

/* Workers check with this, since cmocka's checks do not work in threads. A failure ends the
 * program, because other workers may be waiting for the one that failed. */
#define expect(condition) ((condition) ? (void)0 : worker_fail(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void worker_fail(const char *file, int line, const char *what);
