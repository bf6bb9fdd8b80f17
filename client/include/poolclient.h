/* libpoolclient: take, hand off and release slots of shared memory
 *
 * This is the client library of poold(8). Build a program with:
 *
 *     cc app.c $(pkg-config --cflags --libs poolclient)
 *
 * Unless its description says otherwise, a call returns 0 or a negative POOLD_E_* error, and
 * poold_last_error() gives the details. Timeouts are in milliseconds, and -1 waits for ever. A
 * struct that begins with `size` may grow in later releases: zero it, and set `size` to its sizeof.
 *
 * Threads: any thread may use a client, and may release a slot that another thread acquired.
 * poold_disconnect(), poold_channel_close() and a pool's last poold_close() must not overlap other
 * calls on the object that they end. The library starts no thread.
 *
 * Cancellation: a call is a cancellation point only while it sleeps for a slot, for room, for a
 * drain or for its `wait_ms`, and acts within 79 ms. It leaves the client as if the call had timed
 * out. An ordinary exchange with the daemon runs to its end first, and so does a misuse callback.
 * Asynchronous cancellation is not safe.
 *
 * Signals: the library installs no handler, and no call is safe inside one. A handled signal ends a
 * wait with POOLD_E_INTERRUPTED, even under SA_RESTART, but only if it finds the thread asleep, as
 * with read(). A wait wakes every 79 ms, and also whenever a slot or a reply arrives that another
 * thread takes. It misses a signal that is handled at that moment,
 * because a futex cannot unblock signals as it goes to sleep. (The odd period avoids timers with
 * round values.) To miss no signal, have the handler set a flag, and check the flag between
 * timeouts or in a poold_on_wait() callback; or ppoll() the descriptor from poold_pending_fd() or
 * poold_channel_fd().
 *
 * Fork: a child inherits neither the connection nor the mappings, so it must connect again and must
 * not touch its parent's slots. The fork closes the child's copies of the library's descriptors.
 * Those are close-on-exec and never 0, 1 or 2, and slots are left out of core
 * dumps.
 *
 * poolclient.hpp has a slot that releases itself, for C++. poolclient_array.h describes the arrays
 * that the Python package puts in slots. */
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

/* A handle names one client's use of one slot, from the acquire to the release or hand-off. Its
 * value is opaque, and 0 is never valid. */
typedef uint64_t poold_handle;

/* This describes a slot that the client holds. */
typedef struct {
    poold_handle handle;
    void *data;
    /* The usable bytes. For a slot that was claimed or received, it is the sender's length. */
    size_t size;
    /* The sender's 64-bit tag. It is 0 in a slot that was acquired. */
    uint64_t tag;
} poold_slot;

/* ---- Errors ---- */

enum {
    /* No slot became free within the timeout, and the pool cannot grow. Retry or shed load;
     * `poolctl why POOL` names the holders. */
    POOLD_E_EXHAUSTED = -1,
    /* A channel stayed empty or full, or the daemon did not answer in time. */
    POOLD_E_TIMEOUT = -2,
    /* A signal ended the wait. No slot has changed hands, except those that poold_send_many()
     * counts as sent, so the call can be repeated. */
    POOLD_E_INTERRUPTED = -3,
    /* The handle was released already, and its slot has not been issued since. Like the other
     * errors about a bad handle, this is a bug in the caller and changes nothing. */
    POOLD_E_DOUBLE_RELEASE = -4,
    /* The handle's slot has been issued again. From a claim, it only means that another client was
     * first. */
    POOLD_E_STALE = -5,
    /* The slot's lifetime ran out, or the operator took it back. Stop using the slot, which may now
     * go to another client; it needs no release. From a claim, it means that the ticket has
     * expired. */
    POOLD_E_REVOKED = -6,
    /* The handle is live, but belongs to another client. */
    POOLD_E_NOT_OWNER = -7,
    /* The value is not a handle, or another argument is bad. */
    POOLD_E_INVALID = -8,
    /* There is no such pool or template. */
    POOLD_E_NOT_FOUND = -9,
    /* The client may not do this. The message names the access rule. */
    POOLD_E_DENIED = -10,
    /* The client would hold more slots than the pool's `per_client_max`, or a subscriber holds
     * its `max_held`. */
    POOLD_E_QUOTA = -11,
    /* The daemon is gone, and has not come back within the request timeout. */
    POOLD_E_DISCONNECTED = -12,
    /* A new daemon is running without the old one's state. Disconnect, and connect again. */
    POOLD_E_RESTARTED = -13,
    /* The client was inherited through fork(). Connect again. */
    POOLD_E_FORKED = -14,
    /* The pool is still in use: slots are held or awaited there, or it is pinned. */
    POOLD_E_BUSY = -15,
    /* A documented limit was reached. The message names it. */
    POOLD_E_LIMIT = -16,
    /* Memory or descriptors ran out, or a system call failed. */
    POOLD_E_SYSTEM = -17,
    /* A message could not be understood. */
    POOLD_E_PROTOCOL = -18,
    /* The daemon and the library have no protocol version in common. */
    POOLD_E_VERSION = -19,
    /* The daemon does not serve that request. */
    POOLD_E_UNKNOWN_METHOD = -20,
    /* The object exists already, with another definition. */
    POOLD_E_CONFLICT = -21,
    /* The pointer is in no open pool. */
    POOLD_E_NOT_POOLED = -22,
    /* The pending acquire is still waiting. */
    POOLD_E_PENDING = -23,
    /* The hooks rejected every slot that was tried. */
    POOLD_E_REJECTED = -24,
    /* The channel is full, and is set not to wait for room. The caller still holds the slot. */
    POOLD_E_FULL = -25,
    /* The channel is empty, and its senders have gone. */
    POOLD_E_NO_SENDER = -26,
    /* An arriving slot's pool is not open. Only the protocol gives this error, since the library
     * opens such a pool itself. */
    POOLD_E_NOT_OPEN = -27,
    /* poold_pool_interrupt() or poold_channel_interrupt() has ended the call. No slot has changed
     * hands, except those that poold_send_many() counts as sent. */
    POOLD_E_ABORTED = -28,
    /* The service has no server, or the call's server went before it replied. */
    POOLD_E_NO_SERVER = -29
};

