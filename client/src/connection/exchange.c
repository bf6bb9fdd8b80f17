#include "client/src/connection/exchange.h"

#include <assert.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/src/base/error.h"
#include "client/src/base/tsan.h"
#include "client/src/connection/input.h"
#include "client/src/connection/output.h"
#include "proto/base/cancel.h"
#include "proto/base/clock.h"
#include "proto/ledger/wake.h"

#define GRACE_MS 100
#define YIELD_MS 10
#define ID_AT 3 /* the id's offset in a request, after the bytes 0x94 0x00 0xce */

void exchange_begin(struct exchange *exchange, struct connection *connection, const char *method)
{
    memset(&exchange->result, 0, sizeof *exchange - offsetof(struct exchange, result));
    exchange->connection = connection;
    exchange->failure.code = 0;
    exchange->result.failure = &exchange->failure;
    exchange->notify_fd = -1;
    list_init(&exchange->node);
    output_begin_message(&exchange->request, UINT32_MAX, method); /* leaves room for any id */
}

int exchange_send(struct exchange *exchange)
{
    DEFER_CANCEL();
    struct connection *connection = exchange->connection;
    struct writer *request = &exchange->request;
    assert(!exchange->id);
    tsan_give();
    output_end_message(request);
    if (request->failed)
        return error_set(E_SYSTEM, "out of memory for a request");
    if (request->size > LIMIT_REQUEST_BYTES)
        return error_set(E_LIMIT, "the request is larger than 64 KiB");
    pthread_mutex_lock(&connection->lock);
    exchange->id = connection->last_id = connection->last_id % (UINT32_MAX - 1) + 1;
    for (int i = 0; i < 4; i++)
        request->bytes[ID_AT + i] = (char)(exchange->id >> (24 - 8 * i));
    list_append(&connection->exchanges, &exchange->node);
    pthread_mutex_unlock(&connection->lock);

    int error = E_TIMEOUT;
    if (output_lock(connection, connection->timeout_ms)) {
        error = output_flush(connection);
        output_unlock(connection);
    }
    if (error >= 0)
        return 0;
    pthread_mutex_lock(&connection->lock);
    bool is_unsent = exchange->send_state == UNSENT;
    if (is_unsent && !exchange->must_arrive) /* a request reported as unsent must stay unsent */
        list_remove(&exchange->node);
    pthread_mutex_unlock(&connection->lock);
    if (!is_unsent)
        return 0;
    if (error == E_TIMEOUT)
        return error_set(error, "the daemon is not reading requests");
    if (error == E_DISCONNECTED)
        return error_from(&connection->broken);
    return error_set_code(error);
}

bool exchange_withdraw(struct exchange *exchange)
{
    if (exchange->connection->fd < 0) /* in a forked child, where the request is the parent's */
        return false;
    pthread_mutex_lock(&exchange->connection->lock);
    list_remove(&exchange->node);
    bool may_be_seen = exchange->send_state != UNSENT;
    pthread_mutex_unlock(&exchange->connection->lock);
    return may_be_seen;
}

static int read_outcome(struct exchange *exchange)
{
    const msgpack_object *items = exchange->reply.data.via.array.ptr;
    if (items[2].type != MSGPACK_OBJECT_NIL) {
        input_read_error(&items[2], &exchange->failure);
        return error_from(&exchange->failure);
    }
    exchange->result = reader_of(&items[3], "result", &exchange->failure);
    return exchange_check(exchange);
}

/* Returns the longest that the next read or sleep may take. */
static int turn_ms(const struct exchange *exchange, int timeout_ms, bool prompt)
{
    /* Shortening a prompt wait would cost it its blocking read, which is short anyway. */
    if (!exchange->wait || (prompt && !connection_is_absent(exchange->connection)))
        return timeout_ms;
    return timeout_at_most(timeout_ms, WAKE_RECHECK_MS);
}

/* In a wait that `is_long`, the thread may be cancelled, and signals and the callback count. */
static int wait_until(struct exchange *exchange, int64_t deadline, int timeout_ms, bool is_long)
{
    struct connection *connection = exchange->connection;
    int cancel_state = cancel_defer();
    pthread_mutex_lock(&connection->lock);
    int error = 0;
    for (bool first = true; !exchange->answered && !connection->broken.code && !error;
         first = false) {
        if (exchange->wait && (error = wait_check(exchange->wait)))
            break;
        if (!first)
            timeout_ms = deadline_left(deadline);
        bool prompt = first && !is_long;
        bool yields = exchange->yields && connection_is_absent(connection) &&
                      (timeout_ms < 0 || timeout_ms > YIELD_MS);
        error =
            input_wait(exchange, yields ? YIELD_MS : turn_ms(exchange, timeout_ms, prompt), prompt);
        if (is_long && !exchange->answered && error != E_DISCONNECTED) {
            input_wake_successor(connection);
            pthread_mutex_unlock(&connection->lock);
            cancel_restore(&cancel_state);
            if ((error = wait_after_sleep(exchange->wait, error)))
                return error;
            cancel_state = cancel_defer();
            pthread_mutex_lock(&connection->lock);
        }
        if (error == E_INTERRUPTED && !is_long)
            error = 0;
        if (!error && yields && connection_is_absent(connection))
            error = E_PENDING;
        if (!error && timeout_ms == 0)
            error = deadline && connection_is_absent(connection) ? E_DISCONNECTED : E_TIMEOUT;
    }
    bool answered = exchange->was_answered = exchange->answered;
    if (!answered && connection->broken.code)
        error = error_from(&connection->broken);
    else if (!answered && error == E_TIMEOUT)
        error_set(error, "the daemon did not answer within the request timeout");
    else if (!answered && error == E_DISCONNECTED)
        error_set(error, "the daemon has gone, and has not come back");
    else if (!answered)
        error_set_code(error);
    input_wake_successor(connection);
    pthread_mutex_unlock(&connection->lock);
    cancel_restore(&cancel_state);
    if (!answered)
        return error;
    return read_outcome(exchange);
}

