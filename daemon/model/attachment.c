#include "daemon/model/attachment.h"

#include <stdlib.h>

#include "daemon/base/failure.h"
#include "daemon/model/pool_store.h"
#include "proto/base/clock.h"

struct member *member_find(struct client *client, const struct pool *pool)
{
    list_for_each(struct member, member, &client->members, in_client) {
        if (member->pool != pool)
            continue;
        /* To the front, since a client with many pools tends to go on with the same one. */
        list_remove(&member->in_client);
        list_append(client->members.next, &member->in_client);
        return member;
    }
    return NULL;
}

static int add_lease(const struct memory *memory, const struct client *client, bool read_only,
                     struct descriptors *fds, struct failure *failure)
{
    int fd = memory_lease(memory, client->id, read_only, failure);
    if (fd < 0)
        return fd;
    fds->fds[fds->count++] = fd;
    return 0;
}

struct member *member_new(struct client *client, struct pool *pool, bool read_only)
{
    struct member *member = malloc(sizeof *member);
    if (!member)
        return NULL;
    *member = (struct member){.client = client, .pool = pool_ref(pool), .read_only = read_only};
    list_append(&client->members, &member->in_client);
    list_append(&pool->members, &member->in_pool);
    pool->member_count++;
    return member;
}

int member_save(struct member *member, struct failure *failure)
{
    struct writer record;
    if (!store_begin(&record))
        return 0;
    put_uint(&record, "client", member->client->owner);
    put_uint(&record, "pool", member->pool->id);
    put_bool(&record, "direct", member->direct);
    put_bool(&record, "read_only", member->read_only);
    put_bool(&record, "pinned", member->pinned);
    return store_save(&member->record, STORED_MEMBER, &record, failure);
}

int member_join(struct client *client, struct pool *pool, bool direct, bool read_only,
                struct descriptors *fds, struct failure *failure)
{
    if (add_lease(&pool->slots, client, read_only, fds, failure) ||
        (direct && add_lease(&pool->books, client, read_only, fds, failure)))
        return failure->code;

    struct member *member = member_find(client, pool);
    bool is_new = !member;
    if (is_new && !(member = member_new(client, pool, read_only)))
        return fail_no_memory(failure);
    if (is_new && !pool->joins++)
        pool_save(pool);
    member->direct |= direct;
    if (member_save(member, failure)) {
        if (is_new)
            member_leave(member);
        return failure->code;
    }
    client->left_evidence = true;
    store_relaxed(&pool->ledger.header->tick, clock_tick());
    return 0;
}

void member_pin(struct member *member, bool pinned)
{
    member->pool->pins += (unsigned)pinned - (unsigned)member->pinned;
    member->pinned = pinned;
    member_save(member, NULL);
}

void member_leave(struct member *member)
{
    struct pool *pool = member->pool;
    store_free(member->record);
    pool->pins -= member->pinned;
    list_remove(&member->in_client);
    list_remove(&member->in_pool);
    free(member);
    if (--pool->member_count == 0)
        sweep_soon(pool);
    pool_unref(pool);
}

bool member_lease_is_free(struct member *member)
{
    uint64_t id = member->client->id;
    if (!member->lease_is_free)
        member->lease_is_free = !memory_is_leased(&member->pool->slots, id) &&
                                !(member->direct && memory_is_leased(&member->pool->books, id));
    return member->lease_is_free;
}