/* Returns a fixed description of an error. */
const char *poold_strerror(int error);

/* Returns the cause of this thread's last failed call. The text is valid until the thread's next
 * call. */
const char *poold_last_error(void);

/* Returns the library's version, such as "0.1.0". */
const char *poold_version(void);

/* ---- Call sites ----
 *
 * Each call that takes, hands off or releases a slot is a macro over a function whose name ends in
 * `_at`. That function's last argument is the call site, which reports show. A wrapper should pass
 * on its own caller's site, so that reports name the caller:
 *
 *     int frame_get_at(poold_pool *pool, poold_slot *out, poold_site *site)
 *     {
 *         return poold_acquire_at(pool, out, 100, site);
 *     }
 *     #define frame_get(pool, out) frame_get_at(pool, out, POOLD_HERE)
 *
 * A NULL site, or a call through a function pointer to the plain name, appears in reports as "not
 * recorded". Reports keep the last 255 bytes of the file's name and the first 127 of the
 * function's. */

/* This is a place in the source. */
typedef struct {
    const char *file;
    const char *function;
    uint32_t line;
    /* The library uses this field. It must start as 0. */
    uint16_t id;
} poold_site;

/* Returns a site that lasts as long as the process, for use from another language. It hashes and
 * copies the strings, so save the result. It returns NULL once the process's table of sites is
 * full. */
poold_site *poold_site_of(const char *file, int line, const char *function);

/* POOLD_HERE is the site of the line on which it stands. */
#ifdef __GNUC__
#define POOLD_HERE                                                         \
    (__extension__({                                                       \
        static poold_site poold_here_ = {__FILE__, __func__, __LINE__, 0}; \
        &poold_here_;                                                      \
    }))
#else
#define POOLD_HERE poold_site_of(__FILE__, __LINE__, __func__)
#endif

/* ---- Connecting ----
 *
 * These environment variables are read at each connect, and ignored in a setuid or setgid program.
 *
 * POOLD_SOCKET is the daemon's socket, if the program gives none. Without it, the library tries
 * $XDG_RUNTIME_DIR/poold/poold.sock and then /run/poold/poold.sock.
 *
 * POOLD_CLIENT_NAME overrides the name that the program gives.
 *
 * POOLD_ON_MISUSE=abort makes a call that misuses a slot abort, for a debugger or a core file. */

/* These are the options of poold_connect_with(). */
typedef struct {
    size_t size;
    /* The daemon's socket, or NULL for the default. */
    const char *socket_path;
    /* The name that reports show, cut to 63 bytes. NULL means the program's name. */
    const char *name;
    /* How long to wait for a daemon to come up. */
    int wait_ms;
    /* The limit on each exchange with the daemon. 0 means 5000. */
    int request_timeout_ms;
} poold_connect_options;

/* Connects to the daemon, and fails at once if there is none. A NULL path or name means the
 * default. */
int poold_connect(const char *socket_path, const char *name, poold_client **out);

/* Connects with options. */
int poold_connect_with(const poold_connect_options *options, poold_client **out);

/* Unmaps every pool and frees the client, which may be NULL. Slots that it still holds are
 * reclaimed and reported as leaks. In a forked child, it frees only the child's copy. */
void poold_disconnect(poold_client *client);

/* Returns the number under which poolctl shows this client. */
uint64_t poold_client_id(const poold_client *client);

/* ---- Pools ---- */

/* poold_pool_get_info() fills this in. */
typedef struct {
    size_t size;
    const char *name;
    size_t slot_size;
    /* Slot i starts at base + i * stride. A slot that the pool has gained since the open may be
     * inaccessible until the client gets it, or calls poold_committed() or poold_pin(). */
    size_t stride;
    void *base;
    /* The number of slots that the mapping has room for. It is less than the pool's `reserve` if
     * the process lacks the address space for that. */
    size_t reserve;
    /* This is 0 if every call goes through the daemon. */
    int direct;
    /* This is nonzero if the client has the pool open read-only. */
    int read_only;
} poold_pool_info;

/* Opens and maps a pool. Opening it again gives the same object, which then needs as many
 * closes. */
int poold_open(poold_client *client, const char *pool_name, poold_pool **out);

/* Opens a pool so that a write raises SIGSEGV. The client can claim, receive, hand off and release
 * its slots, always through the daemon; an acquire gives POOLD_E_DENIED. A client has a pool open
 * in one way only, and an open in the other way gives POOLD_E_CONFLICT. */
int poold_open_read_only(poold_client *client, const char *pool_name, poold_pool **out);

/* Undoes one open. The last close gives POOLD_E_BUSY while the client holds slots of the pool or
 * has an acquire pending there. If the client has a channel open, the pool stays mapped until it is
 * destroyed, since one of its slots may arrive at any time. */
int poold_close(poold_pool *pool);

/* Undoes one open, and leaves the pool mapped until it is destroyed. So it may overlap other calls,
 * and slots may be held. With `stays_a_user`, the client still keeps an ephemeral pool alive. */
int poold_close_later(poold_pool *pool, int stays_a_user);

/* Describes an open pool. */
int poold_pool_get_info(poold_pool *pool, poold_pool_info *info);

/* As `max_slots`, this means that the pool may grow up to its reserve. */
#define POOLD_UNLIMITED ((size_t)-1)

/* This defines a pool for poold_open_or_create(). */
typedef struct {
    size_t size;
    /* These three are the keys of poold.conf(5). 0 means that the key is not given. */
    size_t slot_size;
    size_t slots;
    size_t max_slots;
    /* Further settings, each "key=value" as in poold.conf(5). The list ends with NULL. */
    const char *const *settings;
    /* If this is set, the pool is destroyed when its last user has gone and no slot is in use. A
     * client that has only received its slots is no user. */
    int ephemeral;
} poold_pool_definition;

