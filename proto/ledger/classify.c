#include "proto/ledger/classify.h"

/* Returns how often the slot has been issued since the handle was, modulo the handle's window. */
static uint64_t generations_since(const struct ledger *ledger, uint64_t handle, uint64_t word)
{
    uint64_t present = handle_make(ledger, handle_index(ledger, handle), word);
    return (present - handle) >> __builtin_ctzll(ledger->generation_unit);
}

uint64_t handle_generation(const struct ledger *ledger, uint64_t handle, uint64_t word)
{
    return word_generation(word) - generations_since(ledger, handle, word);
}

/* The mark is never 0, which stands for no revocation. */
static uint32_t revocation_mark(uint64_t generation)
{
    return (uint32_t)generation << 1 | 1;
}

void slot_record_revocation(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    store_relaxed(&ledger->cold_records[index].revoked, revocation_mark(word_generation(word)));
}

bool handle_may_be_revoked(const struct ledger *ledger, uint64_t handle, uint64_t word)
{
    uint32_t mark = load_relaxed(&ledger->cold_records[handle_index(ledger, handle)].revoked);
    uint32_t issues_since_mark = (revocation_mark(word_generation(word)) - mark) >> 1;
    return mark && issues_since_mark <= generations_since(ledger, handle, word);
}

static bool was_revoked_from(const struct ledger *ledger, uint32_t index, uint64_t generation,
                             uint64_t word, uint16_t owner)
{
    const struct record *record = &ledger->records[index];
    actor_id acquired = evidence_actor(load_relaxed(&record->acquired[generation & 1]), generation);
    if (owner != OWNER_DAEMON && actor_owner(acquired) && actor_owner(acquired) != owner)
        return false;
    if (generation == word_generation(word) && word & FLAG_TAKEN_BACK)
        return true;
    actor_id released = evidence_actor(load_relaxed(&record->released), generation);
    if (released == ACTOR_OVERWRITTEN)
        return load_relaxed(&ledger->cold_records[index].revoked) == revocation_mark(generation);
    return released == actor_make(OWNER_DAEMON, REASON_EXPIRED) ||
           released == actor_make(OWNER_DAEMON, REASON_OPERATOR);
}

int handle_classify(const struct ledger *ledger, uint64_t handle, uint64_t word, uint16_t owner)
{
    uint64_t since = generations_since(ledger, handle, word);
    if (since == 0 && word_is_held(word)) {
        if (word_owner(word) != owner && owner != OWNER_DAEMON)
            return E_NOT_OWNER;
        bool is_revoked = word_state(word) == SLOT_REVOKED ||
                          (word_state(word) == SLOT_PART && word & FLAG_PARENT_REVOKED);
        return is_revoked ? E_REVOKED : 0;
    }
    if (since >= word_generation(word))
        return E_INVALID; /* before the slot's first use, or not issued yet */
    if (was_revoked_from(ledger, handle_index(ledger, handle), word_generation(word) - since, word,
                         owner))
        return E_REVOKED;
    return since ? E_STALE : E_DOUBLE_RELEASE;
}

actor_id slot_holder(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    uint64_t generation = word_generation(word);
    uint64_t evidence = load_relaxed(&ledger->records[index].acquired[generation & 1]);
    actor_id acquired = evidence_actor(evidence, generation);
    if (word_is_held(word) && word_owner(word) && actor_owner(acquired) != word_owner(word))
        return actor_make(word_owner(word), 0);
    return acquired;
}

struct provenance slot_provenance(const struct record *record, uint64_t generation)
{
    /* `message` is read before and after the provenance, since the next sender changes it first. */
    uint64_t message = atomic_load(&record->message);
    uint64_t provenance = atomic_load(&record->provenance);
    bool is_valid = message & MESSAGE_ARRIVED && evidence_is_about(message, generation) &&
                    atomic_load(&record->message) == message;
    return is_valid ? provenance_of(provenance) : (struct provenance){0};
}

void handle_evidence(const struct ledger *ledger, uint64_t handle, uint64_t word,
                     struct finding *finding)
{
    uint32_t index = handle_index(ledger, handle);
    const struct record *record = &ledger->records[index];
    uint64_t since = generations_since(ledger, handle, word);
    uint64_t generation = word_generation(word) - since;

    finding->handle = handle;
    finding->provenance = slot_provenance(record, generation);
    finding->holder = word_is_held(word) ? slot_holder(ledger, index, word) : ACTOR_NONE;
    if (since == 0 && word_is_held(word)) {
        finding->acquired = finding->holder;
        finding->released = ACTOR_NONE;
        return;
    }
    finding->acquired = evidence_actor(load_relaxed(&record->acquired[generation & 1]), generation);
    finding->released = evidence_actor(load_relaxed(&record->released), generation);
    /* After another hand-off, the recorded origin is still this holder's, but the sender is not. */
    if (!finding->provenance.sender && actor_is_handed(finding->acquired)) {
        actor_id origin = slot_provenance(record, generation + 1).origin;
        if (since == 0 && word_is_in_transit(word))
            origin = provenance_of(atomic_load(&record->provenance)).origin;
        finding->provenance =
            (struct provenance){origin ? origin : ACTOR_OVERWRITTEN, ACTOR_OVERWRITTEN};
    }
    if (since > INT32_MAX) /* further back than evidence's 32 bits can tell */
        finding->acquired = finding->released = ACTOR_OVERWRITTEN;
}

uint32_t slot_age(const struct ledger *ledger, uint32_t index, uint64_t word, uint32_t now)
{
    const struct record *record = &ledger->records[index];
    uint64_t generation = word_generation(word);
    /* Acquire: pairs with record_acquire(). */
    uint64_t acquired =
        atomic_load_explicit(&record->acquired[generation & 1], memory_order_acquire);
    int32_t age = (int32_t)(now - (uint32_t)load_relaxed(&record->tick));
    return evidence_is_about(acquired, generation) && age > 0 ? (uint32_t)age : 0;
}

const char *slot_state_name(unsigned state)
{
    static const char *const names[SLOT_STATE_COUNT] = {
        "absent",  "idle", "held",    "releasing", "delayed", "quarantined",
        "revoked", "part", "offered", "queued",    "queued",  "shared",
    };
    return state < SLOT_STATE_COUNT ? names[state] : "damaged";
}

int slot_verify(const struct ledger_context *context, uint64_t handle, uint64_t *word)
{
    const struct ledger *ledger = context->ledger;
    uint32_t index = handle_index(ledger, handle);
    if (!ledger_has_record(ledger, index))
        return E_INVALID;
    *word = ledger_word(ledger, index);
    return handle_classify(ledger, handle, *word, context->owner);
}
