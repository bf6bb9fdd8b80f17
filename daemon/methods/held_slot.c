/* The methods that act on handles that a client holds. */
#include <inttypes.h>

#include "daemon/audit/findings.h"
#include "daemon/audit/leaks.h"
#include "daemon/engine/assembly.h"
#include "daemon/engine/grant.h"
#include "daemon/engine/handoff.h"
#include "daemon/engine/pool_context.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/model/access.h"
#include "daemon/model/handle.h"
#include "daemon/model/publish.h"
#include "proto/base/clock.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/reference.h"
#include "proto/ledger/release.h"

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
        leaks_record_abandoned(&lost);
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
    put_uint(call->failure->code ? &refused : call->result, "released",
             intent->done - (uint32_t)intent->last_refusal);
    put_damage(call->failure->code ? &refused : call->result, call->client);
    if (call->failure->code)
        call->error_fields = writer_take_fields(&refused);
    return call->failure->code;
}

struct held {
    uint64_t handle;
    uint64_t word;
    uint32_t index;
    struct pool *pool;
    struct ledger_context context;
};

/* A protocol client learns of a revocation from this reply, so the slot is freed here. A library
 * may have stopped waiting for the reply, so it sends a release once its program has been told. */
static int fail_for_held(struct call *call, int error, const struct held *held)
{
    if (error == E_REVOKED && call->wants_reply && !call->client->sites.journal) {
        slot_release(&held->context, held->handle, NO_DELAY);
        pool_note_taken_back(held->pool);
    }
    return fail_for_handle(call->failure, error, held->handle);
}

static int verify(struct call *call, uint64_t handle, struct held *held)
{
    *held = (struct held){.handle = handle, .pool = pool_of_handle(handle)};
    if (call->failure->code)
        return call->failure->code;
    if (!held->pool)
        return fail_for_handle(call->failure, E_INVALID, handle);
    held->index = handle_index(&held->pool->ledger, handle);
    held->context = pool_context(held->pool, call->client, 0);
    int error = slot_verify(&held->context, handle, &held->word);
    return error ? fail_for_held(call, error, held) : 0;
}

static int argument_held(struct call *call, struct held *held)
{
    return verify(call, as_handle(get_object(call->args, "handle"), "handle", call->failure), held);
}

int method_keep(struct call *call)
{
    struct held held;
    if (argument_held(call, &held))
        return call->failure->code;
    int error = slot_flag(&held.context, held.handle, FLAG_KEPT);
    return error ? fail_for_held(call, error, &held) : 0;
}

int method_renew(struct call *call)
{
    struct held held;
    int ttl_ms = (int)get_int(call->args, "ttl_ms", 0, LIMIT_DURATION_MS, 0);
    if (argument_held(call, &held))
        return call->failure->code;
    if (!ttl_ms && !held.pool->settings.ttl_ms)
        return fail(call->failure, E_INVALID, "pool \"%s\" has no ttl, so one must be given",
                    held.pool->name);
    int error = slot_set_lifetime(&held.context, held.handle, ttl_ms);
    return error ? fail_for_held(call, error, &held) : 0;
}

/* Answers with the present handle of the slot at an offset, whoever holds it. */
static int locate(struct call *call)
{
    uint64_t offset = get_uint(call->args, "offset", 0, UINT64_MAX, 0);
    struct attachment *attachment = argument_attachment(call, call->args);
    if (!attachment)
        return call->failure->code;
    const struct pool *pool = attachment->pool;
    uint64_t index = offset / pool->settings.stride;
    if (index >= pool->extent.high)
        return fail(call->failure, E_INVALID, "pool \"%s\" has no slot at offset %" PRIu64,
                    pool->name, offset);
    put_uint(call->result, "handle",
             ledger_handle_at(&pool->ledger, (uint32_t)index, call->client->owner));
    return 0;
}

int method_resolve(struct call *call)
{
    struct held held;
    uint64_t parts[LIMIT_PARTS];
    if (get_object(call->args, "offset"))
        return locate(call);
    if (argument_held(call, &held))
        return call->failure->code;
    bool is_parent = slot_attributes(&held.pool->ledger, held.index, held.word) & ATTRIBUTE_PARENT;
    size_t count = is_parent ? assembly_parts(held.handle, parts) : 0;
    put_array(call->result, "slots");
    grant_put_slot(call->result, held.handle, true, false);
    for (size_t i = 0; i < count; i++)
        grant_put_slot(call->result, parts[i], true, false);
    put_end(call->result);
    return 0;
}

int method_apply(struct call *call)
{
    char name[NAME_ARGUMENT_SIZE];
    struct held held;
    get_required(call->args, "template");
    get_text(call->args, "template", name, sizeof name);
    const struct template *template =
        argument_held(call, &held) ? NULL : template_find(name, call->failure);
    if (!template)
        return call->failure->code;
    if (ledger_is_reference(&held.pool->ledger, held.index))
        return fail(call->failure, E_DENIED, "a shared slot is for reading");
    if (require_writer(call, held.pool) ||
        access_check_pool(call->client, template->pool, RIGHT_READ, call->failure))
        return call->failure->code;
    if (template->size > held.pool->settings.slot_size)
        return fail(call->failure, E_INVALID,
                    "template \"%s\" has %zu bytes, and the slots of pool \"%s\" have %" PRIu64,
                    name, template->size, held.pool->name, held.pool->settings.slot_size);
    struct preparation how = {.bytes = template->bytes, .size = template->size};
    slot_fill(&held.pool->ledger, held.index, &how, 0, how.size);
    int error = template->pool == held.pool
                    ? slot_set_attributes(&held.context, held.handle, template->id)
                    : 0;
    return error ? fail_for_held(call, error, &held) : 0;
}

int method_created(struct call *call)
{
    struct held held;
    if (argument_held(call, &held) || require_writer(call, held.pool))
        return call->failure->code;
    store_relaxed(&held.pool->ledger.cold_records[held.index].marks, MARK_CREATED);
    return 0;
}