/* Opens a pool, and creates it if there is none. If it exists and differs in any key that the
 * definition gives, the error is POOLD_E_CONFLICT and the message shows both definitions. */
int poold_open_or_create(poold_client *client, const char *pool_name,
                         const poold_pool_definition *definition, poold_pool **out);

/* Opens the smallest size class whose slots have at least `size` bytes. */
int poold_open_size(poold_client *client, size_t size, poold_pool **out);

/* ---- A pool's size and settings ---- */

/* For poold_shrink(), this means the pool's `slots` setting. */
#define POOLD_CONFIGURED ((size_t)-1)

/* Grows the pool to at least `slots`. No hook runs, and it counts as neither an acquire nor a
 * growth. */
int poold_prewarm(poold_pool *pool, size_t slots);

/* Gives up idle slots until the pool has `slots`, which may be fewer than its `slots` setting. */
int poold_shrink(poold_pool *pool, size_t slots);

/* Gives up every idle slot. */
int poold_clear(poold_pool *pool);

/* Counts the slots that have memory, from slot 0 up to the first gap. */
int poold_committed(poold_pool *pool, size_t *slots);

/* Commits any gaps, and stops the pool from being trimmed, so that its memory can be registered
 * with io_uring, CUDA or V4L2. `slots` may be NULL, and is set as by poold_committed(): the range
 * to register is `slots * stride` bytes from `base`. A pinned pool can still grow. The pin lasts
 * until poold_unpin(), or until this client has closed the pool or ended. */
int poold_pin(poold_pool *pool, size_t *slots);

/* Ends this client's pin. */
int poold_unpin(poold_pool *pool);

/* Changes a setting, with the key and value spelt as in poold.conf(5). A NULL `pool_name` means the
 * [daemon] section. */
int poold_set(poold_client *client, const char *pool_name, const char *key, const char *value);

/* Copies a setting's value into `value`, a buffer of `size` bytes. */
int poold_get(poold_client *client, const char *pool_name, const char *key, char *value,
              size_t size);

/* Destroys a pool, or every pool if `pool_name` is NULL. It gives POOLD_E_BUSY while slots are in
 * use, and POOLD_E_CONFLICT if a template in another pool would lose a part. With a `drain_ms`
 * other than 0, the pool refuses new acquires and waits that long for its slots to come back. A
 * signal cancels the drain, as described for poold_request_run(). */
int poold_destroy(poold_client *client, const char *pool_name, int drain_ms);

/* ---- Slots ---- */

/* Takes a slot. If none is idle, it waits for the pool to grow, and then waits up to `timeout_ms`
 * for a release. So a timeout of 0 still waits for growth. */
int poold_acquire(poold_pool *pool, poold_slot *out, int timeout_ms);

/* Takes a slot if one is idle. Otherwise it asks for growth in the background, and fails at
 * once. */
int poold_try_acquire(poold_pool *pool, poold_slot *out);

/* Takes `count` slots, or none. An acquire that goes through the daemon can take at most 65,536. */
int poold_acquire_many(poold_pool *pool, poold_slot *out, size_t count, int timeout_ms);

/* Gives a slot back. A bad handle is refused, and reported in the audit. */
int poold_release(poold_client *client, poold_handle handle);

/* Releases each of the slots, also after a failure, and returns the first error. */
int poold_release_many(poold_client *client, const poold_slot *slots, size_t count);

/* Marks a held slot as deliberately long-lived, so that `leak_after` does not warn of it. It must
 * still be released. */
int poold_keep(poold_client *client, poold_handle handle);

/* These are the options of an acquire. */
typedef struct {
    size_t size;
    int timeout_ms;
    /* The slots' lifetime. 0 means the pool's `ttl`, and -1 means no limit. */
    int ttl_ms;
    /* This is passed to the acquire hook. */
    void *argument;
} poold_acquire_options;

/* Takes `count` slots, or none, with options. NULL means that every option is 0. */
int poold_acquire_with(poold_pool *pool, poold_slot *out, size_t count,
                       const poold_acquire_options *options);

/* Takes a slot from the smallest size class that fits. That pool then stays open until it is
 * destroyed. */
int poold_acquire_size(poold_client *client, size_t size, poold_slot *out, int timeout_ms);

/* Ends the handle now, and frees the slot after the delay, even if the client has gone by then. Its
 * bytes stay until then, and any quarantine follows the delay. */
int poold_release_after(poold_client *client, poold_handle handle, int delay_ms);

/* Releases the slot that starts at `data`. If that is in no open pool the result is
 * POOLD_E_NOT_POOLED, which is not a misuse, so the caller can fall back to free(). */
int poold_release_pointer(poold_client *client, const void *data);

/* Releases all that the client holds in `pool`, or in every pool if that is NULL. `count` may be
 * NULL. The call must not overlap another thread's acquire there, and gives POOLD_E_BUSY while an
 * acquire is pending there. */
int poold_release_all(poold_client *client, poold_pool *pool, size_t *count);

/* Starts a slot's lifetime again. A `ttl_ms` of 0 means the pool's `ttl`. */
int poold_renew(poold_client *client, poold_handle handle, int ttl_ms);

/* Finds the handle of the held slot that `pointer` points into. */
int poold_handle_of(poold_client *client, const void *pointer, poold_handle *out);

/* Finds the slot behind a handle that the client holds. */
int poold_resolve(poold_client *client, poold_handle handle, poold_slot *out);

/* Finds a descriptor of a held slot's pool, and the offset of the slot's bytes in it, for V4L2,
 * Wayland and the like. The offset is a multiple of the pool's `align`. The descriptor is read-only
 * if the slot is shared or the pool is open read-only. It belongs to the library, and lasts while
 * the client holds a slot of the pool; a forked child does not get it. The first call for a pool
 * and a kind of descriptor asks the daemon.
 *
 * The descriptor reaches the whole pool: use only the slot's bytes, while the client holds it. If
 * the client ends, its slots are not reissued until every copy and every mapping of the descriptor
 * has gone, in any process. */
int poold_slot_fd(poold_client *client, poold_handle handle, int *fd, uint64_t *offset);

