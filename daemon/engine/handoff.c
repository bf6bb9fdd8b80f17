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
    const struct member *member = member_find(client, pool);
    return member && !member->is_closing;
}

struct pool *arrival_unopened(struct client *client, struct pool *pool, uint64_t handle)
{
    uint64_t parts[LIMIT_PARTS];
    uint32_t index = handle_index(&pool->ledger, handle);
    uint64_t word = ledger_word(&pool->ledger, index);
    if (!has_open(client, pool))
        return pool;
    bool is_parent = slot_note(&pool->ledger, index, word) & NOTE_PARENT;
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

/* NULL unless the handle counts against a quota that the daemon keeps. */
static struct member *counted_member(struct client *client, uint64_t handle)
{
    struct pool *pool = pool_of_handle(handle);
    bool counts = pool && !ledger_is_reference(&pool->ledger, handle_index(&pool->ledger, handle));
    return counts ? member_find(client, pool) : NULL;
}

void arrival_conclude(struct client *client, uint64_t handle)
{
    struct member *member = counted_member(client, handle);
    if (member)
        quota_receive(&member->quota);
}

struct parcel parcel_from_request(struct reader from)
{
    uint64_t handle = as_handle(get_object(from, "handle"), "handle", from.failure);
    const struct pool *pool = pool_of_handle(handle);
    struct parcel parcel = {.handle = handle, .keeps_tag = !get_object(from, "tag")};
    uint32_t index = pool ? handle_index(&pool->ledger, handle) : 0;
    uint64_t length =
        pool ? slot_parcel(&pool->ledger, index, ledger_word(&pool->ledger, index)).length : 0;
    parcel.length = get_uint(from, "length", 0, UINT64_MAX, length);
    parcel.tag = get_uint(from, "tag", 0, UINT64_MAX, 0);
    return parcel;
}

int departure_party(struct client *client, uint64_t handle, uint16_t site, struct party *out)
{
    struct pool *pool = pool_of_handle(handle);
    struct finding finding = {.event = EVENT_INVALID_RELEASE, .site = site, .handle = handle};
    if (pool)
        *out = pool_party(pool, client, site);
    else
        findings_record(pool_by_id(handle_pool(handle)), client, &finding, 1);
    return pool ? 0 : E_INVALID;
}

int departure_conclude(struct client *client, struct deed *deed, uint64_t handle, int error)
{
    deed_conclude(deed, !error);
    struct member *member = counted_member(client, handle);
    struct pool *pool = pool_of_handle(handle);
    if (error == E_REVOKED && pool && !client->sites.journal) { /* the library says so itself */
        struct party party = pool_party(pool, client, 0);
        slot_release(&party, handle, NO_DELAY);
    }
    if (member)
        quota_release(&member->quota, error);
    if (member && member->direct && !error)
        pool_note_taken_back(member->pool);
    return error;
}

int fail_for_parcel(struct failure *failure, int error, const struct parcel *parcel)
{
    const struct pool *pool = pool_of_handle(parcel->handle);
    if (pool && error == E_LIMIT)
        return fail(failure, E_INVALID,
                    "the length is %" PRIu64 ", and the slots of pool \"%s\" have %" PRIu64
                    " bytes",
                    parcel->length, pool->name, pool->settings.slot_size);
    if (error == E_DENIED)
        return fail(failure, E_INVALID,
                    "an assembly can be handed on, but not shared or broadcast");
    if (pool && error == E_EXHAUSTED)
        return fail(failure, error, "pool \"%s\" has too few of its %" PRIu32 " references left",
                    pool->name, pool->ledger.reference_count);
    return fail_for_handle(failure, error, parcel->handle);
}
