/* The connection to the daemon, shared by a client's threads.
 *
 * There is no reader thread. Whoever waits for a reply and finds nobody reading reads for all,
 * hands the replies to their exchanges, and wakes a successor when it leaves. So a thread that
 * waits for a slot never keeps another from releasing one. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "client/src/connection/wait_callback.h"
#include "client/src/connection/watch.h"
#include "proto/base/list.h"
#include "proto/wire/frame.h"
#include "proto/wire/reader.h"
#include "proto/wire/socket.h"
#include "proto/wire/writer.h"

struct link {
    int fd;
    int timeout_ms;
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
/* Reads what has come, and tries to resume if the link is down. With `may_wait`, gives a new daemon
 * a moment to answer. */
void link_probe(struct link *link, bool may_wait);
/* Returns the watcher's descriptor, which the first call makes, or an error. */
int link_watch(struct link *link, struct watcher *watcher);
/* Closes that, if it was made. */
void link_unwatch(struct link *link, struct watcher *watcher);

/* Under the lock, which it lets go meanwhile: one turn as the reader, or asleep while another
 * thread is. Returns 0; E_INTERRUPTED after a signal; or E_DISCONNECTED once the daemon has been
 * absent for too long. A `prompt` reply is expected at once. */
int link_take_turn(struct exchange *exchange, int timeout_ms, bool prompt);
/* Under the lock: call after the last turn. */
void link_wake_successor(struct link *link);
void link_recycle_zone(struct link *link, msgpack_zone *zone);
/* Fills `failure` from an error of the daemon's, and returns its code. */
int link_read_error(const msgpack_object *error, struct failure *failure);
void link_tune_socket(const struct link *link);
void link_break(struct link *link, int code, const char *message);

/* Under the lock. */
static inline bool link_is_absent(const struct link *link)
{
    return link->is_down || link->answered_epoch != link->epoch;
}

void exchange_begin(struct exchange *exchange, struct link *link, const char *method);
/* These return 0 or an error, and set the thread's last error. */
int exchange_send(struct exchange *exchange);
/* Waits `wait_ms` (-1: for ever) more than the request timeout. If that is not 0, a signal ends the
 * wait, or the vigil if there is one. */
int exchange_wait(struct exchange *exchange, int wait_ms);
int exchange_run(struct exchange *exchange, int wait_ms);
/* The same, for a request that must not go on unseen. A signal has the daemon call it off, and the
 * result is then the daemon's: E_INTERRUPTED, or the outcome if it was too late for that. One that
 * gets no answer is called off too. */
int exchange_run_or_cancel(struct exchange *exchange, int wait_ms);
/* Reads what has come, without waiting: E_PENDING if that does not include the reply. */
int exchange_poll(struct exchange *exchange);
/* It will not be sent, or sent again. True if a daemon may have seen it. */
bool exchange_withdraw(struct exchange *exchange);
/* Call after reading the result: E_PROTOCOL if it lacked something. */
int exchange_check(struct exchange *exchange);
/* The keys of the daemon's error; empty unless it answered with one.  */
struct reader exchange_error(const struct exchange *exchange, struct failure *failure);
/* A reply that comes later is dropped. */
void exchange_end(struct exchange *exchange);
/* Runs and ends an exchange whose result does not matter. */
int exchange_finish(struct exchange *exchange, int wait_ms);

/* Sends and ends one that must arrive, and waits for no reply. */
void exchange_post(struct exchange *exchange);

/* Starts a notification, to which the caller adds the arguments. */
void notice_begin(struct writer *notice, const char *method);
/* Frees it. False if it could not be sent within `timeout_ms`. */
bool notice_send(struct link *link, struct writer *notice, int timeout_ms);
