/* Serves `release` and `release_all`. The daemon and the library check a handle alike: see
 * slot_release() in proto/ledger/release.c, and handle_classify() in proto/ledger/classify.c. */
#include "proto/ledger/release.h"
#include "daemon/audit/findings.h"
#include "daemon/audit/leaks.h"
#include "daemon/engine/handoff.h"
#include "daemon/engine/pool_context.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/query.h"
#include "daemon/model/attachment.h"
#include "daemon/model/handle.h"
#include "daemon/model/publish.h"
#include "proto/base/clock.h"
#include "proto/ledger/classify.h"

static int release_one(struct client *client, struct intent *intent, uint64_t handle, uint16_t site,
                       bool destroyed, bool leaked)
{
    struct ledger_context context;
    if (handoff_context(client, handle, site, &context))
        return E_INVALID;
    struct pool *pool = context_pool(&context);
    uint64_t word = 0;
    uint32_t index = handle_index(&pool->ledger, handle);
    struct slot_group lost = {0};
    if ((destroyed || leaked) && slot_verify(&context, handle, &word) == 0)
        lost = group_of_slot(pool, index, word, clock_tick());
    struct attachment *attachment = attachment_find(client, pool);
    if (destroyed && lost.pool && attachment && !attachment->read_only)
        store_relaxed(&pool->ledger.cold_records[index].marks, 0);
    intent_begin_giving(intent, STEP_RELEASE, &context, &(struct slot_message){.handle = handle});
    int error = slot_release(&context, handle, intent->delay_ms);
    lost.count = 1;
    if (leaked && lost.pool && !error)
        leaks_record(EVENT_LEAK, &lost, "abandoned");
    if (attachment && attachment->direct && !error)
        pool_note_taken_back(pool);
    if (attachment && !destroyed && !ledger_is_reference(&pool->ledger, index))
        quota_release(&attachment->quota, error);
    return error;
}

/* The handles are checked first, so that a malformed request releases nothing. */
static msgpack_object_array argument_handles(struct call *call)
{
    msgpack_object_array handles = get_array(call->args, "handles", LIMIT_RELEASE_BATCH);
    const msgpack_object *single = get_object(call->args, "handle");
    if (!get_object(call->args, "handles"))
        get_required(call->args, "handle");
    else if (single)
        fail(call->failure, E_INVALID, "give \"handle\" or \"handles\", not both");
    if (single)
        handles = (msgpack_object_array){1, (msgpack_object *)single};
    for (uint32_t i = 0; i < handles.size; i++)
        as_handle(&handles.ptr[i], single ? "handle" : "handles", call->failure);
    return handles;
}

static void put_refusal(struct writer *refused, uint64_t handle, int error)
{
    put_map(refused, NULL);
    put_uint(refused, "handle", handle);
    put_text(refused, "code", error_code(error));
    put_end(refused);
}

int method_release(struct call *call)
{
    msgpack_object_array handles = argument_handles(call);
    int delay_ms = (int)get_int(call->args, "delay_ms", 0, LIMIT_DURATION_MS, NO_DELAY);
    bool destroyed = get_bool(call->args, "destroyed");
    bool leaked = get_bool(call->args, "leaked");
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    struct intent *intent = call_begin_intent(call, 0);
    if (!intent)
        return call->failure->code;
    intent->delay_ms = delay_ms;

    struct writer refused;
    writer_init(&refused);
    put_array(&refused, "refused");
    if (intent->last_refusal) /* the previous daemon recorded only the first refusal */
        put_refusal(&refused, intent->value, intent->error);
    while (intent->done < handles.size) {
        uint64_t handle = as_handle(&handles.ptr[intent->done], "handle", call->failure);
        int error = release_one(call->client, intent, handle, site, destroyed, leaked);
        if (error)
            intent_refuse(intent, handle, error);
        intent_end_step(intent, true);
        if (error)
            put_refusal(&refused, handle, error);
    }
    put_end(&refused);
    if (intent->last_refusal)
        fail_for_handle(call->failure, intent->error, intent->value);
    struct writer *keys = call->failure->code ? &refused : call->result;
    put_uint(keys, "released", intent->done - (uint32_t)intent->last_refusal);
    put_damage(keys, call->client);
    if (call->failure->code)
        call->error_fields = writer_take_fields(&refused);
    return call->failure->code;
}

struct releasing {
    struct query query;
    uint16_t site;
};

static void release_if_callers(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    struct releasing *releasing = query_of(scan);
    if (!query_client_holds(scan, word) || word_state(word) == SLOT_PART)
        return;
    struct ledger_context context =
        pool_context(pool, releasing->query.pending.client, releasing->site);
    struct intent *intent = releasing->query.pending.intent;
    intent_begin_giving(intent, STEP_RELEASE, &context,
                        &(struct slot_message){.handle = handle_make(&pool->ledger, index, word)});
    intent_end_step(intent, slot_take_back(&context, index, word, NO_DELAY) &&
                                word_state(word) == SLOT_HELD);
    pool_note_taken_back(pool);
}

static void reply_released(struct scan *scan)
{
    struct releasing *releasing = query_of(scan);
    struct writer *reply = &releasing->query.reply;
    put_uint(reply, "released", releasing->query.pending.intent->done);
    put_damage(reply, releasing->query.pending.client);
    query_reply(scan);
}

int method_release_all(struct call *call)
{
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    if (!call_begin_intent(call, 0))
        return call->failure->code;
    struct releasing *releasing = query_new_for_argument(call, sizeof *releasing);
    if (!releasing)
        return call->failure->code;
    releasing->site = site;
    releasing->query.pending.intent->delay_ms = NO_DELAY;
    releasing->query.scan.visit = release_if_callers;
    return query_start(&releasing->query, reply_released, JOBS_ORDINARY);
}