/* Finds a held slot's index in its pool. */
int poold_index_of(poold_client *client, poold_handle handle, size_t *index);

/* These are the same calls, with the call site as an argument. */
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

/* In optimised 64-bit code built with gcc or clang, the common case of poold_acquire(),
 * poold_try_acquire() and poold_release() is inlined, at about 700 bytes for each call. The program
 * still works with every later library: one with another layout disables the inlined path, and is
 * called instead. Define POOLD_NO_INLINE for smaller code, or to interpose on these functions. */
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
 * the client does not have the slot's pool open, the library opens it until the client
 * disconnects. */

/* Ends the handle, and gives a ticket that any one client can claim within the pool's `offer_ttl`.
 * The slot's tag stays the one that it arrived with. If the call fails, the slot is left as after a
 * failed poold_send(). */
int poold_offer(poold_client *client, poold_handle handle, size_t length, poold_handle *ticket);

/* Offers a slot, taking the length and the tag from `slot`. */
int poold_offer_slot(poold_client *client, const poold_slot *slot, poold_handle *ticket);

/* This names a client or a process that tickets can be tied to. It may be passed to any process. */
typedef uint64_t poold_keeper;

enum {
    /* This keeper lasts until the client's slots would be reclaimed. */
    POOLD_THIS_CLIENT = 0,
    /* This one lasts until the process that connected ends, whether or not it is a client then. */
    POOLD_THIS_PROCESS = 1,
    /* This one lasts until that process's present parent ends. */
    POOLD_PARENT_PROCESS = 2
};

/* Gives the keeper that `who` stands for. It gives POOLD_E_NOT_FOUND for a process that the daemon
 * cannot see, as in another pid namespace. */
int poold_get_keeper(poold_client *client, int who, poold_keeper *out);

/* Offers a slot like poold_offer_slot(), but with no time limit: the ticket lasts for as long as
 * its keeper does. If it is unclaimed by then, the slot is released, and that is no leak. */
int poold_offer_tied(poold_client *client, const poold_slot *slot, poold_keeper keeper,
                     poold_handle *ticket);

/* Takes the slot behind a ticket. It gives POOLD_E_STALE if the ticket has been claimed, and
 * POOLD_E_REVOKED if it has expired. Neither is a misuse, since claimants may race. */
int poold_claim(poold_client *client, poold_handle ticket, poold_slot *out);

/* Claims a ticket that this client offered. */
int poold_withdraw(poold_client *client, poold_handle ticket, poold_slot *out);

/* Shares a slot for reading, with its size and tag, and gives a ticket for each of `count` further
 * readers, up to 1,024. slot->handle becomes this client's own reference. A reader may share, offer
 * or send its reference, and the slot is free once every reference has gone. */
int poold_share(poold_client *client, poold_slot *slot, poold_handle *tickets, size_t count);

/* Makes this client one more reader of a shared slot, with no ticket. `shared` is the handle that
 * the slot had before its first poold_share(), which must have returned. It gives POOLD_E_STALE
 * once every reference has gone, which is no misuse. */
int poold_join(poold_client *client, poold_handle shared, poold_slot *out);

/* Returns 1 if the handle is a reference to a shared slot, which must not be written; otherwise 0,
 * or an error. Such a write raises SIGSEGV in a client that has had no slot of that pool to itself
 * and has not pinned it, unless the pool is strict. */
int poold_is_shared(poold_client *client, poold_handle handle);

/* Makes the only reader of a shared slot its holder, who may write it: slot->handle is replaced.
 * While there are other readers, queued or in a history too, it gives POOLD_E_BUSY and changes
 * nothing. For a slot that is not shared, it just checks the handle. */
int poold_take_over(poold_client *client, poold_slot *slot);

/* These are the same calls, with the call site as an argument. */
int poold_take_over_at(poold_client *client, poold_slot *slot, poold_site *site);
int poold_offer_at(poold_client *client, poold_handle handle, size_t length, poold_handle *ticket,
                   poold_site *site);
int poold_offer_slot_at(poold_client *client, const poold_slot *slot, poold_handle *ticket,
                        poold_site *site);
int poold_claim_at(poold_client *client, poold_handle ticket, poold_slot *out, poold_site *site);
int poold_withdraw_at(poold_client *client, poold_handle ticket, poold_slot *out, poold_site *site);
int poold_share_at(poold_client *client, poold_slot *slot, poold_handle *tickets, size_t count,
                   poold_site *site);
int poold_offer_tied_at(poold_client *client, const poold_slot *slot, poold_keeper keeper,
                        poold_handle *ticket, poold_site *site);
int poold_join_at(poold_client *client, poold_handle shared, poold_slot *out, poold_site *site);
#define poold_take_over(...) poold_take_over_at(__VA_ARGS__, POOLD_HERE)
#define poold_offer(...) poold_offer_at(__VA_ARGS__, POOLD_HERE)
#define poold_offer_slot(...) poold_offer_slot_at(__VA_ARGS__, POOLD_HERE)
#define poold_offer_tied(...) poold_offer_tied_at(__VA_ARGS__, POOLD_HERE)
#define poold_join(...) poold_join_at(__VA_ARGS__, POOLD_HERE)
#define poold_claim(...) poold_claim_at(__VA_ARGS__, POOLD_HERE)
#define poold_withdraw(...) poold_withdraw_at(__VA_ARGS__, POOLD_HERE)
#define poold_share(...) poold_share_at(__VA_ARGS__, POOLD_HERE)

/* ---- Channels ---- */

enum {
    /* This role opens a channel for sending. */
    POOLD_SEND = 1,
    /* This role opens a channel for receiving. */
    POOLD_RECV = 2
};

enum {
    /* In this mode, each slot goes to one receiver. */
    POOLD_QUEUE = 1,
    /* In this mode, each slot is shared with every subscriber. */
    POOLD_BROADCAST = 2,
    /* In this mode, senders are callers, and each request goes to one receiver, which replies. */
    POOLD_SERVICE = 3
};

