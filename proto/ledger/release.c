#include "proto/ledger/release.h"

#include "proto/ledger/attributes.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/guard.h"
#include "proto/ledger/markers.h"
#include "proto/ledger/reference.h"
#include "proto/ledger/wake.h"
#include "proto/wire/errors.h"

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

static void free_parent(const struct party *party, uint32_t index, uint64_t handle)
{
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint64_t word = ledger_word(party->ledger, index);
        if (word_state(word) != SLOT_SHARED || handle_make(party->ledger, index, word) != handle ||
            slot_take_back(party, index, word, NO_DELAY))
            return;
    }
}

/* Who ended a reference. One that was dropped from a channel has only its sender on record. */
static trace reference_ender(const struct party *party, uint32_t index, uint64_t busy)
{
    trace released = evidence_trace(load_relaxed(&party->ledger->records[index].released),
                                    word_generation(busy));
    if (!trace_is_handed(released))
        return released;
    return trace_make(OWNER_DAEMON,
                      party->owner == OWNER_DAEMON ? party->site : DAEMON_SITE_DROPPED);
}

/* A swap, since only a strict pool awaits it, and the daemon may have freed the slot already. */
static void record_last_reader(const struct ledger *ledger, uint32_t index, uint64_t word,
                               trace who)
{
    uint64_t awaited = evidence_make(word, TRACE_UNRECORDED);
    atomic_compare_exchange_strong(&ledger->annexes[index].last_reader, &awaited,
                                   evidence_make(word, who));
}

void reference_drop(const struct party *party, uint32_t index, uint64_t busy)
{
    const struct ledger *ledger = party->ledger;
    uint64_t parent = atomic_exchange(&ledger->annexes[index].parent, 0);
    uint32_t parent_index = handle_index(ledger, parent);
    trace ender = reference_ender(party, index, busy);
    ledger_swap(ledger, index, busy,
                word_with(busy, OWNER_NONE, SLOT_FREE | (busy & FLAG_TAKEN_BACK)));
    /* Killed from here on, the parent is left to the daemon. */
    if (!parent || parent_index >= atomic_load(&ledger->bound))
        return;
    uint64_t word = ledger_word(ledger, parent_index);
    if (handle_make(ledger, parent_index, word) == parent &&
        readers_add(ledger, parent_index, word, -1) == 0) {
        record_last_reader(ledger, parent_index, word, ender);
        free_parent(party, parent_index, parent);
    }
}

void share_collect(const struct party *party, uint32_t index, uint64_t word, uint64_t readers)
{
    if (ledger_word(party->ledger, index) >> 8 == word >> 8 &&
        atomic_compare_exchange_strong(&party->ledger->annexes[index].readers, &readers,
                                       readers_none(word)))
        free_parent(party, index, handle_make(party->ledger, index, word));
}
