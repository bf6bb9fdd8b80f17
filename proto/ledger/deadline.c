#include "proto/ledger/deadline.h"

#include "proto/base/clock.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/classify.h"

#define TIME_BITS 44
#define TIME_MASK ((UINT64_C(1) << TIME_BITS) - 1)
#define EXPIRED 0

static uint64_t stamp(uint64_t word, int64_t time)
{
    return word_generation(word) << TIME_BITS | ((uint64_t)time & TIME_MASK);
}

static int64_t time_after(const struct ledger *ledger, uint32_t delay_ms)
{
    return deadline_after(delay_ms) + ledger->clock_offset_ms;
}

bool due_lower(_Atomic int64_t *due, int64_t deadline)
{
    int64_t seen = atomic_load(due);
    for (int tries = 0; tries < SWAP_TRIES && (seen == 0 || deadline < seen); tries++)
        if (atomic_compare_exchange_strong(due, &seen, deadline))
            return true;
    return false;
}

bool deadline_announce(const struct ledger *ledger, uint32_t index, int64_t deadline)
{
    due_lower(&ledger->due[index >> DUE_SHIFT], deadline);
    return due_lower(&ledger->header->due, deadline);
}

static void announce(const struct ledger_context *context, uint32_t index, int64_t deadline)
{
    /* If the notification fails, the daemon finds the deadline at its next tick. */
    if (deadline_announce(context->ledger, index, deadline))
        context->hooks->notify_daemon(context);
}

static void set_aside(const struct ledger_context *context, uint32_t index, uint64_t busy,
                      unsigned state, int64_t deadline)
{
    const struct ledger *ledger = context->ledger;
    atomic_store(&ledger->cold_records[index].deadline, stamp(busy, deadline));
    context_leave_slot(context, index);
    ledger_swap(ledger, index, busy, word_with(busy, OWNER_NONE, state | (busy & WORD_FLAGS)));
}

void slot_set_aside(const struct ledger_context *context, uint32_t index, uint64_t busy,
                    unsigned state, uint32_t delay_ms)
{
    int64_t deadline = time_after(context->ledger, delay_ms);
    set_aside(context, index, busy, state, deadline);
    announce(context, index, deadline);
}

void slot_tie(const struct ledger_context *context, uint32_t index, uint64_t busy, uint64_t keeper)
{
    set_aside(context, index, busy, SLOT_OFFERED, (int64_t)keeper);
    announce(context, index, time_after(context->ledger, KEEPER_CHECK_MS));
}

uint64_t slot_keeper(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    if (word_state(word) != SLOT_OFFERED)
        return NO_KEEPER;
    uint64_t keeper = atomic_load(&ledger->cold_records[index].deadline) & TIME_MASK;
    return keeper_is_valid(keeper) && ledger_word(ledger, index) == word ? keeper : NO_KEEPER;
}

int slot_set_lifetime(const struct ledger_context *context, uint64_t handle, int ttl_ms)
{
    const struct ledger *ledger = context->ledger;
    uint32_t index = handle_index(ledger, handle);
    uint32_t ttl = ttl_ms ? (uint32_t)ttl_ms : load_relaxed(&ledger->header->ttl_ms);
    if (!ledger_has_record(ledger, index))
        return E_INVALID;

    _Atomic uint64_t *field = &ledger->cold_records[index].deadline;
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        /* This is read before the word is checked, so the swap fails if the slot has moved on. */
        uint64_t old = atomic_load(field);
        uint64_t word = 0;
        int error = slot_verify(context, handle, &word);
        if (error)
            return error;
        if (!ttl || word_state(word) == SLOT_PART)
            return E_INVALID;
        if (word & FLAG_TIMED && old == stamp(word, EXPIRED))
            return E_REVOKED; /* the daemon is about to change the word */
        int64_t deadline = time_after(ledger, ttl);
        if (!atomic_compare_exchange_strong(field, &old, stamp(word, deadline)))
            continue;
        if (!(word & FLAG_TIMED))
            error = slot_flag(context, handle, FLAG_TIMED);
        announce(context, index, deadline);
        return error;
    }
    return E_BUSY;
}

int64_t slot_claim_deadline(const struct ledger *ledger, uint32_t index, uint64_t word, int64_t now)
{
    _Atomic uint64_t *field = &ledger->cold_records[index].deadline;
    uint64_t seen = atomic_load(field);
    int64_t deadline = (int64_t)(seen & TIME_MASK);
    if (ledger_word(ledger, index) != word)
        return now + 1;
    if (deadline > now)
        return deadline;
    return atomic_compare_exchange_strong(field, &seen, stamp(word, EXPIRED)) ? 0 : now + 1;
}