int exchange_wait(struct exchange *exchange, int wait_ms)
{
    int64_t total = wait_ms < 0 ? -1 : (int64_t)wait_ms + exchange->connection->timeout_ms;
    return wait_until(exchange, deadline_after(total), total > INT32_MAX ? INT32_MAX : (int)total,
                      wait_ms != 0);
}

int exchange_poll(struct exchange *exchange)
{
    int error = wait_until(exchange, 0, 0, false);
    if (error == E_TIMEOUT)
        return error_set_code(E_PENDING);
    return error;
}

/* True if the request was the last message sent, and the daemon has not read it from the socket. */
static bool is_unread(const struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    int queued = 0;
    if (!output_lock(connection, 1))
        return false;
    bool unread = exchange->message == connection->messages &&
                  ioctl(connection->fd, SIOCOUTQ, &queued) == 0 && queued > 1;
    output_unlock(connection);
    return unread;
}

/* The classify functions decide whether an unanswered hand-off can have moved its slot. This one
 * follows a wait for an absent daemon. A daemon answers `resume` before it reads what follows, so
 * one that has not answered yet will find the request too late. */
static int classify_absence(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    if (connection->is_resumable) { /* the reply may have come while this process was stopped */
        pthread_mutex_lock(&connection->lock);
        exchange->reconnect_deadline = 0;
        pthread_mutex_unlock(&connection->lock);
        int error = wait_until(exchange, deadline_after(GRACE_MS), GRACE_MS, false);
        if (exchange->was_answered)
            return error;
    }
    pthread_mutex_lock(&connection->lock);
    bool is_broken = connection->broken.code;
    int unread = 0;
    bool is_safe = exchange->send_state == UNSENT ||
                   (connection->answered_epoch < exchange->first_epoch &&
                    ioctl(connection->fd, FIONREAD, &unread) == 0 && !unread);
    pthread_mutex_unlock(&connection->lock);
    if (is_broken || !connection->is_resumable)
        return E_DISCONNECTED;
    if (is_safe)
        return error_set(E_TIMEOUT,
                         "the daemon has gone, and has not come back; nothing has moved");
    connection_break(connection, E_DISCONNECTED,
                     "the daemon went during a hand-off, and did not come back");
    return error_set(E_DISCONNECTED, "the daemon has gone, and the slot may have moved");
}

/* This one follows a timeout with a daemon that is connected. */
static int classify_timeout(struct exchange *exchange)
{
    if (is_unread(exchange))
        return E_TIMEOUT;
    /* The daemon may just have been continued after a stop, and be refusing the request. */
    int error = wait_until(exchange, deadline_after(GRACE_MS), GRACE_MS, false);
    if ((error != E_TIMEOUT && error != E_DISCONNECTED) || exchange->was_answered)
        return error;
    connection_break(exchange->connection, E_DISCONNECTED,
                     "the daemon stopped answering during a hand-off");
    return error_set(E_DISCONNECTED, "the daemon stopped answering, and the slot may have moved");
}

/* This one follows a restart without state. The new daemon has moved nothing, but the old one may
 * have, and its other clients still have the memory. */
static int classify_cold_start(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    pthread_mutex_lock(&connection->lock);
    bool is_safe =
        exchange->send_state == UNSENT || connection->answered_epoch < exchange->first_epoch;
    pthread_mutex_unlock(&connection->lock);
    if (is_safe)
        return E_RESTARTED;
    return error_set(E_DISCONNECTED,
                     "the daemon was replaced meanwhile, and the slot may have moved");
}

int exchange_run(struct exchange *exchange)
{
    int error = exchange_send(exchange);
    if (error)
        return error;
    error = exchange_wait(exchange, 0);
    if (!exchange->needs_known_outcome || exchange->was_answered)
        return error;
    if (error == E_DISCONNECTED)
        error = classify_absence(exchange);
    else if (error == E_TIMEOUT)
        error = classify_timeout(exchange);
    if (error == E_RESTARTED && !exchange->was_answered)
        return classify_cold_start(exchange);
    return error;
}

static void post_cancel(const struct exchange *exchange)
{
    struct exchange cancel;
    exchange_begin(&cancel, exchange->connection, "cancel");
    put_uint(&cancel.request, "id", exchange->id);
    put_bool(&cancel.request, "keep_grant", true); /* the first reply may still be used */
    exchange_post(&cancel);
}

