#include "proto/ledger/handoff.h"

#include "proto/ledger/attributes.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/guard.h"
#include "proto/ledger/release.h"

static void move_parts(const struct ledger_context *context, uint32_t index, uint64_t from,
                       uint64_t to, uint16_t owner)
{
    const struct ledger *ledger = context->ledger;
    if (from & FLAG_ATTRIBUTES && context->hooks->move_parts &&
        slot_attributes(ledger, index, to) & ATTRIBUTE_PARENT)
        context->hooks->move_parts(context, handle_make(ledger, index, from),
                                   handle_make(ledger, index, to), owner);
}

int slot_begin_handoff(const struct ledger_context *context, const struct slot_message *message,
                       unsigned state, struct handoff *handoff)
{
    const struct ledger *ledger = context->ledger;
    uint32_t index = handoff->index = handle_index(ledger, message->handle);
    uint64_t held = 0;
    for (int tries = 0;; tries++) {
        if (tries == SWAP_TRIES)
            return E_BUSY;
        int error = slot_verify_giving(context, message->handle, &held);
        if (error || message->length > ledger->geometry.slot_size)
            return error ? error : E_LIMIT;
        handoff->word =
            word_with(held, context_busy_owner(context), state | (held & FLAG_ATTRIBUTES));
        if (ledger_swap(ledger, index, held, handoff->word))
            break;
    }
    /* If the sender is killed before the slot is offered or in a cell, the slot is reclaimed. */
    handoff->held = held & ~(uint64_t)FLAG_OVERDUE;
    record_handoff(ledger, message, context->site, handoff);
    if (held & FLAG_OVERDUE)
        slot_report_return(context, index, held);
    if (load_relaxed(&ledger->header->features) & FEATURE_STRICT)
        slot_check_guard(context, index, handoff->word);
    move_parts(context, index, held, held, OWNER_NONE);
    return 0;
}

void slot_undo_handoff(const struct ledger_context *context, const struct handoff *handoff)
{
    const struct ledger *ledger = context->ledger;
    struct record *record = &ledger->records[handoff->index];
    uint64_t held = handoff->held;
    store_relaxed(&record->released, handoff->released);
    store_relaxed(&record->tag, handoff->tag);
    store_relaxed(&record->provenance, handoff->provenance);
    atomic_store(&record->message, handoff->message);
    context_enter_slot(context, handoff->index);
    move_parts(context, handoff->index, held, held, context->owner);
    ledger_swap(ledger, handoff->index, handoff->word, held);
    /* The daemon's expiry scan may have skipped the slot meanwhile. */
    if (held & FLAG_TIMED && deadline_announce(ledger, handoff->index, DUE_NOW))
        context->hooks->notify_daemon(context);
}

struct slot_message slot_finish_arrival(const struct ledger_context *context, uint32_t index,
                                        uint64_t word, uint64_t held)
{
    const struct ledger *ledger = context->ledger;
    uint32_t features = load_relaxed(&ledger->header->features);
    if (!ledger_is_reference(ledger, index)) {
        context_enter_slot(context, index);
        if (features & FEATURE_STRICT)
            slot_set_guard(ledger, index);
        if (!message_has_arrived(load_relaxed(&ledger->records[index].message), held))
            ledger_count_moves(ledger, context->owner, 1);
    }
    struct slot_message message = record_arrival(ledger, index, held, context->site);
    move_parts(context, index, word, held, context->owner);
    if (features & FEATURE_TTL)
        slot_set_lifetime(context, message.handle, 0);
    return message;
}

bool slot_arrive(const struct ledger_context *context, uint32_t index, uint64_t word,
                 struct slot_message *out)
{
    uint64_t held =
        word_issued(word, owner_and_state(context->owner, SLOT_HELD | (word & FLAG_ATTRIBUTES)));
    if (!ledger_swap(context->ledger, index, word, held))
        return false;
    *out = slot_finish_arrival(context, index, word, held);
    return true;
}

struct slot_message slot_message(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    const struct record *record = &ledger->records[index];
    uint64_t message = load_relaxed(&record->message);
    bool arrived = message_has_arrived(message, word);
    return (struct slot_message){handle_make(ledger, index, word),
                                 arrived ? message_length(ledger, message)
                                         : ledger->geometry.slot_size,
                                 .tag = arrived ? load_relaxed(&record->tag) : 0};
}

int slot_offer_tied(const struct ledger_context *context, const struct slot_message *message,
                    uint64_t keeper, uint64_t *ticket)
{
    struct handoff handoff;
    int error = slot_begin_handoff(context, message, SLOT_BUSY, &handoff);
    if (error)
        return error;
    uint32_t ttl_ms = load_relaxed(&context->ledger->header->offer_ttl_ms);
    if (keeper)
        slot_tie(context, handoff.index, handoff.word, keeper);
    else
        slot_set_aside(context, handoff.index, handoff.word, SLOT_OFFERED,
                       ttl_ms ? ttl_ms : UINT32_MAX);
    *ticket = ticket_flip(message->handle);
    return 0;
}

int slot_offer(const struct ledger_context *context, const struct slot_message *message,
               uint64_t *ticket)
{
    return slot_offer_tied(context, message, NO_KEEPER, ticket);
}

static int classify_offer(const struct ledger *ledger, uint64_t ticket, uint64_t *word)
{
    uint64_t handle = ticket_flip(ticket);
    uint32_t index = handle_index(ledger, handle);
    if (!ledger_has_record(ledger, index))
        return E_INVALID;
    *word = ledger_word(ledger, index);
    if (word_state(*word) == SLOT_OFFERED && handle_make(ledger, index, *word) == handle)
        return 0;
    int verdict = handle_classify(ledger, handle, *word, OWNER_DAEMON);
    return verdict == E_STALE || verdict == E_REVOKED ? verdict : E_INVALID;
}

int ticket_classify(const struct ledger *ledger, uint64_t ticket)
{
    uint64_t word = 0;
    return classify_offer(ledger, ticket, &word);
}

const char *ticket_error_text(int error)
{
    switch (error) {
    case E_STALE:
        return "the ticket has been claimed or withdrawn already, or expired long ago";
    case E_REVOKED:
        return "nobody claimed the ticket within the pool's offer_ttl, or its keeper has gone, or "
               "an operator took it back";
    case E_NOT_OWNER:
        return "only the client that made an offer can withdraw it";
    case E_INVALID:
        return "not a ticket, or one from before the daemon's last cold start";
    default:
        return error_text(error);
    }
}

int slot_claim(const struct ledger_context *context, uint64_t ticket, bool own_only,
               struct slot_message *out)
{
    const struct ledger *ledger = context->ledger;
    uint32_t index = handle_index(ledger, ticket);
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint64_t word = 0;
        int error = classify_offer(ledger, ticket, &word);
        if (error)
            return error;
        actor_id sender = provenance_of(load_relaxed(&ledger->records[index].provenance)).sender;
        if (own_only && actor_owner(sender) != context->owner && ledger_word(ledger, index) == word)
            return E_NOT_OWNER;
        if (slot_needs_daemon(context, index, word))
            return ASK_DAEMON;
        if (slot_arrive(context, index, word, out))
            return 0;
    }
    return E_INVALID;
}
