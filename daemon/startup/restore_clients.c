/* Restores clients, with their sites, attachments, endpoints and intent records. */
#include <stdlib.h>
#include <string.h>

#include "daemon/base/failure.h"
#include "daemon/base/machine.h"
#include "daemon/model/attachment.h"
#include "daemon/model/endpoint.h"
#include "daemon/model/intent.h"
#include "daemon/model/owners.h"
#include "daemon/startup/restore.h"
#include "proto/base/text.h"

static char *get_copy(struct reader reader, const char *key)
{
    char text[TEXT_CLEAN_SIZE(MACHINE_TEXT_SIZE)];
    return get_text(reader, key, text, sizeof text) ? strdup(text) : NULL;
}

static int restore_present(struct client *client, struct reader reader)
{
    msgpack_object_bin groups = get_bytes(reader, "groups");
    if (groups.size && !(client->groups = malloc(groups.size)))
        return fail_no_memory(reader.failure);
    if (groups.size)
        memcpy(client->groups, groups.ptr, groups.size);
    client->group_count = groups.size / sizeof *client->groups;
    client->connected_at = get_int(reader, "connected_at", 0, INT64_MAX, 0);
    get_text(reader, "token", client->token, sizeof client->token);
    client->last_id = (uint32_t)get_uint(reader, "last_id", 0, UINT32_MAX, 0);
    client->id_round = get_uint(reader, "id_round", 0, UINT64_MAX, 0);
    client->lease_number = get_uint(reader, "lease", 1, INT64_MAX, client->id);
    client->said_goodbye = get_bool(reader, "goodbye");
    client->reads_catalog = true;
    if (reader.failure->code ||
        (get_bool(reader, "journal") && sites_adopt_journal(&client->sites, reader.failure)) ||
        client_register(client, reader.failure))
        return reader.failure->code;
    client_set_state(client, *client->token ? CLIENT_DETACHED : CLIENT_LINGERING);
    return 0;
}

int client_restore(void *block, struct reader reader)
{
    struct client *client =
        client_new_for_process((pid_t)get_uint(reader, "pid", 0, INT32_MAX, 0),
                               (uid_t)get_uint(reader, "uid", 0, UINT32_MAX, NO_USER));
    if (!client)
        return fail_no_memory(reader.failure);
    client->id = get_uint(reader, "id", 1, UINT64_MAX, 0);
    client->name = get_copy(reader, "name");
    client->unit = get_copy(reader, "unit");
    client->may_be_in_ledgers = true;
    client->block = block;
    bool has_departed = get_bool(reader, "departed");
    if (has_departed)
        client->state = CLIENT_DEPARTED;
    if (owners_restore(client, (uint16_t)get_uint(reader, "owner", 1, OWNER_DAEMON - 1, 0),
                       reader.failure) ||
        has_departed || restore_present(client, reader))
        client_unref(client);
    return reader.failure->code;
}

int site_restore(void *block, struct failure *failure)
{
    const struct stored_site *site = block;
    struct client *client = owners_find(site->owner);
    (void)failure;
    /* If the client still has its journal, the previous daemon died while copying from that. */
    if (!client || client->id != site->client_id || client->sites.journal ||
        !sites_adopt(&client->sites, block))
        store_free(block);
    return 0;
}

/* Reads the key "client" of a stored map. Fails, and returns NULL, unless that client is present.
 */
static struct client *get_stored_client(struct reader reader)
{
    struct client *client =
        owners_find((uint16_t)get_uint(reader, "client", 1, OWNER_DAEMON - 1, 0));
    if (!reader.failure->code && (!client || client->state == CLIENT_DEPARTED))
        fail(reader.failure, E_PROTOCOL, "a record names a client that there is none of");
    return reader.failure->code ? NULL : client;
}

int attachment_restore(void *block, struct reader reader)
{
    struct pool *pool = pool_by_id((unsigned)get_uint(reader, "pool", 0, POOL_IDS, 0));
    struct client *client = get_stored_client(reader);
    if (!client)
        return reader.failure->code;
    bool direct = get_bool(reader, "direct");
    if (!pool || (direct && !client->sites.journal))
        return fail(reader.failure, E_PROTOCOL, "the record of an open pool is damaged");
    struct attachment *attachment = attachment_new(
        client, pool, get_bool(reader, "read_only"),
        (enum pool_use)get_uint(reader, "use", 0, USE_FOR_RECEIVING, USE_BY_PROGRAM));
    if (!attachment)
        return fail_no_memory(reader.failure);
    attachment->block = block;
    attachment->direct = direct;
    attachment->cannot_evict = direct && !get_bool(reader, "evicts");
    pool->clients_that_cannot_evict += attachment->cannot_evict;
    attachment->may_touch_lost_slot = get_bool(reader, "lost_slot");
    attachment->pinned = get_bool(reader, "pinned");
    if (attachment->pinned)
        pool->pins++;
    return reader.failure->code;
}

int endpoint_restore(void *block, struct reader reader)
{
    struct channel *channel =
        channel_by_id((uint32_t)get_uint(reader, "channel", 0, LIMIT_CHANNELS, 0));
    if (!channel)
        return fail(reader.failure, E_PROTOCOL, "the record of an open channel is damaged");
    struct endpoint stored = {
        .id = get_uint(reader, "id", 0, UINT64_MAX, 0),
        .client = get_stored_client(reader),
        .channel = channel,
        .block = block,
        .sends = get_bool(reader, "sends"),
        .ring = (uint32_t)get_uint(reader, "ring", 0,
                                   channel->view.has_all_rings ? LIMIT_SUBSCRIBERS - 1 : 0, 0),
        .depth = (uint32_t)get_uint(reader, "depth", 0, LIMIT_CHANNEL_DEPTH, 0),
        .when_full = (enum when_full)get_uint(reader, "when_full", 0, WHEN_FULL_DROP_OLDEST, 0),
        .first_dropped = get_uint(reader, "first_dropped", 0, UINT64_MAX, 0),
        .first_position = get_uint(reader, "first_position", 0, UINT64_MAX, 0),
        .max_held = (uint32_t)get_uint(reader, "max_held", 0, LIMIT_REFERENCES, 0),
        .has_own_depth = get_bool(reader, "own_depth") || !get_object(reader, "layout"),
        .has_own_when_full = get_bool(reader, "own_when_full") || !get_object(reader, "layout"),
        .wants_timestamps = get_bool(reader, "timestamps"),
        .wants_no_sender = get_bool(reader, "report_no_sender"),
        .watch = {(uint32_t)get_uint(reader, "sender_joins", 0, UINT32_MAX, 0),
                  get_bool(reader, "saw_sender")},
    };
    if (!stored.client || reader.failure->code)
        return reader.failure->code;
    if (stored.id == channel->last_closed) { /* the last daemon died while it was closing it */
        store_free(block);
        return 0;
    }
    stored.layout =
        (uint32_t)get_uint(reader, "layout", 0, UINT32_MAX, stored.client->sites.journal != NULL);
    struct endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint)
        return fail_no_memory(reader.failure);
    *endpoint = stored;
    endpoint_register(endpoint);
    return 0;
}

int intent_restore(void *block, struct failure *failure)
{
    struct intent *intent = block;
    struct client *client = owners_find(intent->owner);
    if (intent->references > intent_capacity(intent))
        return fail(failure, E_PROTOCOL, "the record of a request is damaged");
    list_init(&intent->link);

    intent->is_answered = false;
    if (client && client->id == intent->client_id && client->state != CLIENT_DEPARTED)
        list_append(&client->intents, &intent->link);
    else
        intent_free(intent);
    return 0;
}