enum {
    /* A send to a full channel waits for room, and gives POOLD_E_TIMEOUT at its timeout. */
    POOLD_FULL_WAIT = 1,
    /* A send to a full channel gives POOLD_E_FULL. */
    POOLD_FULL_FAIL = 2,
    /* A send to a full channel releases the oldest queued slot. */
    POOLD_FULL_DROP_OLDEST = 3
};

/* These are the options of poold_channel_open_with(). A `mode`, `when_full` or `depth` of 0 takes
 * the channel's present setting. */
typedef struct {
    size_t size;
    /* POOLD_QUEUE, POOLD_BROADCAST or POOLD_SERVICE, which both ends of a service must give. A
     * channel whose mode nobody has given is a queue, and can still become a broadcast until the
     * first slot is received from it. */
    int mode;
    /* A subscriber sets these two for itself. For a queue they are the whole queue's, and the last
     * values that any of its writers gave are in force. */
    int when_full;
    size_t depth;
    /* If this is set, a new channel is removed with its last user, and releases what it holds. */
    int ephemeral;
    /* If this is set, a receive gives POOLD_E_NO_SENDER once the channel is empty and its senders
     * have come and gone. A receiver that opens an empty channel with no sender still waits for
     * one. */
    int report_no_sender;
    /* If this is set, the pools of received slots are opened read-only. A pool that is open already
     * stays as it is. Unlike poold_open_read_only(), this leaves a pool direct, unless it is strict
     * or the client has no right to write it. */
    int read_only;
    /* How many microseconds a wait polls before it sleeps on a futex. 0 means 10, and -1 means that
     * it does not poll. */
    int spin_us;
    /* The name of what the channel carries: up to 127 printable ASCII characters. The first that
     * anyone gives stays, and another then gives POOLD_E_CONFLICT. NULL matches any. */
    const char *type;
    /* The broadcast keeps at least this many of its last messages, for subscribers that come later
     * and for poold_latest(). The daemon then makes every send. */
    size_t history;
    /* The most messages that this subscriber may hold, if that is fewer than the channel's
     * `max_held`. At that cap a receive gives POOLD_E_QUOTA at once, and the subscriber is treated
     * as POOLD_FULL_DROP_OLDEST until a receive finds it below the cap again. */
    size_t max_held;
    /* While any user of the channel has this set, each message has its time of sending. */
    int timestamps;
} poold_channel_options;

/* Opens a channel in a role, and creates it if there is none. Many threads may use the result. */
int poold_channel_open(poold_client *client, const char *name, int role, poold_channel **out);

/* Opens a channel with options. */
int poold_channel_open_with(poold_client *client, const char *name, int role,
                            const poold_channel_options *options, poold_channel **out);

/* Closes a channel, which may be NULL. poold_disconnect() closes those that are left. */
void poold_channel_close(poold_channel *channel);

/* Queues a slot and ends its handle. The slot's tag stays the one that it arrived with. If the call
 * fails, the caller still holds the slot, except after POOLD_E_REVOKED or POOLD_E_DISCONNECTED:
 * then the slot must not be touched. */
int poold_send(poold_channel *channel, poold_handle handle, size_t length, int timeout_ms);

/* Sends a slot, taking the length and the tag from `slot`. */
int poold_send_slot(poold_channel *channel, const poold_slot *slot, int timeout_ms);

/* Sends slots in order, until one fails. *sent is set to how many went, and the caller still has
 * the rest. `sent` may be NULL. */
int poold_send_many(poold_channel *channel, const poold_slot *slots, size_t count, int timeout_ms,
                    size_t *sent);

/* Takes the next slot from the channel. A timeout of 0 polls. */
int poold_recv(poold_channel *channel, poold_slot *out, int timeout_ms);

/* Waits for one slot, and takes as many more as are there. A batch that is just being sent is given
 * a few microseconds to arrive whole, even with a timeout of 0. */
int poold_recv_many(poold_channel *channel, poold_slot *out, size_t capacity, int timeout_ms,
                    size_t *count);

/* Returns a descriptor for an event loop, or a negative error. It belongs to the channel. When it
 * is readable, make a call with a timeout of 0, which may still find nothing to do:
 *
 *     a receiver's     has a message, or its last sender has just gone
 *     a sender's       has room; poll it only while there is something to send
 *     a caller's       has a call for poold_call_finish()
 *
 * A subscriber at its `max_held` is not woken by its own release, so it should receive after that.
 *
 * Linux limits how many epolls may watch one file. So a client can have 500 of these descriptors
 * and pending acquires together, and a queue can have 500 receivers that use one. That holds if
 * each is in one epoll, which is not itself in another. */
int poold_channel_fd(poold_channel *channel);

/* Returns how many slots have been dropped for this receiver, or from its queue, since it opened
 * the channel. */
uint64_t poold_channel_dropped(const poold_channel *channel);

/* These are the same calls, with the call site as an argument. */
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

/* ---- Ending other threads' waits ----
 *
 * From an interrupt until the resume, each acquire, send or receive whose timeout is not 0 gives
 * POOLD_E_ABORTED, whether or not it would have waited. So do those that are waiting, even if the
 * resume follows at once. Calls with a timeout of 0 go on working, so a channel can be drained.
 * Interrupts do not nest, and concern only this client's object. */

/* Ends the acquires on a pool, including those by size, of its templates, and of assemblies whose
 * parent is in it. Pending acquires go on. */
int poold_pool_interrupt(poold_pool *pool);

/* Allows a pool's acquires again. */
int poold_pool_resume(poold_pool *pool);

/* Returns 1 from an interrupt until the resume, and otherwise 0. */
int poold_pool_is_interrupted(const poold_pool *pool);

/* Ends the sends or receives on a channel. One that has asked the daemon to move a slot first waits
 * for the answer, up to the request timeout. */
int poold_channel_interrupt(poold_channel *channel);

/* Allows a channel's sends or receives again. */
int poold_channel_resume(poold_channel *channel);

/* Returns 1 from an interrupt until the resume, and otherwise 0. */
int poold_channel_is_interrupted(const poold_channel *channel);