struct cancellable {
    struct exchange *exchange;
    void *memory;
};

static void cancel_if_unanswered(struct exchange *exchange)
{
    if (!exchange->was_answered && exchange_withdraw(exchange))
        post_cancel(exchange);
}

static void abandon(void *context)
{
    const struct cancellable *call = context;
    cancel_if_unanswered(call->exchange);
    exchange_end(call->exchange);
    free(call->memory);
}

int exchange_run_or_cancel(struct exchange *exchange, int wait_ms, void *memory)
{
    struct wait wait = {.connection = exchange->connection,
                        .abandon = abandon,
                        .context = &(struct cancellable){exchange, memory}};
    exchange->wait = &wait;
    int error = exchange_send(exchange);
    if (!error)
        error = exchange_wait(exchange, wait_ms);
    if (error == E_INTERRUPTED && !exchange->was_answered) {
        post_cancel(exchange);
        error = exchange_wait(exchange, 0);
    }
    /* A second `cancel` is not wasted: a daemon may have answered the first, and then died. */
    cancel_if_unanswered(exchange);
    exchange->wait = NULL; /* no other thread can find the exchange any more */
    return error;
}

void exchanges_interrupt(struct connection *connection, const _Atomic uint32_t *interrupts)
{
    DEFER_CANCEL();
    bool may_be_reading = false;
    pthread_mutex_lock(&connection->lock);
    list_for_each(struct exchange, exchange, &connection->exchanges, node) {
        if (!exchange->wait || exchange->wait->interrupts != interrupts)
            continue;
        exchange_wake(exchange);
        may_be_reading |= !exchange->sleeping && connection->has_reader;
    }
    pthread_mutex_unlock(&connection->lock);
    if (may_be_reading) { /* only a reply wakes it early */
        struct exchange ping;
        exchange_begin(&ping, connection, "ping");
        exchange_post(&ping);
    }
}

int exchange_check(struct exchange *exchange)
{
    if (!exchange->failure.code)
        return 0;
    return error_format(E_PROTOCOL, "in the daemon's reply, %s", exchange->failure.message);
}

int exchange_check_fds(const struct exchange *exchange, size_t count)
{
    if (exchange->fds.count == count)
        return 0;
    if (exchange->fds.count > count)
        return error_set(E_PROTOCOL, "the daemon's reply has too many descriptors");
    /* The kernel says only that it has dropped some, so see whether there is room for one. */
    DEFER_CANCEL();
    int spare = fcntl(exchange->connection->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (spare < 0)
        return error_set(E_SYSTEM, "this process has run out of file descriptors");
    close(spare);
    return error_set(E_DENIED,
                     "a descriptor that the daemon sent was withheld from this process: "
                     "look for a denial by SELinux or AppArmor, or a proxy on the socket");
}

struct reader exchange_error(struct exchange *exchange)
{
    const msgpack_object *items = exchange->reply.data.via.array.ptr;
    return reader_of(exchange->was_answered ? &items[2] : NULL, "error", &exchange->failure);
}

/* Under the lock: leaves a copy of an exchange that is ending in the list, until it is answered. */
static void leave_orphan(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    /* A daemon that does not store its state gets the request on this socket, or never. */
    bool is_owed = !connection->broken.code &&
                   (connection->is_resumable ||
                    (exchange->send_state != SENT && !connection_is_absent(connection)));
    struct exchange *orphan = NULL;
    if (!is_owed || !(orphan = calloc(1, sizeof *orphan)))
        return;
    writer_init(&orphan->request);
    put_packed(&orphan->request, exchange->request.bytes, exchange->request.size);
    orphan->id = exchange->id;
    orphan->connection = connection;
    orphan->send_state = exchange->send_state;
    orphan->notify_fd = -1;
    orphan->is_orphan = true;
    list_append(&exchange->node, &orphan->node); /* it takes the place of the original */
    if (orphan->request.failed)
        exchange_free_orphan(orphan);
}

void exchange_end(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    /* In a forked child, the lock may have been held by a thread that does not exist there. */
    if (exchange->id && connection->fd >= 0) {
        pthread_mutex_lock(&connection->lock);
        if (exchange->must_arrive && !list_is_empty(&exchange->node))
            leave_orphan(exchange);
        list_remove(&exchange->node);
        if (exchange->reply.zone)
            input_recycle_zone(connection, msgpack_unpacked_release_zone(&exchange->reply));
        pthread_mutex_unlock(&connection->lock);
    }
    writer_free(&exchange->request);
    msgpack_unpacked_destroy(&exchange->reply);
    descriptors_close(&exchange->fds);
}

int exchange_finish(struct exchange *exchange)
{
    int error = exchange_run(exchange);
    exchange_end(exchange);
    return error;
}

void exchange_post(struct exchange *exchange)
{
    const char *last_error = this_thread.last_error; /* the caller may be reporting it */
    exchange->must_arrive = true;
    exchange_send(exchange);
    exchange_end(exchange);
    this_thread.last_error = last_error;
}
