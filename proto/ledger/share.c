#include "proto/ledger/share.h"

#include "proto/ledger/attributes.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/reference.h"
#include "proto/ledger/release.h"
#include "proto/wire/errors.h"

#define PROBES 64

/* BUSY until it names its parent, so that nobody can take it from under attach(). */
static uint64_t take_at(const struct party *party, uint32_t index)
{
    const struct ledger *ledger = party->ledger;
    uint64_t word = ledger_word(ledger, index);
    uint64_t held = word_issued(word, tenancy(party_hand(party), SLOT_BUSY));
    if (word_state(word) > SLOT_FREE || !ledger_swap(ledger, index, word, held))
        return 0;
    record_acquire(ledger, &ledger->records[index], word_with(held, party->owner, SLOT_BUSY),
                   site_handed(party->site));
    return handle_make(ledger, index, held);
}

/* Round the used ones, which come back in about the order in which they went. */
static uint64_t take_used(const struct party *party, uint32_t probes)
{
    const struct ledger *ledger = party->ledger;
    uint32_t used = ledger_references_end(ledger) - ledger->first_reference;
    uint32_t at = load_relaxed(&party->hints->reference_cursor);
    uint64_t handle = 0;
    for (uint32_t i = 0; !handle && i < probes && i < used; i++) {
        at = at + 1 < used ? at + 1 : 0;
        handle = take_at(party, ledger->first_reference + at);
    }
    store_relaxed(&party->hints->reference_cursor, at);
    return handle;
}

static uint64_t take_reference(const struct party *party)
{
    const struct ledger *ledger = party->ledger;
    _Atomic uint32_t *frontier = &ledger->header->reference_frontier;
    uint64_t handle = take_used(party, PROBES);
    uint32_t used = atomic_load(frontier);
    for (int tries = 0; !handle && tries < SWAP_TRIES && used < ledger->reference_count; tries++)
        if (atomic_compare_exchange_strong(frontier, &used, used + 1))
            handle = take_at(party, ledger->first_reference + used++);
    return handle ? handle : take_used(party, UINT32_MAX);
}

static void put_back(const struct party *party, const uint64_t *references, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t index = handle_index(party->ledger, references[i]);
        reference_drop(party, index, ledger_word(party->ledger, index));
    }
}

static void hand_to_party(const struct party *party, const uint64_t *references, size_t count)
{
    if (party->hooks->shared)
        party->hooks->shared(party, references, count);
    for (size_t i = 0; i < count; i++) {
        uint32_t index = handle_index(party->ledger, references[i]);
        uint64_t busy = word_with(ledger_word(party->ledger, index), party_hand(party), SLOT_BUSY);
        ledger_swap(party->ledger, index, busy, word_with(busy, party->owner, SLOT_HELD));
    }
}

/* What each new reference starts with. */
struct model {
    uint64_t parent;
    uint32_t length;
    uint64_t tag;
    struct journey journey;
};

static void attach(const struct ledger *ledger, const struct model *model,
                   const uint64_t *references, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t index = handle_index(ledger, references[i]);
        uint64_t word = ledger_word(ledger, index);
        struct record *record = &ledger->records[index];
        /* The parcel says whose journey this is, so it goes first and comes back last. Release:
         * pairs with slot_journey() and share_further(). */
        store_relaxed(&record->parcel, 0);
        store_release(&record->tag, model->tag);
        store_release(&record->journey, journey_word(model->journey));
        store_release(&record->parcel, evidence_make(word, model->length | PARCEL_ARRIVED));
        store_relaxed(&ledger->annexes[index].last_parent,
                      evidence_make(word, handle_index(ledger, model->parent)));
        store_relaxed(&ledger->annexes[index].last_parent_handle, model->parent);
        atomic_store(&ledger->annexes[index].parent, model->parent);
    }
}

