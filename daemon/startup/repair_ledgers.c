#include "daemon/startup/repair_ledgers.h"

#include "daemon/engine/assembly.h"
#include "daemon/engine/channel_context.h"
#include "daemon/engine/grant.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/repair.h"
#include "daemon/model/handle.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/reference.h"
#include "proto/ledger/release.h"
#include "proto/ledger/share.h"

/* Describes the step that the previous daemon did not finish. */
struct step {
    struct intent *intent;
    struct client *client;
    struct pool *pool;
    struct ledger_context context;
    struct channel *channel; /* of a send */
};

/* Returns the word of the handle's slot, or 0 if the slot has been issued again. */
static uint64_t word_of(const struct step *step, uint64_t handle)
{
    const struct ledger *ledger = &step->pool->ledger;
    uint32_t index = handle_index(ledger, handle);
    uint64_t word = ledger_has_record(ledger, index) ? ledger_word(ledger, index) : 0;
    return handle_make(ledger, index, word) == handle ? word : 0;
}

static bool is_held(const struct step *step, uint64_t handle)
{
    uint64_t word = word_of(step, handle);
    return word_is_held(word) && word_owner(word) == step->client->owner;
}

/* Returns true if the slot names the daemon, and is in no cell from which it could be received. */
static bool is_left_with_daemon(const struct step *step, uint64_t handle, uint64_t word)
{
    uint32_t index = handle_index(&step->pool->ledger, handle);
    /* A receiver swaps the word before it passes the cell, so the word is read again last. */
    return word_owner(word) == OWNER_DAEMON &&
           (word_state(word) != SLOT_SENDING || !channel_has_slot(step->pool, index, word)) &&
           word_of(step, handle) == word;
}

static void undo_handoff(const struct step *step)
{
    const struct intent *intent = step->intent;
    const struct ledger *ledger = &step->pool->ledger;
    uint64_t word = word_of(step, intent->handle);
    if (word_state(word) != SLOT_SHARED && !is_left_with_daemon(step, intent->handle, word))
        return;
    struct handoff handoff = {.index = handle_index(ledger, intent->handle),
                              .word = word,
                              .held = intent->word,
                              .message = intent->message,
                              .tag = intent->tag,
                              .provenance = intent->provenance,
                              .released = intent->released};
    if (intent->word & FLAG_TIMED)
        atomic_store(&ledger->cold_records[handoff.index].deadline, intent->deadline);
    envelope_erase(ledger, intent->handle);
    slot_undo_handoff(&step->context, &handoff);
}

/* Gives a new reference to the client, as it was before being offered or delivered. Returns false
 * if it has been handed off already. */
static bool take_reference_back(const struct step *step, uint64_t reference)
{
    const struct ledger *ledger = &step->pool->ledger;
    uint32_t index = handle_index(ledger, reference);
    uint64_t word = word_of(step, reference);
    if (is_left_with_daemon(step, reference, word) &&
        ledger_bytes_index(ledger, index) != NO_SLOT) {
        atomic_store(&ledger->records[index].message,
                     evidence_make(word, (uint32_t)step->intent->length | MESSAGE_ARRIVED));
        ledger_swap(ledger, index, word, word_with(word, step->client->owner, SLOT_HELD));
    }
    return is_held(step, reference);
}

static void finish_share(const struct step *step)
{
    const struct intent *intent = step->intent;
    for (uint32_t i = 0; i < intent->references; i++) {
        if (!take_reference_back(step, intent->handles[i]))
            continue;
        if (i < intent->value) /* `value` are for tickets; one more is the client's own */
            reference_offer(&step->context, intent->handles[i], intent->length);
        else if (step->pool->settings.ttl_ms)
            slot_set_lifetime(&step->context, intent->handles[i], 0);
    }
}

static void finish_broadcast(const struct step *step)
{
    const struct intent *intent = step->intent;
    struct daemon_channel_context daemon = channel_context_for(step->channel, NULL, 0);
    uint32_t next = 0;
    daemon.base.envelope = intent_envelope(intent);
    if (is_held(step, intent->handle))
        slot_release(&step->context, intent->handle, NO_DELAY);
    for_each_bit(ring, step->channel->open_rings) {
        if (next == intent->references)
            break;
        struct slot_message copy = {intent->handles[next++], intent->length, .reuses_tag = true};
        channel_pass_taken(&daemon.base, ring); /* or a drop that is half done would be repeated */
        if (take_reference_back(step, copy.handle))
            channel_deliver(&daemon.base, &step->context, ring, &copy);
    }
}

static void finish_arrival(const struct step *step)
{
    const struct intent *intent = step->intent;
    uint32_t index = handle_index(&step->pool->ledger, intent->handle);
    uint64_t held = word_of(step, intent->handle);
    if (intent_is_counted(intent, &step->context)) /* so that it is not counted twice */
        record_arrival(&step->pool->ledger, index, held, intent->site);
    slot_finish_arrival(&step->context, index, intent->word, held);
}

