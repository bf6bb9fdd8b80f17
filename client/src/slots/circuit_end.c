#include "client/src/slots/circuit_end.h"

#include <sched.h>

#include "client/src/model/context.h"
#include "proto/ledger/markers.h"

/* With fewer idle slots than this, a sender would read the receiver's word too often. */
#define WANTED_IDLE 64

void circuit_refresh(struct circuit_end *end)
{
    struct circuit_counts *counts = &end->counts, theirs = {0};
    /* Acquire: pairs with circuit_commit(), after which the receiver no longer reads the slots. */
    circuit_read_receiver_word(
        atomic_load_explicit(&end->shared->receiver_word, memory_order_acquire), &theirs);
    uint32_t slots = counts->sent - counts->retaken; /* any client can write that word */
    if (theirs.received - counts->retaken <= slots && theirs.freed - counts->retaken <= slots) {
        counts->received = theirs.received;
        counts->freed = theirs.freed;
    }
}

bool circuit_give_up(poold_pool *pool, struct circuit_end *end)
{
    struct thread_cache *own = pool_own_cache(pool);
    struct ledger_context context = pool_context(pool, 0);
    bool sends = end == &own->sending;
    /* Without a barrier of its own, it can only wait for the daemon's. */
    while (!circuit_evict(&context, end->number - 1u))
        sched_yield();
    uint64_t word = sends ? circuit_sender_word(&end->counts) : circuit_receiver_word(&end->counts);
    bool has_counted = atomic_load(&end->shared->verdicts[!sends]) == word;
    if (!sends) {
        circuit_leave(&pool->ledger, end->number - 1u);
        own->inlined.receives = false;
    }
    end->name = 0;
    return has_counted;
}

/* Says whether the ledger has a used slot free, with which a busy circuit had better grow. */
static bool should_grow(poold_pool *pool, struct circuit_end *end)
{
    const struct circuit_counts *counts = &end->counts;
    if (!end->may_grow || counts->freed - counts->retaken >= WANTED_IDLE ||
        counts->received == counts->sent || counts->sent - counts->resent > CIRCUIT_MOST_SLOTS / 2)
        return false;
    struct ledger_context context = pool_context(pool, 0);
    return end->may_grow = markers_find(&pool->ledger, 0, context.token) != NO_SLOT;
}

bool circuit_acquire(poold_pool *pool, poold_slot *out, size_t count, uint16_t site)
{
    struct circuit_end *end = &pool_own_cache(pool)->sending;
    struct circuit_counts *counts = &end->counts;
    if (counts->freed - counts->retaken < count) {
        circuit_refresh(end);
        if (counts->freed - counts->retaken < count || (count == 1 && should_grow(pool, end)))
            return false;
    }
    uint32_t number = counts->retaken;
    for (size_t i = 0; i < count; i++)
        if (!circuit_retake(pool, end, number++, site, &out[i]))
            return false;
    counts->retaken = number;
    return circuit_commit_sender(end) == STEP_MADE || circuit_give_up(pool, end);
}

size_t circuit_release(poold_pool *pool, const poold_slot *slots, size_t count, uint16_t site)
{
    struct circuit_end *end = &pool_own_cache(pool)->receiving;
    uint32_t first = end->counts.freed, done = 0;
    while (done < count && circuit_free(pool, end, first + done, slots[done].handle, site))
        done++;
    if (!done) {
        if (!gate_is_open(&end->shared->gate))
            circuit_give_up(pool, end);
        return 0;
    }
    end->counts.freed = first + done;
    return circuit_commit_receiver(end) == STEP_MADE || circuit_give_up(pool, end) ? done : 0;
}
