/* libpoolclient: slots of shared memory from a poold daemon.
 *
 * Calls return 0 or a negative POOLD_E_* value, and poold_last_error() has the details. A client
 * may be used from many threads, and a slot released by any of them. The exceptions are
 * poold_disconnect() and a pool's last poold_close(), which must not overlap other calls on what
 * they end. The library starts no thread, installs no signal handler, and is not for use inside
 * one. After fork(), a child's calls on an inherited client fail with POOLD_E_FORKED.
 *
 * Structs that begin with `size` may grow: zero them, and set `size` to their sizeof. */
#ifndef POOLCLIENT_H
#define POOLCLIENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct poold_client poold_client;
typedef struct poold_pool poold_pool;
typedef struct poold_channel poold_channel;
typedef struct poold_template poold_template;
typedef struct poold_pending poold_pending;
typedef struct poold_request poold_request;
typedef uint64_t poold_handle; /* opaque; 0 is never valid */

typedef struct {
    poold_handle handle;
    void *data;
    size_t size;
    uint64_t tag; /* the sender's; 0 in a slot that was acquired */
} poold_slot;

enum {
    POOLD_E_EXHAUSTED = -1,       /* no slot, and the pool cannot grow, by the end of the timeout */
    POOLD_E_TIMEOUT = -2,         /* a channel stayed empty or full, or the daemon did not answer */
    POOLD_E_INTERRUPTED = -3,     /* a signal ended the wait */
    POOLD_E_DOUBLE_RELEASE = -4,  /* released already, and the slot has not been issued since */
    POOLD_E_STALE = -5,           /* the slot has been issued again */
    POOLD_E_REVOKED = -6,         /* its lifetime ran out, or the operator took it back */
    POOLD_E_NOT_OWNER = -7,       /* the handle is live, but another client's */
    POOLD_E_INVALID = -8,         /* not a handle, or a bad argument */
    POOLD_E_NOT_FOUND = -9,       /* no such pool or template */
    POOLD_E_DENIED = -10,         /* not allowed */
    POOLD_E_QUOTA = -11,          /* over the client's share */
    POOLD_E_DISCONNECTED = -12,   /* no daemon */
    POOLD_E_RESTARTED = -13,      /* a new daemon, without the old state */
    POOLD_E_FORKED = -14,         /* the client was inherited through fork() */
    POOLD_E_BUSY = -15,           /* slots are still held there */
    POOLD_E_LIMIT = -16,          /* a stated limit was reached */
    POOLD_E_SYSTEM = -17,         /* out of memory or descriptors, or a system call failed */
    POOLD_E_PROTOCOL = -18,       /* a message that could not be understood */
    POOLD_E_VERSION = -19,        /* the daemon and the library share no version */
    POOLD_E_UNKNOWN_METHOD = -20, /* the daemon does not serve that request */
    POOLD_E_CONFLICT = -21,       /* it exists already, with another definition */
    POOLD_E_NOT_POOLED = -22,     /* the pointer is in no open pool */
    POOLD_E_PENDING = -23,        /* the acquire is still pending */
    POOLD_E_REJECTED = -24,       /* the hooks rejected every slot that was tried */
    POOLD_E_FULL = -25,           /* the channel is full, and is not to be waited for */
    POOLD_E_NO_SENDER = -26,      /* the channel is empty, and no sender is left */
    POOLD_E_NOT_OPEN = -27        /* of the protocol: the library opens such a pool itself */
};

/* A fixed description of an error. */
const char *poold_strerror(int error);
/* The cause of this thread's last failed call. Valid until the thread's next call. */
const char *poold_last_error(void);
/* The library's version, such as "0.1.0". */
const char *poold_version(void);

/* ---- Call sites ----
 *
 * Each call that takes or gives back a slot is a macro over an `_at` function, whose last argument
 * is the source line to record. A wrapper passes its own caller's POOLD_HERE, and another language
 * passes poold_site_of(). NULL reads "not recorded" in reports. */

