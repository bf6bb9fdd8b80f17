#include "proto/ledger/attributes.h"

#include "proto/ledger/classify.h"
#include "proto/wire/errors.h"

uint32_t slot_note(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    if (!(word & FLAG_NOTED) || !(word_is_held(word) || word_is_in_transit(word)))
        return 0;
    uint32_t note = load_relaxed(&ledger->annexes[index].note);
    return (note & NOTE_TEMPLATE) <= LIMIT_TEMPLATES ? note : 0;
}

bool slot_needs_daemon(const struct party *party, uint32_t index, uint64_t word)
{
    return word & FLAG_NOTED && !party->hooks->disband &&
           slot_note(party->ledger, index, word) & NOTE_PARENT;
}

static void count_note(const struct ledger *ledger, uint32_t note, int32_t change)
{
    if (note & NOTE_TEMPLATE)
        gauge_add(&ledger->tallies[note & NOTE_TEMPLATE].usage, change);
}

int slot_flag(const struct party *party, uint64_t handle, unsigned flags)
{
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint64_t word = 0;
        int error = slot_verify(party, handle, &word);
        if (error ||
            ledger_swap(party->ledger, handle_index(party->ledger, handle), word, word | flags))
            return error;
    }
    return E_BUSY;
}

int slot_set_note(const struct party *party, uint64_t handle, uint32_t note)
{
    const struct ledger *ledger = party->ledger;
    uint32_t index = handle_index(ledger, handle);
    uint64_t word = 0;
    int error = slot_verify(party, handle, &word);
    if (error)
        return error;

    uint32_t old = slot_note(ledger, index, word);
    store_relaxed(&ledger->annexes[index].note, note | (old & NOTE_PARENT));
    error = slot_flag(party, handle, FLAG_NOTED);
    if (!error) {
        count_note(ledger, old, -1);
        count_note(ledger, note, 1);
    }
    return error;
}

uint32_t slot_drop_note(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    uint32_t note = slot_note(ledger, index, word);
    count_note(ledger, note, -1);
    return note;
}
