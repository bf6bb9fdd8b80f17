#include "daemon/model/client.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/base/failure.h"
#include "daemon/base/machine.h"
#include "daemon/base/spare_fds.h"
#include "daemon/config/live.h"
#include "daemon/store/store.h"
#include "proto/base/clock.h"
#include "proto/base/hash.h"
#include "proto/base/text.h"

#define EXTRA_CLIENTS 8 /* for administrators, beyond max_clients */

struct list present_clients = LIST_INIT(present_clients);
static size_t present_count;
static size_t detached_count;
static size_t users_count; /* of the present clients, those that are no administrators */

bool client_is_listed(const struct client *client, const struct access_list *list)
{
    bool is = access_list_has(list, client->uid) || access_list_has(list, ACCESS_ALL);
    for (size_t i = 0; !is && list->count && i < client->group_count; i++)
        is = access_list_has(list, ACCESS_GROUP | client->groups[i]);
    return is;
}

bool client_is_admin(const struct client *client)
{
    return client->uid == 0 || client->uid == daemon_uid() ||
           client_is_listed(client, &live_config()->admin_group);
}

int client_check_admin(const struct client *client, const char *action, struct failure *failure)
{
    if (client_is_admin(client))
        return 0;
    return fail(
        failure, E_DENIED,
        "\"%s\" is for root, the daemon's user (uid %u) and its admin_group (%s), not uid %u",
        action, daemon_uid(), access_list_text(&live_config()->admin_group), client->uid);
}

struct client *client_new_for_process(pid_t pid, uid_t uid)
{

    struct client *client = malloc(sizeof *client);
    if (!client)
        return NULL;
    *client = (struct client){.refs = 1,
                              .id = ++totals->client_id,
                              .pid = pid,
                              .uid = uid,
                              .connected_at = clock_ms(),
                              .upload_fd = -1};
    list_init(&client->link);
    list_init(&client->calls);
    list_init(&client->intents);
    list_init(&client->attachments);
    list_init(&client->endpoints);
    list_init(&client->in_reaper);
    return client;
}

int client_register(struct client *client, struct failure *failure)
{
    assert(list_is_empty(&client->link));
    if (!client_is_admin(client) && !(client->user = user_ref(client->uid)))
        return fail_no_memory(failure);
    if (client->user) {
        client->user->clients++;
        users_count++;
    }
    list_append(&present_clients, &client->link);
    present_count++;
    return 0;
}

void client_unregister(struct client *client)
{
    assert(client->state != CLIENT_DEPARTED && present_count > 0);
    client_set_state(client, CLIENT_DEPARTED);
    if (client->user) {
        client->user->clients--;
        users_count--;
    }
    user_unref(client->user);
    client->user = NULL;
    list_remove(&client->link);
    present_count--;
    if (client->upload_fd >= 0)
        close(client->upload_fd);
}

int client_fail_for_room(const struct client *client, struct failure *failure)
{
    if (client->has_spare_fd)
        return fail(failure, E_LIMIT,
                    "the daemon has run out of file descriptors; raise its RLIMIT_NOFILE");
    return fail(failure, E_LIMIT, "the daemon has %" PRIu64 " clients, which is its max_clients",
                live_config()->max_clients);
}

/* Says how many halves of the administrators' room a client may use. */
enum extra_room {
    NO_EXTRA,
    HALF_EXTRA,
    ALL_EXTRA,
};

static int check_room(const struct client *client, bool counts_detached, enum extra_room extra,
                      struct failure *failure)
{
    const struct user *user = client->user;
    size_t count = counts_detached ? present_count : present_count - detached_count;
    /* One spare descriptor always stays, with which to refuse a client. */
    bool has_fd = !client->has_spare_fd || spare_fds_count() > SPARE_FDS - SPARE_FDS * extra / 2;
    if (!has_fd || count > live_config()->max_clients + EXTRA_CLIENTS * extra / 2)
        return client_fail_for_room(client, failure);
    if (!user)
        return 0;
    count = counts_detached ? user->clients : user->clients - user->detached;
    if (count > live_config()->user_max_clients)
        return fail(failure, E_LIMIT,
                    "uid %u has %zu clients, which is the daemon's user_max_clients", client->uid,
                    count - 1);
    return 0;
}

int client_check_room(const struct client *client, bool counts_detached, struct failure *failure)
{
    enum extra_room extra = !client->user && users_count ? HALF_EXTRA : NO_EXTRA;
    return check_room(client, counts_detached, client->is_tool ? ALL_EXTRA : extra, failure);
}

void client_set_state(struct client *client, enum client_state state)
{
    int change = 0;
    if (state == CLIENT_DETACHED)
        change++;
    if (client->state == CLIENT_DETACHED)
        change--;
    detached_count += change;
    if (client->user)
        client->user->detached += change;
    client->state = state;
}

