/* Serves `clients`, which lists the present clients and what each holds. */
#include "daemon/audit/actor.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/query.h"
#include "daemon/model/attachment.h"
#include "proto/base/clock.h"

#define POOLS_LISTED 32
#define CLIENT_BYTES 960 /* the most that one takes, without the names of its pools */
static_assert(LIMIT_CLIENTS * CLIENT_BYTES < LIMIT_REPLY_BYTES - (512 << 10), "room for names");

struct holding {
    uint64_t count;
    uint64_t bytes;
};

struct listing {
    struct query query;
    unsigned owner_count;
    struct holding by_owner[];
};

static void count_held(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    (void)index;
    struct listing *listing = query_of(scan);
    if (!word_is_held(word) || word_owner(word) >= listing->owner_count)
        return;
    listing->by_owner[word_owner(word)].count++;
    listing->by_owner[word_owner(word)].bytes += pool->settings.slot_size;
}

static void put_client(struct writer *writer, struct client *client, struct holding held,
                       bool names_pools)
{
    size_t pools = 0;
    client_identify(client, NULL);
    put_map(writer, NULL);
    put_uint(writer, "id", client->id);
    put_text(writer, "name", client_name(client));
    put_identity(writer, client);
    put_uint(writer, "held", client->owner ? held.count : 0);
    put_uint(writer, "held_bytes", client->owner ? held.bytes : 0);
    put_array(writer, "pools");
    list_for_each(struct attachment, attachment, &client->attachments, in_client)
        if (pools++ < POOLS_LISTED && names_pools)
            put_text(writer, NULL, attachment->pool->name);
    put_end(writer);
    put_uint(writer, "pool_count", pools);
    put_int(writer, "connected_ms", clock_ms() - client->connected_at);
    const char *unconnected = client->state == CLIENT_DETACHED ? "detached" : "lingering";
    put_text(writer, "state", client->connection ? "connected" : unconnected);
    put_end(writer);
}

static void done(struct scan *scan)
{
    struct listing *listing = query_of(scan);
    struct writer *reply = &listing->query.reply;
    put_array(reply, "clients");
    size_t left = client_count();
    list_for_each(struct client, client, &present_clients, link) {
        bool has_room = reply->size + left-- * CLIENT_BYTES <
                        LIMIT_REPLY_BYTES - POOLS_LISTED * (LIMIT_NAME + 3);
        if (client->owner < listing->owner_count &&
            (client != listing->query.pending.client || !list_is_empty(&client->attachments)))
            put_client(reply, client, listing->by_owner[client->owner], has_room);
    }
    put_end(reply);
    query_reply(scan);
}

int method_clients(struct call *call)
{
    unsigned owner_count = 1;
    list_for_each(struct client, client, &present_clients, link)
        if (client->owner >= owner_count)
            owner_count = client->owner + 1u;
    struct listing *listing =
        query_new(call, sizeof *listing + owner_count * sizeof(struct holding), NULL);
    if (!listing)
        return call->failure->code;
    listing->owner_count = owner_count;
    listing->query.scan.visit = count_held;
    return query_start(&listing->query, done, JOBS_ORDINARY);
}
