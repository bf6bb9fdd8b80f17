/* One connection to a daemon, and what it has open. */
#pragma once

#include "client/src/base/error.h"
#include "client/src/base/mapping.h"
#include "client/src/connection/connection.h"
#include "proto/ledger/journal.h"

/* Where a pool is mapped, for finding it by a pointer without a lock. */
struct address_range {
    _Atomic uintptr_t start;
    _Atomic uintptr_t end; /* 0: unused */
    _Atomic(poold_pool *) pool;
};

struct poold_client {
    /* The kernel zeroes this part in a forked child, which sends every call to its slow path. */
    _Atomic(poold_pool *) pools[POOL_IDS];
    _Atomic bool site_is_published[UINT16_MAX + 1];
    bool is_ours;

    _Alignas(ANY_PAGE) struct connection connection;
    uint64_t id;
    uint16_t owner;
    int64_t clock_offset_ms;
    struct journal *journal; /* NULL if the daemon has another layout: then all is brokered */
    poold_misuse_fn *on_misuse;
    void *misuse_context;
    bool aborts_on_misuse;
    _Atomic bool has_hooks;
    _Atomic bool has_cancelled; /* an acquire, without waiting for the daemon to undo it */
    _Atomic bool was_restarted; /* the daemon has been restarted without its state */
    _Atomic int64_t probed_at;

    pthread_mutex_t catalog_lock; /* for opening and closing; held across the exchange */
    uint64_t receipt;             /* of the last descriptors */
    struct list open_pools;
    struct list templates;
    struct list channels;
    _Atomic(poold_pool *) size_classes;
    _Atomic uint32_t ranges_used;
    struct address_range ranges[POOL_IDS];
};

/* Every public call begins with one of these checks. Each returns 0, or sets and returns an
 * error. */
static inline int client_check(const poold_client *client)
{
    if (!client)
        return error_set(E_INVALID, "the client is NULL");
    return error_set_code(client->is_ours ? 0 : E_FORKED);
}

/* Also fails with E_INVALID and `message`, unless the call's other arguments `are_valid`. */
static inline int client_check_args(const poold_client *client, bool are_valid, const char *message)
{
    int error = client_check(client);
    if (!error && !are_valid)
        return error_set(E_INVALID, message);
    return error;
}

/* The same for a call that takes a slot or hands one on, which a stranded client is refused. */
int client_check_current(const poold_client *client);
/* Has the daemon's `tick` stood still for a second? */
bool client_tick_is_stale(const poold_client *client, const _Atomic uint32_t *tick);
/* For a direct call that has come up empty, and so might be waiting for clients of another daemon:
 * 0 or E_RESTARTED. It makes a system call only if the daemon's `tick` has stood still for a
 * second, or if the call `was_not_woken` in vain. */
int client_detect_restart(poold_client *client, const _Atomic uint32_t *tick, bool was_not_woken);
/* Moves whenever the daemon's pools or templates have changed. Never 0. */
uint64_t client_catalog_epoch(const poold_client *client);
/* Under the catalog lock: runs an exchange whose reply may bring descriptors. */
int client_run_for_fds(poold_client *client, struct exchange *exchange);
/* Has the daemon refuse a request that it comes to after this client has stopped waiting. */
void client_put_deadline(const poold_client *client, struct exchange *exchange);
/* Copies a caller's struct that begins with its size into ours, zeroing what it lacks. */
int copy_sized(void *ours, size_t our_size, const void *theirs);
