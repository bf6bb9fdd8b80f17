#include "proto/ledger/reference.h"

#include "proto/ledger/classify.h"

#define COUNT_MASK ((UINT64_C(1) << 17) - 1)
#define CHANGE (UINT64_C(1) << 17)
#define TAG_SHIFT 44

uint64_t readers_none(uint64_t word)
{
    return word_generation(word) << TAG_SHIFT;
}

int64_t readers_add(const struct ledger *ledger, uint32_t index, uint64_t word, int64_t change)
{
    _Atomic uint64_t *readers = &ledger->cold_records[index].readers;
    uint64_t seen = atomic_load(readers);
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        if ((seen ^ readers_none(word)) >> TAG_SHIFT || !(seen & COUNT_MASK) ||
            word_generation(ledger_word(ledger, index)) != word_generation(word))
            break;
        uint64_t rest = (seen + CHANGE + (uint64_t)change) & ((UINT64_C(1) << TAG_SHIFT) - 1);
        if (atomic_compare_exchange_strong(readers, &seen, readers_none(word) | rest))
            return (int64_t)(rest & COUNT_MASK);
    }
    return -1;
}

uint32_t readers_count(uint64_t readers)
{
    return readers & COUNT_MASK;
}

uint32_t record_readers(const struct ledger *ledger, uint32_t index)
{
    uint32_t slot = ledger_bytes_index(ledger, index);
    if (slot == index || slot == NO_SLOT)
        return 1;
    uint32_t count = readers_count(atomic_load(&ledger->cold_records[slot].readers));
    return count ? count : 1;
}

uint32_t ledger_bytes_index(const struct ledger *ledger, uint32_t index)
{
    if (!ledger_is_reference(ledger, index))
        return index;
    uint64_t parent = atomic_load(&ledger->cold_records[index].parent);
    index = handle_index(ledger, parent);
    return parent && index < atomic_load(&ledger->bound) ? index : NO_SLOT;
}

bool slot_was_shared(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    if (ledger_is_reference(ledger, index) || word_is_held(word))
        return false;
    /* Check the record first: the cold record of a slot never handed off may have no memory. */
    actor_id released =
        evidence_actor(load_relaxed(&ledger->records[index].released), word_generation(word));
    if (!actor_is_handed(released) && released != ACTOR_FORGOTTEN)
        return word_state(word) == SLOT_SHARED;
    return !((atomic_load(&ledger->cold_records[index].readers) ^ readers_none(word)) >> TAG_SHIFT);
}

actor_id slot_last_reader(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    uint64_t evidence = load_relaxed(&ledger->cold_records[index].last_reader);
    return evidence_is_about(evidence, word_generation(word)) ? (actor_id)evidence : ACTOR_NONE;
}

/* Says how a reference is tied to a client. ledger_handle_at() prefers the later values. */
enum tie {
    TIE_NONE,
    TIE_HANDED_ON,
    TIE_ENDED,
    TIE_HELD,
};

static enum tie tie_of(const struct ledger *ledger, uint32_t index, uint64_t word, uint64_t parent,
                       uint16_t owner)
{
    if (word_is_held(word) &&
        (word_owner(word) != owner || atomic_load(&ledger->cold_records[index].parent) != parent))
        return TIE_NONE;
    if (word_is_held(word))
        return TIE_HELD;
    actor_id released =
        evidence_actor(load_relaxed(&ledger->records[index].released), word_generation(word));
    if (actor_owner(slot_holder(ledger, index, word)) != owner || !actor_owner(released) ||
        load_relaxed(&ledger->cold_records[index].last_parent_handle) != parent)
        return TIE_NONE;
    return actor_is_handed(released) ? TIE_HANDED_ON : TIE_ENDED;
}

uint64_t ledger_handle_at(const struct ledger *ledger, uint32_t index, uint16_t owner)
{
    uint64_t word = ledger_word(ledger, index);
    uint64_t parent = handle_make(ledger, index, word), handle = parent;
    uint32_t end = slot_was_shared(ledger, index, word) ? ledger_references_end(ledger) : 0;
    enum tie best = TIE_NONE;
    for (uint32_t other = ledger->first_reference; other < end && best != TIE_HELD; other++) {
        uint64_t its = ledger_word(ledger, other);
        enum tie tie = tie_of(ledger, other, its, parent, owner);
        if (tie > best) {
            best = tie;
            handle = handle_make(ledger, other, its);
        }
    }
    return handle;
}