typedef struct {
    const char *file;
    const char *function;
    uint32_t line;
    uint16_t id; /* the library's; starts as 0 */
} poold_site;

/* A site that lasts as long as the process; the strings are copied. NULL once the table is full. */
poold_site *poold_site_of(const char *file, int line, const char *function);

#ifdef __GNUC__
#define POOLD_HERE                                                         \
    (__extension__({                                                       \
        static poold_site poold_here_ = {__FILE__, __func__, __LINE__, 0}; \
        &poold_here_;                                                      \
    }))
#else
#define POOLD_HERE poold_site_of(__FILE__, __LINE__, __func__)
#endif

/* ---- Connecting ---- */

typedef struct {
    size_t size;
    const char *socket_path; /* NULL: $POOLD_SOCKET, else the user's socket, then the system's */
    const char *name;        /* NULL: the program's. $POOLD_CLIENT_NAME overrides both */
    int wait_ms;             /* how long to wait for a daemon to come up; -1: for ever */
    int request_timeout_ms;  /* bounds each exchange with the daemon; 0: 5000 */
} poold_connect_options;

int poold_connect(const char *socket_path, const char *name, poold_client **out);
int poold_connect_with(const poold_connect_options *options, poold_client **out);
/* Unmaps every pool. Slots still held are reported as leaks. Takes NULL. */
void poold_disconnect(poold_client *client);
/* The number under which poolctl shows this client. */
uint64_t poold_client_id(const poold_client *client);

/* ---- Pools ---- */

typedef struct {
    size_t size;
    const char *name;
    size_t slot_size;
    size_t stride; /* slot i starts at base + i * stride */
    void *base;
    size_t reserve; /* slots that the mapping has room for */
    int direct;     /* 0: every call goes through the daemon */
    int read_only;
} poold_pool_info;

/* Opening a pool again gives the same object, which then needs as many closes. */
int poold_open(poold_client *client, const char *pool_name, poold_pool **out);
/* For claiming and receiving only. The kernel stops this client's writes, and every call goes
 * through the daemon. A client has a pool open in one way or the other, never both. */
int poold_open_read_only(poold_client *client, const char *pool_name, poold_pool **out);
/* The last close is refused with POOLD_E_BUSY while the client holds slots there. */
int poold_close(poold_pool *pool);
int poold_pool_get_info(poold_pool *pool, poold_pool_info *info);

#define POOLD_UNLIMITED ((size_t)-1)

typedef struct {
    size_t size;
    size_t slot_size; /* of these three, 0 is "not given" */
    size_t slots;
    size_t max_slots;            /* or POOLD_UNLIMITED */
    const char *const *settings; /* further "key=value", as in the config file; ends with NULL */
    int ephemeral;               /* the pool goes with its last user */
} poold_pool_definition;

/* POOLD_E_CONFLICT if the pool exists and differs in anything that the definition gives. */
int poold_open_or_create(poold_client *client, const char *pool_name,
                         const poold_pool_definition *definition, poold_pool **out);
/* Opens the smallest size class whose slots have `size` bytes. */
int poold_open_size(poold_client *client, size_t size, poold_pool **out);

/* ---- A pool's size and settings ---- */

#define POOLD_CONFIGURED ((size_t)-1)

/* Grows the pool to at least `slots`. No hook runs, and nothing counts as an acquire. */
int poold_prewarm(poold_pool *pool, size_t slots);
/* Gives up idle slots until the pool has `slots`, or POOLD_CONFIGURED for its `slots` setting. */
int poold_shrink(poold_pool *pool, size_t slots);
/* Gives up every idle slot. */
int poold_clear(poold_pool *pool);
/* How many slots from slot 0 on have memory, with no gap. */
int poold_committed(poold_pool *pool, size_t *slots);
/* Fills any gaps, and keeps the pool from being trimmed until poold_unpin() or until this client
 * has closed it or gone. `slots` may be NULL, and is as for poold_committed(). */
