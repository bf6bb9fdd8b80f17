#include "proto/ledger/take_over.h"

#include "proto/ledger/reference.h"
#include "proto/ledger/release.h"

/* A client that died in mid-release may have left the count too high. Then the references are
 * looked for, which is sound while `readers` stands still, as it is for the daemon. */
static bool has_other_readers(const struct ledger *ledger, uint32_t own, uint32_t index,
                              uint64_t readers)
{
    if (readers_count(readers) <= 1)
        return false;
    if (!(ledger_word(ledger, index) & FLAG_MISCOUNTED))
        return true;
    uint64_t parent = atomic_load(&ledger->cold_records[own].parent);
    uint32_t end = ledger_references_end(ledger);
    for (uint32_t other = ledger->first_reference; other < end; other++)
        if (other != own && atomic_load(&ledger->cold_records[other].parent) == parent)
            return true;
    return false;
}

int take_over_begin(const struct ledger_context *context, uint64_t reference, uint32_t *index)
{
    const struct ledger *ledger = context->ledger;
    uint64_t word = 0;
    int error = slot_verify_giving(context, reference, &word);
    if (error)
        return error;
    *index = ledger_bytes_index(ledger, handle_index(ledger, reference));
    if (*index == NO_SLOT)
        return E_REVOKED;
    _Atomic uint64_t *readers = &ledger->cold_records[*index].readers;
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint64_t seen = atomic_load(readers);
        bool is_busy = has_other_readers(ledger, handle_index(ledger, reference), *index, seen);
        /* If the reference is still held after those reads, it is the one that was counted. */
        if ((error = slot_verify_giving(context, reference, &word)))
            return error;
        if (is_busy)
            break;
        if (atomic_compare_exchange_strong(readers, &seen, seen - readers_count(seen)))
            return 0;
    }
    return E_BUSY;
}

int take_over_finish(const struct ledger_context *context, uint32_t index,
                     struct slot_message *message)
{
    const struct ledger *ledger = context->ledger;
    struct record *record = &ledger->records[index];
    uint64_t parent =
        atomic_load(&ledger->cold_records[handle_index(ledger, message->handle)].parent);
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint64_t word = ledger_word(ledger, index);
        if (word_state(word) != SLOT_SHARED || handle_make(ledger, index, word) != parent)
            break;
        store_relaxed(&record->message, message->length);
        store_relaxed(&record->tag, message->tag);
        if (slot_arrive(context, index, word, message))
            return 0;
    }
    return E_REVOKED;
}
