#include "proto/ledger/release.h"

#include "proto/ledger/attributes.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/guard.h"
#include "proto/ledger/markers.h"
#include "proto/ledger/share.h"
#include "proto/ledger/wake.h"

#define FEATURES_AT_RELEASE (FEATURE_STRICT | FEATURE_COUNTED | FEATURE_QUARANTINE)

void slot_retract_evidence(const struct ledger *ledger, uint64_t handle, trace who)
{
    struct record *record = handle_record(ledger, handle);
    uint64_t generation = handle_generation(ledger, handle, atomic_load(&record->word));
    uint64_t ours = generation << 32 | who;
    atomic_compare_exchange_strong(&record->released, &ours, generation << 32 | TRACE_OVERWRITTEN);
}

void slot_announce(const struct party *party, uint32_t index)
{
    /* Killed before these, the slot is free but unnoticed, until the daemon reclaims the client. */
    if (!markers_cover(party->ledger, index))
        markers_set(party->ledger, index, party->token);
    if (wake_is_wanted(party->ledger))
        wake_waiters(party);
    hints_push(party->hints, handle_make(party->ledger, index, ledger_word(party->ledger, index)));
    if (party->hooks->freed)
        party->hooks->freed(party, index);
}

/* From here on, `busy` is the word of a slot that the party has swapped to BUSY. */

static void make_free(const struct party *party, uint32_t index, uint64_t busy)
{
    const struct ledger *ledger = party->ledger;
    if (ledger_is_reference(ledger, index)) {
        reference_drop(party, index, busy);
        return;
    }
    uint32_t features = load_relaxed(&ledger->header->features);
    if (features & FEATURE_STRICT) {
        party_enter_slot(party, index);
        slot_poison(ledger, index);
    }
    if (features & FEATURE_COUNTED)
        gauge_add(&ledger->header->usage, -1);
    party_leave_slot(party, index);
    ledger_swap(ledger, index, busy, word_with(busy, OWNER_NONE, SLOT_FREE | (busy & WORD_FLAGS)));
    slot_announce(party, index);
}

static void recycle(const struct party *party, uint32_t index, uint64_t busy)
{
    uint32_t quarantine_ms = load_relaxed(&party->ledger->header->quarantine_ms);
    if (quarantine_ms && !ledger_is_reference(party->ledger, index))
        slot_park(party, index, busy, SLOT_QUARANTINED, quarantine_ms);
    else
        make_free(party, index, busy);
}

void slot_report_return(const struct party *party, uint32_t index, uint64_t word)
{
    const struct ledger *ledger = party->ledger;
    struct finding finding = {
        .event = EVENT_RETURNED,
        .site = party->site,
        .handle = handle_make(ledger, index, word),
        .acquired = slot_holder(ledger, index, word),
        .detail = slot_age(ledger, index, word, load_relaxed(&ledger->header->tick)),
    };
    party->hooks->report(party, &finding);
}

void slot_finish_release(const struct party *party, uint32_t index, uint64_t busy, int delay_ms)
{
    if (delay_ms > 0)
        slot_park(party, index, busy, SLOT_DELAYED, (uint32_t)delay_ms);
    else
        recycle(party, index, busy);
}

static bool give_up(const struct party *party, uint32_t index, uint64_t word, int delay_ms,
                    unsigned flags)
{
    const struct ledger *ledger = party->ledger;
    bool revoked = word_state(word) == SLOT_REVOKED;
    uint64_t busy =
        word_with(word, party_hand(party), SLOT_BUSY | flags | (revoked ? FLAG_TAKEN_BACK : 0));
    if (!ledger_swap(ledger, index, word, busy))
        return false;

    bool was_abandoned = word_is_in_transit(word) && word_state(word) != SLOT_SHARED &&
                         party->owner == OWNER_DAEMON && party->site != DAEMON_SITE_DROPPED;
    if (!revoked && (word_is_held(word) || was_abandoned))
        store_relaxed(&ledger->records[index].released,
                      evidence_make(busy, trace_make(party->owner, party->site)));
    if (busy & FLAG_TAKEN_BACK && (word_is_held(word) || was_abandoned))
        slot_record_revocation(ledger, index, busy);
    if (word_state(word) == SLOT_HELD && word & FLAG_OVERDUE && party->owner != OWNER_DAEMON)
        slot_report_return(party, index, word);
    if (load_relaxed(&ledger->header->features) & FEATURE_STRICT &&
        (word_is_held(word) || word_state(word) == SLOT_SHARED)) {
        party_enter_slot(party, index);
        slot_check_guard(party, index, busy);
    }
    /* A part is never a parent, so a spoiled ledger cannot make this recurse. */
    if (slot_drop_note(ledger, index, word) & NOTE_PARENT && word_state(word) != SLOT_PART &&
        party->hooks->disband)
        party->hooks->disband(party, index, handle_make(ledger, index, word), delay_ms);
    slot_finish_release(party, index, busy, delay_ms);
    return true;
}

