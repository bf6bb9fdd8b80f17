#include "proto/ledger/handoff.h"

#include "proto/ledger/attributes.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/guard.h"
#include "proto/ledger/release.h"

static void move_parts(const struct party *party, uint32_t index, uint64_t from, uint64_t to,
                       uint16_t owner)
{
    const struct ledger *ledger = party->ledger;
    if (from & FLAG_NOTED && party->hooks->move_parts && slot_note(ledger, index, to) & NOTE_PARENT)
        party->hooks->move_parts(party, handle_make(ledger, index, from),
                                 handle_make(ledger, index, to), owner);
}

int slot_depart(const struct party *party, const struct parcel *parcel, unsigned state,
                struct departure *departure)
{
    const struct ledger *ledger = party->ledger;
    uint32_t index = departure->index = handle_index(ledger, parcel->handle);
    uint64_t held = 0;
    for (int tries = 0;; tries++) {
        int error = tries < SWAP_TRIES ? slot_verify_giving(party, parcel->handle, &held) : E_BUSY;
        if (error || parcel->length > ledger->geometry.slot_size)
            return error ? error : E_LIMIT;
        departure->word = word_with(held, party_hand(party), state | (held & FLAG_NOTED));
        if (ledger_swap(ledger, index, held, departure->word))
            break;
    }
    /* Killed from here until it is offered or in a cell, it is reclaimed with its owner. */
    departure->held = held & ~(uint64_t)FLAG_OVERDUE;
    record_departure(ledger, parcel, party->site, departure);
    if (held & FLAG_OVERDUE)
        slot_report_return(party, index, held);
    if (load_relaxed(&ledger->header->features) & FEATURE_STRICT)
        slot_check_guard(party, index, departure->word);
    move_parts(party, index, held, held, OWNER_NONE);
    return 0;
}

void slot_undo_departure(const struct party *party, const struct departure *departure)
{
    const struct ledger *ledger = party->ledger;
    struct record *record = &ledger->records[departure->index];
    uint64_t held = departure->held;
    store_relaxed(&record->released, departure->released);
    store_relaxed(&record->tag, departure->tag);
    store_relaxed(&record->journey, departure->journey);
    atomic_store(&record->parcel, departure->parcel);
    party_enter_slot(party, departure->index);
    move_parts(party, departure->index, held, held, party->owner);
    ledger_swap(ledger, departure->index, departure->word, held);
    /* The daemon may have passed over its lifetime meanwhile. */
    if (held & FLAG_TIMED && deadline_announce(ledger, departure->index, 1))
        party->hooks->ring(party);
}

struct parcel slot_finish_arrival(const struct party *party, uint32_t index, uint64_t word,
                                  uint64_t held)
{
    const struct ledger *ledger = party->ledger;
    uint32_t features = load_relaxed(&ledger->header->features);
    if (!ledger_is_reference(ledger, index)) {
        party_enter_slot(party, index);
        if (features & FEATURE_STRICT)
            slot_set_guard(ledger, index);
        if (!parcel_has_arrived(load_relaxed(&ledger->records[index].parcel), held))
            ledger_count_moves(ledger, party->owner, 1);
    }
    struct parcel parcel = record_arrival(ledger, index, held, party->site);
    move_parts(party, index, word, held, party->owner);
    if (features & FEATURE_TTL)
        slot_set_lifetime(party, parcel.handle, 0);
    return parcel;
}

bool slot_arrive(const struct party *party, uint32_t index, uint64_t word, struct parcel *out)
{
    uint64_t held = word_issued(word, tenancy(party->owner, SLOT_HELD | (word & FLAG_NOTED)));
    if (!ledger_swap(party->ledger, index, word, held))
        return false;
    *out = slot_finish_arrival(party, index, word, held);
    return true;
}

struct parcel slot_parcel(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    const struct record *record = &ledger->records[index];
    uint64_t parcel = load_relaxed(&record->parcel);
    bool arrived = parcel_has_arrived(parcel, word);
    return (struct parcel){handle_make(ledger, index, word),
                           arrived ? parcel_length(ledger, parcel) : ledger->geometry.slot_size,
                           .tag = arrived ? load_relaxed(&record->tag) : 0};
}

int slot_offer(const struct party *party, const struct parcel *parcel, uint64_t *ticket)
{
    struct departure departure;
    int error = slot_depart(party, parcel, SLOT_BUSY, &departure);
    if (error)
        return error;
    uint32_t ttl_ms = load_relaxed(&party->ledger->header->offer_ttl_ms);
    slot_park(party, departure.index, departure.word, SLOT_OFFERED, ttl_ms ? ttl_ms : UINT32_MAX);
    *ticket = ticket_flip(parcel->handle);
    return 0;
}

static int judge_offer(const struct ledger *ledger, uint64_t ticket, uint64_t *word)
{
    uint64_t handle = ticket_flip(ticket);
    uint32_t index = handle_index(ledger, handle);
    if (!ledger_has_record(ledger, index))
        return E_INVALID;
    *word = ledger_word(ledger, index);
    if (word_state(*word) == SLOT_OFFERED && handle_make(ledger, index, *word) == handle)
        return 0;
    int verdict = handle_judge(ledger, handle, *word, OWNER_DAEMON);
    return verdict == E_STALE || verdict == E_REVOKED ? verdict : E_INVALID;
}

int ticket_judge(const struct ledger *ledger, uint64_t ticket)
{
    uint64_t word = 0;
    return judge_offer(ledger, ticket, &word);
}

const char *ticket_error_text(int error)
{
    switch (error) {
    case E_STALE:
        return "the ticket has been claimed or withdrawn already, or expired long ago";
    case E_REVOKED:
        return "nobody claimed the ticket within the pool's offer_ttl, or an operator took it back";
    case E_NOT_OWNER:
        return "only the client that made an offer can withdraw it";
    case E_INVALID:
        return "not a ticket, or one from before the daemon's last cold start";
    default:
        return error_text(error);
    }
}

int slot_claim(const struct party *party, uint64_t ticket, bool own_only, struct parcel *out)
{
    const struct ledger *ledger = party->ledger;
    uint32_t index = handle_index(ledger, ticket);
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint64_t word = 0;
        int error = judge_offer(ledger, ticket, &word);
        if (error)
            return error;
        trace sender = journey_of(load_relaxed(&ledger->records[index].journey)).sender;
        if (own_only && trace_owner(sender) != party->owner && ledger_word(ledger, index) == word)
            return E_NOT_OWNER;
        if (slot_needs_daemon(party, index, word))
            return ASK_DAEMON;
        if (slot_arrive(party, index, word, out))
            return 0;
    }
    return E_INVALID;
}
