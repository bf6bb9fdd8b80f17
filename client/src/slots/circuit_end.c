#include "client/src/slots/circuit_end.h"

#include <sched.h>

#include "client/src/model/context.h"
#include "proto/ledger/markers.h"

/* With fewer idle slots than this, a sender would read the receiver's word too often. */
#define WANTED_IDLE 64

#define SAME_FIELD(field) \
    (offsetof(struct circuit_way, field) == offsetof(struct poold_way_, field))
static_assert(POOLD_ENTRIES_ == CIRCUIT_ENTRIES &&
                  UINT64_C(1) << POOLD_RETAKEN_SHIFT_ == RETAKEN_ONE &&
                  UINT64_C(1) << POOLD_FREED_SHIFT_ == FREED_ONE && SAME_FIELD(sender_word) &&
                  SAME_FIELD(receiver_word) && SAME_FIELD(entries) && SAME_FIELD(retaken) &&
                  SAME_FIELD(released) && offsetof(struct circuit, gate) == 0,
              "what programs have inlined");

void end_begin(struct pool_thread *own, struct poold_end_ *end, struct circuit *circuit,
               unsigned way)
{
    *end = (struct poold_end_){(void *)&circuit->ways[way], .gate = (void *)&circuit->gate};
    if (end != &own->inlined.circuit.sending)
        return;
    own->inlined.circuit.freed = 0;
    own->received = own->send_limit = 0;
    own->may_grow = true;
}

void circuit_refresh(struct pool_thread *own)
{
    struct poold_circuit_ *circuit = &own->inlined.circuit;
    uint64_t ours = circuit->sending.word;
    /* Acquire: pairs with poold_commit_end_(), after which the receiver no longer reads the slots.
     */
    uint64_t theirs =
        atomic_load_explicit(&end_way(&circuit->sending)->receiver_word, memory_order_acquire);
    uint32_t more = receiver_received(theirs) - own->received;
    if (more > sender_sent(ours) - own->received) /* any client can write that word */
        return;
    own->received += more;
    if (own->received <= CIRCUIT_MOST_SENT) /* else it is left to run out of room, and to end it */
        own->send_limit += more;
    if (!circuit->is_two_way && (uint16_t)(receiver_freed(theirs) - circuit->freed) <=
                                    (uint16_t)(own->received - circuit->freed))
        circuit->freed = (uint16_t)receiver_freed(theirs);
}

bool circuit_give_up(poold_pool *pool, struct poold_end_ *end)
{
    struct pool_thread *own = pool_own(pool);
    struct poold_circuit_ *ends = &own->inlined.circuit;
    struct ledger_context context = pool_context(pool, 0);
    struct circuit *circuit = end_circuit(end);
    const struct circuit_way *way = end_way(end);
    bool sends = end == &ends->sending;
    /* Without a barrier of its own, it can only wait for the daemon's. */
    while (!circuit_evict(&context, (uint32_t)(circuit - pool->ledger.circuits)))
        sched_yield();
    bool has_counted =
        atomic_load(sends ? &way->sender_verdict : &way->receiver_verdict) == end->word;
    circuit_leave(circuit, way == &circuit->ways[sends ? WAY_OUT : WAY_BACK]);
    if (ends->is_two_way)
        ends->sending = ends->receiving = (struct poold_end_){0};
    ends->is_two_way = false;
    *end = (struct poold_end_){0};
    return has_counted;
}

bool circuit_end_is_free(poold_pool *pool, struct poold_end_ *end)
{
    if (end->way && !gate_is_open(&end_circuit(end)->gate))
        circuit_give_up(pool, end);
    return !end->way;
}

static size_t count_idle(const struct poold_circuit_ *circuit)
{
    return (uint16_t)(circuit->freed - sender_retaken(circuit->sending.word));
}

/* Says whether the ledger has a used slot free, with which a busy stream had better grow. */
static bool should_grow(poold_pool *pool, struct pool_thread *own)
{
    uint64_t word = own->inlined.circuit.sending.word;
    if (!own->may_grow || count_idle(&own->inlined.circuit) >= WANTED_IDLE ||
        own->received == sender_sent(word) || sender_admitted(word) > CIRCUIT_MOST_SLOTS / 2)
        return false;
    struct ledger_context context = pool_context(pool, 0);
    return own->may_grow = markers_find(&pool->ledger, 0, context.token) != NO_SLOT;
}

/* Looks for more idle slots. Returns true if the circuit is to supply `count`. */
static bool find_idle(poold_pool *pool, struct pool_thread *own, size_t count)
{
    struct poold_circuit_ *circuit = &own->inlined.circuit;
    if (circuit->is_two_way)
        circuit->freed = (uint16_t)receiver_freed(circuit->receiving.word);
    else
        circuit_refresh(own);
    if (count_idle(circuit) >= count)
        return count > 1 || circuit->is_two_way || !should_grow(pool, own);
    circuit_end_is_free(pool, &circuit->sending);
    return false;
}

bool circuit_acquire(poold_pool *pool, poold_slot *restrict out, size_t count, uint16_t site)
{
    struct pool_thread *own = pool_own(pool);
    struct poold_circuit_ *circuit = &own->inlined.circuit;
    struct poold_end_ *end = &circuit->sending;
    if (!count || (count_idle(circuit) < count && !find_idle(pool, own, count)))
        return false;
    struct circuit_way *way = end_way(end);
    uint32_t first = sender_retaken(end->word), evidence = poold_gate_(end->gate) + site;
    for (size_t i = 0; i < count; i++)
        store_relaxed(&way->retaken[(first + i) % CIRCUIT_ENTRIES], evidence);
    if (poold_commit_end_(end, end->way->sender_word, end->word + count * RETAKEN_ONE) &&
        !circuit_give_up(pool, end))
        return false;
    for (size_t i = 0; i < count; i++) {
        poold_write_retaken_(&pool->fast, circuit, first + i, &out[i]);
        prefetch_to_write(out[i].data); /* the receiver has been reading it */
    }
    return true;
}

bool circuit_settle_acquire(poold_pool *pool, poold_slot *out)
{
    struct poold_circuit_ *circuit = &pool_own(pool)->inlined.circuit;
    uint16_t number = sender_retaken(circuit->sending.word) - 1;
    if (!circuit_give_up(pool, &circuit->sending))
        return false;
    poold_write_retaken_(&pool->fast, circuit, number, out);
    return true;
}

size_t circuit_release(poold_pool *pool, const poold_slot *slots, size_t count, uint16_t site)
{
    struct poold_end_ *end = &pool_own(pool)->inlined.circuit.receiving;
    struct circuit_way *way = end_way(end);
    uint32_t first = receiver_freed(end->word), held = receiver_received(end->word) - first;
    size_t done = 0;
    for (; done < count && done < held; done++) {
        uint32_t at = (first + done) % CIRCUIT_ENTRIES;
        if (load_relaxed(&way->entries[at].handle) != slots[done].handle)
            break;
        store_relaxed(&way->released[at], site);
    }
    if (!done)
        circuit_end_is_free(pool, end);
    else if (poold_commit_end_(end, end->way->receiver_word, end->word + done * FREED_ONE))
        return circuit_give_up(pool, end) ? done : 0;
    return done;
}
