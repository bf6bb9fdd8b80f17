#include "proto/ledger/release.h"

#include "proto/ledger/attributes.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/guard.h"
#include "proto/ledger/markers.h"
#include "proto/ledger/reference.h"
#include "proto/ledger/wake.h"

#define FEATURES_AT_RELEASE (FEATURE_STRICT | FEATURE_COUNTED | FEATURE_QUARANTINE)

void slot_retract_evidence(const struct ledger *ledger, uint64_t handle, actor_id who)
{
    struct record *record = handle_record(ledger, handle);
    uint64_t generation = handle_generation(ledger, handle, atomic_load(&record->word));
    uint64_t ours = generation << 32 | who;
    atomic_compare_exchange_strong(&record->released, &ours, generation << 32 | ACTOR_OVERWRITTEN);
}

void slot_announce(const struct ledger_context *context, uint32_t index)
{
    /* A kill before this leaves the slot free but unnoticed until the client is reclaimed. */
    if (!markers_cover(context->ledger, index))
        markers_set(context->ledger, index, context->token);
    if (wake_is_wanted(context->ledger))
        wake_waiters(context);
    if (context->hooks->freed) /* first, since other threads may share the hints */
        context->hooks->freed(context, index);
    hints_push(context->hints,
               handle_make(context->ledger, index, ledger_raw_word(context->ledger, index)));
}

/* Here and below, `busy` is the word of a slot that the context has swapped to BUSY. */

static void make_free(const struct ledger_context *context, uint32_t index, uint64_t busy)
{
    const struct ledger *ledger = context->ledger;
    if (ledger_is_reference(ledger, index)) {
        reference_drop(context, index, busy);
        return;
    }
    uint32_t features = load_relaxed(&ledger->header->features);
    if (features & FEATURE_STRICT) {
        context_enter_slot(context, index);
        slot_poison(ledger, index);
    }
    if (features & FEATURE_COUNTED)
        gauge_add(&ledger->header->usage, -1);
    context_leave_slot(context, index);
    ledger_swap(ledger, index, busy, word_with(busy, OWNER_NONE, SLOT_FREE | (busy & WORD_FLAGS)));
    slot_announce(context, index);
}

static void recycle(const struct ledger_context *context, uint32_t index, uint64_t busy)
{
    uint32_t quarantine_ms = load_relaxed(&context->ledger->header->quarantine_ms);
    if (quarantine_ms && !ledger_is_reference(context->ledger, index))
        slot_set_aside(context, index, busy, SLOT_QUARANTINED, quarantine_ms);
    else
        make_free(context, index, busy);
}

void slot_report_return(const struct ledger_context *context, uint32_t index, uint64_t word)
{
    const struct ledger *ledger = context->ledger;
    struct finding finding = {
        .event = EVENT_RETURNED,
        .site = context->site,
        .handle = handle_make(ledger, index, word),
        .acquired = slot_holder(ledger, index, word),
        .detail = slot_age(ledger, index, word, load_relaxed(&ledger->header->tick)),
    };
    context->hooks->report(context, &finding);
}

void slot_finish_release(const struct ledger_context *context, uint32_t index, uint64_t busy,
                         int delay_ms)
{
    if (delay_ms > 0)
        slot_set_aside(context, index, busy, SLOT_DELAYED, (uint32_t)delay_ms);
    else
        recycle(context, index, busy);
}

static bool end_ownership(const struct ledger_context *context, uint32_t index, uint64_t word,
                          int delay_ms, unsigned flags)
{
    const struct ledger *ledger = context->ledger;
    bool revoked = word_state(word) == SLOT_REVOKED;
    uint64_t busy = word_with(word, context_busy_owner(context),
                              SLOT_BUSY | flags | (revoked ? FLAG_TAKEN_BACK : 0));
    if (!ledger_swap(ledger, index, word, busy))
        return false;

    bool was_abandoned = word_is_in_transit(word) && word_state(word) != SLOT_SHARED &&
                         context->owner == OWNER_DAEMON && context->site != REASON_DROPPED;
    if (!revoked && (word_is_held(word) || was_abandoned))
        store_relaxed(&ledger->records[index].released,
                      evidence_make(busy, actor_make(context->owner, context->site)));
    if (busy & FLAG_TAKEN_BACK && (word_is_held(word) || was_abandoned))
        slot_record_revocation(ledger, index, busy);
    if (word_state(word) == SLOT_HELD && word & FLAG_OVERDUE && context->owner != OWNER_DAEMON)
        slot_report_return(context, index, word);
    if (load_relaxed(&ledger->header->features) & FEATURE_STRICT &&
        (word_is_held(word) || word_state(word) == SLOT_SHARED)) {
        context_enter_slot(context, index);
        slot_check_guard(context, index, busy);
    }
    /* A part is never a parent, so a spoiled ledger cannot make this recurse. */
    if (slot_drop_attributes(ledger, index, word) & ATTRIBUTE_PARENT &&
        word_state(word) != SLOT_PART && context->hooks->release_parts)
        context->hooks->release_parts(context, index, handle_make(ledger, index, word), delay_ms);
    slot_finish_release(context, index, busy, delay_ms);
    return true;
}

