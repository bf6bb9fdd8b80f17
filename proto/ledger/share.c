#include "proto/ledger/share.h"

#include <string.h>

#include "proto/ledger/attributes.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/reference.h"
#include "proto/ledger/release.h"

#define PROBES 64

/* The reference stays BUSY until it names its parent, so that nobody takes it during attach(). */
static uint64_t take_at(const struct ledger_context *context, uint32_t index)
{
    const struct ledger *ledger = context->ledger;
    uint64_t word = ledger_word(ledger, index);
    uint64_t held = word_issued(word, owner_and_state(context_busy_owner(context), SLOT_BUSY));
    if (word_state(word) > SLOT_FREE || !ledger_swap(ledger, index, word, held))
        return 0;
    record_acquire(ledger, &ledger->records[index], word_with(held, context->owner, SLOT_BUSY),
                   site_handed(context->site));
    return handle_make(ledger, index, held);
}

/* Goes round the used references, which are freed in about the order in which they were taken. */
static uint64_t take_used(const struct ledger_context *context, uint32_t probes)
{
    const struct ledger *ledger = context->ledger;
    uint32_t used = ledger_references_end(ledger) - ledger->first_reference;
    uint32_t at = load_relaxed(&context->hints->reference_cursor);
    uint64_t handle = 0;
    for (uint32_t i = 0; !handle && i < probes && i < used; i++) {
        at = at + 1 < used ? at + 1 : 0;
        handle = take_at(context, ledger->first_reference + at);
    }
    store_relaxed(&context->hints->reference_cursor, at);
    return handle;
}

static uint64_t take_reference(const struct ledger_context *context)
{
    const struct ledger *ledger = context->ledger;
    _Atomic uint32_t *frontier = &ledger->header->reference_frontier;
    uint64_t handle = take_used(context, PROBES);
    uint32_t used = atomic_load(frontier);
    for (int tries = 0; !handle && tries < SWAP_TRIES && used < ledger->reference_count; tries++)
        if (atomic_compare_exchange_strong(frontier, &used, used + 1))
            handle = take_at(context, ledger->first_reference + used++);
    if (!handle)
        handle = take_used(context, UINT32_MAX);
    return handle;
}

static void put_back(const struct ledger_context *context, const uint64_t *references, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t index = handle_index(context->ledger, references[i]);
        reference_drop(context, index, ledger_word(context->ledger, index));
    }
}

static void give_references(const struct ledger_context *context, const uint64_t *references,
                            size_t count)
{
    if (context->hooks->shared)
        context->hooks->shared(context, references, count);
    for (size_t i = 0; i < count; i++) {
        uint32_t index = handle_index(context->ledger, references[i]);
        uint64_t busy =
            word_with(ledger_word(context->ledger, index), context_busy_owner(context), SLOT_BUSY);
        ledger_swap(context->ledger, index, busy, word_with(busy, context->owner, SLOT_HELD));
    }
}

/* Each new reference starts with these values. */
struct reference_fields {
    uint64_t parent;
    uint32_t length;
    uint64_t tag;
    struct provenance provenance;
};

static void attach(const struct ledger *ledger, const struct reference_fields *fields,
                   const uint64_t *references, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t index = handle_index(ledger, references[i]);
        uint64_t word = ledger_word(ledger, index);
        struct record *record = &ledger->records[index];
        /* `message` says which generation the provenance belongs to, so it is cleared first and set
         * last. Release: pairs with slot_provenance() and share_further(). */
        store_relaxed(&record->message, 0);
        store_release(&record->tag, fields->tag);
        store_release(&record->provenance, provenance_word(fields->provenance));
        store_release(&record->message, evidence_make(word, fields->length | MESSAGE_ARRIVED));
        store_relaxed(&ledger->cold_records[index].last_parent,
                      evidence_make(word, handle_index(ledger, fields->parent)));
        store_relaxed(&ledger->cold_records[index].last_parent_handle, fields->parent);
        atomic_store(&ledger->cold_records[index].parent, fields->parent);
    }
}

static int share_first(const struct ledger_context *context, const struct slot_message *message,
                       const uint64_t *references, size_t count)
{
    const struct ledger *ledger = context->ledger;
    struct handoff handoff;
    int error = slot_begin_handoff(context, message, SLOT_BUSY, &handoff);
    if (error)
        return error;
    uint64_t busy = handoff.word;
    const struct record *record = &ledger->records[handoff.index];
    struct reference_fields fields = {message->handle, handoff.length, load_relaxed(&record->tag),
                                      provenance_of(load_relaxed(&record->provenance))};
    atomic_store(&ledger->cold_records[handoff.index].readers, readers_none(busy) | count);
    if (load_relaxed(&ledger->header->features) & FEATURE_STRICT)
        store_relaxed(&ledger->cold_records[handoff.index].last_reader,
                      evidence_make(busy, ACTOR_UNRECORDED));
    attach(ledger, &fields, references, count);
    ledger_swap(ledger, handoff.index, busy,
                word_with(busy, OWNER_NONE, SLOT_SHARED | (busy & FLAG_ATTRIBUTES)));
    return 0;
}

/* Returns the word of the slot that was shared under this handle, or 0 if it no longer is. */
static uint64_t shared_word(const struct ledger *ledger, uint64_t shared)
{
    uint32_t index = handle_index(ledger, shared);
    uint64_t word = index < atomic_load(&ledger->bound) ? ledger_word(ledger, index) : 0;
    return word_state(word) == SLOT_SHARED && handle_make(ledger, index, word) == shared ? word : 0;
}