/* ---- Messages ----
 *
 * A message is a slot together with what can be said about it. These calls mix freely with those
 * for slots: poold_recv() ignores a header, and gives an empty message as a slot of size 0, which
 * must be released. */

/* A header has at most this many bytes. */
#define POOLD_MAX_HEADER 256

/* To send one, zero it and set `slot`, the header, or both. A message that was received can be sent
 * as it is. */
typedef struct {
    /* If its handle is 0, the message is empty: it has only a tag and a header. */
    poold_slot slot;
    /* How many bytes of `header` are used. */
    size_t header_size;
    /* If this is set, a send shares the slot, and slot.handle becomes the sender's own reference,
     * even if the send then fails. */
    int keep;
    /* A receive sets the rest. This is the sender's number, for poold_sender_info(), or 0 if the
     * daemon has forgotten that client. It passes to another client only after that. */
    uint32_t sender;
    /* This counts from 1 what was sent to this subscriber, or to the queue, so a gap shows how many
     * messages were dropped, or went to the queue's other receivers. */
    uint64_t sequence;
    /* The time of sending by CLOCK_MONOTONIC, with the option `timestamps`; otherwise 0. */
    int64_t sent_ns;
    /* The call that a request or a reply belongs to. */
    uint64_t call;
    uint64_t reserved[2];
    /* The user's own bytes, aligned to 8. */
    unsigned char header[POOLD_MAX_HEADER];
} poold_message;

/* Sends a message. It fails like poold_send(). */
int poold_send_message(poold_channel *channel, poold_message *message, int timeout_ms);

/* Takes the next message. Release its slot, unless that has the handle 0. */
int poold_recv_message(poold_channel *channel, poold_message *out, int timeout_ms);

/* Asks the daemon for the newest message in a broadcast's history, which stays there. The caller
 * gets a reference to release, and need not have the channel open. It gives POOLD_E_TIMEOUT if
 * nothing has been sent, and POOLD_E_NOT_FOUND without such a channel or a history. The message's
 * `sequence` is 0. */
int poold_latest(poold_client *client, const char *name, poold_message *out);

/* This describes the client that sent a message. Another user's has no id, pid or name, except for
 * an administrator. */
typedef struct {
    uint64_t client_id;
    int pid;
    char name[256];
} poold_sender;

/* Asks the daemon who a message's `sender` is. */
int poold_sender_info(poold_client *client, uint32_t sender, poold_sender *out);

/* These are the same calls, with the call site as an argument. */
int poold_send_message_at(poold_channel *channel, poold_message *message, int timeout_ms,
                          poold_site *site);
int poold_recv_message_at(poold_channel *channel, poold_message *out, int timeout_ms,
                          poold_site *site);
int poold_latest_at(poold_client *client, const char *name, poold_message *out, poold_site *site);
#define poold_send_message(...) poold_send_message_at(__VA_ARGS__, POOLD_HERE)
#define poold_recv_message(...) poold_recv_message_at(__VA_ARGS__, POOLD_HERE)
#define poold_latest(...) poold_latest_at(__VA_ARGS__, POOLD_HERE)

/* ---- Peers ---- */

/* This counts a channel's senders and receivers: those that it has now, those that have closed it
 * or disconnected, and those that have died. The last two wrap around at 16,777,216. */
typedef struct {
    uint32_t senders, senders_closed, senders_died;
    uint32_t receivers, receivers_closed, receivers_died;
} poold_peers;

/* Reads the counts from shared memory. They include this end. */
int poold_channel_peers(poold_channel *channel, poold_peers *out);

/* Waits until a sender has a receiver, or a receiver has a sender. */
int poold_channel_wait_for_peer(poold_channel *channel, int timeout_ms);

/* Waits until the counts differ from *peers, and then updates that. */
int poold_channel_wait_for_change(poold_channel *channel, poold_peers *peers, int timeout_ms);

/* Returns a descriptor like poold_channel_fd(). It is readable when the counts differ from those
 * that were last read, and now and then when they do not. Reading them clears it. */
int poold_channel_peers_fd(poold_channel *channel);

/* ---- Requests and replies ----
 *
 * Open a channel with the mode POOLD_SERVICE: a caller with POOLD_SEND, and a server with
 * POOLD_RECV. A service has up to 63 callers, each with up to 256 calls in flight. A server takes
 * requests with poold_recv_message(), and must reply to each, if only with an empty message. A
 * request reaches at most one server, once.
 *
 * A call fails with POOLD_E_NO_SERVER as soon as its server has closed or died, or no server is
 * left to take it. */

/* Sends a request and waits for its reply. Once the request has gone, request->slot.handle is set
 * to 0 unless it is kept, so after a failure the caller holds exactly what that names. `request`
 * and `reply` may be the same. */
int poold_call(poold_channel *channel, poold_message *request, poold_message *reply,
               int timeout_ms);

/* Sends a request, waiting only for room, and names its call. It fails like poold_send(). */
int poold_call_start(poold_channel *channel, poold_message *request, int timeout_ms,
                     uint64_t *call);

/* Waits for the reply to `call`, or to any call if that is 0. Success and POOLD_E_NO_SERVER end a
 * call, and reply->call says which. After any other error it is still in flight. */
int poold_call_finish(poold_channel *channel, uint64_t call, poold_message *reply, int timeout_ms);

/* Ends a call without its reply, which is released. A server may still get the request. */
void poold_call_cancel(poold_channel *channel, uint64_t call);

/* Sends a reply to the call that reply->call names, and never waits. To answer in the same slot,
 * pass the request itself. If the caller has gone or cancelled, the slot is released. */
int poold_reply(poold_channel *channel, poold_message *reply);

/* These are the same calls, with the call site as an argument. */
int poold_call_at(poold_channel *channel, poold_message *request, poold_message *reply,
                  int timeout_ms, poold_site *site);
int poold_call_start_at(poold_channel *channel, poold_message *request, int timeout_ms,
                        uint64_t *call, poold_site *site);
int poold_call_finish_at(poold_channel *channel, uint64_t call, poold_message *reply,
                         int timeout_ms, poold_site *site);