int slot_verify(const struct party *party, uint64_t handle, uint64_t *word)
{
    const struct ledger *ledger = party->ledger;
    uint32_t index = handle_index(ledger, handle);
    if (!ledger_has_record(ledger, index))
        return E_INVALID;
    *word = ledger_word(ledger, index);
    return handle_judge(ledger, handle, *word, party->owner);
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

static int refuse(const struct party *party, uint64_t handle, uint64_t word, int error)
{
    const struct ledger *ledger = party->ledger;
    struct finding finding = {
        .event = event_of_error(error), .site = party->site, .handle = handle};
    if (error != E_INVALID)
        handle_evidence(ledger, handle, word, &finding);
    if (error == E_DOUBLE_RELEASE && slot_was_shared(ledger, handle_index(ledger, handle), word))
        finding.detail = DOUBT_SHARED;
    if (error == E_STALE && finding.released == TRACE_OVERWRITTEN &&
        handle_may_be_revoked(ledger, handle, word))
        finding.detail = DOUBT_REVOKED;
    party->hooks->report(party, &finding);
    return error;
}

static bool release_held(const struct party *party, uint32_t index, uint64_t word, int delay_ms)
{
    const struct ledger *ledger = party->ledger;
    if (delay_ms > 0 || ledger_is_reference(ledger, index) ||
        word & (FLAG_OVERDUE | FLAG_NOTED | FLAG_TIMED) ||
        load_relaxed(&ledger->header->features) & FEATURES_AT_RELEASE)
        return give_up(party, index, word, delay_ms, 0);
    party_leave_slot(party, index);
    if (!record_free(&ledger->records[index], word, word_with(word, OWNER_NONE, SLOT_FREE),
                     party->site)) {
        slot_retract_evidence(ledger, handle_make(ledger, index, word),
                              trace_make(party->owner, party->site));
        return false;
    }
    slot_announce(party, index);
    return true;
}

static int notice_revocation(const struct party *party, uint64_t handle, uint64_t word)
{
    uint32_t index = handle_index(party->ledger, handle);
    if (word_state(word) != SLOT_REVOKED || handle_make(party->ledger, index, word) != handle)
        return E_REVOKED;
    if (slot_needs_daemon(party, index, word))
        return ASK_DAEMON;
    give_up(party, index, word, NO_DELAY, 0); /* if this loses, someone else has let it go */
    return E_REVOKED;
}

int slot_verify_giving(const struct party *party, uint64_t handle, uint64_t *word)
{
    int error = slot_verify(party, handle, word);
    if (error == E_REVOKED)
        return error;
    if (error || word_state(*word) == SLOT_PART)
        return refuse(party, handle, *word, error ? error : E_INVALID);
    return slot_needs_daemon(party, handle_index(party->ledger, handle), *word) ? ASK_DAEMON : 0;
}

int slot_release(const struct party *party, uint64_t handle, int delay_ms)
{
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint64_t word = 0;
        int error = slot_verify_giving(party, handle, &word);
        if (error == E_REVOKED)
            return notice_revocation(party, handle, word);
        if (error || release_held(party, handle_index(party->ledger, handle), word, delay_ms))
            return error;
    }
    return E_BUSY;
}

bool slot_take_back(const struct party *party, uint32_t index, uint64_t word, int delay_ms)
{
    /* A shared slot's own handle ended with the share: it is a reference that is revoked. */
    bool revoking = party->owner == OWNER_DAEMON && word_state(word) != SLOT_SHARED &&
                    (party->site == DAEMON_SITE_EXPIRED || party->site == DAEMON_SITE_OPERATOR);
    return give_up(party, index, word, delay_ms, revoking ? FLAG_TAKEN_BACK : 0);
}

bool slot_revoke(const struct party *party, uint32_t index, uint64_t word)
{
    const struct ledger *ledger = party->ledger;
    if (!ledger_swap(ledger, index, word,
                     word_with(word, word_owner(word), SLOT_REVOKED | (word & FLAG_NOTED))))
        return false;
    store_relaxed(&ledger->records[index].released,
                  evidence_make(word, trace_make(OWNER_DAEMON, party->site)));
    return true;
}

bool slot_mature(const struct party *party, uint32_t index, uint64_t word)
{
    uint64_t busy = word_with(word, party_hand(party), SLOT_BUSY | (word & FLAG_TAKEN_BACK));
    if (!ledger_swap(party->ledger, index, word, busy))
        return false;
    if (word_state(word) == SLOT_DELAYED)
        recycle(party, index, busy);
    else
        make_free(party, index, busy);
    return true;
}

bool slot_retire(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    return word_state(word) == SLOT_FREE &&
           ledger_swap(ledger, index, word, (word & ~(uint64_t)WORD_STATE) | SLOT_ABSENT);
}

void slot_commission(const struct ledger *ledger, uint32_t index, uint64_t token)
{
    struct record *record = &ledger->records[index];
    uint64_t word = ledger_word(ledger, index);
    unsigned flags = word & FLAG_TAKEN_BACK;
    if (word_generation(word)) { /* or its annex has never been touched */
        store_relaxed(&ledger->annexes[index].marks, 0);
        flags |= FLAG_RECOMMITTED;
    }
    /* A store is enough: no client changes an absent slot. */
    atomic_store(&record->word, word_with(word, OWNER_NONE, SLOT_FREE | flags));
    if (index < ledger_frontier(ledger) && !markers_cover(ledger, index))
        markers_set(ledger, index, token);
}
