#include "daemon/model/owners.h"

#include "daemon/base/bitmap.h"
#include "daemon/store/store.h"

#define DEPARTED_MOST 512
#define DEPARTED_BYTES (UINT32_C(2) << 20)

static struct client *clients[OWNER_IDS];
static uint64_t assigned[OWNER_IDS / 64]; /* which of those are set */
static struct list departed = LIST_INIT(departed);
static size_t departed_count;
static size_t departed_bytes;

static size_t forgotten_count; /* of the bits in totals->forgotten_owners */

static void assign(struct client *client, uint16_t owner)
{
    assert(owner != OWNER_NONE && !clients[owner]);
    clients[owner] = client_ref(client);
    bit_set(assigned, owner);
    client->owner = client->sites.owner = owner;
    client->sites.client_id = client->id;
}

int owners_assign(struct client *client, struct failure *failure)
{
    /* Take the lowest id, so that little of the table is ever touched. */
    for (unsigned owner = 1; owner < OWNER_DAEMON; owner++) {
        if ((assigned[owner / 64] | totals->forgotten_owners[owner / 64]) == UINT64_MAX) {
            owner |= 63;
        } else if (!clients[owner] && !bit_is_set(totals->forgotten_owners, owner)) {
            assign(client, (uint16_t)owner);
            return 0;
        }
    }
    return fail(failure, E_LIMIT, "clients come and go faster than their ids can be freed");
}

struct client *owners_find(uint16_t owner)
{
    return clients[owner];
}

static void forget(struct client *client)
{
    assert(clients[client->owner] == client && client->state == CLIENT_DEPARTED);
    clients[client->owner] = NULL;
    bit_clear(assigned, client->owner);
    if (client->may_be_in_ledgers) {
        bit_set(totals->forgotten_owners, client->owner);
        forgotten_count++;
    }
    client_unstore(client);
    sites_close_journal(&client->sites);
    client_unref(client);
}

void owners_unassign(struct client *client)
{
    sites_close_journal(&client->sites);
    clients[client->owner] = NULL;
    bit_clear(assigned, client->owner);
    client->owner = OWNER_NONE;
    client_unref(client);
}

int owners_restore(struct client *client, uint16_t owner, struct failure *failure)
{
    if (!failure->code && (!owner || clients[owner]))
        fail(failure, E_PROTOCOL, "the record of a client is damaged");
    if (failure->code)
        return failure->code;
    assign(client, owner);
    bit_clear(totals->forgotten_owners, owner); /* in case a daemon died in forget() */
    if (client->state == CLIENT_DEPARTED)
        list_append(&departed, &client->link);
    return 0;
}

void owners_resume(void)
{
    for (size_t i = 0; i < OWNER_IDS / 64; i++)
        forgotten_count += (size_t)__builtin_popcountll(totals->forgotten_owners[i]);
    list_for_each(struct client, client, &departed, link) {
        departed_count++;
        departed_bytes += client->sites.bytes;
    }
}

void owners_retire(struct client *client)
{
    if (!client->may_be_in_ledgers) {
        forget(client);
        return;
    }
    sites_copy_from_journal(&client->sites);
    client_save(client);
    sites_close_journal(&client->sites);
    list_append(&departed, &client->link);
    departed_count++;
    departed_bytes += client->sites.bytes;
    list_for_each(struct client, oldest, &departed, link) {
        if (departed_count <= DEPARTED_MOST && departed_bytes <= DEPARTED_BYTES)
            break;
        list_remove(&oldest->link);
        departed_count--;
        departed_bytes -= oldest->sites.bytes;
        forget(oldest);
    }
}

size_t owners_forgotten_count(void)
{
    return forgotten_count;
}

void owners_free_ids(const uint64_t scrubbed[OWNER_IDS / 64])
{
    for (size_t i = 0; i < OWNER_IDS / 64; i++) {
        forgotten_count -= (size_t)__builtin_popcountll(scrubbed[i]);
        totals->forgotten_owners[i] &= ~scrubbed[i];
    }
}
