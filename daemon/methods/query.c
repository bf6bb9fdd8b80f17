#include "daemon/methods/query.h"

#include <stdlib.h>

#include "daemon/base/failure.h"
#include "daemon/methods/arguments.h"
#include "daemon/model/access.h"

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
    if (!query || (pool ? scan_add(&query->counting.scan, pool)
                        : add_pools(&query->counting.scan, call->client)))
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

int query_start(struct query *query, void (*done)(struct counting_scan *counting),
                enum job_queue queue)
{
    query->counting.done = done;
    counting_scan_start(&query->counting, queue);
    return DEFERRED;
}

void query_reply(struct query *query, struct writer *reply)
{
    pending_reply(&query->pending, reply, NULL);
    counting_scan_free(&query->counting);
    free(query);
}

void query_fail(struct query *query, const struct failure *failure)
{
    pending_fail(&query->pending, failure);
    counting_scan_free(&query->counting);
    free(query);
}

bool query_client_holds(struct counting_scan *counting, uint64_t word)
{
    const struct query *query = query_of(counting);
    const struct client *client = query->pending.client;
    /* A departed client's owner id may be another's by now. */
    return word_is_held(word) && word_owner(word) == client->owner &&
           client->state != CLIENT_DEPARTED;
}

void reply_empty(struct counting_scan *counting)
{
    struct query *query = query_of(counting);
    struct writer reply;
    pending_begin_reply(&query->pending, &reply);
    query_reply(query, &reply);
}
