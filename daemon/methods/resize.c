/* Serves `prewarm`, `shrink` and `pin`. It also serves `condemn`, which grants the slots that a
 * shrink would take, so that the client's destroy hook can see them first. */
#include "daemon/methods/resize.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/audit/audit.h"
#include "daemon/engine/grant.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/resize.h"
#include "daemon/engine/sizing.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/query.h"
#include "daemon/model/access.h"
#include "daemon/model/publish.h"
#include "proto/base/bounds.h"

struct resizing {
    struct pending pending;
    struct resize_request resize;
    bool pins;
};

static void reply_resized(struct resize_request *resize, struct pool *pool,
                          const struct failure *failure)
{
    struct resizing *resizing = container_of(resize, struct resizing, resize);
    struct attachment *attachment = attachment_find(resizing->pending.client, pool);
    struct writer reply;
    if (failure) {
        pending_fail(&resizing->pending, failure);
    } else {
        if (resizing->pins && attachment)
            attachment_pin(attachment, true);
        pending_begin_reply(&resizing->pending, &reply);
        put_text(&reply, "pool", pool->name);
        put_uint(&reply, "slots", pool->extent.count);
        put_uint(&reply, "changed", resize->changed);
        put_uint(&reply, "committed", pool->extent.dense);
        put_uint(&reply, "committed_bytes", pool->extent.bytes);
        put_uint(&reply, "prefault", pool_prefault_word(pool));
        pending_reply(&resizing->pending, &reply, NULL);
    }
    free(resizing);
}

static int submit(struct call *call, struct pool *pool, struct resize_request resize, bool pins)
{
    struct resizing *resizing = pending_new(call, sizeof *resizing, pending_ignore);
    if (!resizing)
        return call->failure->code;
    resizing->resize = resize;
    resizing->resize.done = reply_resized;
    resizing->pins = pins;
    sizing_request(pool, &resizing->resize);
    return DEFERRED;
}

int reply_after_growth(struct call *call, struct pool *pool, uint32_t slots)
{
    return submit(call, pool, (struct resize_request){.kind = RESIZE_GROW_TO, .slots = slots},
                  false);
}

/* Returns the call's pool. To change it, the client needs it open for writing, or the right to. */
static struct pool *argument_own_pool(struct call *call, bool changes)
{
    struct pool *pool = argument_serving_pool(call);
    if (pool && changes && !attachment_find(call->client, pool))
        access_check_pool(call->client, pool, RIGHT_WRITE, call->failure);
    else if (pool && changes && !client_is_admin(call->client))
        require_writer(call, pool);
    return call->failure->code ? NULL : pool;
}

int method_prewarm(struct call *call)
{
    get_required(call->args, "slots");
    uint32_t slots = (uint32_t)get_uint(call->args, "slots", 0, LIMIT_SLOTS, 0);
    struct pool *pool = argument_own_pool(call, slots > 0);
    if (!pool)
        return call->failure->code;
    if (slots > pool->extent.count && !attachment_find(call->client, pool))
        audit_admin(call->client, pool, "prewarm", "to %" PRIu32 " slots", slots);
    return reply_after_growth(call, pool, slots);
}

int method_shrink(struct call *call)
{
    bool by = get_object(call->args, "by");
    uint32_t count = (uint32_t)get_uint(call->args, by ? "by" : "to", 0, LIMIT_SLOTS, NO_SLOT);
    bool spares = get_bool(call->args, "spare_created");
    if (by && get_object(call->args, "to"))
        return fail(call->failure, E_INVALID, "give \"by\" or \"to\", not both");
    struct pool *pool = argument_own_pool(call, true);
    struct intent *intent = call_begin_intent(call, 0);
    if (!pool || !intent)
        return call->failure->code;
    struct resize_request resize = {.kind = by ? RESIZE_TRIM_BY : RESIZE_TRIM_TO,
                                    .slots =
                                        count == NO_SLOT ? (uint32_t)pool->settings.slots : count,
                                    .trim_flags = spares ? TRIM_SPARE_CREATED : 0};
    if (by && intent->done) { /* a repeated request must not shrink it twice */
        resize.kind = RESIZE_TRIM_TO;
        resize.slots = (uint32_t)intent->value;
    } else if (by) {
        intent->value = pool->extent.count - at_most(count, pool->extent.count);
        intent_end_step(intent, true);
    }
    audit_admin(call->client, pool, "shrink", "%s %" PRIu32 " slots, from %" PRIu32,
                resize.kind == RESIZE_TRIM_BY ? "by" : "to", resize.slots, pool->extent.count);
    return submit(call, pool, resize, false);
}

int method_pin(struct call *call)
{
    bool unpins = get_bool(call->args, "off");
    struct attachment *attachment = argument_attachment(call);
    if (!attachment)
        return call->failure->code;
    if (!unpins)
        return submit(call, attachment->pool, (struct resize_request){.kind = RESIZE_FILL_GAPS},
                      true);
    attachment_pin(attachment, false);
    return 0;
}

struct condemning {
    struct query query;
    uint32_t surplus; /* idle slots still to be passed, from the top */
    uint16_t site;
    uint64_t request_key;
    size_t count;
    uint64_t handles[LIMIT_RELEASE_BATCH];
};

static void condemn(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    struct condemning *condemning = query_of(scan);
    const struct client *client = condemning->query.pending.client;
    const struct ledger *ledger = &pool->ledger;
    if (!condemning->surplus || condemning->count == LIMIT_RELEASE_BATCH || !client->connection ||
        ledger_is_reference(ledger, index)) {
        scan_skip_pool(scan);
        return;
    }
    if (word_state(word) != SLOT_FREE)
        return;
    condemning->surplus--;
    struct ledger_context daemon = pool_context(pool, NULL, 0),
                          context = pool_context(pool, client, condemning->site);
    if (!(load_relaxed(&ledger->cold_records[index].marks) & MARK_CREATED))
        return;
    uint64_t handle = slot_take_at(&daemon, index);
    if (!handle)
        return;
    grant_hand_over(&context, index, condemning->request_key);
    slot_prepare(&context, handle, &(struct preparation){.ttl_ms = -1});
    condemning->handles[condemning->count++] = handle;
    pool->totals->uncounted++;
}

static void reply_condemned(struct scan *scan)
{
    struct condemning *condemning = query_of(scan);
    grant_put_slots(&condemning->query.reply, condemning->handles, condemning->count, false, false);
    query_reply(scan);
}

int method_condemn(struct call *call)
{
    grant_undo(call);
    uint32_t to = (uint32_t)get_uint(call->args, "to", 0, LIMIT_SLOTS, NO_SLOT);
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    struct attachment *attachment = argument_attachment(call);
    if (!attachment || require_writer(call, attachment->pool) || !call_begin_intent(call, 0))
        return call->failure->code;
    struct condemning *condemning = query_new(call, sizeof *condemning, attachment->pool);
    if (!condemning)
        return call->failure->code;
    const struct pool *pool = attachment->pool;
    if (to == NO_SLOT)
        to = (uint32_t)pool->settings.slots;
    /* A shrink of a pool that cannot be trimmed is refused, so no hook may run for it. */
    if (pool->extent.count > to && sizing_can_trim(pool))
        condemning->surplus = pool->extent.count - to;
    condemning->site = site;
    condemning->request_key = client_new_request_key(call->client, call->id);
    intent_end_step(condemning->query.pending.intent, true);
    condemning->query.scan.whole = condemning->query.scan.backwards = true;
    condemning->query.scan.visit = condemn;
    return query_start(&condemning->query, reply_condemned, JOBS_ORDINARY);
}
