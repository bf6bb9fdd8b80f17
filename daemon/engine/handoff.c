#include "daemon/engine/handoff.h"

#include <inttypes.h>

#include "daemon/audit/findings.h"
#include "daemon/engine/assembly.h"
#include "daemon/engine/pool_context.h"
#include "daemon/model/attachment.h"
#include "daemon/model/handle.h"
#include "daemon/model/publish.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/release.h"

static bool has_open(struct client *client, const struct pool *pool)
{
    const struct attachment *attachment = attachment_find(client, pool);
    return attachment && !attachment->is_closing;
}

struct pool *handoff_unopened_pool(struct client *client, struct pool *pool, uint64_t handle)
{
    uint64_t parts[LIMIT_PARTS];
    uint32_t index = handle_index(&pool->ledger, handle);
    uint64_t word = ledger_word(&pool->ledger, index);
    if (!has_open(client, pool))
        return pool;
    bool is_parent = slot_attributes(&pool->ledger, index, word) & ATTRIBUTE_PARENT;
    size_t count = is_parent ? assembly_parts(handle_make(&pool->ledger, index, word), parts) : 0;
    for (size_t i = 0; i < count; i++)
        if (!has_open(client, pool_by_id(handle_pool(parts[i]))))
            return pool_by_id(handle_pool(parts[i]));
    return NULL;
}

int fail_for_unopened(struct failure *failure, const struct pool *pool, struct writer *keys)
{
    put_text(keys, "pool", pool->name);
    put_uint(keys, "pool_id", pool->id);
    return fail(failure, E_NOT_OPEN, "open pool \"%s\" first, and then ask again", pool->name);
}

/* Returns NULL unless the handle counts against a quota that the daemon enforces. */
static struct attachment *counted_attachment(struct client *client, uint64_t handle)
{
    struct pool *pool = pool_of_handle(handle);
    bool counts = pool && !ledger_is_reference(&pool->ledger, handle_index(&pool->ledger, handle));
    return counts ? attachment_find(client, pool) : NULL;
}

void handoff_count_arrival(struct client *client, uint64_t handle)
{
    struct attachment *attachment = counted_attachment(client, handle);
    if (attachment)
        quota_receive(&attachment->quota);
}

struct slot_message message_from_request(struct reader from)
{
    uint64_t handle = as_handle(get_object(from, "handle"), "handle", from.failure);
    const struct pool *pool = pool_of_handle(handle);
    struct slot_message message = {.handle = handle, .reuses_tag = !get_object(from, "tag")};
    uint32_t index = pool ? handle_index(&pool->ledger, handle) : 0;
    uint64_t length =
        pool ? slot_message(&pool->ledger, index, ledger_word(&pool->ledger, index)).length : 0;
    message.length = get_uint(from, "length", 0, UINT64_MAX, length);
    message.tag = get_uint(from, "tag", 0, UINT64_MAX, 0);
    return message;
}

int handoff_context(struct client *client, uint64_t handle, uint16_t site,
                    struct ledger_context *out)
{
    struct pool *pool = pool_of_handle(handle);
    if (pool) {
        *out = pool_context(pool, client, site);
        return 0;
    }
    struct finding finding = {.event = EVENT_INVALID_RELEASE, .site = site, .handle = handle};
    findings_record(pool_by_id(handle_pool(handle)), client, &finding, 1);
    return E_INVALID;
}

int handoff_finish(struct client *client, struct intent *intent, uint64_t handle, int error)
{
    intent_end_step(intent, !error);
    struct attachment *attachment = counted_attachment(client, handle);
    struct pool *pool = pool_of_handle(handle);
    if (error == E_REVOKED && pool && !client->sites.journal) { /* a library releases it itself */
        struct ledger_context context = pool_context(pool, client, 0);
        slot_release(&context, handle, NO_DELAY);
    }
    if (attachment)
        quota_release(&attachment->quota, error);
    if (attachment && attachment->direct && !error)
        pool_note_taken_back(attachment->pool);
    return error;
}

int fail_for_message(struct failure *failure, int error, const struct slot_message *message)
{
    const struct pool *pool = pool_of_handle(message->handle);
    if (pool && error == E_LIMIT)
        return fail(failure, E_INVALID,
                    "the length is %" PRIu64 ", and the slots of pool \"%s\" have %" PRIu64
                    " bytes",
                    message->length, pool->name, pool->settings.slot_size);
    if (error == E_DENIED)
        return fail(failure, E_INVALID,
                    "an assembly can be handed on, but not shared or broadcast");
    if (pool && error == E_EXHAUSTED)
        return fail(failure, error, "pool \"%s\" has too few of its %" PRIu32 " references left",
                    pool->name, pool->ledger.reference_count);
    return fail_for_handle(failure, error, message->handle);
}