static int refuse(const struct ledger_context *context, uint64_t handle, uint64_t word, int error)
{
    const struct ledger *ledger = context->ledger;
    struct finding finding = {
        .event = event_of_error(error), .site = context->site, .handle = handle};
    if (error != E_INVALID)
        handle_evidence(ledger, handle, word, &finding);
    if (error == E_DOUBLE_RELEASE && slot_was_shared(ledger, handle_index(ledger, handle), word))
        finding.detail = DOUBT_SHARED;
    if (error == E_STALE && finding.released == ACTOR_OVERWRITTEN &&
        handle_may_be_revoked(ledger, handle, word))
        finding.detail = DOUBT_REVOKED;
    context->hooks->report(context, &finding);
    return error;
}

static bool release_held(const struct ledger_context *context, uint32_t index, uint64_t word,
                         int delay_ms)
{
    const struct ledger *ledger = context->ledger;
    if (delay_ms > 0 || ledger_is_reference(ledger, index) ||
        word & (FLAG_OVERDUE | FLAG_ATTRIBUTES | FLAG_TIMED) ||
        load_relaxed(&ledger->header->features) & FEATURES_AT_RELEASE)
        return end_ownership(context, index, word, delay_ms, 0);
    context_leave_slot(context, index);
    if (!record_free(&ledger->records[index], word, word_with(word, OWNER_NONE, SLOT_FREE),
                     context->site)) {
        slot_retract_evidence(ledger, handle_make(ledger, index, word),
                              actor_make(context->owner, context->site));
        return false;
    }
    slot_announce(context, index);
    return true;
}

static int notice_revocation(const struct ledger_context *context, uint64_t handle, uint64_t word)
{
    uint32_t index = handle_index(context->ledger, handle);
    if (word_state(word) != SLOT_REVOKED || handle_make(context->ledger, index, word) != handle)
        return E_REVOKED;
    if (slot_needs_daemon(context, index, word))
        return ASK_DAEMON;
    end_ownership(context, index, word, NO_DELAY, 0); /* if this loses, someone else freed it */
    return E_REVOKED;
}

int slot_verify_giving(const struct ledger_context *context, uint64_t handle, uint64_t *word)
{
    int error = slot_verify(context, handle, word);
    if (error == E_REVOKED)
        return error;
    if (error || word_state(*word) == SLOT_PART)
        return refuse(context, handle, *word, error ? error : E_INVALID);
    return slot_needs_daemon(context, handle_index(context->ledger, handle), *word) ? ASK_DAEMON
                                                                                    : 0;
}

int slot_release(const struct ledger_context *context, uint64_t handle, int delay_ms)
{
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint64_t word = 0;
        int error = slot_verify_giving(context, handle, &word);
        if (error == E_REVOKED)
            return notice_revocation(context, handle, word);
        if (error || release_held(context, handle_index(context->ledger, handle), word, delay_ms))
            return error;
    }
    return E_BUSY;
}

bool slot_take_back(const struct ledger_context *context, uint32_t index, uint64_t word,
                    int delay_ms)
{
    /* A shared slot's own handle ended with the share: it is a reference that is revoked. */
    bool revoking = context->owner == OWNER_DAEMON && word_state(word) != SLOT_SHARED &&
                    (context->site == REASON_EXPIRED || context->site == REASON_OPERATOR);
    return end_ownership(context, index, word, delay_ms, revoking ? FLAG_TAKEN_BACK : 0);
}

bool slot_revoke(const struct ledger_context *context, uint32_t index, uint64_t word)
{
    const struct ledger *ledger = context->ledger;
    if (!ledger_swap(ledger, index, word,
                     word_with(word, word_owner(word), SLOT_REVOKED | (word & FLAG_ATTRIBUTES))))
        return false;
    store_relaxed(&ledger->records[index].released,
                  evidence_make(word, actor_make(OWNER_DAEMON, context->site)));
    return true;
}