int poold_pin(poold_pool *pool, size_t *slots);
int poold_unpin(poold_pool *pool);
/* Keys and values are those of the config file. A NULL `pool_name` means [daemon]. */
int poold_set(poold_client *client, const char *pool_name, const char *key, const char *value);
int poold_get(poold_client *client, const char *pool_name, const char *key, char *value,
              size_t size);
/* POOLD_E_BUSY while slots are in use. With a `drain_ms` other than 0, refuses new acquires and
 * waits that long (-1: for ever) for the slots to come back; a signal calls that off. A NULL
 * `pool_name` means every pool. POOLD_E_CONFLICT if another pool's template would lose a part. */
int poold_destroy(poold_client *client, const char *pool_name, int drain_ms);

/* ---- Slots ---- */

/* A timeout of -1 waits for ever. 0 waits for no release, but does let the pool grow. */
int poold_acquire(poold_pool *pool, poold_slot *out, int timeout_ms);
/* Waits for neither; asks for growth in the background. */
int poold_try_acquire(poold_pool *pool, poold_slot *out);
/* All or none. */
int poold_acquire_many(poold_pool *pool, poold_slot *out, size_t count, int timeout_ms);
int poold_release(poold_client *client, poold_handle handle);
/* Tries all, and returns the first error. */
int poold_release_many(poold_client *client, const poold_slot *slots, size_t count);
/* Marks a held slot as deliberately long-lived: `leak_after` passes it over. */
int poold_keep(poold_client *client, poold_handle handle);

typedef struct {
    size_t size;
    int timeout_ms;
    int ttl_ms;     /* the slots' lifetime; 0: the pool's, -1: none */
    void *argument; /* for the acquire hook */
} poold_acquire_options;

/* All or none. NULL options are all 0. */
int poold_acquire_with(poold_pool *pool, poold_slot *out, size_t count,
                       const poold_acquire_options *options);
/* From the smallest size class that fits, which then stays open until the client disconnects. */
int poold_acquire_size(poold_client *client, size_t size, poold_slot *out, int timeout_ms);
/* Gives up the handle now. The bytes stay until the delay is over. */
int poold_release_after(poold_client *client, poold_handle handle, int delay_ms);
/* `data` is a slot's start. POOLD_E_NOT_POOLED, which is no misuse, if it is in no open pool. */
int poold_release_pointer(poold_client *client, const void *data);
/* All that the client holds in `pool`, or in every pool if that is NULL. `count` may be NULL. It
 * must not overlap another thread's acquire there, and is POOLD_E_BUSY while one is pending. */
int poold_release_all(poold_client *client, poold_pool *pool, size_t *count);
/* Starts a slot's lifetime afresh; 0 is the pool's `ttl`. */
int poold_renew(poold_client *client, poold_handle handle, int ttl_ms);

/* The handle of the held slot that `pointer` points into. */
int poold_handle_of(poold_client *client, const void *pointer, poold_handle *out);
/* The slot behind a handle that the client holds. POOLD_E_REVOKED, from this or any call, says that
 * the caller has noticed: the slot may then go to another. */
int poold_resolve(poold_client *client, poold_handle handle, poold_slot *out);
int poold_index_of(poold_client *client, poold_handle handle, size_t *index);

int poold_acquire_with_at(poold_pool *pool, poold_slot *out, size_t count,
                          const poold_acquire_options *options, poold_site *site);
int poold_acquire_size_at(poold_client *client, size_t size, poold_slot *out, int timeout_ms,
                          poold_site *site);
int poold_release_after_at(poold_client *client, poold_handle handle, int delay_ms,
                           poold_site *site);
int poold_release_pointer_at(poold_client *client, const void *data, poold_site *site);
int poold_release_all_at(poold_client *client, poold_pool *pool, size_t *count, poold_site *site);
int poold_acquire_at(poold_pool *pool, poold_slot *out, int timeout_ms, poold_site *site);
int poold_try_acquire_at(poold_pool *pool, poold_slot *out, poold_site *site);
int poold_acquire_many_at(poold_pool *pool, poold_slot *out, size_t count, int timeout_ms,
                          poold_site *site);
