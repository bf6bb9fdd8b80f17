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

/* The step that was cut short. */
struct step {
    struct deed *deed;
    struct client *client;
    struct pool *pool;
    struct party party;
    struct channel *channel; /* of a send */
};

/* The word of the handle's slot, or 0 if that has been issued again. */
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

/* Is it in the daemon's hand, and nowhere that a receiver could take it from? */
static bool is_in_hand(const struct step *step, uint64_t handle, uint64_t word)
{
    uint32_t index = handle_index(&step->pool->ledger, handle);
    /* A receiver swaps the word before it passes the cell, so the word is read again last. */
    return word_owner(word) == OWNER_DAEMON &&
           (word_state(word) != SLOT_SENDING || !channel_has_slot(step->pool, index, word)) &&
           word_of(step, handle) == word;
}

static void undo_departure(const struct step *step)
{
    const struct deed *deed = step->deed;
    const struct ledger *ledger = &step->pool->ledger;
    uint64_t word = word_of(step, deed->handle);
    if (word_state(word) != SLOT_SHARED && !is_in_hand(step, deed->handle, word))
        return;
    struct departure departure = {.index = handle_index(ledger, deed->handle),
                                  .word = word,
                                  .held = deed->word,
                                  .parcel = deed->parcel,
                                  .tag = deed->tag,
                                  .journey = deed->journey,
                                  .released = deed->released};
    if (deed->word & FLAG_TIMED)
        atomic_store(&ledger->annexes[departure.index].deadline, deed->deadline);
    slot_undo_departure(&step->party, &departure);
}

/* Makes a new reference the client's, as it is before it is offered or delivered. False if it has
 * gone on already. */
static bool take_reference_back(const struct step *step, uint64_t reference)
{
    const struct ledger *ledger = &step->pool->ledger;
    uint32_t index = handle_index(ledger, reference);
    uint64_t word = word_of(step, reference);
    if (is_in_hand(step, reference, word) && ledger_bytes_index(ledger, index) != NO_SLOT) {
        atomic_store(&ledger->records[index].parcel,
                     evidence_make(word, (uint32_t)step->deed->length | PARCEL_ARRIVED));
        ledger_swap(ledger, index, word, word_with(word, step->client->owner, SLOT_HELD));
    }
    return is_held(step, reference);
}

static void finish_share(const struct step *step)
{
    const struct deed *deed = step->deed;
    for (uint32_t i = 0; i < deed->references; i++) {
        if (!take_reference_back(step, deed->handles[i]))
            continue;
        if (i < deed->value) /* that many are for tickets, and the last may be the client's own */
            reference_offer(&step->party, deed->handles[i], deed->length);
        else if (step->pool->settings.ttl_ms)
            slot_set_lifetime(&step->party, deed->handles[i], 0);
    }
}

static void finish_broadcast(const struct step *step)
{
    const struct deed *deed = step->deed;
    struct channel_courier daemon = channel_courier(step->channel, NULL, 0);
    uint32_t next = 0;
    if (is_held(step, deed->handle))
        slot_release(&step->party, deed->handle, NO_DELAY);
    for_each_ring(ring, step->channel->open_rings) {
        if (next == deed->references)
            break;
        struct parcel copy = {deed->handles[next++], deed->length, .keeps_tag = true};
        if (take_reference_back(step, copy.handle))
            channel_deliver(&daemon.courier, &step->party, ring, &copy);
    }
}

static void finish_arrival(const struct step *step)
{
    const struct deed *deed = step->deed;
    uint32_t index = handle_index(&step->pool->ledger, deed->handle);
    uint64_t held = word_of(step, deed->handle);
    if (deed_is_counted(deed, &step->party)) /* what is on record is not counted again */
        record_arrival(&step->pool->ledger, index, held, deed->site);
    slot_finish_arrival(&step->party, index, deed->word, held);
}

