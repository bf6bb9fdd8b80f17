/* Serves `acquire` and `assemble`, which turn a request into demands for the pools' wait queues,
 * and `cancel`, which undoes them. */
#include "daemon/engine/pool_context.h"
#include "daemon/engine/wait_queue.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/query.h"
#include "daemon/model/handle.h"
#include "daemon/model/publish.h"
#include "proto/base/clock.h"
#include "proto/ledger/release.h"

struct demands {
    struct demand items[LIMIT_PARTS + 1];
    size_t count;
};

static void add_demand(struct call *call, struct demands *demands, struct pool *pool,
                       struct template *template, uint32_t count)
{
    struct attachment *attachment = require_attachment(call, pool);
    if (attachment && require_writer(call, pool))
        return;
    if (attachment && demands->count == LIMIT_PARTS + 1)
        fail(call->failure, E_LIMIT, "an assembly may have %d parts", LIMIT_PARTS);
    else if (attachment)
        demands->items[demands->count++] = (struct demand){attachment, template, count};
}

/* Adds what `from` names, a pool or a template, and that template's parts. */
static void add_source(struct call *call, struct demands *demands, struct reader from,
                       uint32_t count)
{
    char name[NAME_ARGUMENT_SIZE];
    if (!get_text(from, "template", name, sizeof name)) {
        add_demand(call, demands, argument_pool(call, from), NULL, count);
        return;
    }
    struct template *template = call->failure->code ? NULL : template_find(name, call->failure);
    if (!template)
        return;
    add_demand(call, demands, template->pool, template, count);
    for (size_t i = 0; i < template->part_count && !call->failure->code; i++) {
        struct template *part = template_find(template->parts[i], call->failure);
        if (part)
            add_demand(call, demands, part->pool, part, 1);
    }
}

static int submit(struct call *call, const struct demands *demands)
{
    struct reader args = call->args;
    int64_t timeout_ms = get_int(args, "timeout_ms", -1, LIMIT_DURATION_MS, 0);
    int64_t until = get_int(args, "until", 0, NEVER, NEVER);
    int ttl_ms = (int)get_int(args, "ttl_ms", -1, LIMIT_DURATION_MS, 0);
    bool no_growth = get_bool(args, "try");
    bool growth_only = get_bool(args, "growth_only");
    bool wants_marks = get_bool(args, "marks");
    uint16_t site = sites_from_request(&call->client->sites, args);
    struct waiter *waiter = waiter_new(call, demands->items, demands->count);
    if (!waiter)
        return call->failure->code;
    waiter->deadline = deadline_after(timeout_ms);
    if (until < waiter->deadline)
        waiter->deadline = until;
    waiter->ttl_ms = ttl_ms;
    waiter->no_growth = no_growth;
    waiter->growth_only = growth_only;
    waiter->wants_marks = wants_marks;
    waiter->site = site;
    waiter->is_assembly = demands->count > 1;
    wait_queue_submit(waiter);
    return DEFERRED;
}

int method_acquire(struct call *call)
{
    struct demands demands;
    demands.count = 0;
    grant_undo(call);
    uint64_t count = get_uint(call->args, "count", 1, UINT64_MAX, 1);
    if (count > LIMIT_ACQUIRE_BATCH)
        return fail(call->failure, E_LIMIT, "one request may acquire %d slots",
                    LIMIT_ACQUIRE_BATCH);
    add_source(call, &demands, call->args, (uint32_t)count);
    if (demands.count > 1 && count > 1)
        return fail(call->failure, E_INVALID, "a template with parts is acquired one at a time");
    return submit(call, &demands);
}

int method_assemble(struct call *call)
{
    struct demands demands;
    demands.count = 0;
    grant_undo(call);
    msgpack_object_array slots = get_array(call->args, "slots", LIMIT_PARTS + 1);
    if (!slots.size && !call->failure->code)
        return fail(call->failure, E_INVALID, "\"slots\" must list the parent, and then its parts");
    for (uint32_t i = 0; i < slots.size && !call->failure->code; i++)
        add_source(call, &demands, reader_of(&slots.ptr[i], "slots", call->failure), 1);
    return submit(call, &demands);
}

struct cancelling {
    struct query query;
    uint64_t request_key;
};

/* A part has no parent if a daemon was killed while it undid the assembly's grant. */
static bool goes_with_parent(const struct pool *pool, uint32_t index, uint64_t word)
{
    if (word_state(word) != SLOT_PART)
        return false;
    uint64_t parent = load_relaxed(&pool->ledger.cold_records[index].parent);
    const struct pool *its = pool_of_handle(parent);
    uint32_t at = its ? handle_index(&its->ledger, parent) : 0;
    return its && handle_make(&its->ledger, at, ledger_word(&its->ledger, at)) == parent &&
           word_is_held(ledger_word(&its->ledger, at));
}

static void undo_grant(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    const struct cancelling *cancelling = query_of(scan);
    struct ledger_context daemon = pool_context(pool, NULL, REASON_CANCELLED);
    if (query_client_holds(scan, word) && !goes_with_parent(pool, index, word) &&
        grant_was_for(pool, index, word, cancelling->request_key) &&
        slot_take_back(&daemon, index, word, NO_DELAY))
        pool_note_taken_back(pool);
}

int method_cancel(struct call *call)
{
    get_required(call->args, "id");
    uint32_t id = (uint32_t)get_uint(call->args, "id", 0, UINT32_MAX, 0);
    bool keeps_grant = get_bool(call->args, "keep_grant");
    if (call->failure->code || pending_cancel(call->client, id) || keeps_grant)
        return call->failure->code;
    struct cancelling *cancelling = query_new_for_argument(call, sizeof *cancelling);
    if (!cancelling)
        return call->failure->code;
    cancelling->request_key = client_request_key(call->client, id);
    cancelling->query.scan.visit = undo_grant;
    return query_start(&cancelling->query, query_reply, JOBS_URGENT);
}
