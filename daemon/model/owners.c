#include "daemon/model/owners.h"

#include "daemon/base/bitmap.h"
#include "daemon/engine/scan.h"
#include "daemon/startup/restore_clients.h"

#define OWNER_IDS 65536
#define DEPARTED_MOST 512
#define DEPARTED_BYTES (UINT32_C(2) << 20)
#define SCRUB_BATCH 8192

static struct client *clients[OWNER_IDS];
static struct list departed = LIST_INIT(departed);
static size_t departed_count;
static size_t departed_bytes;

/* totals->forgotten_owners are those that some ledger may still name. The running scan erases
 * these. */
static uint64_t scrubbing[OWNER_IDS / 64];
static size_t forgotten_count;
static struct scan scrub;
static bool scrub_is_running;

static void assign(struct client *client, uint16_t owner)
{
    clients[owner] = client_ref(client);
    client->owner = client->sites.owner = owner;
    client->sites.client_id = client->id;
}

int owners_assign(struct client *client, struct failure *failure)
{
    /* The lowest, so that little of the table is ever touched. */
    for (unsigned owner = 1; owner < OWNER_DAEMON; owner++) {
        if (!clients[owner] && !bit_is_set(totals->forgotten_owners, owner)) {
            assign(client, (uint16_t)owner);
            return 0;
        }
    }
    return fail(failure, E_LIMIT, "clients come and go faster than their ids can be freed");
}

struct client *owners_find(uint16_t owner)
{
    return clients[owner];
}

static void scrub_evidence(_Atomic uint64_t *field)
{
    uint64_t evidence = load_relaxed(field);
    if (bit_is_set(scrubbing, trace_owner((trace)evidence)))
        atomic_compare_exchange_strong(field, &evidence, evidence >> 32 << 32 | TRACE_FORGOTTEN);
}

static trace scrubbed(trace who)
{
    return bit_is_set(scrubbing, trace_owner(who)) ? TRACE_FORGOTTEN : who;
}

static void scrub_journey(_Atomic uint64_t *field)
{
    uint64_t word = atomic_load(field);
    for (int tries = 0; tries < SWAP_TRIES; tries++) { /* a sender carries the origin over */
        struct journey journey = journey_of(word);
        uint64_t clean =
            journey_word((struct journey){scrubbed(journey.origin), scrubbed(journey.sender)});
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
    scrub_journey(&record->journey);
    if (pool->settings.strict && !ledger_is_reference(&pool->ledger, index))
        scrub_evidence(&pool->ledger.annexes[index].last_reader);
}

static void scrub_done(struct scan *scan)
{
    (void)scan;
    for (size_t i = 0; i < OWNER_IDS / 64; i++) {
        forgotten_count -= (size_t)__builtin_popcountll(scrubbing[i]);
        totals->forgotten_owners[i] &= ~scrubbing[i];
    }
    scrub_is_running = false;
}

static void scrub_if_due(void)
{
    if (scrub_is_running || forgotten_count < SCRUB_BATCH)
        return;
    scrub = (struct scan){.visit = scrub_slot, .done = scrub_done};
    if (!scan_add_all(&scrub))
        return;
    memcpy(scrubbing, totals->forgotten_owners, sizeof scrubbing);
    scrub_is_running = true;
    scan_start(&scrub, JOBS_ORDINARY);
}

static void forget(struct client *client)
{
    clients[client->owner] = NULL;
    if (client->left_evidence) {
        bit_set(totals->forgotten_owners, client->owner);
        forgotten_count++;
    }
    client_unstore(client);
    sites_close_journal(&client->sites);
    client_unref(client);
}

void owners_unassign(struct client *client)
{
    sites_close_journal(&client->sites);
    clients[client->owner] = NULL;
    client->owner = OWNER_NONE;
    client_unref(client);
}

int owners_restore(struct client *client, uint16_t owner, struct failure *failure)
{
    if (!failure->code && (!owner || clients[owner]))
        fail(failure, E_PROTOCOL, "the record of a client is damaged");
    if (failure->code)
        return failure->code;
    assign(client, owner);
    bit_clear(totals->forgotten_owners, owner); /* if forgetting it was cut short */
    if (client->state == CLIENT_DEPARTED)
        list_append(&departed, &client->link);
    return 0;
}

void owners_resume(void)
{
    for (size_t i = 0; i < OWNER_IDS / 64; i++)
        forgotten_count += (size_t)__builtin_popcountll(totals->forgotten_owners[i]);
    list_for_each(struct client, client, &departed, link) {
        departed_count++;
        departed_bytes += client->sites.bytes;
    }
}

void owners_retire(struct client *client)
{
    if (!client->left_evidence) {
        forget(client);
        return;
    }
    sites_keep(&client->sites);
    client_save(client);
    sites_close_journal(&client->sites);
    list_append(&departed, &client->link);
    departed_count++;
    departed_bytes += client->sites.bytes;
    list_for_each(struct client, oldest, &departed, link) {
        if (departed_count <= DEPARTED_MOST && departed_bytes <= DEPARTED_BYTES)
            break;
        list_remove(&oldest->link);
        departed_count--;
        departed_bytes -= oldest->sites.bytes;
        forget(oldest);
    }
    scrub_if_due();
}
