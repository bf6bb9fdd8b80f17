#include "client/src/connection/exchange.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "client/src/base/error.h"
#include "client/src/connection/input.h"
#include "client/src/connection/output.h"
#include "client/src/connection/resume.h"
#include "client/src/connection/wait_callback.h"
#include "proto/base/clock.h"

#define LAST_CHANCE_MS 100
#define YIELD_MS 10
#define ID_AT 3 /* in a request, after [0x94, 0, 0xce] */

static void end_message(struct writer *message)
{
    while (message->depth)
        put_end(message);
}

static void begin_arguments(struct writer *message, const char *method)
{
    put_text(message, NULL, method);
    put_array(message, NULL);
    put_map(message, NULL);
}

void exchange_begin(struct exchange *exchange, struct link *link, const char *method)
{
    exchange->link = link;
    exchange->failure.code = 0;
    exchange->fds.count = 0;
    exchange->id = 0;
    exchange->must_be_certain = exchange->must_arrive = exchange->yields = exchange->is_orphan =
        false;
    exchange->progress = UNSENT;
    exchange->first_epoch = 0;
    exchange->message = 0;
    exchange->patience = 0;
    exchange->notify_fd = -1;
    exchange->wakeups = 0;
    exchange->sleeping = exchange->answered = exchange->was_answered = false;
    exchange->result = (struct reader){NULL, &exchange->failure};
    list_init(&exchange->node);
    msgpack_unpacked_init(&exchange->reply);
    writer_init(&exchange->request);
    put_array(&exchange->request, NULL);
    put_uint(&exchange->request, NULL, 0);
    put_uint(&exchange->request, NULL, UINT32_MAX); /* room for the id */
    begin_arguments(&exchange->request, method);
}

int exchange_send(struct exchange *exchange)
{
    struct link *link = exchange->link;
    struct writer *request = &exchange->request;
    end_message(request);
    if (request->failed)
        return error_set(E_SYSTEM, "out of memory for a request");
    if (request->size > LIMIT_REQUEST_BYTES)
        return error_set(E_LIMIT, "the request is larger than 64 KiB");
    pthread_mutex_lock(&link->lock);
    exchange->id = link->last_id = link->last_id % (UINT32_MAX - 1) + 1;
    for (int i = 0; i < 4; i++)
        request->bytes[ID_AT + i] = (char)(exchange->id >> (24 - 8 * i));
    list_append(&link->exchanges, &exchange->node);
    pthread_mutex_unlock(&link->lock);

    int error = E_TIMEOUT;
    if (outgoing_lock(link, link->timeout_ms)) {
        error = outgoing_flush(link);
        pthread_mutex_unlock(&link->send_lock);
    }
    if (error >= 0)
        return 0;
    pthread_mutex_lock(&link->lock);
    bool is_unsent = exchange->progress == UNSENT;
    if (is_unsent && !exchange->must_arrive) /* its caller is told so, and it must stay so */
        list_remove(&exchange->node);
    pthread_mutex_unlock(&link->lock);
    if (!is_unsent)
        return 0;
    if (error == E_TIMEOUT)
        return error_set(error, "the daemon is not reading requests");
    return error == E_DISCONNECTED ? error_from(&link->broken) : error_plain(error);
}

bool exchange_withdraw(struct exchange *exchange)
{
    if (exchange->link->fd < 0) /* in a forked child, where the request is the parent's */
        return false;
    pthread_mutex_lock(&exchange->link->lock);
    list_remove(&exchange->node);
    bool may_be_seen = exchange->progress != UNSENT;
    pthread_mutex_unlock(&exchange->link->lock);
    return may_be_seen;
}

static int outcome(struct exchange *exchange)
{
    const msgpack_object *items = exchange->reply.data.via.array.ptr;
    if (items[2].type != MSGPACK_OBJECT_NIL) {
        link_read_error(&items[2], &exchange->failure);
        return error_from(&exchange->failure);
    }
    exchange->result = reader_of(&items[3], "result", &exchange->failure);
    return exchange_check(exchange);
}

