/* A client is the process at the other end of one connection. It lasts while reports may name it.
 *
 *   connected -> lingering (its connection has ended) -> reaping (its leases are free) -> departed
 *
 * A client of the previous daemon is detached until it resumes, or turns out to be gone.
 *
 * Its id is never used again. The owner id that it gets at `hello` is what ledgers hold; see
 * owners.h. */
#pragma once

#include "daemon/config/access.h"
#include "daemon/model/sites.h"
#include "daemon/model/user.h"

enum client_state {
    CLIENT_CONNECTED,
    CLIENT_DETACHED,
    CLIENT_LINGERING,
    CLIENT_REAPING,
    CLIENT_DEPARTED,
};

struct client {
    struct list link; /* in present_clients, or in owners.c's list of the departed */
    unsigned refs;
    enum client_state state;
    uint64_t id;
    uint64_t lease_number; /* see leases.h; 0 until it opens a pool */
    uint16_t owner;
    bool said_goodbye;
    bool may_be_in_ledgers; /* it has opened a pool or a channel */
    bool reads_catalog;     /* it caches size classes or templates */
    bool is_beyond_limit;   /* it connected at max_clients, or at the limit on descriptors */
    bool has_spare_fd;      /* it was the latter */
    bool is_tool;           /* it is an administrator's poolctl */
    pid_t pid;
    uid_t uid;
    gid_t *groups; /* its own first, and then the supplementary ones */
    size_t group_count;
    struct user *user;           /* NULL for an administrator, who has no per-user limits */
    char token[LIMIT_TOKEN + 1]; /* with which it resumes; empty if it cannot */
    void *block;                 /* in the store, from `hello` on */
    char *name;                  /* clean text, as is `unit`; NULL until client_identify() */
    char *unit;
    int64_t connected_at;

    struct connection *connection; /* NULL once it has ended */
    struct list calls;             /* its pending calls */
    unsigned waits;
    struct list intents; /* intent records that no running call has */
    uint32_t last_id;
    uint64_t id_round; /* goes up when request ids start again, so the pair is unique */
    int upload_fd;     /* a template's bytes so far, or -1 */

    /* This is damage that the daemon found while acting for the client, for its next reply. */
    struct {
        uint64_t handle;
        enum event event;
    } damage[4];
    unsigned damage_count;

    struct list attachments;
    struct list endpoints;
    struct sites sites;

    struct list in_reaper;
    int64_t ended_at;
    int64_t probe_at;
};

extern struct list present_clients;

/* Makes and registers the client at the other end of a socket. Returns NULL on failure. A few
 * administrators are let in beyond the limits, which is enough for them to ask for reports. */
struct client *client_new(int socket, struct failure *failure);
/* Makes an unregistered client for a process with no connection, such as the sender of a signal. */
struct client *client_new_for_process(pid_t pid, uid_t uid);
struct client *client_ref(struct client *client);
void client_unref(struct client *client);
void client_set_state(struct client *client, enum client_state state);

/* Adds the client to present_clients, and charges it to its user. */
int client_register(struct client *client, struct failure *failure);
/* Undoes client_register(), and marks the client as departed. */
void client_unregister(struct client *client);
/* Checks at `hello` or `resume` that a client may stay. It fails if the clients, with this one, are
 * more than the daemon's or its user's limit. A new connection may be that of a detached client, so
 * those count only at `hello`.
 *
 * poolctl may stay beyond the daemon's limits. So may an administrator's other programs, in half of
 * the extra room, unless all clients are administrators': the limit is then meant for them. */
int client_check_room(const struct client *client, bool counts_detached, struct failure *failure);
/* Says which of the daemon's limits the client has met. */
int client_fail_for_room(const struct client *client, struct failure *failure);
size_t client_count(void);
/* Tells libraries that what they know of pools and templates may be out of date. */
void clients_announce_catalog(void);

/* Names the client `name`. If that is NULL, a client with no name gets that of its process. */
void client_identify(struct client *client, const char *name);
const char *client_name(const struct client *client);
/* Returns true if `wanted` is the name, or the id in decimal. */
bool client_matches(uint64_t id, const char *name, const char *wanted);
bool client_is_admin(const struct client *client);
int client_check_admin(const struct client *client, const char *action, struct failure *failure);
/* Returns true if the list names the client's user, one of its groups, or everyone. */
bool client_is_listed(const struct client *client, const struct access_list *list);

/* Returns a key for a new request that grants slots. No other request of the client has it. */
uint64_t client_new_request_key(struct client *client, uint32_t id);
/* Returns the key of the latest request that had this id. */
uint64_t client_request_key(const struct client *client, uint32_t id);
/* Tracks the request ids of a client that can resume. They rise, except in a repeated request. */
void client_note_id(struct client *client, uint32_t id);

/* Stores the client, at `hello`. */
int client_store(struct client *client, struct failure *failure);
/* Updates the stored client. Call it when its connection has ended, and when it has departed. */
void client_save(struct client *client);
void client_unstore(struct client *client);