static int add_readers(const struct ledger *ledger, const struct reference_fields *fields,
                       const uint64_t *references, size_t count)
{
    uint32_t parent = handle_index(ledger, fields->parent);
    uint64_t word = shared_word(ledger, fields->parent);
    if (!word || readers_add(ledger, parent, word, (int64_t)count) < 0)
        return E_REVOKED;
    attach(ledger, fields, references, count);
    /* Adding 0 moves `changes`. A scan that missed these references has either freed the parent
     * already, which fails this, or will find that the count has moved, and leave it. */
    return readers_add(ledger, parent, word, 0) < 0 ? E_REVOKED : 0;
}

/* The caller's own reference is only read, so its other threads may use or release it meanwhile. */
static int share_further(const struct ledger_context *context, const struct slot_message *message,
                         const uint64_t *references, size_t count)
{
    const struct ledger *ledger = context->ledger;
    uint32_t index = handle_index(ledger, message->handle);
    const struct record *own = &ledger->records[index];
    struct reference_fields fields = {atomic_load(&ledger->cold_records[index].parent),
                                      (uint32_t)message->length,
                                      message->reuses_tag ? atomic_load(&own->tag) : message->tag,
                                      {provenance_of(atomic_load(&own->provenance)).origin,
                                       actor_make(context->owner, context->site)}};
    uint64_t word = 0;
    int error = slot_verify(context, message->handle, &word); /* validates the reads above */
    if (error || message->length > ledger->geometry.slot_size)
        return error ? error : E_LIMIT;

    return add_readers(ledger, &fields, references, count);
}

int slot_share(const struct ledger_context *context, const struct slot_message *message,
               uint64_t *references, size_t count)
{
    const struct ledger *ledger = context->ledger;
    uint32_t index = handle_index(ledger, message->handle);
    uint64_t word = 0;
    int error = slot_verify_giving(context, message->handle, &word);
    if (error == ASK_DAEMON || (!error && slot_attributes(ledger, index, word) & ATTRIBUTE_PARENT))
        return E_DENIED;

    size_t taken = 0;
    while (!error && taken < count) {
        references[taken] = take_reference(context);
        if (references[taken])
            taken++;
        else
            error = E_EXHAUSTED;
    }
    if (!error && ledger_is_reference(ledger, index))
        error = share_further(context, message, references, count);
    else if (!error)
        error = share_first(context, message, references, count);
    if (error)
        put_back(context, references, taken);
    else
        give_references(context, references, count);
    return error;
}

/* Adds a reference to `parent`, with the length, tag and provenance that `record` has. */
static int add_reader_like(const struct ledger_context *context, uint64_t parent,
                           const struct record *record, uint64_t *copy)
{
    const struct ledger *ledger = context->ledger;
    struct reference_fields fields = {parent, message_length(ledger, atomic_load(&record->message)),
                                      atomic_load(&record->tag),
                                      provenance_of(atomic_load(&record->provenance))};
    if (!(*copy = take_reference(context)))
        return E_EXHAUSTED;
    int error = add_readers(ledger, &fields, copy, 1);
    if (error)
        put_back(context, copy, 1);
    else
        give_references(context, copy, 1);
    return error;
}

int reference_copy(const struct ledger_context *context, uint32_t index, uint64_t *copy)
{
    const struct ledger *ledger = context->ledger;
    return add_reader_like(context, atomic_load(&ledger->cold_records[index].parent),
                           &ledger->records[index], copy);
}

bool slot_is_shared_as(const struct ledger *ledger, uint64_t shared)
{
    return shared_word(ledger, shared);
}

int slot_join(const struct ledger_context *context, uint64_t shared, struct slot_message *out)
{
    const struct ledger *ledger = context->ledger;
    uint64_t reference = 0;
    if (!slot_is_shared_as(ledger, shared))
        return E_STALE;
    /* The slot's record stands still while it is shared, which add_readers() checks again. */
    int error = add_reader_like(context, shared, handle_record(ledger, shared), &reference);
    if (error)
        return error == E_REVOKED ? E_STALE : error;
    if (load_relaxed(&ledger->header->features) & FEATURE_TTL)
        slot_set_lifetime(context, reference, 0);
    uint32_t index = handle_index(ledger, reference);
    *out = slot_message(ledger, index, ledger_word(ledger, index));
    out->handle = reference; /* a dead one, if the operator has revoked it */
    return 0;
}

uint64_t reference_offer(const struct ledger_context *context, uint64_t reference, uint64_t length)
{
    struct slot_message copy = {reference, length, .reuses_tag = true};
    uint64_t ticket = ticket_flip(reference); /* a dead one, if the operator has revoked it */
    if (slot_offer(context, &copy, &ticket))
        slot_release(context, reference, NO_DELAY);
    return ticket;
}

int slot_share_keeping(const struct ledger_context *context, const struct slot_message *message,
                       uint64_t *own, uint64_t *copies, size_t count)
{
    uint64_t references[LIMIT_SHARES + 1];
    memset(references, 0, (count + 1) * sizeof *references);
    bool keeps_handle =
        ledger_is_reference(context->ledger, handle_index(context->ledger, message->handle));
    int error = slot_share(context, message, references, keeps_handle ? count : count + 1);
    if (error)
        return error;
    *own = keeps_handle ? message->handle : references[count];
    if (!keeps_handle && load_relaxed(&context->ledger->header->features) & FEATURE_TTL)
        slot_set_lifetime(context, *own, 0);
    for (size_t i = 0; i < count; i++)
        copies[i] = references[i];
    return 0;
}

int slot_share_by_tickets(const struct ledger_context *context, const struct slot_message *message,
                          uint64_t *own, uint64_t *tickets, size_t count)
{
    int error = slot_share_keeping(context, message, own, tickets, count);
    for (size_t i = 0; !error && i < count; i++)
        tickets[i] = reference_offer(context, tickets[i], message->length);
    return error;
}
