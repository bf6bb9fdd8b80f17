#include "daemon/model/attachment.h"

#include <stdlib.h>

#include "daemon/base/failure.h"
#include "daemon/model/caches.h"
#include "daemon/model/leases.h"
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

/* Passes on an error in place of `fd`. */
static int add_descriptor(struct descriptors *fds, int fd)
{
    if (fd < 0)
        return fd;
    fds->fds[fds->count++] = fd;
    return 0;
}

static bool is_user(const struct attachment *attachment)
{
    return attachment->use != USE_FOR_RECEIVING;
}

void attachments_list_removed(struct client *client)
{
    struct journal *journal = client->sites.journal;
    size_t count = 0;
    if (!journal)
        return;
    list_for_each(struct attachment, attachment, &client->attachments, in_client)
        if (attachment->pool->removed && attachment->use != USE_BY_PROGRAM &&
            !attachment->may_touch_lost_slot && count < JOURNAL_REMOVED_POOLS)
            atomic_store(&journal->removed_pools[count++], attachment->pool->id);
    while (count < JOURNAL_REMOVED_POOLS)
        atomic_store(&journal->removed_pools[count++], 0);
}

struct attachment *attachment_new(struct client *client, struct pool *pool, bool read_only,
                                  enum pool_use use)
{
    struct attachment *attachment = malloc(sizeof *attachment);
    if (!attachment)
        return NULL;
    *attachment = (struct attachment){
        .client = client, .pool = pool_ref(pool), .use = use, .read_only = read_only};
    list_append(&client->attachments, &attachment->in_client);
    list_append(&pool->attachments, &attachment->in_pool);
    pool->attachment_count++;
    pool->user_count += is_user(attachment);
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
    put_bool(&writer, "evicts", !attachment->cannot_evict);
    put_bool(&writer, "read_only", attachment->read_only);
    put_bool(&writer, "pinned", attachment->pinned);
    put_uint(&writer, "use", attachment->use);
    put_bool(&writer, "lost_slot", attachment->may_touch_lost_slot);
    return store_save(&attachment->block, STORED_ATTACHMENT, &writer, failure);
}

static void change_use(struct attachment *attachment, enum pool_use use)
{
    struct pool *pool = attachment->pool;
    pool->user_count -= is_user(attachment);
    attachment->use = use;
    pool->user_count += is_user(attachment);
    pool->opens += is_user(attachment);
}

int attachment_open(struct client *client, struct pool *pool, bool direct, bool read_only,
                    enum pool_use use, struct descriptors *fds, struct failure *failure)
{
    /* The ledger needs no lease, since a library uses it only while it maps the slots. That matters
     * because the kernel walks all of a file's leases to add one, and at every close(). */
    if (add_descriptor(fds, lease_take(client, pool, read_only, failure)) ||
        (direct && add_descriptor(fds, memory_reopen(&pool->ledger_memory, false, failure))))
        return failure->code;

    struct attachment *attachment = attachment_find(client, pool);
    bool is_new = !attachment;
    if (is_new && !(attachment = attachment_new(client, pool, read_only, use)))
        return fail_no_memory(failure);
    if (is_new && !pool->opens++)
        pool_save(pool);
    if (use < attachment->use)
        change_use(attachment, use);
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

int attachment_add_lease(const struct attachment *attachment, bool read_only,
                         struct descriptors *fds, struct failure *failure)
{
    return add_descriptor(fds, lease_take(attachment->client, attachment->pool,
                                          read_only || attachment->read_only, failure));
}

void attachment_forbid_caches(struct attachment *attachment)
{
    attachment->pool->clients_that_cannot_evict += !attachment->cannot_evict;
    attachment->cannot_evict = true;
    attachment_save(attachment, NULL);
    caches_publish(attachment->pool);
}

void attachment_drop_ledger(struct attachment *attachment)
{
    attachment->direct = false;
    attachment_save(attachment, NULL);
}

void attachment_pin(struct attachment *attachment, bool pinned)
{
    if (pinned != attachment->pinned)
        attachment->pool->pins += pinned ? 1 : -1;
    attachment->pinned = pinned;
    attachment_save(attachment, NULL);
}

void attachment_set_use(struct attachment *attachment, enum pool_use use)
{
    struct pool *pool = attachment->pool;
    change_use(attachment, use);
    attachment_pin(attachment, attachment->pinned && is_user(attachment)); /* which saves it */
    if (pool->removed)
        attachments_list_removed(attachment->client);
    else if (pool->ephemeral && !pool->user_count)
        pool_schedule_sweep(pool);
}

void attachments_note_lost_slot(struct client *holder, const struct pool *pool, bool has_parts)
{
    if (!holder)
        return;
    list_for_each(struct attachment, attachment, &holder->attachments, in_client) {
        if (attachment->may_touch_lost_slot || (attachment->pool != pool && !has_parts))
            continue;
        attachment->may_touch_lost_slot = true;
        attachment_save(attachment, NULL);
    }
}

void attachment_close(struct attachment *attachment)
{
    struct pool *pool = attachment->pool;
    assert(!attachment->waits && pool->attachment_count > 0);
    list_remove(&attachment->in_client);
    list_remove(&attachment->in_pool);
    /* This comes first, so that no kill leaves an id listed that the next daemon may reuse. */
    if (pool->removed && attachment->client->state == CLIENT_CONNECTED)
        attachments_list_removed(attachment->client);
    caches_forget_client(pool, attachment->client->owner);
    store_free(attachment->block);
    pool->clients_that_cannot_evict -= attachment->cannot_evict;
    if (attachment->cannot_evict)
        caches_publish(pool);
    if (attachment->pinned)
        pool->pins--;
    pool->user_count -= is_user(attachment);
    free(attachment);
    if (--pool->attachment_count == 0 || (pool->ephemeral && !pool->user_count))
        pool_schedule_sweep(pool);
    leases_drop_unless_crowded(pool);
    pool_unref(pool);
}

bool attachment_lease_is_free(struct attachment *attachment)
{
    if (!attachment->lease_is_free)
        attachment->lease_is_free = !lease_is_held(attachment->client, attachment->pool);
    return attachment->lease_is_free;
}