static void count_send(const struct step *step)
{
    struct channel_view *view = &step->channel->view;
    if (view->is_broadcast && !deed_is_counted(step->deed, &step->party))
        atomic_fetch_add(&view->header->sent, 1);
    channel_note_pool(view, step->pool->id);
}

/* Afterwards the slot is the client's just if an arrival is done, or a departure is not. */
static void settle(const struct step *step)
{
    const struct deed *deed = step->deed;
    bool went_to_nobody = step->channel && !step->channel->open_rings;
    if (deed->step == STEP_ARRIVAL) {
        if (is_held(step, deed->handle))
            finish_arrival(step);
    } else if (deed->references && deed->step == STEP_SHARE) {
        finish_share(step);
    } else if (deed->references && step->channel) {
        finish_broadcast(step);
    } else if (deed->step != STEP_RELEASE && !went_to_nobody) {
        undo_departure(step);
    }
    if (!deed->references && is_held(step, deed->handle) != (deed->step == STEP_ARRIVAL))
        return;
    if (step->channel)
        count_send(step);
    if (deed->step == STEP_RELEASE && word_state(deed->word) == SLOT_REVOKED &&
        deed->done == deed->position)
        deed_refuse(step->deed, deed->handle, E_REVOKED);
    step->deed->done = deed->position + 1;
}

/* What is still in the daemon's hand was being taken, being given up, or is in a channel. */
static void let_go(struct pool *pool, uint32_t index, uint64_t word, const struct step *release)
{
    struct party party = release ? pool_party(pool, release->client, release->deed->site)
                                 : pool_party(pool, NULL, 0);
    int delay_ms = release ? release->deed->delay_ms : NO_DELAY;
    bool is_reference = ledger_is_reference(&pool->ledger, index);
    if (word_state(word) == SLOT_SENDING) {
        channel_settle_slot(pool, index, word);
    } else if (word_state(word) == SLOT_BUSY) {
        if (!is_reference)
            assembly_disband(&party, index, handle_make(&pool->ledger, index, word), delay_ms);
        slot_finish_release(&party, index, word, delay_ms);
    } else if (word_state(word) == SLOT_HELD && !is_reference) {
        grant_put_back(pool, index);
    }
}

/* Returns how many are shared. */
static uint32_t repair_range(struct pool *pool, uint32_t from, uint32_t to,
                             const struct step *release)
{
    uint32_t shared = 0;
    for (uint32_t index = from; index < to; index++) {
        uint64_t word = ledger_word(&pool->ledger, index);
        if (word_owner(word) == OWNER_DAEMON)
            let_go(pool, index, word, release);
        else
            pool_repair_slot(pool, index, word);
        if (word_state(word) == SLOT_REVOKED && slot_note(&pool->ledger, index, word) & NOTE_PARENT)
            assembly_revoke(handle_make(&pool->ledger, index, word));
        shared += word_state(word) == SLOT_SHARED;
    }
    return shared;
}

static bool find_step(struct step *step)
{
    list_for_each(struct client, client, &present_clients, link) {
        list_for_each(struct deed, deed, &client->deeds, link) {
            struct pool *pool = deed->step ? pool_of_handle(deed->handle) : NULL;
            if (!pool)
                continue;
            *step = (struct step){deed, client, pool, pool_party(pool, client, deed->site),
                                  deed->step == STEP_SEND ? channel_by_id(deed->channel) : NULL};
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
        settle(&step);
    const struct step *release = has_step && step.deed->step == STEP_RELEASE ? &step : NULL;
    list_for_each(struct pool, pool, &live_pools, link) {
        const struct ledger *ledger = &pool->ledger;
        uint32_t shared = repair_range(pool, 0, ledger_frontier(ledger), release);
        repair_range(pool, ledger->first_reference, ledger_references_end(ledger), release);
        pool_finish_repair(pool, shared);
    }
    if (has_step)
        deed_conclude(step.deed, false);
}
