#include "daemon/methods/query.h"

#include <stdlib.h>

#include "daemon/base/failure.h"
#include "daemon/methods/arguments.h"
#include "daemon/model/access.h"

static bool add_pools(struct scan *scan, struct pool *only, struct client *client)
{
    if (only)
        return scan_add(scan, only);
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
    if (call->failure->code)
        return NULL;
    struct query *query = pending_new(call, size, NULL);
    if (!query)
        return NULL;
    if (add_pools(&query->scan, pool, call->client)) {
        pending_begin_reply(&query->pending, &query->reply);
        return query;
    }
    pending_end(&query->pending);
    free(query);
    return fail_null(call->failure, E_SYSTEM, NO_MEMORY_TEXT);
}

void *query_new_for_argument(struct call *call, size_t size)
{
    return query_new(call, size,
                     get_object(call->args, "pool") ? argument_pool(call, call->args) : NULL);
}

int query_start(struct query *query, void (*done)(struct scan *scan), enum job_queue queue)
{
    query->scan.done = done;
    scan_start(&query->scan, queue);
    return DEFERRED;
}

void query_reply(struct scan *scan)
{
    struct query *query = query_of(scan);
    pending_reply(&query->pending, &query->reply, NULL);
    free(query);
}

void query_fail(struct scan *scan, const struct failure *failure)
{
    struct query *query = query_of(scan);
    writer_free(&query->reply);
    pending_fail(&query->pending, failure);
    free(query);
}

bool query_client_holds(struct scan *scan, uint64_t word)
{
    const struct query *query = query_of(scan);
    const struct client *client = query->pending.client;
    /* A departed client's owner id may be another's by now. */
    return word_is_held(word) && word_owner(word) == client->owner &&
           client->state != CLIENT_DEPARTED;
}