static int read_groups(struct client *client, int socket, gid_t own, struct failure *failure)
{
    socklen_t size = 0; /* a call with too little room sets this to what is needed */
    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    if (!(client->groups = malloc(sizeof own + size)))
        return fail_no_memory(failure);
    client->groups[0] = own;
    if (size && getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, client->groups + 1, &size) < 0)
        return fail(failure, E_SYSTEM, "cannot tell the peer's groups: %s", strerror(errno));
    client->group_count = 1 + size / sizeof own;
    return 0;
}

struct client *client_new(int socket, struct failure *failure)
{
    struct ucred peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0) {
        fail(failure, E_SYSTEM, "cannot tell who is connecting: %s", strerror(errno));
        return NULL;
    }
    struct client *client = client_new_for_process(peer.pid, peer.uid);
    if (!client)
        return fail_null(failure, E_SYSTEM, NO_MEMORY_TEXT);
    if (!read_groups(client, socket, peer.gid, failure) && !client_register(client, failure)) {
        client->has_spare_fd = spare_fds_count() < SPARE_FDS;
        client->is_beyond_limit =
            client->has_spare_fd || present_count - detached_count > live_config()->max_clients;
        if (!check_room(client, false, client->user ? NO_EXTRA : ALL_EXTRA, failure))
            return client;
        client_unregister(client);
    }
    client_unref(client);
    return NULL;
}

struct client *client_ref(struct client *client)
{
    assert(client->refs > 0);
    client->refs++;
    return client;
}

void client_unref(struct client *client)
{
    if (!client || --client->refs)
        return;
    assert(list_is_empty(&client->attachments) && list_is_empty(&client->endpoints));
    sites_free(&client->sites);
    free(client->name);
    free(client->unit);
    free(client->groups);
    free(client);
}

static char *clean_copy(const char *text)
{
    char clean[TEXT_CLEAN_SIZE(MACHINE_TEXT_SIZE)];
    return *text ? strdup(text_clean(clean, sizeof clean, text)) : NULL;
}

void client_identify(struct client *client, const char *name)
{
    char text[MACHINE_TEXT_SIZE];
    if (client->name && !name)
        return;
    free(client->name);
    client->name = clean_copy(name && *name ? name : machine_process_name(client->pid, text));
    if (!client->unit)
        client->unit = clean_copy(machine_process_unit(client->pid, text));
}

const char *client_name(const struct client *client)
{
    return client->name ? client->name : "unnamed";
}

bool client_matches(uint64_t id, const char *name, const char *wanted)
{
    char number[24];
    snprintf(number, sizeof number, "%" PRIu64, id);
    return strcmp(number, wanted) == 0 || strcmp(name, wanted) == 0;
}

int client_store(struct client *client, struct failure *failure)
{
    struct writer writer;
    if (!store_begin(&writer))
        return 0;
    put_uint(&writer, "id", client->id);
    put_uint(&writer, "owner", client->owner);
    put_uint(&writer, "pid", (uint64_t)client->pid);
    put_uint(&writer, "uid", client->uid);
    put_text(&writer, "name", client->name);
    put_text(&writer, "unit", client->unit);
    put_bool(&writer, "departed", client->state == CLIENT_DEPARTED);
    if (client->state != CLIENT_DEPARTED) {
        put_bytes(&writer, "groups", client->groups, client->group_count * sizeof *client->groups);
        put_int(&writer, "connected_at", client->connected_at);
        put_text(&writer, "token", client->state <= CLIENT_DETACHED ? client->token : "");
        put_uint(&writer, "last_id", client->last_id);
        put_uint(&writer, "id_round", client->id_round);
        if (client->lease_number)
            put_uint(&writer, "lease", client->lease_number);
        put_bool(&writer, "journal", client->sites.journal);
        put_bool(&writer, "goodbye", client->said_goodbye);
    }
    return store_save(&client->block, STORED_CLIENT, &writer, failure);
}

void client_save(struct client *client)
{
    if (client->block)
        client_store(client, NULL);
}

void client_unstore(struct client *client)
{
    store_free(client->block);
    client->block = NULL;
}

uint64_t client_request_key(const struct client *client, uint32_t id)
{
    uint64_t round = id > client->last_id ? client->id_round - 1 : client->id_round;
    return hash_add(round, hash_add(client->id, id));
}

uint64_t client_new_request_key(struct client *client, uint32_t id)
{
    if (!*client->token) {
        if (id <= client->last_id)
            client->id_round++;
        client->last_id = id;
    }
    return client_request_key(client, id);
}

void client_note_id(struct client *client, uint32_t id)
{
    if ((int32_t)(id - client->last_id) <= 0)
        return;
    bool is_far = (id ^ client->last_id) >> 30; /* from the stored id */
    if (id < client->last_id)
        client->id_round++;
    client->last_id = id;
    if (is_far)
        client_save(client);
}

size_t client_count(void)
{
    return present_count;
}

void clients_announce_catalog(void)
{
    list_for_each(struct client, client, &present_clients, link)
        if (client->reads_catalog && client->sites.journal)
            atomic_fetch_add(&client->sites.journal->catalog_epoch, 1);
}