static int wait_until(struct exchange *exchange, int64_t deadline, int first_timeout_ms,
                      bool interruptible)
{
    struct link *link = exchange->link;
    int error = 0;
    int timeout_ms = first_timeout_ms;
    int64_t due = 0;
    pthread_mutex_lock(&link->lock);
    for (bool first = true; !exchange->answered && !link->broken.code && !error; first = false) {
        if (!first)
            timeout_ms = deadline_left(deadline);
        bool yields =
            exchange->yields && link_is_absent(link) && (timeout_ms < 0 || timeout_ms > YIELD_MS);
        int turn_ms = interruptible ? vigil_sleep_ms(&link->vigil, timeout_ms) : timeout_ms;
        error = link_take_turn(exchange, yields ? YIELD_MS : turn_ms, first && !interruptible);
        if (interruptible && !exchange->answered && vigil_is_due(&link->vigil, error, &due)) {
            link_wake_successor(link);
            pthread_mutex_unlock(&link->lock);
            if ((error = vigil_ask(link)))
                return error;
            pthread_mutex_lock(&link->lock);
        }
        if (error == E_INTERRUPTED && !interruptible)
            error = 0;
        if (!error && yields && link_is_absent(link))
            error = E_PENDING;
        if (!error && timeout_ms == 0)
            error = deadline && link_is_absent(link) ? E_DISCONNECTED : E_TIMEOUT;
    }
    bool answered = exchange->was_answered = exchange->answered;
    if (!answered && link->broken.code)
        error = error_from(&link->broken);
    else if (!answered && error == E_TIMEOUT)
        error_set(error, "the daemon did not answer within the request timeout");
    else if (!answered && error == E_DISCONNECTED)
        error_set(error, "the daemon has gone, and has not come back");
    else if (!answered)
        error_plain(error);
    link_wake_successor(link);
    pthread_mutex_unlock(&link->lock);
    return answered ? outcome(exchange) : error;
}

int exchange_wait(struct exchange *exchange, int wait_ms)
{
    int64_t total = wait_ms < 0 ? -1 : (int64_t)wait_ms + exchange->link->timeout_ms;
    return wait_until(exchange, deadline_after(total), total > INT32_MAX ? INT32_MAX : (int)total,
                      wait_ms != 0);
}

int exchange_poll(struct exchange *exchange)
{
    int error = wait_until(exchange, 0, 0, false);
    return error == E_TIMEOUT ? error_plain(E_PENDING) : error;
}

static bool is_unread(const struct exchange *exchange)
{
    struct link *link = exchange->link;
    int queued = 0;
    if (!outgoing_lock(link, 1))
        return false;
    bool unread = exchange->message == link->messages && ioctl(link->fd, SIOCOUTQ, &queued) == 0 &&
                  queued > 1;
    pthread_mutex_unlock(&link->send_lock);
    return unread;
}

/* After waiting in vain for an absent daemon. A daemon answers `resume` before it comes to what
 * follows, so one that has not yet done so will find the request too late. */
static int classify_absence(struct exchange *exchange)
{
    struct link *link = exchange->link;
    if (link->is_kept) { /* this process may have been stopped, with the answers in its socket */
        pthread_mutex_lock(&link->lock);
        exchange->patience = 0;
        pthread_mutex_unlock(&link->lock);
        int error = wait_until(exchange, deadline_after(LAST_CHANCE_MS), LAST_CHANCE_MS, false);
        if (exchange->was_answered)
            return error;
    }
    pthread_mutex_lock(&link->lock);
    bool is_broken = link->broken.code;
    int unread = 0;
    bool is_safe =
        exchange->progress == UNSENT || (link->answered_epoch < exchange->first_epoch &&
                                         ioctl(link->fd, FIONREAD, &unread) == 0 && !unread);
    pthread_mutex_unlock(&link->lock);
    if (is_broken || !link->is_kept)
        return E_DISCONNECTED;
    if (is_safe)
        return error_set(E_TIMEOUT,
                         "the daemon has gone, and has not come back; nothing has moved");
    link_break(link, E_DISCONNECTED, "the daemon went during a hand-off, and did not come back");
    return error_set(E_DISCONNECTED, "the daemon has gone, and the slot may have moved");
}

/* After waiting in vain for a daemon that is there. */
static int classify_silence(struct exchange *exchange)
{
    if (is_unread(exchange))
        return E_TIMEOUT;
    /* It may just have been continued, and be refusing the request. */
    int error = wait_until(exchange, deadline_after(LAST_CHANCE_MS), LAST_CHANCE_MS, false);
    if ((error != E_TIMEOUT && error != E_DISCONNECTED) || exchange->was_answered)
        return error;
    link_break(exchange->link, E_DISCONNECTED, "the daemon stopped answering during a hand-off");
    return error_set(E_DISCONNECTED, "the daemon stopped answering, and the slot may have moved");
}

