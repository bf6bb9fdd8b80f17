#include "daemon/methods/arguments.h"

#include <inttypes.h>
#include <stdlib.h>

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

struct member *require_member(struct call *call, struct pool *pool)
{
    struct member *member = pool ? member_find(call->client, pool) : NULL;
    if (pool && !member)
        fail(call->failure, E_INVALID, "pool \"%s\" is not open; \"open\" must come first",
             pool->name);
    return member;
}

int require_writer(struct call *call, struct pool *pool)
{
    const struct member *member = member_find(call->client, pool);
    return member && member->read_only
               ? fail(call->failure, E_DENIED, "this client has pool \"%s\" open read-only",
                      pool->name)
               : 0;
}

struct member *argument_member(struct call *call, struct reader from)
{
    return require_member(call, argument_pool(call, from));
}

static bool add_pools(struct scan *scan, struct client *client)
{
    if (client_is_admin(client))
        return scan_add_all(scan);
    list_for_each(struct pool, pool, &live_pools, link) {
        if (access_sees_pool(client, pool) && !scan_add(scan, pool)) {
            scan_drop_pools(scan);
            return false;
        }
    }
    return true;
}

void *query_new(struct call *call, size_t size, struct pool *pool)
{
    struct query *query = call->failure->code ? NULL : pending_new(call, size, NULL);
    if (!query ||
        (pool ? scan_add(&query->census.scan, pool) : add_pools(&query->census.scan, call->client)))
        return query;
    pending_end(&query->pending);
    free(query);
    fail_no_memory(call->failure);
    return NULL;
}

void *query_new_for_argument(struct call *call, size_t size)
{
    return query_new(call, size,
                     get_object(call->args, "pool") ? argument_pool(call, call->args) : NULL);
}

int query_start(struct query *query, void (*done)(struct census *census), enum job_queue queue)
{
    query->census.done = done;
    census_start(&query->census, queue);
    return DEFERRED;
}

void query_reply(struct query *query, struct writer *reply)
{
    pending_reply(&query->pending, reply, NULL);
    census_free(&query->census);
    free(query);
}

void query_fail(struct query *query, const struct failure *failure)
{
    pending_fail(&query->pending, failure);
    census_free(&query->census);
    free(query);
}
