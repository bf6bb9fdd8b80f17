#include "daemon/engine/scrub.h"

#include <string.h>

#include "daemon/base/bitmap.h"
#include "daemon/engine/scan.h"
#include "daemon/model/owners.h"

#define SCRUB_BATCH 8192

static uint64_t scrubbing[OWNER_IDS / 64]; /* the ids that the running scan erases */

static struct scan scrub;
static bool scrub_is_running;

static void scrub_evidence(_Atomic uint64_t *field)
{
    uint64_t evidence = load_relaxed(field);
    if (bit_is_set(scrubbing, actor_owner((actor_id)evidence)))
        atomic_compare_exchange_strong(field, &evidence, evidence >> 32 << 32 | ACTOR_FORGOTTEN);
}

static actor_id scrubbed(actor_id who)
{
    return bit_is_set(scrubbing, actor_owner(who)) ? ACTOR_FORGOTTEN : who;
}

static void scrub_provenance(_Atomic uint64_t *field)
{
    uint64_t word = atomic_load(field);
    for (int tries = 0; tries < SWAP_TRIES; tries++) { /* a sender carries the origin over */
        struct provenance provenance = provenance_of(word);
        uint64_t clean = provenance_word(
            (struct provenance){scrubbed(provenance.origin), scrubbed(provenance.sender)});
        if (clean == word || atomic_compare_exchange_strong(field, &word, clean))
            return;
    }
}

static void scrub_slot(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    (void)scan;
    (void)word;
    struct record *record = &pool->ledger.records[index];
    scrub_evidence(&record->acquired[0]);
    scrub_evidence(&record->acquired[1]);
    scrub_evidence(&record->released);
    scrub_provenance(&record->provenance);
    if (pool->settings.strict && !ledger_is_reference(&pool->ledger, index))
        scrub_evidence(&pool->ledger.cold_records[index].last_reader);
}

static void scrub_done(struct scan *scan)
{
    (void)scan;
    owners_free_ids(scrubbing);
    scrub_is_running = false;
}

void scrub_if_due(void)
{
    if (scrub_is_running || owners_forgotten_count() < SCRUB_BATCH)
        return;
    scrub = (struct scan){.visit = scrub_slot, .done = scrub_done};
    if (!scan_add_all(&scrub))
        return;
    memcpy(scrubbing, totals->forgotten_owners, sizeof scrubbing);
    scrub_is_running = true;
    scan_start(&scrub, JOBS_ORDINARY);
}