/* After meeting a new daemon, which has done nothing. The old one may have, and its other clients
 * still have the memory. */
static int classify_cold_start(struct exchange *exchange)
{
    struct link *link = exchange->link;
    pthread_mutex_lock(&link->lock);
    bool is_safe = exchange->progress == UNSENT || link->answered_epoch < exchange->first_epoch;
    pthread_mutex_unlock(&link->lock);
    return is_safe ? E_RESTARTED
                   : error_set(E_DISCONNECTED,
                               "the daemon was replaced meanwhile, and the slot may have moved");
}

int exchange_run(struct exchange *exchange, int wait_ms)
{
    int error = exchange_send(exchange);
    if (error)
        return error;
    error = exchange_wait(exchange, wait_ms);
    if (error == E_DISCONNECTED && exchange->must_be_certain && !exchange->was_answered)
        error = classify_absence(exchange);
    else if (error == E_TIMEOUT && exchange->must_be_certain && !exchange->was_answered)
        error = classify_silence(exchange);
    if (error == E_RESTARTED && exchange->must_be_certain && !exchange->was_answered)
        return classify_cold_start(exchange);
    return error;
}

static void post_cancel(const struct exchange *exchange)
{
    struct exchange cancel;
    exchange_begin(&cancel, exchange->link, "cancel");
    put_uint(&cancel.request, "id", exchange->id);
    put_bool(&cancel.request, "keep_grant", true); /* since its reply may yet be taken */
    exchange_post(&cancel);
}

int exchange_run_or_cancel(struct exchange *exchange, int wait_ms)
{
    int error = exchange_send(exchange);
    if (error)
        return error;
    error = exchange_wait(exchange, wait_ms);
    if (error == E_INTERRUPTED && !exchange->was_answered) {
        post_cancel(exchange);
        error = exchange_wait(exchange, 0);
    }
    /* Even after a first `cancel`, which a daemon may have answered and then died with. */
    if (!exchange->was_answered && exchange_withdraw(exchange))
        post_cancel(exchange);
    return error;
}

int exchange_check(struct exchange *exchange)
{
    if (!exchange->failure.code)
        return 0;
    return error_format(E_PROTOCOL, "in the daemon's reply, %s", exchange->failure.message);
}

struct reader exchange_error(const struct exchange *exchange, struct failure *failure)
{
    return reader_of(exchange->was_answered ? &exchange->reply.data.via.array.ptr[2] : NULL,
                     "error", failure);
}

void exchange_end(struct exchange *exchange)
{
    /* After a fork the link is not ours, and its lock may be held by a thread that is not here. */
    if (exchange->id && exchange->link->fd >= 0) {
        pthread_mutex_lock(&exchange->link->lock);
        if (exchange->must_arrive && !list_is_empty(&exchange->node))
            resume_adopt_orphan(exchange);
        list_remove(&exchange->node);
        if (exchange->reply.zone)
            link_recycle_zone(exchange->link, msgpack_unpacked_release_zone(&exchange->reply));
        pthread_mutex_unlock(&exchange->link->lock);
    }
    writer_free(&exchange->request);
    msgpack_unpacked_destroy(&exchange->reply);
    descriptors_close(&exchange->fds);
}

int exchange_finish(struct exchange *exchange, int wait_ms)
{
    int error = exchange_run(exchange, wait_ms);
    exchange_end(exchange);
    return error;
}

void exchange_post(struct exchange *exchange)
{
    const char *last_error = this_thread.last_error; /* which may be why this is being sent */
    exchange->must_arrive = true;
    exchange_send(exchange);
    exchange_end(exchange);
    this_thread.last_error = last_error;
}

void notice_begin(struct writer *notice, const char *method)
{
    writer_init(notice);
    put_array(notice, NULL);
    put_uint(notice, NULL, 2);
    begin_arguments(notice, method);
}

bool notice_send(struct link *link, struct writer *notice, int timeout_ms)
{
    end_message(notice);
    bool sent = !notice->failed && outgoing_lock(link, timeout_ms ? timeout_ms : 1);
    if (sent) {
        sent = outgoing_send(link, notice, timeout_ms) >= 0;
        pthread_mutex_unlock(&link->send_lock);
    }
    writer_free(notice);
    return sent;
}
