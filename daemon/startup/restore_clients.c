#include "daemon/startup/restore_clients.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/failure.h"
#include "daemon/base/machine.h"
#include "daemon/model/attachment.h"
#include "daemon/model/intent.h"
#include "daemon/model/owners.h"
#include "proto/base/text.h"

static char *get_copy(struct reader record, const char *key)
{
    char text[TEXT_CLEAN_SIZE(MACHINE_TEXT_SIZE)];
    return get_text(record, key, text, sizeof text) ? strdup(text) : NULL;
}

static int restore_present(struct client *client, struct reader record)
{
    msgpack_object_bin groups = get_bytes(record, "groups");
    if (groups.size && !(client->groups = malloc(groups.size)))
        return fail_no_memory(record.failure);
    if (groups.size)
        memcpy(client->groups, groups.ptr, groups.size);
    client->group_count = groups.size / sizeof *client->groups;
    client->connected_at = get_int(record, "connected_at", 0, INT64_MAX, 0);
    get_text(record, "token", client->token, sizeof client->token);
    client->last_id = (uint32_t)get_uint(record, "last_id", 0, UINT32_MAX, 0);
    client->id_round = get_uint(record, "id_round", 0, UINT64_MAX, 0);
    client->said_goodbye = get_bool(record, "goodbye");
    client->reads_catalog = true;
    if (record.failure->code ||
        (get_bool(record, "journal") && sites_adopt_journal(&client->sites, record.failure)) ||
        client_enlist(client, record.failure))
        return record.failure->code;
    client_set_state(client, *client->token ? CLIENT_DETACHED : CLIENT_LINGERING);
    return 0;
}

int client_restore(void *block, struct reader record)
{
    struct client *client =
        client_new_visitor((pid_t)get_uint(record, "pid", 0, INT32_MAX, 0),
                           (uid_t)get_uint(record, "uid", 0, UINT32_MAX, NO_USER));
    if (!client)
        return fail_no_memory(record.failure);
    client->id = get_uint(record, "id", 1, UINT64_MAX, 0);
    client->name = get_copy(record, "name");
    client->unit = get_copy(record, "unit");
    client->left_evidence = true;
    client->record = block;
    bool has_departed = get_bool(record, "departed");
    if (has_departed)
        client->state = CLIENT_DEPARTED;
    if (owners_restore(client, (uint16_t)get_uint(record, "owner", 1, OWNER_DAEMON - 1, 0),
                       record.failure) ||
        has_departed || restore_present(client, record))
        client_unref(client);
    return record.failure->code;
}

int site_restore(void *block, struct failure *failure)
{
    const struct kept_site *site = block;
    struct client *client = owners_find(site->owner);
    (void)failure;
    /* While it has its journal, copying that was cut short. */
    if (!client || client->id != site->client_id || client->sites.journal ||
        !sites_adopt(&client->sites, block))
        store_free(block);
    return 0;
}

struct client *get_stored_client(struct reader record)
{
    struct client *client =
        owners_find((uint16_t)get_uint(record, "client", 1, OWNER_DAEMON - 1, 0));
    if (!record.failure->code && (!client || client->state == CLIENT_DEPARTED))
        fail(record.failure, E_PROTOCOL, "a record names a client that there is none of");
    return record.failure->code ? NULL : client;
}

int member_restore(void *block, struct reader record)
{
    struct pool *pool = pool_by_id((unsigned)get_uint(record, "pool", 0, POOL_IDS, 0));
    struct client *client = get_stored_client(record);
    if (!client)
        return record.failure->code;
    bool direct = get_bool(record, "direct");
    if (!pool || (direct && !client->sites.journal))
        return fail(record.failure, E_PROTOCOL, "the record of an open pool is damaged");
    struct member *member = member_new(client, pool, get_bool(record, "read_only"));
    if (!member)
        return fail_no_memory(record.failure);
    member->record = block;
    member->direct = direct;
    member->pinned = get_bool(record, "pinned");
    pool->pins += member->pinned;
    return record.failure->code;
}

int deed_restore(void *block, struct failure *failure)
{
    struct deed *deed = block;
    struct client *client = owners_find(deed->owner);
    if (deed->references > deed_capacity(deed))
        return fail(failure, E_PROTOCOL, "the record of a request is damaged");
    list_init(&deed->link);

    deed->is_answered = false;
    if (client && client->id == deed->client_id && client->state != CLIENT_DEPARTED)
        list_append(&client->deeds, &deed->link);
    else
        deed_free(deed);
    return 0;
}