int poold_release_at(poold_client *client, poold_handle handle, poold_site *site);
int poold_release_many_at(poold_client *client, const poold_slot *slots, size_t count,
                          poold_site *site);

/* In optimised 64-bit code, the common case of these three is inlined, unless POOLD_NO_INLINE is
 * defined. The program still works with every later library. */
#if defined(__GNUC__) && defined(__OPTIMIZE__) && defined(__LP64__) && !defined(POOLD_NO_INLINE)
#include "poolclient_inline.h"
#define poold_acquire(...) poold_acquire_inline_(__VA_ARGS__, POOLD_HERE)
#define poold_try_acquire(...) poold_try_acquire_inline_(__VA_ARGS__, POOLD_HERE)
#define poold_release(...) poold_release_inline_(__VA_ARGS__, POOLD_HERE)
#else
#define poold_acquire(...) poold_acquire_at(__VA_ARGS__, POOLD_HERE)
#define poold_try_acquire(...) poold_try_acquire_at(__VA_ARGS__, POOLD_HERE)
#define poold_release(...) poold_release_at(__VA_ARGS__, POOLD_HERE)
#endif
#define poold_acquire_many(...) poold_acquire_many_at(__VA_ARGS__, POOLD_HERE)
#define poold_release_many(...) poold_release_many_at(__VA_ARGS__, POOLD_HERE)
#define poold_acquire_with(...) poold_acquire_with_at(__VA_ARGS__, POOLD_HERE)
#define poold_acquire_size(...) poold_acquire_size_at(__VA_ARGS__, POOLD_HERE)
#define poold_release_after(...) poold_release_after_at(__VA_ARGS__, POOLD_HERE)
#define poold_release_pointer(...) poold_release_pointer_at(__VA_ARGS__, POOLD_HERE)
#define poold_release_all(...) poold_release_all_at(__VA_ARGS__, POOLD_HERE)

/* ---- Tickets and sharing ----
 *
 * A slot that is claimed or received has the sender's length as its size, and the sender's tag. If
 * the client does not have its pool open, it is opened until the client disconnects. */

/* Ends the handle, and gives a ticket that any one client can claim within the pool's `offer_ttl`.
 * The slot keeps the tag that it arrived with. */
int poold_offer(poold_client *client, poold_handle handle, size_t length, poold_handle *ticket);
/* With the slot's size as the length, and its tag. */
int poold_offer_slot(poold_client *client, const poold_slot *slot, poold_handle *ticket);
/* POOLD_E_STALE if the ticket has been claimed, and POOLD_E_REVOKED if it has expired. */
int poold_claim(poold_client *client, poold_handle ticket, poold_slot *out);
/* Claims this client's own offer. */
int poold_withdraw(poold_client *client, poold_handle ticket, poold_slot *out);
/* Makes the slot one for reading, with its size and tag, and gives a ticket for each of `count`
 * further readers. slot->handle becomes this client's handle as a reader. The slot is free once
 * every reader has released theirs. A reader may share it again, offer it or send it. */
int poold_share(poold_client *client, poold_slot *slot, poold_handle *tickets, size_t count);
/* 1 if the handle is a reader's, whose slot must not be written; else 0, or an error. */
int poold_is_shared(poold_client *client, poold_handle handle);

int poold_offer_at(poold_client *client, poold_handle handle, size_t length, poold_handle *ticket,
                   poold_site *site);
int poold_offer_slot_at(poold_client *client, const poold_slot *slot, poold_handle *ticket,
                        poold_site *site);
int poold_claim_at(poold_client *client, poold_handle ticket, poold_slot *out, poold_site *site);
int poold_withdraw_at(poold_client *client, poold_handle ticket, poold_slot *out, poold_site *site);
int poold_share_at(poold_client *client, poold_slot *slot, poold_handle *tickets, size_t count,
                   poold_site *site);
