/* Serves `keep`, `renew`, `resolve`, `apply` and `created`, which act on one held slot. */
#include <inttypes.h>

#include "daemon/engine/assembly.h"
#include "daemon/engine/grant.h"
#include "daemon/engine/pool_context.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/model/access.h"
#include "daemon/model/handle.h"
#include "daemon/model/publish.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/reference.h"
#include "proto/ledger/release.h"

struct held {
    uint64_t handle;
    uint64_t word;
    uint32_t index;
    struct pool *pool;
    struct ledger_context context;
};

/* Returns `error`, and fills the call's failure unless it is 0. A protocol client learns of a
 * revocation from this reply, so the slot is freed here. A library may have stopped waiting for the
 * reply, so it sends a release once its program has been told. */
static int outcome_of(struct call *call, int error, const struct held *held)
{
    if (!error)
        return 0;
    if (error == E_REVOKED && call->wants_reply && !call->client->sites.journal) {
        slot_release(&held->context, held->handle, NO_DELAY);
        pool_note_taken_back(held->pool);
    }
    return fail_for_handle(call->failure, error, held->handle);
}

/* Reads the key "handle", and checks that the client holds it. */
static int argument_held(struct call *call, struct held *held)
{
    uint64_t handle = as_handle(get_object(call->args, "handle"), "handle", call->failure);
    *held = (struct held){.handle = handle, .pool = pool_of_handle(handle)};
    if (call->failure->code)
        return call->failure->code;
    if (!held->pool)
        return fail_for_handle(call->failure, E_INVALID, handle);
    held->index = handle_index(&held->pool->ledger, handle);
    held->context = pool_context(held->pool, call->client, 0);
    return outcome_of(call, slot_verify(&held->context, handle, &held->word), held);
}

int method_keep(struct call *call)
{
    struct held held;
    if (argument_held(call, &held))
        return call->failure->code;
    return outcome_of(call, slot_flag(&held.context, held.handle, FLAG_KEPT), &held);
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
    return outcome_of(call, slot_set_lifetime(&held.context, held.handle, ttl_ms), &held);
}

/* Answers with the present handle of the slot at an offset, whoever holds it. */
static int locate(struct call *call)
{
    uint64_t offset = get_uint(call->args, "offset", 0, UINT64_MAX, 0);
    struct attachment *attachment = argument_attachment(call);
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
    if (get_object(call->args, "offset"))
        return locate(call);
    if (argument_held(call, &held))
        return call->failure->code;
    uint64_t handles[1 + LIMIT_PARTS] = {held.handle};
    size_t count = 1;
    if (slot_attributes(&held.pool->ledger, held.index, held.word) & ATTRIBUTE_PARENT)
        count += assembly_parts(held.handle, handles + 1);
    grant_put_slots(call->result, handles, count, true, false);
    return 0;
}

int method_apply(struct call *call)
{
    char name[NAME_ARGUMENT_SIZE];
    struct held held;
    get_required(call->args, "template");
    get_text(call->args, "template", name, sizeof name);
    if (argument_held(call, &held))
        return call->failure->code;
    const struct template *template = template_find(name, call->failure);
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
    if (template->pool != held.pool)
        return 0;
    return outcome_of(call, slot_set_attributes(&held.context, held.handle, template->id), &held);
}

int method_created(struct call *call)
{
    struct held held;
    if (argument_held(call, &held) || require_writer(call, held.pool))
        return call->failure->code;
    store_relaxed(&held.pool->ledger.cold_records[held.index].marks, MARK_CREATED);
    return 0;
}