int poold_reply_at(poold_channel *channel, poold_message *reply, poold_site *site);
#define poold_call(...) poold_call_at(__VA_ARGS__, POOLD_HERE)
#define poold_call_start(...) poold_call_start_at(__VA_ARGS__, POOLD_HERE)
#define poold_call_finish(...) poold_call_finish_at(__VA_ARGS__, POOLD_HERE)
#define poold_reply(...) poold_reply_at(__VA_ARGS__, POOLD_HERE)

/* ---- Acquiring in an event loop ----
 *
 * Start an acquire, poll its descriptor for reading, and try to finish it whenever that is
 * readable. The daemon does the waiting, and holds up to 256 waiting requests for a client. End
 * every pending acquire before its client disconnects. */

/* Starts an acquire of `count` slots. With NULL options it waits for ever. The call does not wait
 * for the daemon's answer, so poold_pending_finish() may be the first to report that the daemon is
 * dead. */
int poold_acquire_start(poold_pool *pool, size_t count, const poold_acquire_options *options,
                        poold_pending **out);

/* Returns the descriptor to poll. It belongs to the pending acquire. */
int poold_pending_fd(const poold_pending *pending);

/* Gives POOLD_E_PENDING if the acquire has to go on waiting. Any other result ends and frees it.
 *
 * On a direct pool, once the daemon has been stopped or gone for a second, this call takes idle
 * slots itself. While the daemon is only stopped, the descriptor does not wake for them. */
int poold_pending_finish(poold_pending *pending, poold_slot *out);

/* Ends and frees a pending acquire, which may be NULL, and gives back any slots that it was
 * granted. */
void poold_pending_cancel(poold_pending *pending);

/* This is the same call, with the call site as an argument. */
int poold_acquire_start_at(poold_pool *pool, size_t count, const poold_acquire_options *options,
                           poold_pending **out, poold_site *site);
#define poold_acquire_start(...) poold_acquire_start_at(__VA_ARGS__, POOLD_HERE)

/* ---- Templates and assemblies ---- */

/* An assembly has at most this many parts. */
#define POOLD_MAX_PARTS 64

/* This defines a template: the bytes that a slot starts with, and the parts that come with it. */
typedef struct {
    size_t size;
    /* NULL means the smallest size class that fits the bytes. */
    const char *pool_name;
    /* The slot's first bytes, and how many there are. */
    const void *bytes;
    size_t length;
    /* The names of other templates, ending with NULL. It may itself be NULL. */
    const char *const *parts;
    /* Unless this is set, a different definition under the same name gives POOLD_E_CONFLICT. */
    int replace;
} poold_template_definition;

/* Defines a template in the daemon, for all clients. */
int poold_template_define(poold_client *client, const char *name,
                          const poold_template_definition *definition);

/* Removes a template. This is refused while it is a part of another. */
int poold_template_remove(poold_client *client, const char *name);

/* Opens a template and its pools. The template follows any redefinition. */
int poold_template_open(poold_client *client, const char *name, poold_template **out);

/* Undoes one open, and takes NULL. The last close must not overlap other calls on the template. Its
 * slots stay valid, and its pools mapped until they are destroyed. */
void poold_template_close(poold_template *from);

/* Returns the template's pool, for poold_set_hooks() and the like. Do not close it. */
poold_pool *poold_template_pool(poold_template *from);

/* Takes a slot that starts with the template's bytes. If the template has parts, it takes a whole
 * assembly and gives the parent. */
int poold_acquire_template(poold_template *from, poold_slot *out,
                           const poold_acquire_options *options);

/* Copies the template's bytes into a slot that the client holds. */
int poold_template_apply(poold_template *from, poold_handle handle);

/* This says where one slot of an assembly comes from. Set one field, and leave the other NULL. */
typedef struct {
    poold_pool *pool;
    poold_template *from;
} poold_source;

/* Takes one slot for each source, or none. out[0] is the parent, and the rest are its parts. */
int poold_acquire_assembly(poold_client *client, const poold_source *sources, size_t count,
                           poold_slot *out, const poold_acquire_options *options);

/* Sets *count to the number of a parent's parts, and fills in as many as `capacity` allows. */
int poold_parts(poold_client *client, poold_handle parent, poold_slot *out, size_t capacity,
                size_t *count);

/* These are the same calls, with the call site as an argument. */
int poold_acquire_template_at(poold_template *from, poold_slot *out,
                              const poold_acquire_options *options, poold_site *site);
int poold_acquire_assembly_at(poold_client *client, const poold_source *sources, size_t count,
                              poold_slot *out, const poold_acquire_options *options,
                              poold_site *site);
#define poold_acquire_template(...) poold_acquire_template_at(__VA_ARGS__, POOLD_HERE)
#define poold_acquire_assembly(...) poold_acquire_assembly_at(__VA_ARGS__, POOLD_HERE)

/* ---- Hooks ----
 *
 * Hooks are callbacks for one client's use of a pool. They run in the calling thread, while the
 * client holds the slot. An acquire first applies `reset`, then the template, then `create`, then
 * `acquire`. For an assembly, `acquire` runs on the parent and then on the parts, and `release` in
 * the reverse order.
 *
 * If `create` or `acquire` returns nonzero, the slot is rejected and gets no `release`. The call
 * then tries other slots, up to 256 and without waiting for a release, before it gives
 * POOLD_E_REJECTED. Slots that it had accepted and must give back do get `release`. Rejected slots
 * count against `per_client_max` until the call ends.
 *
 * No hook runs at a prewarm, a growth, poold_template_apply(), a hand-off, a channel's drop, a
 * refused release, an expiry, a reclaim, a disconnect or a death. Nor does one run when anyone else
 * trims the pool, or when the pool is destroyed. So `release` and `destroy` can be missed: put what
 * must happen in `acquire`. */

