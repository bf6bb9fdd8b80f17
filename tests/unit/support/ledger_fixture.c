#include "tests/unit/support/ledger_fixture.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/ledger/markers.h"
#include "proto/ledger/reference.h"
#include "proto/ledger/release.h"

#define STRIDE (FIXTURE_SLOT_SIZE + GUARD_BYTES)
#define SLOT_WORDS (FIXTURE_SLOT_SIZE / sizeof(uint64_t))
#define LINE_PAIR 128
#define SALT UINT64_C(0x5eed5eed5eed5007)

static void count_finding(const struct ledger_context *context, const struct finding *finding)
{
    (void)finding;
    struct ledger_fixture *fixture =
        (void *)((char *)context->ledger - offsetof(struct ledger_fixture, ledger));
    atomic_fetch_add_explicit(&fixture->findings, 1, memory_order_relaxed);
}

static bool notify_nobody(const struct ledger_context *context)
{
    (void)context;
    return true;
}

static const struct ledger_hooks hooks = {.report = count_finding, .notify_daemon = notify_nobody};

void *fixture_memory(size_t size)
{
    void *memory = NULL;
    require(posix_memalign(&memory, LINE_PAIR, size) == 0);
    return testing_defer(free, memset(memory, 0, size));
}

struct ledger_fixture *fixture_new(uint32_t slots, uint32_t features)
{
    struct ledger_fixture *fixture = fixture_memory(sizeof *fixture);
    struct geometry geometry = {SALT, STRIDE, FIXTURE_SLOT_SIZE, slots};
    ledger_attach(&fixture->ledger, &geometry, fixture_memory(ledger_size(slots)),
                  fixture_memory((size_t)slots * STRIDE));
    fixture->ledger.header->features = features;
    fixture->uses = fixture_memory(slots * sizeof *fixture->uses);
    for (uint32_t index = 0; index < slots; index++)
        slot_activate(&fixture->ledger, index, marker_token(OWNER_DAEMON, 0));
    for (unsigned number = 0; number < FIXTURE_WORKERS; number++) {
        struct worker *worker = &fixture->workers[number];
        uint16_t owner = (uint16_t)(number + 1);
        worker->context = (struct ledger_context){&fixture->ledger,       &hooks, &worker->hints,
                                                  marker_token(owner, 1), owner,  .site = 1};
        worker->fixture = fixture;
        worker->number = number;
    }
    return fixture;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    worker->job(worker);
    worker->fixture->finished++;
    return NULL;
}

void fixture_run(struct ledger_fixture *fixture, unsigned count, void (*job)(struct worker *worker))
{
    pthread_t threads[FIXTURE_WORKERS];
    fixture->finished = 0;
    for (unsigned i = 0; i < count; i++) {
        fixture->workers[i].job = job;
        expect(pthread_create(&threads[i], NULL, work, &fixture->workers[i]) == 0);
    }
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

void fixture_drain(struct ledger_fixture *fixture)
{
    const struct ledger *ledger = &fixture->ledger;
    uint64_t by_workers = 0, of_slots = 0;
    for (unsigned i = 0; i < FIXTURE_WORKERS; i++)
        by_workers += fixture->workers[i].uses;
    for (uint32_t index = 0; index < ledger->geometry.reserve; index++) {
        of_slots += fixture->uses[index];
        assert_int_equal(word_state(ledger_word(ledger, index)), SLOT_FREE);
        assert_true(index >= ledger_frontier(ledger) || markers_reach(ledger, index));
    }
    assert_int_equal(of_slots, by_workers);
    for (uint32_t index = ledger->first_reference; index < ledger_references_end(ledger); index++)
        assert_in_range(word_state(ledger_word(ledger, index)), SLOT_ABSENT, SLOT_FREE);
    assert_int_equal((uint32_t)ledger->header->usage.level, 0);

    uint32_t taken = 0;
    fixture->workers[0].hints.top = 0;
    while (slot_take(&fixture->workers[0].context))
        taken++;
    assert_int_equal(taken, ledger->geometry.reserve);
}

uint64_t fixture_generations(const struct ledger_fixture *fixture)
{
    uint64_t sum = 0;
    for (uint32_t index = 0; index < fixture->ledger.geometry.reserve; index++)
        sum += word_generation(ledger_word(&fixture->ledger, index));
    return sum;
}

uint64_t worker_acquire(struct worker *worker)
{
    uint64_t handle = 0;
    while (!(handle = slot_take(&worker->context)))
        sched_yield();
    slot_prepare(&worker->context, handle, &(struct preparation){0});
    return handle;
}

static uint64_t *words_of(const struct ledger *ledger, uint64_t handle)
{
    uint32_t index = ledger_bytes_index(ledger, handle_index(ledger, handle));
    expect(index < ledger->geometry.reserve);
    return (void *)ledger_slot_data(ledger, index);
}

void worker_write(struct worker *worker, uint64_t handle, uint64_t value)
{
    uint64_t *words = words_of(&worker->fixture->ledger, handle);
    for (size_t i = 0; i < SLOT_WORDS; i++)
        words[i] = value;
    worker->fixture->uses[handle_index(&worker->fixture->ledger, handle)]++;
    worker->uses++;
}

uint64_t worker_read(const struct worker *worker, uint64_t handle)
{
    const uint64_t *words = words_of(&worker->fixture->ledger, handle);
    for (size_t i = 1; i < SLOT_WORDS; i++)
        expect(words[i] == words[0]);
    return words[0];
}

void worker_release(struct worker *worker, uint64_t handle)
{
    expect(slot_release(&worker->context, handle, NO_DELAY) == 0);
}

void worker_fail(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: a worker expected: %s\n", file, line, what);
    abort();
}