#define poold_offer(...) poold_offer_at(__VA_ARGS__, POOLD_HERE)
#define poold_offer_slot(...) poold_offer_slot_at(__VA_ARGS__, POOLD_HERE)
#define poold_claim(...) poold_claim_at(__VA_ARGS__, POOLD_HERE)
#define poold_withdraw(...) poold_withdraw_at(__VA_ARGS__, POOLD_HERE)
#define poold_share(...) poold_share_at(__VA_ARGS__, POOLD_HERE)

/* ---- Channels ---- */

enum {
    POOLD_SEND = 1,
    POOLD_RECV = 2
};

enum {
    POOLD_QUEUE = 1,    /* each slot to one receiver */
    POOLD_BROADCAST = 2 /* each slot to every subscriber, shared */
};

enum {
    POOLD_FULL_WAIT = 1,
    POOLD_FULL_FAIL = 2,
    POOLD_FULL_DROP_OLDEST = 3
};

/* 0 is "as the channel has it"; a new one is a queue of depth 16 that waits. */
typedef struct {
    size_t size;
    int mode;
    int when_full; /* with `depth`: a subscriber's own, or the whole queue's */
    size_t depth;
    int ephemeral;        /* a new channel goes with its last user, and so does what it holds */
    int report_no_sender; /* POOLD_E_NO_SENDER once it is empty and its senders have come and gone
                           */
    int read_only;        /* how to open the pools of the slots that are received */
    int spin_us;          /* how long to poll before sleeping; 0: 10, -1: not at all */
} poold_channel_options;

/* The channel is made if there is none. It may be used from many threads. */
int poold_channel_open(poold_client *client, const char *name, int role, poold_channel **out);
int poold_channel_open_with(poold_client *client, const char *name, int role,
                            const poold_channel_options *options, poold_channel **out);
/* Must not overlap other calls on it. Takes NULL. poold_disconnect() closes those that are left. */
void poold_channel_close(poold_channel *channel);

/* Ends the handle. On failure the caller still holds it, but for POOLD_E_REVOKED, and for
 * POOLD_E_DISCONNECTED, after which it must not be touched. It keeps the tag that it arrived with.
 */
int poold_send(poold_channel *channel, poold_handle handle, size_t length, int timeout_ms);
/* With the slot's size as the length, and its tag. */
int poold_send_slot(poold_channel *channel, const poold_slot *slot, int timeout_ms);
/* In order, until one fails. *sent, which may be NULL, is how many went; the caller has the rest.
 */
int poold_send_many(poold_channel *channel, const poold_slot *slots, size_t count, int timeout_ms,
                    size_t *sent);
int poold_recv(poold_channel *channel, poold_slot *out, int timeout_ms);
/* Waits for one, and takes as many more as are there. */
int poold_recv_many(poold_channel *channel, poold_slot *out, size_t capacity, int timeout_ms,
                    size_t *count);
/* Of a receiver: readable when poold_recv() with a timeout of 0 is worth calling. It belongs to the
 * channel. Negative on failure. */
int poold_channel_fd(poold_channel *channel);
/* Slots that were dropped for this receiver, or from its queue, since it opened the channel. */
uint64_t poold_channel_dropped(const poold_channel *channel);

int poold_send_at(poold_channel *channel, poold_handle handle, size_t length, int timeout_ms,
                  poold_site *site);
int poold_send_slot_at(poold_channel *channel, const poold_slot *slot, int timeout_ms,
                       poold_site *site);
int poold_send_many_at(poold_channel *channel, const poold_slot *slots, size_t count,
                       int timeout_ms, size_t *sent, poold_site *site);
int poold_recv_at(poold_channel *channel, poold_slot *out, int timeout_ms, poold_site *site);
int poold_recv_many_at(poold_channel *channel, poold_slot *out, size_t capacity, int timeout_ms,
                       size_t *count, poold_site *site);
#define poold_send(...) poold_send_at(__VA_ARGS__, POOLD_HERE)
#define poold_send_slot(...) poold_send_slot_at(__VA_ARGS__, POOLD_HERE)
#define poold_send_many(...) poold_send_many_at(__VA_ARGS__, POOLD_HERE)
#define poold_recv(...) poold_recv_at(__VA_ARGS__, POOLD_HERE)
#define poold_recv_many(...) poold_recv_many_at(__VA_ARGS__, POOLD_HERE)