static int share_first(const struct party *party, const struct parcel *parcel,
                       const uint64_t *references, size_t count)
{
    const struct ledger *ledger = party->ledger;
    struct departure departure;
    int error = slot_depart(party, parcel, SLOT_BUSY, &departure);
    if (error)
        return error;
    uint64_t busy = departure.word;
    const struct record *record = &ledger->records[departure.index];
    struct model model = {parcel->handle, departure.length, load_relaxed(&record->tag),
                          journey_of(load_relaxed(&record->journey))};
    atomic_store(&ledger->annexes[departure.index].readers, readers_none(busy) | count);
    if (load_relaxed(&ledger->header->features) & FEATURE_STRICT)
        store_relaxed(&ledger->annexes[departure.index].last_reader,
                      evidence_make(busy, TRACE_UNRECORDED));
    attach(ledger, &model, references, count);
    ledger_swap(ledger, departure.index, busy,
                word_with(busy, OWNER_NONE, SLOT_SHARED | (busy & FLAG_NOTED)));
    return 0;
}

/* The party's own reference is only read, so its other threads may go on using it, or release it.
 */
static int share_further(const struct party *party, const struct parcel *parcel,
                         const uint64_t *references, size_t count)
{
    const struct ledger *ledger = party->ledger;
    uint32_t index = handle_index(ledger, parcel->handle);
    const struct record *own = &ledger->records[index];
    struct model model = {
        atomic_load(&ledger->annexes[index].parent),
        (uint32_t)parcel->length,
        parcel->keeps_tag ? atomic_load(&own->tag) : parcel->tag,
        {journey_of(atomic_load(&own->journey)).origin, trace_make(party->owner, party->site)}};
    uint64_t word = 0;
    int error = slot_verify(party, parcel->handle, &word); /* so all that was this handle's */
    if (error || parcel->length > ledger->geometry.slot_size)
        return error ? error : E_LIMIT;

    uint32_t parent = handle_index(ledger, model.parent);
    word = parent < atomic_load(&ledger->bound) ? ledger_word(ledger, parent) : 0;
    if (word_state(word) != SLOT_SHARED || handle_make(ledger, parent, word) != model.parent ||
        readers_add(ledger, parent, word, (int64_t)count) < 0)
        return E_REVOKED;
    attach(ledger, &model, references, count);
    /* The commit: a scan that missed these has either freed the parent already, or now will not. */
    return readers_add(ledger, parent, word, 0) < 0 ? E_REVOKED : 0;
}

int slot_share(const struct party *party, const struct parcel *parcel, uint64_t *references,
               size_t count)
{
    const struct ledger *ledger = party->ledger;
    uint32_t index = handle_index(ledger, parcel->handle);
    uint64_t word = 0;
    int error = slot_verify_giving(party, parcel->handle, &word);
    if (error == ASK_DAEMON || (!error && slot_note(ledger, index, word) & NOTE_PARENT))
        return E_DENIED;

    size_t taken = 0;
    while (!error && taken < count) {
        references[taken] = take_reference(party);
        if (references[taken])
            taken++;
        else
            error = E_EXHAUSTED;
    }
    if (!error)
        error = (ledger_is_reference(ledger, index) ? share_further : share_first)(
            party, parcel, references, count);
    if (error)
        put_back(party, references, taken);
    else
        hand_to_party(party, references, count);
    return error;
}

uint64_t reference_offer(const struct party *party, uint64_t reference, uint64_t length)
{
    struct parcel copy = {reference, length, .keeps_tag = true};
    uint64_t ticket = ticket_flip(reference); /* a dead one, if the operator has revoked it */
    if (slot_offer(party, &copy, &ticket))
        slot_release(party, reference, NO_DELAY);
    return ticket;
}

int slot_share_by_tickets(const struct party *party, const struct parcel *parcel, uint64_t *own,
                          uint64_t *tickets, size_t count)
{
    uint64_t references[LIMIT_SHARES + 1] = {0};
    bool keeps_handle =
        ledger_is_reference(party->ledger, handle_index(party->ledger, parcel->handle));
    int error = slot_share(party, parcel, references, count + !keeps_handle);
    if (error)
        return error;
    *own = keeps_handle ? parcel->handle : references[count];
    if (!keeps_handle && load_relaxed(&party->ledger->header->features) & FEATURE_TTL)
        slot_set_lifetime(party, *own, 0);
    for (size_t i = 0; i < count; i++)
        tickets[i] = reference_offer(party, references[i], parcel->length);
    return 0;
}
