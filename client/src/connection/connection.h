/* The connection to the daemon, shared by a client's threads.
 *
 * There is no reader thread. Whoever waits for a reply and finds nobody reading reads for all,
 * hands the replies to their exchanges, and wakes a successor when it leaves. So a thread that
 * waits for a slot never keeps another from releasing one. */
#pragma once

#include <poolclient.h>
#include <pthread.h>
#include <stdatomic.h>

#include "client/src/connection/watch.h"
#include "proto/wire/frame.h"
#include "proto/wire/reader.h"
#include "proto/wire/socket.h"
#include "proto/wire/writer.h"

/* A plain blocking read is the quickest way to a prompt reply; this bounds it. It is not for waits
 * that a signal ends, since it also fails with EINTR when the process is stopped and continued. */
#define BLOCKING_READ_MS 50

struct wait_callback {
    poold_wait_fn *callback; /* or NULL */
    void *context;
};

struct connection {
    int fd;
    int timeout_ms;
    struct list in_process;
    struct wait_callback wait_callback;
    /* For resuming; see resume.h. */
    struct sockaddr_un address;
    char token[LIMIT_TOKEN + 1]; /* empty until the greeting is done */
    bool is_resumable; /* the daemon's state will outlast it, so it is worth waiting for */
    void (*on_restart)(struct connection *connection); /* it has met a daemon without that state */

    pthread_mutex_t send_lock;
    uint64_t messages; /* sent; under send_lock */

    pthread_mutex_t lock;  /* for the rest */
    struct list exchanges; /* in the order of their ids, in which they are also sent */
    uint32_t last_id;
    bool has_reader;
    bool is_down;
    uint32_t epoch;          /* counts its sockets; changed under both locks */
    uint32_t answered_epoch; /* the last on which a reply came */
    struct watch watch;
    msgpack_zone *spare_zone; /* from the last reply, so that the next needs no allocation */
    struct failure broken;    /* its code is 0 while the link works */

    /* The reader's. */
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

/* One request and its reply. */
struct exchange {
    struct writer request; /* put the arguments here */
    struct reader result;  /* after a wait that returned 0 */
    struct failure failure;
    struct descriptors fds;
    uint32_t id;
    /* With a `not_after`: it times out only if the daemon has not read it, and so will refuse it.
     * Otherwise nobody can say whether a slot has moved, and the link is ended. */
    bool needs_known_outcome;
    /* If it ends with no reply, the link still sees to it that the daemon gets it. */
    bool must_arrive;
    bool yields;    /* while the daemon is absent, a wait ends now and then with E_PENDING */
    bool is_orphan; /* the link's copy of such a one */
    /* Under the link's lock. */
    enum send_state send_state;
    uint32_t first_epoch;       /* of the first socket that took it, or 0 */
    int64_t reconnect_deadline; /* while the daemon is absent: until when to wait for it */
    uint64_t message;           /* its number among the link's, or 0 if it went with others */
    bool was_answered;          /* by the end of the wait */
    int notify_fd;              /* an eventfd to signal when the reply is in, or -1 */

    struct connection *connection;
    struct list node;
    _Atomic uint32_t wakeups;
    bool sleeping;
    bool answered;
    msgpack_unpacked reply; /* its zone holds the bytes too */
};

void connection_init(struct connection *connection, int fd, int timeout_ms);
void connection_destroy(struct connection *connection);
/* Returns the watcher's descriptor, which the first call makes, or an error. */
int connection_watch(struct connection *connection, struct watcher *watcher);
/* Closes that, if it was made. */
void connection_unwatch(struct connection *connection, struct watcher *watcher);

void connection_set_read_timeout(const struct connection *connection);
void connection_break(struct connection *connection, int code, const char *message);

/* Under the lock. */
static inline bool connection_is_absent(const struct connection *connection)
{
    return connection->is_down || connection->answered_epoch != connection->epoch;
}

void exchange_wake(struct exchange *exchange);
void connection_break_locked(struct connection *connection, int code, const char *message);
void exchange_free_orphan(struct exchange *orphan);