/* ---- Waiting in an event loop ----
 *
 * The daemon does the waiting. End a pending acquire before its client disconnects. */

/* NULL options wait for ever. */
int poold_acquire_start(poold_pool *pool, size_t count, const poold_acquire_options *options,
                        poold_pending **out);
/* Readable when poold_pending_finish() is worth calling. It belongs to the pending acquire. */
int poold_pending_fd(const poold_pending *pending);
/* POOLD_E_PENDING if it has to go on waiting. Any other result ends and frees it. */
int poold_pending_finish(poold_pending *pending, poold_slot *out);
/* Ends and frees it, and gives back what it may have been granted. Takes NULL. */
void poold_pending_cancel(poold_pending *pending);

int poold_acquire_start_at(poold_pool *pool, size_t count, const poold_acquire_options *options,
                           poold_pending **out, poold_site *site);
#define poold_acquire_start(...) poold_acquire_start_at(__VA_ARGS__, POOLD_HERE)

/* ---- Templates and assemblies ---- */

#define POOLD_MAX_PARTS 64

typedef struct {
    size_t size;
    const char *pool_name; /* NULL: the smallest size class that fits the bytes */
    const void *bytes;
    size_t length;
    const char *const *parts; /* names of other templates, ending with NULL; or NULL */
    int replace;              /* 0: another definition under this name is POOLD_E_CONFLICT */
} poold_template_definition;

int poold_template_define(poold_client *client, const char *name,
                          const poold_template_definition *definition);
int poold_template_remove(poold_client *client, const char *name);
/* Opens its pools too. All of it lasts until the client disconnects, and follows redefinitions. */
int poold_template_open(poold_client *client, const char *name, poold_template **out);
/* Its pool, as for poold_set_hooks(). Not to be closed. */
poold_pool *poold_template_pool(poold_template *from);
/* A slot that starts with the template's bytes; the parent, if the template has parts. */
int poold_acquire_template(poold_template *from, poold_slot *out,
                           const poold_acquire_options *options);
/* Copies the template's bytes into a slot that the client holds. */
int poold_template_apply(poold_template *from, poold_handle handle);

/* One of the two, and the other NULL. */
typedef struct {
    poold_pool *pool;
    poold_template *from;
} poold_source;

/* One slot for each source, all or none. out[0] is the parent, and the rest are its parts, which
 * are released, revoked and reclaimed with it and never alone. */
int poold_acquire_assembly(poold_client *client, const poold_source *sources, size_t count,
                           poold_slot *out, const poold_acquire_options *options);
/* Sets *count to the number of parts, and fills in as many as `capacity` allows. */
int poold_parts(poold_client *client, poold_handle parent, poold_slot *out, size_t capacity,
                size_t *count);

int poold_acquire_template_at(poold_template *from, poold_slot *out,
                              const poold_acquire_options *options, poold_site *site);
int poold_acquire_assembly_at(poold_client *client, const poold_source *sources, size_t count,
                              poold_slot *out, const poold_acquire_options *options,
                              poold_site *site);
#define poold_acquire_template(...) poold_acquire_template_at(__VA_ARGS__, POOLD_HERE)
#define poold_acquire_assembly(...) poold_acquire_assembly_at(__VA_ARGS__, POOLD_HERE)

/* ---- Hooks ----
 *
 * They run in this client, in the calling thread, while it holds the slot. Any may be NULL. A
 * nonzero result rejects the slot, and another is tried. */

typedef struct {
    size_t size;
    void *context;
    int (*create)(const poold_slot *slot, void *context); /* first use since it was committed */
    int (*acquire)(const poold_slot *slot, void *argument, void *context);
    void (*release)(const poold_slot *slot, void *context);
    void (*destroy)(const poold_slot *slot, void *context); /* poold_shrink() and poold_clear() */
} poold_hooks;

/* NULL removes them. Set them before other threads use the pool. */
int poold_set_hooks(poold_pool *pool, const poold_hooks *hooks);

