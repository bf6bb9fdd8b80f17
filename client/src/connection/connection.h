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

struct vigil {
    poold_wait_fn *callback; /* or NULL */
    void *context;
};

struct link {
    int fd;
    int timeout_ms;
    struct list in_process;
    struct vigil vigil;
    /* For resuming; see resume.h. */
    struct sockaddr_un address;
    char token[LIMIT_TOKEN + 1]; /* empty until the greeting is done */
    bool is_kept; /* the daemon's state will outlast it, so it is worth waiting for */
    void (*on_restart)(struct link *link); /* it has met a daemon without that state */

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

enum progress {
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
    bool must_be_certain;
    /* If it ends with no reply, the link still sees to it that the daemon gets it. */
    bool must_arrive;
    bool yields;    /* while the daemon is absent, a wait ends now and then with E_PENDING */
    bool is_orphan; /* the link's copy of such a one */
    /* Under the link's lock. */
    enum progress progress;
    uint32_t first_epoch; /* of the first socket that took it, or 0 */
    int64_t patience;     /* while the daemon is absent: until when to wait for it */
    uint64_t message;     /* its number among the link's, or 0 if it went with others */
    bool was_answered;    /* by the end of the wait */
    int notify_fd;        /* an eventfd to signal when the reply is in, or -1 */

    struct link *link;
    struct list node;
    _Atomic uint32_t wakeups;
    bool sleeping;
    bool answered;
    msgpack_unpacked reply; /* its zone holds the bytes too */
};

void link_init(struct link *link, int fd, int timeout_ms);
void link_destroy(struct link *link);
/* Returns the watcher's descriptor, which the first call makes, or an error. */
int link_watch(struct link *link, struct watcher *watcher);
/* Closes that, if it was made. */
void link_unwatch(struct link *link, struct watcher *watcher);

void link_tune_socket(const struct link *link);
void link_break(struct link *link, int code, const char *message);

/* Under the lock. */
static inline bool link_is_absent(const struct link *link)
{
    return link->is_down || link->answered_epoch != link->epoch;
}

void exchange_wake(struct exchange *exchange);
void break_locked(struct link *link, int code, const char *message);
void resume_free_orphan(struct exchange *orphan);
