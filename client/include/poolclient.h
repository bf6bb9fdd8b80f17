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
typedef struct poold_request poold_request;
typedef uint64_t poold_handle; /* opaque; 0 is never valid */

typedef struct {
    poold_handle handle;
    void *data;
    size_t size;
    uint64_t tag; /* the sender's; 0 in a slot that was acquired */
} poold_slot;

enum {
    POOLD_E_EXHAUSTED = -1,      /* no slot, and the pool cannot grow, by the end of the timeout */
    POOLD_E_TIMEOUT = -2,        /* the daemon did not answer */
    POOLD_E_INTERRUPTED = -3,    /* a signal ended the wait */
    POOLD_E_DOUBLE_RELEASE = -4, /* released already, and the slot has not been issued since */
    POOLD_E_STALE = -5,          /* the slot has been issued again */
    POOLD_E_REVOKED = -6,        /* its lifetime ran out, or the operator took it back */
    POOLD_E_NOT_OWNER = -7,      /* the handle is live, but another client's */
    POOLD_E_INVALID = -8,        /* not a handle, or a bad argument */
    POOLD_E_NOT_FOUND = -9,      /* no such pool or template */
    POOLD_E_DENIED = -10,        /* not allowed */
    POOLD_E_QUOTA = -11,         /* over the client's share */
    POOLD_E_DISCONNECTED = -12,  /* no daemon */
    POOLD_E_RESTARTED = -13,     /* a new daemon, without the old state */
    POOLD_E_FORKED = -14,        /* the client was inherited through fork() */
    POOLD_E_BUSY = -15,          /* slots are still held there */
    POOLD_E_LIMIT = -16,         /* a stated limit was reached */
    POOLD_E_SYSTEM = -17,        /* out of memory or descriptors, or a system call failed */
    POOLD_E_PROTOCOL = -18,      /* a message that could not be understood */
    POOLD_E_VERSION = -19,       /* the daemon and the library share no version */
    POOLD_E_UNKNOWN_METHOD = -20 /* the daemon does not serve that request */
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
} poold_pool_info;

/* Opening a pool again gives the same object, which then needs as many closes. */
int poold_open(poold_client *client, const char *pool_name, poold_pool **out);
/* The last close is refused with POOLD_E_BUSY while the client holds slots there. */
int poold_close(poold_pool *pool);
int poold_pool_get_info(poold_pool *pool, poold_pool_info *info);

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

int poold_acquire_at(poold_pool *pool, poold_slot *out, int timeout_ms, poold_site *site);
int poold_try_acquire_at(poold_pool *pool, poold_slot *out, poold_site *site);
int poold_acquire_many_at(poold_pool *pool, poold_slot *out, size_t count, int timeout_ms,
                          poold_site *site);
int poold_release_at(poold_client *client, poold_handle handle, poold_site *site);
int poold_release_many_at(poold_client *client, const poold_slot *slots, size_t count,
                          poold_site *site);

#define poold_acquire(...) poold_acquire_at(__VA_ARGS__, POOLD_HERE)
#define poold_try_acquire(...) poold_try_acquire_at(__VA_ARGS__, POOLD_HERE)
#define poold_acquire_many(...) poold_acquire_many_at(__VA_ARGS__, POOLD_HERE)
#define poold_release(...) poold_release_at(__VA_ARGS__, POOLD_HERE)
#define poold_release_many(...) poold_release_many_at(__VA_ARGS__, POOLD_HERE)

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
/* Sends the request and frees it. `wait_ms` is added to the request timeout, for requests that the
 * daemon holds back on purpose (-1: no bound); a signal ends such a wait. The caller frees *json,
 * and may pass NULL for it. */
int poold_request_run(poold_client *client, poold_request *request, int wait_ms, char **json);

#ifdef __cplusplus
}
#endif

#endif
