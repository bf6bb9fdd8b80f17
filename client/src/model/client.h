/* A client: its connection, what it has open, and what it knows of the daemon. */
#pragma once

#include "client/src/base/error.h"
#include "client/src/base/mapping.h"
#include "client/src/base/retirement.h"
#include "client/src/base/thread.h"
#include "client/src/connection/exchange.h"
#include "proto/ledger/journal.h"

/* Where a pool's slots are mapped, so that a pointer's pool can be found without a lock. */
struct address_range {
    _Atomic uintptr_t start;
    _Atomic uintptr_t end; /* 0: unused */
    _Atomic(poold_pool *) pool;
};

struct poold_client {
    /* The kernel zeroes this part in a forked child, which sends every call to its slow path. */
    _Atomic(poold_pool *) pools[POOL_IDS];
    _Atomic bool site_is_published[UINT16_MAX + 1]; /* the fast paths require it */
    bool is_ours;                                   /* false in a forked child */

    _Alignas(ANY_PAGE) struct connection connection;
    uint64_t id;
    uint16_t owner;
    int64_t clock_offset_ms; /* the daemon's clock less ours */
    struct journal *journal; /* NULL if the layouts differ; then every pool is brokered */
    poold_misuse_fn *on_misuse;
    void *misuse_context;
    bool aborts_on_misuse;
    _Atomic bool has_hooks;
    _Atomic bool has_cancelled; /* the daemon may not have undone a cancelled acquire yet */
    _Atomic bool was_restarted; /* the daemon has been restarted without its state */
    _Atomic int64_t probed_at;

    pthread_mutex_t catalog_lock; /* held while opening or closing, across the exchange */
    uint64_t receipt;             /* tells the daemon that its last descriptors came */
    struct list open_pools;
    struct list lent_pools; /* unmapped, but the program may still point to them */
    struct retired retired;
    struct list templates;
    size_t templates_to_next_check; /* see template.c */
    struct list channels;
    pthread_mutex_t channels_lock; /* guards `channels`, and is never held across an exchange */
    /* Drops a message that is queued for a lossy receiver, if that could free a slot of the pool.
     * It is NULL until a channel is opened. */
    _Atomic(bool (*)(poold_pool *pool)) drop_lossy;
    _Atomic(poold_pool *) size_classes;
    _Atomic uint32_t ranges_used;
    struct address_range ranges[POOL_IDS];
};

/* Public calls begin with one of these checks. Each returns 0, or sets and returns an error. */
static inline int client_check(const poold_client *client)
{
    if (!client)
        return error_set(E_INVALID, "the client is NULL");
    if (!poold_lane_v1) /* for thread_is_alone() */
        thread_claim_lane();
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

/* Calls that take or hand on slots also fail with E_RESTARTED after a restart without state. */
int client_check_current(const poold_client *client);
/* True if the daemon's `tick` has stood still for a second. */
bool client_tick_is_stale(const poold_client *client, const _Atomic uint32_t *tick);
/* Returns 0 or E_RESTARTED. A direct call that finds nothing asks this, since its peers may use a
 * new daemon. It makes a system call only if `tick` is stale, or the caller slept in vain. */
int client_detect_restart(poold_client *client, const _Atomic uint32_t *tick, bool was_not_woken);
/* Returns a number, never 0, that changes whenever the daemon's pools or templates have. */
uint64_t client_catalog_epoch(const poold_client *client);
/* Runs an exchange whose reply may bring descriptors. Needs the catalog lock. */
int client_run_for_fds(poold_client *client, struct exchange *exchange);
/* Like exchange_post(), for a client that may make no other request for long: it resumes if the
 * daemon has restarted, and retire.h follows the request up. Needs the catalog lock. */
void client_post(poold_client *client, struct exchange *exchange);
/* Tells the daemon to refuse the request if it reads it after this client has stopped waiting. */
void client_put_deadline(const poold_client *client, struct exchange *exchange);
/* Copies a caller's struct that begins with its size into ours, and zeroes the fields it lacks. */
int copy_sized(void *ours, size_t our_size, const void *theirs);
