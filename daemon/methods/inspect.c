/* Serves `slots`, which lists a pool's slots in pages, and `inspect`, which describes one. */
#include <inttypes.h>

#include "daemon/audit/actor.h"
#include "daemon/audit/audit.h"
#include "daemon/audit/findings.h"
#include "daemon/audit/history.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/query.h"
#include "daemon/model/access.h"
#include "daemon/model/handle.h"
#include "daemon/model/template.h"
#include "proto/base/clock.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/deadline.h"

#define PAGE_SLOTS 1000
#define PAGE_BYTES (UINT32_C(1) << 20)
#define EVENTS_LISTED 20

struct page {
    struct query query;
    uint32_t start;
    uint32_t count;
    uint32_t next;
};

static void put_state(struct writer *writer, const struct pool *pool, uint32_t index, uint64_t word)
{
    const struct ledger *ledger = &pool->ledger;
    uint32_t attributes = slot_attributes(ledger, index, word);
    uint32_t slot = handle_shown_index(pool, handle_make(ledger, index, word));
    put_uint(writer, "slot", slot == NO_SLOT ? index : slot);
    if (ledger_is_reference(ledger, index))
        put_bool(writer, "reference", true);
    if (word_is_queued(word))
        put_text(writer, "channel",
                 channel_name_of(route_channel(record_route(&ledger->records[index]))));
    put_text(writer, "state", slot_state_name(word_state(word)));
    put_bool(writer, "kept", word_state(word) == SLOT_HELD && word & FLAG_KEPT);
    if (word_state(word) > SLOT_FREE)
        put_uint(writer, "age_ms", (uint64_t)slot_age(ledger, index, word, clock_tick()) * TICK_MS);
    uint64_t keeper = slot_keeper(ledger, index, word);
    if (keeper) {
        put_map(writer, "keeper");
        put_uint(writer, keeper & KEEPER_PROCESS ? "pid" : "client_id", keeper_number(keeper));
        put_end(writer);
    }
    if (word_state(word) == SLOT_PART)
        put_decimal(writer, "parent", load_relaxed(&ledger->cold_records[index].parent));
    if (!(attributes & ATTRIBUTE_TEMPLATE))
        return;
    list_for_each(struct template, template, &templates, link)
        if (template->id == (attributes & ATTRIBUTE_TEMPLATE) && template->pool == pool)
            put_text(writer, "template", template->name);
}

static void start_page(struct scan *scan, struct pool *pool)
{
    (void)pool;
    scan->from = ((struct page *)query_of(scan))->start;
}

static void list_slot(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    struct page *page = query_of(scan);
    if (word_state(word) <= SLOT_FREE)
        return;
    if (page->count++ == PAGE_SLOTS || page->query.reply.size > PAGE_BYTES) {
        page->next = index;
        scan_skip_pool(scan);
        return;
    }
    put_map(&page->query.reply, NULL);
    put_decimal(&page->query.reply, "handle", handle_make(&pool->ledger, index, word));
    put_state(&page->query.reply, pool, index, word);
    struct slot_group slot = group_of_slot(pool, index, word, 0);
    put_actor_id(&page->query.reply, slot.who);
    put_provenance(&page->query.reply, &slot);
    put_end(&page->query.reply);
}

static void end_page(struct scan *scan)
{
    struct page *page = query_of(scan);
    put_end(&page->query.reply);
    if (page->next)
        put_uint(&page->query.reply, "next", page->next);
    query_reply(scan);
}

int method_slots(struct call *call)
{
    uint32_t start = (uint32_t)get_uint(call->args, "start", 0, LIMIT_SLOTS + LIMIT_REFERENCES, 0);
    struct pool *pool = argument_pool(call, call->args);
    struct page *page = query_new(call, sizeof *page, pool);
    if (!page)
        return call->failure->code;
    page->start = start;
    put_text(&page->query.reply, "pool", pool->name);
    put_array(&page->query.reply, "slots");
    page->query.scan.enter = start_page;
    page->query.scan.visit = list_slot;
    return query_start(&page->query, end_page, JOBS_ORDINARY);
}

static bool concerns(size_t position, const struct pool *pool, uint32_t index)
{
    const struct event_body *body = history_at(position)->body;
    return index != NO_SLOT && body->pool_serial == pool->serial && body->slot == index;
}

static void put_slot_events(struct writer *writer, const struct pool *pool, uint32_t index)
{
    audit_flush_coalesced();
    size_t at = history_length();
    for (unsigned found = 0; at && found < EVENTS_LISTED;)
        found += concerns(--at, pool, index);
    put_array(writer, "events");
    for (; at < history_length(); at++)
        if (concerns(at, pool, index))
            put_event(writer, history_at(at));
    put_end(writer);
}

static const char *status_name(int verdict)
{
    if (verdict == E_DOUBLE_RELEASE)
        return "released";
    return verdict ? error_code(verdict) : "live";
}

int method_inspect(struct call *call)
{
    uint64_t handle = as_handle(get_object(call->args, "handle"), "handle", call->failure);
    if (call->failure->code)
        return call->failure->code;
    const struct pool *pool = pool_by_id(handle_pool(handle));
    if (pool && !access_sees_pool(call->client, pool))
        return access_check_pool(call->client, pool, RIGHT_READ, call->failure);
    uint32_t index = pool ? handle_index(&pool->ledger, handle) : 0;
    uint64_t word =
        pool && ledger_has_record(&pool->ledger, index) ? ledger_word(&pool->ledger, index) : 0;
    int verdict = word ? handle_classify(&pool->ledger, handle, word, OWNER_DAEMON) : E_INVALID;
    if (verdict == E_INVALID && word) { /* perhaps a ticket */
        verdict = handle_classify(&pool->ledger, ticket_flip(handle), word, OWNER_DAEMON);
        handle = verdict == E_INVALID ? handle : ticket_flip(handle);
    }
    if (verdict == E_INVALID)
        return fail(call->failure, E_INVALID, "%" PRIu64 " is not a handle that this daemon issued",
                    handle);

    struct finding finding = {0};
    struct writer *result = call->result;
    handle_evidence(&pool->ledger, handle, word, &finding);
    put_decimal(result, "handle", handle);
    put_text(result, "pool", pool->name);
    put_state(result, pool, index, word);
    put_text(result, "status",
             verdict == E_DOUBLE_RELEASE && word_is_in_transit(word) ? "handed_on"
                                                                     : status_name(verdict));
    put_bool(result, "overdue",
             slot_is_overdue(pool, word, slot_age(&pool->ledger, index, word, clock_tick())));
    put_uint(result, "issued", word_generation(word));
    put_evidence(result, &finding);
    put_slot_events(result, pool, handle_shown_index(pool, handle));
    return 0;
}
