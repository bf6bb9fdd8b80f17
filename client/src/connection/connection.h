/* The connection to the daemon, which a client's threads share, and the requests in flight on it.
 *
 * The daemon is *absent* from the end of a socket until it answers on a new one; see resume.h. A
 * *broken* connection has ended for good. A forked child has an `fd` of -1, and takes no lock. */
#pragma once

#include <poolclient.h>
#include <pthread.h>
#include <stdatomic.h>

#include "client/src/connection/watch.h"
#include "proto/wire/frame.h"
#include "proto/wire/reader.h"
#include "proto/wire/socket.h"
#include "proto/wire/writer.h"

/* This bounds a blocking read, the quickest way to a prompt reply. A wait that a signal ends cannot
 * use one, since it also fails with EINTR when the process is stopped and continued. */
#define BLOCKING_READ_MS 50

struct connection {
    int fd;
    uint64_t socket_device, socket_inode; /* by which `fd` is recognized; 0 if unknown */
    int timeout_ms;                       /* the request timeout */
    struct list in_process;
    poold_wait_fn *wait_callback; /* or NULL */
    void *wait_context;
    struct sockaddr_un address;
    char token[LIMIT_TOKEN + 1]; /* for `resume`; empty until `hello` has been answered */
    bool is_resumable; /* the daemon's state outlasts it, so a restart is worth waiting for */
    void (*on_restart)(struct connection *); /* called on meeting a daemon without that state */
    void (*on_fork)(struct connection *);    /* called in a forked child */

    pthread_mutex_t send_lock;
    _Atomic uint32_t send_lock_wanted; /* the futex that threads wait for it on */
    uint64_t messages;                 /* how many have been sent; under send_lock */

    pthread_mutex_t lock;  /* guards the rest */
    struct list exchanges; /* in the order of their ids, in which they are also sent */
    uint32_t last_id;
    bool has_reader;
    bool is_down;            /* the socket has ended, and has not been replaced yet */
    uint32_t epoch;          /* counts the sockets; changed under both locks */
    uint32_t answered_epoch; /* the last one on which a reply came */
    struct list watchers; /* also those that have not joined the watch; changed with forks held */
    struct watch watch;
    msgpack_zone *spare_zone; /* from the last reply, so that the next needs no allocation */
    struct failure broken;    /* its code is 0 while the connection works */

    /* Only the thread that is reading uses these. */
    char *input;
    size_t input_size;
    size_t input_capacity;
    struct frame frame;
    struct descriptors fds;
};

enum send_state {
    UNSENT,
    SENDING, /* by whoever has send_lock */
    SENT,
};

/* One request and its reply. exchange_begin() zeroes everything from `result` on. */
struct exchange {
    struct writer request; /* the caller puts the arguments here */
    struct failure failure;
    struct reader result; /* empty unless a wait has returned 0 */
    struct descriptors fds;
    uint32_t id;
    /* It has a `not_after`, and times out only if the daemon has not read it and so will refuse it.
     * Otherwise nobody can say whether a slot has moved, and the connection is broken. */
    bool needs_known_outcome;
    bool must_arrive;  /* if it ends unanswered, the connection goes on delivering a copy */
    bool is_orphan;    /* it is such a copy */
    bool yields;       /* while the daemon is absent, a wait ends now and then with E_PENDING */
    bool was_answered; /* by the end of the last wait */
    int notify_fd;     /* an eventfd to signal when the reply is in, or -1 */
    struct wait *wait; /* what may end a wait for it early; needed unless `wait_ms` is 0 */
    struct connection *connection;

    /* The connection's lock guards these. */
    struct list node;
    enum send_state send_state;
    uint32_t first_epoch;       /* of the first socket that took it, or 0 */
    int64_t reconnect_deadline; /* until when to wait for an absent daemon, or 0 */
    uint64_t message;           /* its number in `messages`, or 0 if it was sent with others */
    _Atomic uint32_t wakeups;   /* the futex that its thread sleeps on */
    bool sleeping;
    bool answered;
    msgpack_unpacked reply; /* its zone holds the bytes too */
};

/* No fork happens between these two, so that no child inherits a lease or a socket unnoticed. */
void forks_hold(void);
void forks_allow(void);

/* Call these two while forks are held. */
void connection_init(struct connection *connection, int fd, int timeout_ms);
void connection_destroy(struct connection *connection);
/* Call when `fd` has become a new socket. */
void connection_adopt_socket(struct connection *connection);
/* False in a forked child, and if the program has closed the socket. Then none may be closed. */
bool connection_has_descriptors(const struct connection *connection);
/* Ends the connection for good. Every exchange, now or later, fails with the first such error. */
void connection_break(struct connection *connection, int code, const char *message);
/* From now on, a fork closes the child's copies of the watcher's descriptors. */
void connection_add_watcher(struct connection *connection, struct watcher *watcher);
/* Returns the watcher's descriptor, which the first call makes, or an error. */
int connection_watch(struct connection *connection, struct watcher *watcher);
/* Closes the watcher's descriptors. It takes a zeroed watcher that was never added. */
void connection_unwatch(struct connection *connection, struct watcher *watcher);

/* A negative timeout never ends, and so is longer than any limit. */
static inline int timeout_at_most(int timeout_ms, int limit_ms)
{
    return timeout_ms < 0 || timeout_ms > limit_ms ? limit_ms : timeout_ms;
}

/* Call the rest under the connection's lock. */
void connection_break_locked(struct connection *connection, int code, const char *message);
/* Breaks the connection if the program has closed its socket. */
void connection_check_descriptors(struct connection *connection);
void exchange_wake(struct exchange *exchange);
void exchange_free_orphan(struct exchange *orphan);

static inline bool connection_is_absent(const struct connection *connection)
{
    return connection->is_down || connection->answered_epoch != connection->epoch;
}
