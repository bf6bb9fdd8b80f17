#include "daemon/methods/arguments.h"

#include <inttypes.h>

#include "daemon/model/access.h"

struct pool *argument_any_pool(struct call *call, struct reader from)
{
    char name[NAME_ARGUMENT_SIZE];
    const msgpack_object *given = get_object(from, "pool");
    struct pool *pool = NULL;
    if (call->failure->code)
        return NULL;
    if (!given) {
        get_required(from, "pool");
    } else if (given->type == MSGPACK_OBJECT_POSITIVE_INTEGER) {
        pool = given->via.u64 < POOL_IDS ? pool_by_id((unsigned)given->via.u64) : NULL;
        if (!pool)
            fail(call->failure, E_NOT_FOUND, "no pool has the id %" PRIu64, given->via.u64);
    } else if (as_text(given, "pool", name, sizeof name, call->failure)) {
        pool = pool_by_name(name);
        if (!pool)
            pool_fail_unknown(name, call->failure);
    }
    return pool;
}

struct pool *argument_pool(struct call *call, struct reader from)
{
    struct pool *pool = argument_any_pool(call, from);
    if (!pool || access_sees_pool(call->client, pool))
        return pool;
    access_check_pool(call->client, pool, RIGHT_READ, call->failure);
    return NULL;
}

struct attachment *require_attachment(struct call *call, struct pool *pool)
{
    struct attachment *attachment = pool ? attachment_find(call->client, pool) : NULL;
    if (pool && !attachment)
        fail(call->failure, E_INVALID, "pool \"%s\" is not open; \"open\" must come first",
             pool->name);
    return attachment;
}

int require_writer(struct call *call, struct pool *pool)
{
    const struct attachment *attachment = attachment_find(call->client, pool);
    return attachment && attachment->read_only
               ? fail(call->failure, E_DENIED, "this client has pool \"%s\" open read-only",
                      pool->name)
               : 0;
}

struct attachment *argument_attachment(struct call *call, struct reader from)
{
    return require_attachment(call, argument_pool(call, from));
}

struct endpoint *argument_endpoint(struct call *call)
{
    get_required(call->args, "endpoint");
    uint64_t id = get_uint(call->args, "endpoint", 0, UINT64_MAX, 0);
    if (call->failure->code)
        return NULL;
    struct endpoint *endpoint = endpoint_find(call->client, id);
    if (!endpoint)
        fail(call->failure, E_INVALID, "this client has no endpoint %" PRIu64, id);
    return endpoint;
}
