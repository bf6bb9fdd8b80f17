/* The two steps on a circuit that need no channel: the sender's acquire and the receiver's release.
 * poolclient_inline.h includes this; nothing here is for programs to use. proto/ledger/circuit.h in
 * poold's source has the protocol, and the layout of the words. */
#ifndef POOLCLIENT_INLINE_CIRCUIT_H
#define POOLCLIENT_INLINE_CIRCUIT_H

#include "poolclient_inline_cache.h"

#ifndef POOLD_IN_LIBRARY
#pragma GCC system_header /* keeps it clear of the program's warning flags */
#endif

/* client/src/slots/circuit_end.c asserts that these are the ledger's. */
enum {
    POOLD_ENTRIES_ = 512,
    POOLD_RETAKEN_SHIFT_ = 48,
    POOLD_FREED_SHIFT_ = 32
};

/* This is in shared memory. */
struct poold_way_ {
    uint64_t sender_word[16], receiver_word[16]; /* the first of each; the rest keep them apart */
    struct {
        uint64_t handle, length_and_stamp;
    } entries[POOLD_ENTRIES_];
    uint32_t retaken[POOLD_ENTRIES_], released[POOLD_ENTRIES_];
};

/* This is all 0 while it is not in use. */
struct poold_end_ {
    struct poold_way_ *way;
    const uint64_t *gate;
    uint64_t word; /* as it was last stored */
    uint64_t name; /* as its channel has it; 0 until it has a channel */
};

/* The handle is the one under which the slot's receiver has had it. */
struct poold_returning_ {
    poold_handle handle;
    void *data;
};

struct poold_circuit_ {
    struct poold_end_ sending, receiving;
    uint16_t is_two_way;
    /* The sender may acquire these, in order, up to the count that it knows to have been freed. */
    uint16_t freed;
    struct poold_returning_ returning[POOLD_ENTRIES_];
};

/* Release: publishes the entry, the evidence and the slot's bytes to whoever reads the word. */
POOLD_INLINE_ int poold_commit_end_(struct poold_end_ *end, uint64_t *to, uint64_t word)
{
    const uint64_t *gate = end->gate;
    end->word = word;
    POOLD_STORE_(to, word, RELEASE);
    return POOLD_RARELY_(!poold_gate_(gate)) ? POOLD_CIRCUIT_IN_DOUBT_ : POOLD_MADE_;
}

POOLD_INLINE_ void poold_write_retaken_(const struct poold_fast_ *pool,
                                        const struct poold_circuit_ *circuit, uint64_t number,
                                        poold_slot *out)
{
    const struct poold_returning_ *slot = &circuit->returning[number % POOLD_ENTRIES_];
    void *data = slot->data;
    size_t size = pool->slot_size;
    __asm__("" : "+r"(data), "+r"(size)); /* a vector store would delay a send's load */
    out->handle = slot->handle + pool->generation_unit;
    out->data = data;
    out->size = size;
    out->tag = 0;
}

/* These two need an end that is in use. */

POOLD_INLINE_ int poold_acquire_circuit_(const struct poold_fast_ *pool,
                                         struct poold_circuit_ *circuit, poold_slot *out,
                                         uint64_t site)
{
    struct poold_end_ *end = &circuit->sending;
    struct poold_way_ *way = end->way;
    uint64_t word = end->word, number = word >> POOLD_RETAKEN_SHIFT_;
    if (POOLD_RARELY_(number == circuit->freed)) {
        if (circuit->is_two_way)
            circuit->freed = (uint16_t)(circuit->receiving.word >> POOLD_FREED_SHIFT_);
        if (number == circuit->freed)
            return POOLD_NOT_MADE_;
    }
    POOLD_STORE_(&way->retaken[number % POOLD_ENTRIES_], poold_gate_(end->gate) + (uint32_t)site,
                 RELAXED);
    if (poold_commit_end_(end, way->sender_word, word + ((uint64_t)1 << POOLD_RETAKEN_SHIFT_)))
        return POOLD_CIRCUIT_IN_DOUBT_;
    poold_write_retaken_(pool, circuit, number, out);
    return POOLD_MADE_;
}

POOLD_INLINE_ int poold_release_circuit_(struct poold_end_ *end, poold_handle handle, uint64_t site)
{
    struct poold_way_ *way = end->way;
    uint64_t word = end->word, number = word >> POOLD_FREED_SHIFT_, at = number % POOLD_ENTRIES_;
    if (POOLD_RARELY_((uint32_t)number == (uint32_t)word) ||
        POOLD_RARELY_(POOLD_LOAD_(&way->entries[at].handle, RELAXED) != handle))
        return POOLD_NOT_MADE_;
    POOLD_STORE_(&way->released[at], (uint32_t)site, RELAXED);
    return poold_commit_end_(end, way->receiver_word, word + ((uint64_t)1 << POOLD_FREED_SHIFT_));
}

#endif
