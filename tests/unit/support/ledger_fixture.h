/* A ledger in this process's own memory, with no daemon, and threads that are its clients.
 *
 * The threads touch slots with plain reads and writes, which only the ledger's transitions order.
 * So under TSan, a transition that orders too little is a race. */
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
    _Atomic unsigned finished; /* workers of this run */
    void *shared;              /* the test's own */
};

/* Every slot is free. It lasts until the test ends. */
struct ledger_fixture *fixture_new(uint32_t slots, uint32_t features);
/* Zeroes that start a cache line, and last as long. */
void *fixture_memory(size_t size);
/* Runs `job` in the first `count` workers at once, and waits for them. */
void fixture_run(struct ledger_fixture *fixture, unsigned count,
                 void (*job)(struct worker *worker));
/* Checks that no use of a slot was lost, no reference is left, and every slot can be taken. */
void fixture_drain(struct ledger_fixture *fixture);
uint64_t fixture_generations(const struct ledger_fixture *fixture);

/* Tries until it has a slot. */
uint64_t worker_acquire(struct worker *worker);
/* Fills a slot that the worker holds with `value`, and counts that as a use. */
void worker_write(struct worker *worker, uint64_t handle, uint64_t value);
/* What a slot was filled with, or the parent of a reference. */
uint64_t worker_read(const struct worker *worker, uint64_t handle);
void worker_release(struct worker *worker, uint64_t handle);

/* For workers, where cmocka's checks cannot be used. It ends the program, since others may wait. */
#define expect(condition) ((condition) ? (void)0 : worker_fail(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void worker_fail(const char *file, int line, const char *what);
