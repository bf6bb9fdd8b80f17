#include "daemon/model/access.h"

#include <inttypes.h>

#include "daemon/config/live.h"
#include "daemon/model/attachment.h"
#include "daemon/model/endpoint.h"
#include "proto/base/bounds.h"
#include "proto/base/text.h"

#define USER_ADDRESS_SPACE (UINT64_C(64) << 30)

static enum right right_by(const struct client *client, uid_t creator,
                           const struct access_list *writers, const struct access_list *readers)
{
    if (client_is_admin(client) || client->uid == creator || client_is_listed(client, writers))
        return RIGHT_WRITE;
    return client_is_listed(client, readers) ? RIGHT_READ : RIGHT_NONE;
}

enum right access_to_pool(const struct client *client, const struct pool *pool)
{
    return right_by(client, pool->creator, &pool->settings.writers, &pool->settings.readers);
}

enum right access_to_channel(const struct client *client, const struct channel *channel)
{
    return right_by(client, channel->creator, &channel->settings.writers,
                    &channel->settings.readers);
}

bool access_sees_pool(struct client *client, const struct pool *pool)
{
    return access_to_pool(client, pool) || attachment_find(client, pool);
}

static int refuse(const struct client *client, const char *action, const char *name,
                  const struct access_list *writers, const struct access_list *readers,
                  struct failure *failure)
{
    if (!readers)
        return fail(failure, E_DENIED, "uid %u may not %s \"%s\": it is not among its writers (%s)",
                    client->uid, action, name, access_list_text(writers));
    return fail(
        failure, E_DENIED,
        "uid %u may not %s \"%s\": it is among neither its readers (%s) nor its writers (%s)",
        client->uid, action, name, access_list_text(readers), access_list_text(writers));
}

int access_check_pool(const struct client *client, const struct pool *pool, enum right right,
                      struct failure *failure)
{
    if (access_to_pool(client, pool) >= right)
        return 0;
    return refuse(client, right == RIGHT_READ ? "read pool" : "write pool", pool->name,
                  &pool->settings.writers, right == RIGHT_READ ? &pool->settings.readers : NULL,
                  failure);
}

int access_check_channel(const struct client *client, const struct channel *channel,
                         enum right right, struct failure *failure)
{
    if (access_to_channel(client, channel) >= right)
        return 0;
    return refuse(client, right == RIGHT_READ ? "receive from channel" : "send to channel",
                  channel->name, &channel->settings.writers,
                  right == RIGHT_READ ? &channel->settings.readers : NULL, failure);
}

/* A pool is charged at its largest, with its ledger, so that no growth has to be refused later. */
static uint64_t charge_of(const struct pool_settings *settings)
{
    return at_most(settings->max_slots, settings->reserve) *
           (settings->stride + sizeof(struct record) + sizeof(struct cold_record));
}

/* What one user has created. */
struct usage {
    uint64_t pools, empty_pools, channels, bytes;
};

static struct usage usage_of(uid_t uid)
{
    struct usage usage = {0};
    /* This goes by id, since a destroyed pool has its memory for as long as anyone has it open. */
    for (unsigned id = 1; id < POOL_IDS; id++) {
        const struct pool *pool = pool_by_id(id);
        if (pool && pool->creator == uid) {
            ++*(*pool->name == '.' ? &usage.empty_pools : &usage.pools);
            usage.bytes += charge_of(&pool->settings);
        }
    }
    list_for_each(struct channel, channel, &live_channels, link) {
        if (channel->creator == uid) {
            usage.channels++;
            usage.bytes += channel_bytes(channel);
        }
    }
    return usage;
}

static int check_share(const struct client *client, struct usage usage, const char *what,
                       uint64_t more, struct failure *failure)
{
    char sizes[3][TEXT_BYTES_SIZE];
    uint64_t share = live_config()->user_max_bytes;
    if (usage.bytes + more <= share)
        return 0;
    return fail(failure, E_LIMIT,
                "%s %s, and the pools and channels of uid %u have %s of a user_max_bytes of %s",
                what, text_bytes(sizes[0], more), client->uid, text_bytes(sizes[1], usage.bytes),
                text_bytes(sizes[2], share));
}

int access_check_creating(const struct client *client, struct failure *failure)
{
    if (client_is_admin(client) || live_config()->user_max_pools)
        return 0;
    return fail(failure, E_DENIED,
                "\"create\" is for root, the daemon's user and its admin_group while "
                "user_max_pools is 0, not uid %u",
                client->uid);
}

int access_check_new_pool(const struct client *client, const struct pool_settings *settings,
                          struct failure *failure)
{
    const struct config *limits = live_config();
    char size[TEXT_BYTES_SIZE];
    if (client_is_admin(client))
        return 0;

    if (settings->lock || settings->huge_pages)
        return client_check_admin(client, settings->lock ? "lock" : "huge_pages", failure);
    if (settings->size_class && pool_settings_is_given(settings, POOL_KEY_SIZE_CLASS))
        return client_check_admin(client, "size_class", failure);
    if (settings->reserve > USER_ADDRESS_SPACE / settings->stride)
        return fail(failure, E_LIMIT,
                    "a user's pool may reserve %s; give it a smaller reserve or max_slots",
                    text_bytes(size, USER_ADDRESS_SPACE));
    struct usage usage = usage_of(client->uid);
    if (usage.pools >= limits->user_max_pools)
        return fail(failure, E_LIMIT,
                    "uid %u has made %" PRIu64 " pools, which is the daemon's user_max_pools",
                    client->uid, usage.pools);
    return check_share(client, usage, "the pool could grow to", charge_of(settings), failure);
}

int access_check_new_channel(const struct client *client, uint64_t bytes, struct failure *failure)
{
    if (client_is_admin(client))
        return 0;
    struct usage usage = usage_of(client->uid);
    if (usage.channels >= live_config()->user_max_channels)
        return fail(failure, usage.channels ? E_LIMIT : E_DENIED,
                    "uid %u has made %" PRIu64 " channels, which is the daemon's user_max_channels",
                    client->uid, usage.channels);
    return check_share(client, usage, "the channel needs", bytes, failure);
}

/* The limit leaves room for the pools of channels that have only just gone. */
int access_check_new_empty_pool(const struct channel *channel, struct failure *failure)
{
    const struct endpoint *own = NULL;
    list_for_each(struct endpoint, endpoint, &channel->endpoints, in_channel)
        if (endpoint->client->uid == channel->creator && !client_is_admin(endpoint->client))
            own = endpoint;
    uint64_t pools = own ? usage_of(channel->creator).empty_pools : 0;
    if (!own || pools < 2 * live_config()->user_max_channels)
        return 0;
    return fail(failure, E_LIMIT,
                "uid %u has %" PRIu64 " pools for empty messages, which is twice the daemon's "
                "user_max_channels; close those of channels that have gone",
                channel->creator, pools);
}