/* Any of the four hooks may be NULL. */
typedef struct {
    size_t size;
    /* This is passed to each hook. */
    void *context;
    /* This runs at a slot's first acquire, by any client, since its memory was committed. It runs
     * again if it returned nonzero or its process died in it. `reset = zero` and templates
     * overwrite what it built, and it does not run again for that. In a strict pool it runs at
     * every acquire, because poison wipes the slot. */
    int (*create)(const poold_slot *slot, void *context);
    /* This runs at every acquire. */
    int (*acquire)(const poold_slot *slot, void *argument, void *context);
    /* This runs when the last holder releases a live handle, unless the slot was shared. For
     * poold_release_after(), it runs at the call. */
    void (*release)(const poold_slot *slot, void *context);
    /* This runs on each created slot that this client's poold_shrink() or poold_clear() gives
     * up. */
    void (*destroy)(const poold_slot *slot, void *context);
} poold_hooks;

/* Sets a pool's hooks, or removes them if `hooks` is NULL. Call it before other threads use the
 * pool. */
int poold_set_hooks(poold_pool *pool, const poold_hooks *hooks);

/* ---- Mappings across fork ----
 *
 * A child has none of its parent's mappings unless the parent asks for that. The slots stay the
 * parent's, which must hold them for as long as a child uses them. If the parent ends, its slots
 * are not reclaimed until each such child has unmapped the pool, called exec or ended. */

/* This is the range of addresses that a child has inherited. */
typedef struct {
    void *start;
    size_t length;
} poold_mapping;

/* Makes children that are forked from now on inherit the pool that `data` points into, at the same
 * address. `out` is for poold_fork_unmap(), and may be NULL. */
int poold_fork_keep(poold_client *client, const void *data, poold_mapping *out);

/* Undoes poold_fork_keep() for later children, however often that was called. */
int poold_fork_omit(poold_client *client, const void *data);

/* Unmaps an inherited pool and empties *mapping, which may be NULL. Call it only in the child. */
void poold_fork_unmap(poold_mapping *mapping);

/* ---- For bindings to other languages ---- */

/* Takes a slot only if that needs neither the daemon nor a wait. Otherwise it gives
 * POOLD_E_EXHAUSTED without an audit event: follow it with a call that may wait. */
int poold_acquire_idle_at(poold_pool *pool, poold_slot *out, poold_site *site);

/* Returns 1 if the channel keeps a history, so that every send asks the daemon, and otherwise 0. */
int poold_channel_has_history(const poold_channel *channel);

/* Finds the open pool that a handle belongs to, for poold_pool_get_info() and the like. Do not
 * close it. Once it is destroyed, calls on it give POOLD_E_NOT_FOUND, which costs a page until the
 * client disconnects. */
int poold_pool_of(poold_client *client, poold_handle handle, poold_pool **out);

/* Does the same for a handle that the client holds, with no lasting cost. The pool stays mapped,
 * even if it is destroyed, until poold_pool_return(), which must come before the disconnect. */
int poold_pool_borrow(poold_client *client, poold_handle handle, poold_pool **out);

/* Undoes one poold_pool_borrow(), and takes NULL. */
void poold_pool_return(poold_pool *pool);

/* Releases a slot that a finalizer has found unreleased. The daemon reports a leak at the site that
 * acquired it. */
int poold_release_leaked(poold_client *client, poold_handle handle);

/* A wait callback returns 0 to go on waiting, and the wait keeps its place in the queue. Otherwise
 * the call gives POOLD_E_INTERRUPTED. The callback runs in the waiting thread with no lock held,
 * and may do whatever another thread could. If it forks, the child's call gives POOLD_E_FORKED. */
typedef int poold_wait_fn(void *context);

/* Sets a wait callback, for a language that defers its signal handlers; NULL removes it. It applies
 * while an acquire waits for a release, a send for room or a receive for a slot, and while a drain
 * or another request waits for its `wait_ms`. It is called at least every 200 ms and after each
 * signal, and a signal then no longer ends the wait. Set it before other threads use the client. */
int poold_on_wait(poold_client *client, poold_wait_fn *callback, void *context);

/* ---- Misuse ---- */

/* This describes a misuse that a call has found. */
typedef struct {
    size_t size;
    /* The audit event's name, such as "double_release" or "overrun". */
    const char *event;
    /* What the call will return. It is 0 for damage to a slot, which does not fail the call. */
    int error;
    poold_handle handle;
    /* The pool's name, or NULL if the handle belongs to no pool that this client has open. */
    const char *pool;
    /* The call that found the misuse, or NULL if that was not recorded. */
    const poold_site *site;
} poold_misuse;

/* A misuse callback runs in the offending thread, before the call returns. */
typedef void poold_misuse_fn(const poold_misuse *misuse, void *context);

/* Sets a misuse callback, which takes the place of POOLD_ON_MISUSE=abort; NULL removes it. Set it
 * before other threads use the client. */
void poold_on_misuse(poold_client *client, poold_misuse_fn *callback, void *context);

/* ---- Reports and administration ----
 *
 * These calls make any request of the protocol, and give its result as JSON text. They accept a
 * NULL request and remember any failure, so only poold_request_run() needs checking. */

/* Starts a request for a method, such as "stats". */
poold_request *poold_request_new(const char *method);

/* Adds a text argument. */
void poold_request_set_text(poold_request *request, const char *key, const char *value);

/* Adds an integer argument. */
void poold_request_set_int(poold_request *request, const char *key, int64_t value);

/* Adds a handle or a ticket as an argument. */
void poold_request_set_handle(poold_request *request, const char *key, poold_handle value);

/* Adds a boolean argument. */
void poold_request_set_bool(poold_request *request, const char *key, int value);

/* Starts a map under `key`. The arguments that follow go into it. */
void poold_request_begin_map(poold_request *request, const char *key);

/* Ends the map. */
void poold_request_end_map(poold_request *request);

/* Sends the request and frees it. The caller frees *json; `json` may be NULL. `wait_ms` is added to
 * the request timeout, for requests that the daemon holds back on purpose. A signal has the daemon
 * cancel such a request, which may take up to the request timeout. If it is too late to cancel, the
 * call returns the request's own outcome. */
int poold_request_run(poold_client *client, poold_request *request, int wait_ms, char **json);

#ifdef __cplusplus
}
#endif

#endif
