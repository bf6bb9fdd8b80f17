#include "daemon/model/attachment.h"

#include <stdlib.h>

#include "daemon/base/failure.h"
#include "proto/base/clock.h"

struct attachment *attachment_find(struct client *client, const struct pool *pool)
{
    list_for_each(struct attachment, attachment, &client->attachments, in_client) {
        if (attachment->pool != pool)
            continue;
        /* Move it to the front, since a client with many pools tends to use the same one again. */
        list_remove(&attachment->in_client);
        list_append(client->attachments.next, &attachment->in_client);
        return attachment;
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

struct attachment *attachment_new(struct client *client, struct pool *pool, bool read_only)
{
    struct attachment *attachment = malloc(sizeof *attachment);
    if (!attachment)
        return NULL;
    *attachment =
        (struct attachment){.client = client, .pool = pool_ref(pool), .read_only = read_only};
    list_append(&client->attachments, &attachment->in_client);
    list_append(&pool->attachments, &attachment->in_pool);
    pool->attachment_count++;
    return attachment;
}

static int attachment_save(struct attachment *attachment, struct failure *failure)
{
    struct writer writer;
    if (!store_begin(&writer))
        return 0;
    put_uint(&writer, "client", attachment->client->owner);
    put_uint(&writer, "pool", attachment->pool->id);
    put_bool(&writer, "direct", attachment->direct);
    put_bool(&writer, "read_only", attachment->read_only);
    put_bool(&writer, "pinned", attachment->pinned);
    return store_save(&attachment->block, STORED_ATTACHMENT, &writer, failure);
}

int attachment_open(struct client *client, struct pool *pool, bool direct, bool read_only,
                    struct descriptors *fds, struct failure *failure)
{
    if (add_lease(&pool->slots, client, read_only, fds, failure) ||
        (direct && add_lease(&pool->ledger_memory, client, read_only, fds, failure)))
        return failure->code;

    struct attachment *attachment = attachment_find(client, pool);
    bool is_new = !attachment;
    if (is_new && !(attachment = attachment_new(client, pool, read_only)))
        return fail_no_memory(failure);
    if (is_new && !pool->opens++)
        pool_save(pool);
    attachment->direct |= direct;
    if (attachment_save(attachment, failure)) {
        if (is_new)
            attachment_close(attachment);
        return failure->code;
    }
    client->may_be_in_ledgers = true;
    store_relaxed(&pool->ledger.header->tick, clock_tick());
    return 0;
}

void attachment_pin(struct attachment *attachment, bool pinned)
{
    if (pinned != attachment->pinned)
        attachment->pool->pins += pinned ? 1 : -1;
    attachment->pinned = pinned;
    attachment_save(attachment, NULL);
}

void attachment_close(struct attachment *attachment)
{
    struct pool *pool = attachment->pool;
    assert(!attachment->waits && pool->attachment_count > 0);
    store_free(attachment->block);
    if (attachment->pinned)
        pool->pins--;
    list_remove(&attachment->in_client);
    list_remove(&attachment->in_pool);
    free(attachment);
    if (--pool->attachment_count == 0)
        pool_schedule_sweep(pool);
    pool_unref(pool);
}

bool attachment_lease_is_free(struct attachment *attachment)
{
    uint64_t id = attachment->client->id;
    if (!attachment->lease_is_free)
        attachment->lease_is_free =
            !memory_is_leased(&attachment->pool->slots, id) &&
            !(attachment->direct && memory_is_leased(&attachment->pool->ledger_memory, id));
    return attachment->lease_is_free;
}