bool slot_end_delay(const struct ledger_context *context, uint32_t index, uint64_t word)
{
    uint64_t busy =
        word_with(word, context_busy_owner(context), SLOT_BUSY | (word & FLAG_TAKEN_BACK));
    if (!ledger_swap(context->ledger, index, word, busy))
        return false;
    if (word_state(word) == SLOT_DELAYED)
        recycle(context, index, busy);
    else
        make_free(context, index, busy);
    return true;
}

bool slot_deactivate(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    return word_state(word) == SLOT_FREE &&
           ledger_swap(ledger, index, word, (word & ~(uint64_t)WORD_STATE) | SLOT_ABSENT);
}

void slot_activate(const struct ledger *ledger, uint32_t index, uint64_t token)
{
    struct record *record = &ledger->records[index];
    uint64_t word = ledger_word(ledger, index);
    unsigned flags = word & FLAG_TAKEN_BACK;
    if (word_generation(word)) { /* otherwise its cold record has never been touched */
        store_relaxed(&ledger->cold_records[index].marks, 0);
        flags |= FLAG_RECOMMITTED;
    }
    /* A store is enough: no client changes an absent slot. */
    atomic_store(&record->word, word_with(word, OWNER_NONE, SLOT_FREE | flags));
    if (index < ledger_frontier(ledger) && !markers_cover(ledger, index))
        markers_set(ledger, index, token);
}

static void free_parent(const struct ledger_context *context, uint32_t index, uint64_t handle)
{
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint64_t word = ledger_word(context->ledger, index);
        if (word_state(word) != SLOT_SHARED ||
            handle_make(context->ledger, index, word) != handle ||
            slot_take_back(context, index, word, NO_DELAY))
            return;
    }
}

/* Returns who ended a reference. If a channel dropped it, only its sender is recorded. */
static actor_id reference_ender(const struct ledger_context *context, uint32_t index, uint64_t busy)
{
    actor_id released = evidence_actor(load_relaxed(&context->ledger->records[index].released),
                                       word_generation(busy));
    if (!actor_is_handed(released))
        return released;
    return actor_make(OWNER_DAEMON,
                      context->owner == OWNER_DAEMON ? context->site : REASON_DROPPED);
}

/* This replaces only the ACTOR_UNRECORDED that a strict pool wrote when the slot was shared. So it
 * does nothing in other pools, or if the slot has been shared again since. */
static void record_last_reader(const struct ledger *ledger, uint32_t index, uint64_t word,
                               actor_id who)
{
    uint64_t awaited = evidence_make(word, ACTOR_UNRECORDED);
    atomic_compare_exchange_strong(&ledger->cold_records[index].last_reader, &awaited,
                                   evidence_make(word, who));
}

void reference_drop(const struct ledger_context *context, uint32_t index, uint64_t busy)
{
    const struct ledger *ledger = context->ledger;
    uint64_t parent = atomic_exchange(&ledger->cold_records[index].parent, 0);
    uint32_t parent_index = handle_index(ledger, parent);
    actor_id ender = reference_ender(context, index, busy);
    ledger_swap(ledger, index, busy,
                word_with(busy, OWNER_NONE, SLOT_FREE | (busy & FLAG_TAKEN_BACK)));
    /* After a kill from here on, the daemon's sweep frees the parent. */
    if (!parent || parent_index >= atomic_load(&ledger->bound))
        return;
    uint64_t word = ledger_word(ledger, parent_index);
    if (handle_make(ledger, parent_index, word) != parent)
        return;
    if (readers_add(ledger, parent_index, word, -1) == 0) {
        record_last_reader(ledger, parent_index, word, ender);
        free_parent(context, parent_index, parent);
    } else if (wake_is_wanted(ledger)) {
        wake_waiters(context); /* the references that are left may be ones that a waiter can drop */
    }
}

void share_collect(const struct ledger_context *context, uint32_t index, uint64_t word,
                   uint64_t readers)
{
    if (word_generation_and_owner(ledger_word(context->ledger, index)) ==
            word_generation_and_owner(word) &&
        atomic_compare_exchange_strong(&context->ledger->cold_records[index].readers, &readers,
                                       readers_none(word)))
        free_parent(context, index, handle_make(context->ledger, index, word));
}
