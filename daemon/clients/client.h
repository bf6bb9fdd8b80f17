/* A client: who is at the other end of one connection, for as long as reports may need to say.
 *
 *   connected -> lingering (its connection has ended) -> reaping (its leases are free) -> departed
 *
 * Its id is never used again. The owner id that it gets at `hello` is what ledgers hold; see
 * owners.h. */
#pragma once

#include <sys/types.h>

#include "daemon/clients/sites.h"
#include "proto/list.h"

enum client_state {
    CLIENT_CONNECTED,
    CLIENT_LINGERING,
    CLIENT_REAPING,
    CLIENT_DEPARTED,
};

struct client {
    struct list link; /* among the present or the departed */
    unsigned refs;
    enum client_state state;
    uint64_t id;
    uint16_t owner;
    bool said_goodbye;
    bool left_evidence; /* it has opened a pool or a channel */
    bool reads_catalog; /* it caches size classes or templates */
    pid_t pid;
    uid_t uid;
    char *name; /* clean text, as is `unit`; NULL until client_identify() */
    char *unit;
    int64_t connected_at;

    struct connection *connection; /* NULL once it has ended */
    struct list calls;             /* pending */
    unsigned waits;
    uint32_t last_acquire_id;
    uint64_t id_round; /* moves when a request id is not above the last, so the pair is unique */
    int upload_fd;     /* a template's bytes so far, or -1 */

    /* Damage that the daemon found while acting for it, until a reply says so. */
    struct {
        uint64_t handle;
        enum event event;
    } damage[4];
    unsigned damage_count;

    struct list members;
    struct list endpoints;
    struct sites sites;

    struct list in_reaper;
    int64_t ended_at;
    int64_t probe_at;
};

extern struct list present_clients;

/* The peer of a socket. NULL, with the cause, if there is no room for it. */
struct client *client_new(int socket, struct failure *failure);
/* A process that is not connected, such as the sender of a signal. */
struct client *client_new_visitor(pid_t pid, uid_t uid);
struct client *client_ref(struct client *client);
void client_unref(struct client *client);
/* Its last step: drops the reference that client_new() made. */
void client_depart(struct client *client);

/* Gives it a name, if it has none: `name`, or else its process's. */
void client_identify(struct client *client, const char *name);
const char *client_name(const struct client *client);
/* By name, or by id as text. */
bool client_matches(uint64_t id, const char *name, const char *wanted);
int client_check_admin(const struct client *client, const char *action, struct failure *failure);
size_t client_count(void);
/* Tells libraries that what they know of pools and templates may be out of date. */
void clients_announce_catalog(void);
