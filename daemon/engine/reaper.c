#include "daemon/engine/reaper.h"

#include <stdio.h>
#include <uv.h>

#include "daemon/audit/leaks.h"
#include "daemon/base/bitmap.h"
#include "daemon/base/slice.h"
#include "daemon/base/timer.h"
#include "daemon/engine/channel_context.h"
#include "daemon/engine/endpoint_lifecycle.h"
#include "daemon/engine/journals.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/repair.h"
#include "daemon/engine/scan.h"
#include "daemon/engine/scrub.h"
#include "daemon/model/attachment.h"
#include "daemon/model/caches.h"
#include "daemon/model/owners.h"
#include "daemon/net/call.h"
#include "proto/base/clock.h"
#include "proto/ledger/release.h"

#define PROBE_MOST_MS 250
/* A detached client with no journal may have no lease to show that it lives. It gets this long. */
#define GRACE_MS 5000
/* The reports of a reclaim this small appear together with its free slots. */
#define AT_ONCE 8

static struct list lingering = LIST_INIT(lingering);
static struct list gone = LIST_INIT(gone); /* waiting for the next scan */
static struct list reaping = LIST_INIT(reaping);
static uv_timer_t probe_timer;
static int64_t probe_timer_at = NEVER;
static struct scan reaping_scan;
static size_t groups_recorded; /* of its tally */

static void start_scan(void);
static void probe_lingering(uv_timer_t *timer);

static void probe_no_later_than(int64_t time)
{
    timer_start_by(&probe_timer, probe_lingering, &probe_timer_at, time);
}

/* This is a client's last step. It drops the reference that client_new() made. */
static void client_depart(struct client *client)
{
    intents_end_all(client);
    client_unregister(client);
    if (client->owner) {
        owners_retire(client);
        scrub_if_due();
    }
    client_unref(client);
}

static void repair(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    (void)scan;
    pool_repair_slot(pool, index, word);
}

static bool reclaim(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    (void)scan;
    const struct client *owner = owners_find(word_owner(word));
    if (!owner || owner->state != CLIENT_REAPING)
        return false;
    if (word_state(word) == SLOT_SENDING) {
        channel_settle_slot(pool, index, word);
        return false;
    }
    struct ledger_context daemon = pool_context(pool, NULL, REASON_RECLAIMED);
    /* Parts are left to this scan, which visits their pools too, so that they are counted. */
    struct ledger_hooks hooks = *daemon.hooks;
    hooks.release_parts = NULL;
    daemon.hooks = &hooks;
    bool is_leak = word_state(word) == SLOT_HELD ||
                   (word_state(word) == SLOT_PART && !(word & FLAG_PARENT_REVOKED));
    return slot_take_back(&daemon, index, word, NO_DELAY) && is_leak;
}

static void finish_pool(struct scan *scan, struct pool *pool)
{
    pool_finish_repair(pool, scan->counters.states[SLOT_SHARED]);
}

static bool report_and_depart(struct scan *scan)
{
    struct slice slice = {.least = AT_ONCE};
    for (; groups_recorded < scan->tally.count; groups_recorded++) {
        if (!slice_has_room(&slice))
            return false;
        const struct slot_group *group = &scan->tally.groups[groups_recorded];
        const struct client *client = owners_find(actor_owner(group->who));
        leaks_record(EVENT_LEAK, group, client && client->said_goodbye ? "disconnected" : "died");
    }
    slice = (struct slice){.least = AT_ONCE};
    list_for_each(struct client, client, &reaping, in_reaper) {
        if (!slice_has_room(&slice))
            return false;
        list_remove(&client->in_reaper);
        list_for_each(struct attachment, attachment, &client->attachments, in_client)
            attachment_close(attachment);
        endpoints_close_all(client);
        client_depart(client);
    }
    return true;
}

static void scan_done(struct scan *scan)
{
    leaks_record_unlisted(scan->tally.left_out);
    start_scan();
}

static bool add_pools(void)
{
    uint64_t added[POOL_IDS / 64] = {0};
    list_for_each(struct client, client, &gone, in_reaper) {
        list_for_each(struct attachment, attachment, &client->attachments, in_client) {
            struct pool *pool = attachment->pool;
            if (!bit_is_set(added, pool->id) && !scan_add(&reaping_scan, pool))
                return false;
            bit_set(added, pool->id);
        }
    }
    return true;
}

