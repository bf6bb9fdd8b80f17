#include "daemon/clients/client.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/clients/owners.h"
#include "daemon/machine.h"
#include "daemon/net/call.h"
#include "daemon/setup.h"
#include "proto/clock.h"
#include "proto/text.h"

struct list present_clients = LIST_INIT(present_clients);
static size_t present_count;

struct client *client_new_visitor(pid_t pid, uid_t uid)
{
    static uint64_t last_id;
    struct client *client = malloc(sizeof *client);
    if (!client)
        return NULL;
    *client = (struct client){.refs = 1,
                              .id = ++last_id,
                              .pid = pid,
                              .uid = uid,
                              .connected_at = clock_ms(),
                              .upload_fd = -1};
    list_init(&client->link);
    list_init(&client->calls);
    list_init(&client->members);
    list_init(&client->endpoints);
    list_init(&client->in_reaper);
    return client;
}

struct client *client_new(int socket, struct failure *failure)
{
    struct ucred peer;
    if (present_count >= setup_live()->max_clients) {
        fail(failure, E_LIMIT, "the daemon has %zu clients, which is its max_clients",
             present_count);
        return NULL;
    }
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0) {
        fail(failure, E_SYSTEM, "cannot tell who is connecting: %s", strerror(errno));
        return NULL;
    }
    struct client *client = client_new_visitor(peer.pid, peer.uid);
    if (!client) {
        fail_no_memory(failure);
        return NULL;
    }
    list_append(&present_clients, &client->link);
    present_count++;
    return client;
}

struct client *client_ref(struct client *client)
{
    client->refs++;
    return client;
}

void client_unref(struct client *client)
{
    if (!client || --client->refs)
        return;
    sites_free(&client->sites);
    free(client->name);
    free(client->unit);
    free(client);
}

void client_depart(struct client *client)
{
    client->state = CLIENT_DEPARTED;
    list_remove(&client->link);
    present_count--;
    if (client->upload_fd >= 0)
        close(client->upload_fd);
    if (client->owner)
        owners_retire(client);
    client_unref(client);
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

int client_check_admin(const struct client *client, const char *action, struct failure *failure)
{
    if (client->uid == 0 || client->uid == geteuid())
        return 0;
    return fail(failure, E_DENIED, "\"%s\" is for root and the daemon's user (uid %u), not uid %u",
                action, geteuid(), client->uid);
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