/* ---- Keeping a mapping across fork ----
 *
 * A child has none of its parent's mappings unless the parent asks. One that it keeps shares the
 * parent's lease: if the parent ends, its slots are not reclaimed until the child has unmapped the
 * pool, called exec or ended. */

typedef struct {
    void *start;
    size_t length;
} poold_mapping;

/* Children forked from now on keep the pool that `data` points into, at the same address. The
 * slots stay the parent's. `out`, which may be NULL, is for poold_fork_unmap(). */
int poold_fork_keep(poold_client *client, const void *data, poold_mapping *out);
/* Undoes that for later children. The calls are not counted. */
int poold_fork_omit(poold_client *client, const void *data);
/* Only in a child that has kept the mapping: gives it up, and empties *mapping. Takes NULL. */
void poold_fork_unmap(poold_mapping *mapping);

/* ---- For bindings to other languages ---- */

/* Takes a slot only if that needs neither the daemon nor a wait. Otherwise POOLD_E_EXHAUSTED, which
 * here is no audit event: follow it with a call that may wait. */
int poold_acquire_idle_at(poold_pool *pool, poold_slot *out, poold_site *site);
/* The open pool that a handle belongs to, as for poold_pool_get_info(). Not to be closed. */
int poold_pool_of(poold_client *client, poold_handle handle, poold_pool **out);
/* For a finalizer that finds a slot unreleased: releases it through the daemon, which records a
 * leak at the site that acquired it. */
int poold_release_leaked(poold_client *client, poold_handle handle);

/* Returns 0 to wait on, which costs the wait nothing, not even its place; otherwise the call gives
 * POOLD_E_INTERRUPTED. It runs in the waiting thread with no lock held, and may do what another
 * thread could. If it forks, the child's call gives POOLD_E_FORKED. */
typedef int poold_wait_fn(void *context);
/* For a language that runs its signal handlers later. While an acquire waits for a release, or a
 * drain or another request for its `wait_ms`, `callback` is called at least every 200 ms, and after
 * a signal, which then no longer ends the wait. NULL removes it. Set it before sharing the client.
 */
int poold_on_wait(poold_client *client, poold_wait_fn *callback, void *context);

/* ---- Misuse ---- */

typedef struct {
    size_t size;
    const char *event; /* as in the audit: "double_release", "overrun", ... */
    int error;         /* what the call returns; 0 for damage, which does not fail the call */
    poold_handle handle;
    const char *pool;       /* NULL if the handle names no pool that this client has open */
    const poold_site *site; /* the call that found it; NULL if not recorded */
} poold_misuse;

typedef void poold_misuse_fn(const poold_misuse *misuse, void *context);

/* Calls `callback` in the offending thread, before the call returns. It takes the place of
 * POOLD_ON_MISUSE=abort; NULL removes it. Set it before other threads use the client. */
void poold_on_misuse(poold_client *client, poold_misuse_fn *callback, void *context);

/* ---- Reports and administration ----
 *
 * Any request of the protocol, with its result as JSON text. The setters take NULL and remember a
 * failure for poold_request_run(), so that only the last call needs checking. */

poold_request *poold_request_new(const char *method);
void poold_request_set_text(poold_request *request, const char *key, const char *value);
void poold_request_set_int(poold_request *request, const char *key, int64_t value);
void poold_request_set_handle(poold_request *request, const char *key, poold_handle value);
void poold_request_set_bool(poold_request *request, const char *key, int value);
/* The keys that are set between these two go into a map under `key`. */
void poold_request_begin_map(poold_request *request, const char *key);
void poold_request_end_map(poold_request *request);
/* Sends the request and frees it. `wait_ms` is added to the request timeout, for requests that the
 * daemon holds back on purpose (-1: no bound); a signal calls such a request off, unless it is too
 * late for that, and then its outcome is returned. The caller frees *json, and may pass NULL for
 * it. */
int poold_request_run(poold_client *client, poold_request *request, int wait_ms, char **json);

#ifdef __cplusplus
}
#endif

#endif