static void start_scan(void)
{
    if (!list_is_empty(&reaping) || list_is_empty(&gone))
        return;
    reaping_scan = (struct scan){.visit = repair,
                                 .select = reclaim,
                                 .leave = finish_pool,
                                 .finish = report_and_depart,
                                 .done = scan_done};
    groups_recorded = 0;
    if (!add_pools()) {
        scan_drop_pools(&reaping_scan);
        probe_no_later_than(clock_ms() + PROBE_MOST_MS);
        return;
    }
    list_for_each(struct client, client, &gone, in_reaper) {
        assert(client->state == CLIENT_LINGERING && !client->connection);
        list_remove(&client->in_reaper);
        list_append(&reaping, &client->in_reaper);
        client->state = CLIENT_REAPING;
        list_for_each(struct attachment, attachment, &client->attachments, in_client)
            caches_forget_client(attachment->pool, client->owner); /* which needs no barrier */
    }
    scan_start(&reaping_scan, JOBS_URGENT);
}

static bool leases_are_free(struct client *client)
{
    list_for_each(struct attachment, attachment, &client->attachments, in_client)
        if (!attachment_lease_is_free(attachment))
            return false;
    return true;
}

static bool may_resume(const struct client *client, int64_t now)
{
    if (client->state != CLIENT_DETACHED)
        return false;
    return client->sites.journal ? sites_journal_is_leased(&client->sites)
                                 : now < client->ended_at + GRACE_MS;
}

static void probe(struct client *client, int64_t now)
{
    if (!may_resume(client, now) && leases_are_free(client)) {
        client_set_state(client, CLIENT_LINGERING);
        client->said_goodbye |= client->sites.journal && client->sites.journal->said_goodbye;
        journals_collect_client(client);
        list_for_each(struct attachment, attachment, &client->attachments, in_client)
            journals_collect(attachment->pool);
        list_remove(&client->in_reaper);
        list_append(&gone, &client->in_reaper);
        return;
    }
    /* A killed process's lease may outlast its socket by a moment, and a live one's by hours. */
    int64_t wait = (now - client->ended_at) / 4 + 1;
    client->probe_at = now + (wait < PROBE_MOST_MS ? wait : PROBE_MOST_MS);
    probe_no_later_than(client->probe_at);
}

static void probe_lingering(uv_timer_t *timer)
{
    (void)timer;
    int64_t now = clock_ms();
    probe_timer_at = NEVER;
    struct slice slice = {0};
    list_for_each(struct client, client, &lingering, in_reaper) {
        if (client->probe_at > now) {
            probe_no_later_than(client->probe_at);
        } else if (slice_has_room(&slice)) { /* the kernel walks all of a pool's leases for each */
            list_remove(&client->in_reaper);
            list_append(&lingering, &client->in_reaper);
            probe(client, now);
        } else {
            probe_no_later_than(now);
            break;
        }
    }
    start_scan();
}

static void abandon_calls(struct client *client)
{
    struct pending *call;
    while ((call = list_first(struct pending, &client->calls, link))) {
        list_remove(&call->link);
        if (call->abandon)
            call->abandon(call);
    }
}

static void begin_watching(struct client *client)
{
    client->ended_at = clock_ms();
    /* Only a library can go on using a channel without its socket. */
    if (!client->sites.journal && client->state != CLIENT_DETACHED)
        endpoints_close_all(client);
    list_append(&lingering, &client->in_reaper);
    probe(client, client->ended_at);
}

void reaper_connection_ended(struct client *client)
{
    assert(client->state == CLIENT_CONNECTED);
    client->connection = NULL;
    client_set_state(client, CLIENT_LINGERING);
    abandon_calls(client);
    if (!client->may_be_in_ledgers) {
        client_depart(client);
        return;
    }
    client_save(client);
    begin_watching(client);
    start_scan();
}

void reaper_inherit_all(void)
{
    list_for_each(struct client, client, &present_clients, link) {
        journals_collect_client(client);
        begin_watching(client);
    }
    start_scan();
}

/* Compares in constant time, so that the timing does not reveal where the tokens differ. */
static bool tokens_are_equal(const char *ours, const char *theirs)
{
    unsigned difference = 0;
    for (size_t i = 0; i <= LIMIT_TOKEN; i++)
        difference |= (unsigned char)(ours[i] ^ theirs[i]);
    return !difference;
}

struct client *reaper_take_detached(const char *token)
{
    char padded[LIMIT_TOKEN + 1] = "";
    snprintf(padded, sizeof padded, "%s", token);
    list_for_each(struct client, client, &lingering, in_reaper) {
        if (client->state != CLIENT_DETACHED || !tokens_are_equal(client->token, padded))
            continue;
        list_remove(&client->in_reaper);
        client_set_state(client, CLIENT_CONNECTED);
        list_for_each(struct attachment, attachment, &client->attachments, in_client)
            attachment->lease_is_free = false;
        return client;
    }
    return NULL;
}