static void count_send(const struct step *step)
{
    struct channel_view *view = &step->channel->view;
    if (channel_is_broadcast(view) && !intent_is_counted(step->intent, &step->context))
        atomic_fetch_add(&view->header->sent, 1);
    channel_note_pool(view, step->pool->id);
}

/* Finishes or undoes the step. The client then holds the slot exactly if an arrival took effect, or
 * a hand-off or release did not. */
static void settle_step(const struct step *step)
{
    const struct intent *intent = step->intent;
    bool went_to_nobody = step->channel && !step->channel->open_rings;
    if (intent->step == STEP_ARRIVAL) {
        if (is_held(step, intent->handle))
            finish_arrival(step);
    } else if (intent->step == STEP_JOIN && !intent->references) {
        return; /* a reference that it had taken still names the daemon, and is released */
    } else if (intent->references && (intent->step == STEP_SHARE || intent->step == STEP_JOIN)) {
        finish_share(step);
    } else if (intent->references && step->channel) {
        finish_broadcast(step);
    } else if (intent->step != STEP_RELEASE && !went_to_nobody) {
        undo_handoff(step);
    }
    if (!intent->references && is_held(step, intent->handle) != (intent->step == STEP_ARRIVAL))
        return;
    if (step->channel)
        count_send(step);
    if (intent->step == STEP_RELEASE && word_state(intent->word) == SLOT_REVOKED &&
        intent->done == intent->position)
        intent_refuse(step->intent, intent->handle, E_REVOKED);
    step->intent->done = intent->position + 1;
}

/* Finishes with a slot that still names the daemon. It was being granted, released or sent. */
static void settle_daemon_slot(struct pool *pool, uint32_t index, uint64_t word,
                               const struct step *release)
{
    struct ledger_context context = release
                                        ? pool_context(pool, release->client, release->intent->site)
                                        : pool_context(pool, NULL, 0);
    int delay_ms = release ? release->intent->delay_ms : NO_DELAY;
    bool is_reference = ledger_is_reference(&pool->ledger, index);
    if (word_state(word) == SLOT_SENDING) {
        channel_settle_slot(pool, index, word);
    } else if (word_state(word) == SLOT_BUSY) {
        if (!is_reference)
            assembly_release_parts(&context, index, handle_make(&pool->ledger, index, word),
                                   delay_ms);
        slot_finish_release(&context, index, word, delay_ms);
    } else if (word_state(word) == SLOT_HELD && is_reference) {
        slot_take_back(&context, index, word, NO_DELAY); /* a copy from a history */
    } else if (word_state(word) == SLOT_HELD) {
        grant_put_back(pool, index);
    }
}

/* Returns how many of the slots are shared. */
static uint32_t repair_range(struct pool *pool, uint32_t from, uint32_t to,
                             const struct step *release)
{
    uint32_t shared = 0;
    for (uint32_t index = from; index < to; index++) {
        uint64_t word = ledger_word(&pool->ledger, index);
        if (word_owner(word) == OWNER_DAEMON)
            settle_daemon_slot(pool, index, word, release);
        else
            pool_repair_slot(pool, index, word);
        if (word_state(word) == SLOT_REVOKED &&
            slot_attributes(&pool->ledger, index, word) & ATTRIBUTE_PARENT)
            assembly_revoke(handle_make(&pool->ledger, index, word));
        shared += word_state(word) == SLOT_SHARED;
    }
    return shared;
}

static bool find_step(struct step *step)
{
    list_for_each(struct client, client, &present_clients, link) {
        list_for_each(struct intent, intent, &client->intents, link) {
            struct pool *pool = intent->step ? pool_of_handle(intent->handle) : NULL;
            if (!pool)
                continue;
            *step =
                (struct step){intent, client, pool, pool_context(pool, client, intent->site),
                              intent->step == STEP_SEND ? channel_by_id(intent->channel) : NULL};
            return true;
        }
    }
    return false;
}

void repair_ledgers(void)
{
    struct step step;
    bool has_step = find_step(&step);
    if (has_step)
        settle_step(&step);
    const struct step *release = has_step && step.intent->step == STEP_RELEASE ? &step : NULL;
    list_for_each(struct pool, pool, &live_pools, link) {
        const struct ledger *ledger = &pool->ledger;
        uint32_t shared = repair_range(pool, 0, ledger_frontier(ledger), release);
        repair_range(pool, ledger->first_reference, ledger_references_end(ledger), release);
        pool_finish_repair(pool, shared);
    }
    if (has_step)
        intent_end_step(step.intent, false);
}
