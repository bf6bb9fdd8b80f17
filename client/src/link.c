#include "client/src/link.h"

#include <errno.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/src/resume.h"
#include "client/src/thread.h"
#include "proto/clock.h"
#include "proto/wake.h"

/* A plain blocking read is the quickest way to a prompt reply; this bounds it. It is not for waits
 * that a signal ends, since it also fails with EINTR when the process is stopped and continued. */
#define BLOCKING_READ_MS 50
#define LAST_CHANCE_MS 100
#define REDIAL_MS 5
#define PROBE_WAIT_MS 20
#define INPUT_BYTES 4096
#define ZONE_BYTES 4096
#define ID_AT 3 /* in a request, after [0x94, 0, 0xce] */

void link_tune_socket(const struct link *link)
{
    struct timeval limit = {.tv_usec = BLOCKING_READ_MS * 1000};
    setsockopt(link->fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

void link_init(struct link *link, int fd, int timeout_ms)
{
    *link = (struct link){.fd = fd, .timeout_ms = timeout_ms, .epoch = 1, .answered_epoch = 1};
    pthread_mutex_init(&link->send_lock, NULL);
    pthread_mutex_init(&link->lock, NULL);
    list_init(&link->exchanges);
    watch_init(&link->watch, fd);
    link_tune_socket(link);
}

void link_destroy(struct link *link)
{
    /* In a forked child, the list may be in the middle of a change. */
    for (struct exchange *orphan; link->fd >= 0 &&
                                  (orphan = list_first(struct exchange, &link->exchanges, node)) &&
                                  orphan->is_orphan;)
        resume_free_orphan(orphan);
    watch_destroy(&link->watch);
    if (link->fd >= 0)
        close(link->fd);
    descriptors_close(&link->fds);
    free(link->input);
    msgpack_zone_free(link->spare_zone);
}

/* The functions from here to link_break() are called under link->lock. */

static void wake(struct exchange *exchange)
{
    exchange->wakeups++;
    if (exchange->sleeping)
        futex_wake(&exchange->wakeups);
    if (exchange->notify_fd >= 0)
        eventfd_write(exchange->notify_fd, 1);
}

static void break_locked(struct link *link, int code, const char *message)
{
    if (link->broken.code)
        return;
    fail(&link->broken, code, "%s", message);
    watch_socket(&link->watch, -1);
    watch_tick(&link->watch, code == E_RESTARTED); /* and nobody silences it any more */
    if (code == E_RESTARTED && link->on_restart)
        link->on_restart(link);
    shutdown(link->fd, SHUT_RDWR);
    list_for_each(struct exchange, exchange, &link->exchanges, node)
        wake(exchange);
}

static int read_error(const msgpack_object *error, struct failure *failure)
{
    char code[64] = "", message[sizeof failure->message] = "";
    struct failure malformed = {0};
    struct reader reader = reader_of(error, "error", &malformed);
    get_text(reader, "code", code, sizeof code);
    get_cut_text(reader, "message", message, sizeof message);
    int number = error_from_code(code);
    return fail(failure, number, "%s", *message ? message : error_text(number));
}

/* True if an exchange took over the reply. */
static bool route(struct link *link, const msgpack_unpacked *reply)
{
    const msgpack_object_array *array = &reply->data.via.array;
    if (reply->data.type != MSGPACK_OBJECT_ARRAY || array->size != 4 ||
        array->ptr[0].type != MSGPACK_OBJECT_POSITIVE_INTEGER || array->ptr[0].via.u64 != 1 ||
        array->ptr[1].type != MSGPACK_OBJECT_POSITIVE_INTEGER) {
        break_locked(link, E_PROTOCOL, "the peer's reply is not msgpack-RPC");
        return false;
    }
    struct failure failure = {.code = 0};
    uint64_t id = array->ptr[1].via.u64;
    if (id == UINT32_MAX) { /* the daemon's last word */
        read_error(&array->ptr[2], &failure);
        break_locked(link, failure.code, failure.message);
        return false;
    }
    if (link->answered_epoch != link->epoch)
        resume_note_answer(link);
    struct descriptors fds = {0};
    if (link->fds.count && get_object(reader_of(&array->ptr[3], "result", &failure), "fds")) {
        fds = link->fds;
        link->fds.count = 0;
    }
    list_for_each(struct exchange, exchange, &link->exchanges, node) {
        if (exchange->id != id)
            continue;
        if (exchange->is_orphan) {
            resume_free_orphan(exchange);
            break;
        }
        list_remove(&exchange->node);
        exchange->reply = *reply;
        exchange->fds = fds;
        exchange->answered = true;
        wake(exchange);
        return true;
    }
    descriptors_close(&fds);
    return false;
}

static void recycle_zone(struct link *link, msgpack_zone *zone)
{
    if (link->spare_zone) {
        msgpack_zone_free(zone);
    } else {
        msgpack_zone_clear(zone);
        link->spare_zone = zone;
    }
}

static void deliver(struct link *link, const char *message, size_t size)
{
    msgpack_unpacked reply = {.zone = link->spare_zone};
    link->spare_zone = NULL;
    if (!reply.zone)
        reply.zone = msgpack_zone_new(ZONE_BYTES);
    char *bytes = reply.zone ? msgpack_zone_malloc_no_align(reply.zone, size) : NULL;
    if (!bytes || msgpack_unpack(memcpy(bytes, message, size), size, NULL, reply.zone,
                                 &reply.data) != MSGPACK_UNPACK_SUCCESS)
        break_locked(link, E_SYSTEM, "out of memory for the daemon's reply");
    else if (route(link, &reply))
        return;
    if (reply.zone)
        recycle_zone(link, reply.zone);
}

static void deliver_all(struct link *link)
{
    size_t at = 0;
    while (at < link->input_size && !link->broken.code) {
        enum frame_status status =
            frame_scan(&link->frame, link->input + at, link->input_size - at, LIMIT_REPLY_BYTES);
        if (status == FRAME_PARTIAL)
            break;
        if (status != FRAME_COMPLETE) {
            break_locked(link, E_PROTOCOL, "the peer's reply is malformed or too large");
            break;
        }
        deliver(link, link->input + at, link->frame.size);
        at += link->frame.size;
        link->frame.size = 0;
    }
    link->input_size -= at;
    if (at && link->input_size)
        memmove(link->input, link->input + at, link->input_size);
}

void link_break(struct link *link, int code, const char *message)
{
    pthread_mutex_lock(&link->lock);
    break_locked(link, code, message);
    pthread_mutex_unlock(&link->lock);
}

static bool make_room(struct link *link)
{
    if (link->input_size < link->input_capacity)
        return true;
    size_t capacity = link->input_capacity ? 2 * link->input_capacity : INPUT_BYTES;
    char *input = realloc(link->input, capacity);
    if (input) {
        link->input = input;
        link->input_capacity = capacity;
    }
    return input;
}

/* As the reader, without the lock. Returns 0 or an errno; EPIPE at the end of the stream. */
static int receive(struct link *link, int timeout_ms, bool prompt)
{
    bool blocks = prompt && (timeout_ms < 0 || timeout_ms > 2 * BLOCKING_READ_MS);
    bool dropped = false; /* whoever expects descriptors counts them */
    if (!make_room(link))
        return ENOMEM;
    if (!blocks && timeout_ms &&
        poll(&(struct pollfd){.fd = link->fd, .events = POLLIN}, 1, timeout_ms) < 0)
        return errno;
    ssize_t received = socket_receive(link->fd, link->input + link->input_size,
                                      link->input_capacity - link->input_size,
                                      blocks ? 0 : MSG_DONTWAIT, &link->fds, &dropped);
    if (received <= 0)
        return received ? errno : EPIPE;
    link->input_size += (size_t)received;
    return 0;
}

static bool is_absent(const struct link *link)
{
    return link->is_down || link->answered_epoch != link->epoch;
}

static void note_end(struct link *link)
{
    if (!*link->token) {
        break_locked(link, E_DISCONNECTED, "the connection to the daemon has ended");
        return;
    }
    resume_note_down(link);
    list_for_each(struct exchange, exchange, &link->exchanges, node)
        if (exchange->sleeping) /* so that it starts to count its patience */
            wake(exchange);
}

/* Without the lock. The pause also keeps it from spinning on a peer that only hangs up. */
static int redial(struct link *link, int timeout_ms, bool has_failed)
{
    int pause_ms = timeout_ms < 0 || timeout_ms > REDIAL_MS ? REDIAL_MS : timeout_ms;
    if (has_failed && pause_ms && poll(NULL, 0, pause_ms) < 0)
        return EINTR;
    return resume_dial(link) || !link->is_kept || has_failed || !pause_ms ||
                   poll(NULL, 0, pause_ms) == 0
               ? EAGAIN
               : EINTR;
}

/* One turn as the reader. Returns E_INTERRUPTED after a signal, or 0. */
static int read_for_all(struct link *link, int timeout_ms, bool prompt)
{
    bool is_down = link->is_down, has_failed = link->answered_epoch != link->epoch;
    link->has_reader = true;
    watch_silence(&link->watch);
    pthread_mutex_unlock(&link->lock);
    int error = is_down ? redial(link, timeout_ms, has_failed) : receive(link, timeout_ms, prompt);
    pthread_mutex_lock(&link->lock);
    link->has_reader = false;
    if (!error)
        deliver_all(link);
    else if (error == ENOMEM)
        break_locked(link, E_SYSTEM, "out of memory for the daemon's reply");
    else if (error != EAGAIN && error != EINTR && !link->broken.code)
        note_end(link);
    return error == EINTR ? E_INTERRUPTED : 0;
}

/* The same, or asleep if another thread is reading. */
static int take_turn(struct exchange *exchange, int timeout_ms, bool prompt)
{
    struct link *link = exchange->link;
    if (!link->has_reader)
        return read_for_all(link, timeout_ms, prompt);
    uint32_t seen = exchange->wakeups;
    exchange->sleeping = true;
    pthread_mutex_unlock(&link->lock);
    int error = timeout_ms ? futex_sleep(&exchange->wakeups, seen, timeout_ms) : 0;
    pthread_mutex_lock(&link->lock);
    exchange->sleeping = false;
    return error;
}

/* A turn while the daemon is absent. One whose state was not kept is looked for once, so that a new
 * daemon can say so; any other is waited for, for the request timeout. */
static int take_turn_alone(struct exchange *exchange, int timeout_ms)
{
    struct link *link = exchange->link;
    bool dials = link->is_down && !link->has_reader;
    if (!exchange->patience)
        exchange->patience = deadline_after(link->timeout_ms);
    int left = deadline_left(exchange->patience);
    int error = take_turn(exchange, timeout_ms < 0 || timeout_ms > left ? left : timeout_ms, false);
    if (!is_absent(link))
        exchange->patience = 0;
    else if (!left || (dials && link->is_down && !link->is_kept))
        return E_DISCONNECTED;
    return error;
}

static void wake_successor(struct link *link)
{
    list_for_each(struct exchange, other, &link->exchanges, node) {
        if (other->sleeping && !link->has_reader) {
            wake(other);
            return;
        }
    }
}

void link_probe(struct link *link, bool may_wait)
{
    pthread_mutex_lock(&link->lock);
    if (!link->has_reader && !link->broken.code && !link->is_down)
        read_for_all(link, 0, false);
    if (!link->has_reader && !link->broken.code && link->is_down) {
        read_for_all(link, 0, false);
        if (!link->is_down && !link->broken.code && may_wait)
            read_for_all(link, PROBE_WAIT_MS, false);
    }
    wake_successor(link);
    pthread_mutex_unlock(&link->lock);
}

int link_watch(struct link *link, enum watch_kind kind)
{
    pthread_mutex_lock(&link->lock);
    int fd = watch_fd(&link->watch, kind);
    pthread_mutex_unlock(&link->lock);
    return fd;
}

static int outcome(struct exchange *exchange)
{
    const msgpack_object *items = exchange->reply.data.via.array.ptr;
    if (items[2].type != MSGPACK_OBJECT_NIL) {
        read_error(&items[2], &exchange->failure);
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
    pthread_mutex_lock(&link->lock);
    for (bool first = true; !exchange->answered && !link->broken.code && !error; first = false) {
        if (!first)
            timeout_ms = deadline_left(deadline);
        error = is_absent(link) ? take_turn_alone(exchange, timeout_ms)
                                : take_turn(exchange, timeout_ms, first && !interruptible);
        if (error == E_INTERRUPTED && !interruptible)
            error = 0;
        if (!error && timeout_ms == 0)
            error = deadline && is_absent(link) ? E_DISCONNECTED : E_TIMEOUT;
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
    wake_successor(link);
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

/* A stopped daemon must not hold up those who queue behind a blocked sender either. */
bool link_lock_for_sending(struct link *link, int timeout_ms)
{
    if (pthread_mutex_trylock(&link->send_lock) == 0)
        return true;
    int64_t until = clock_ns(CLOCK_REALTIME) + (int64_t)timeout_ms * 1000000;
    struct timespec deadline = {until / 1000000000, until % 1000000000};
    return pthread_mutex_timedlock(&link->send_lock, &deadline) == 0;
}

int link_send(struct link *link, const struct writer *message, int timeout_ms)
{
    int64_t deadline = 0;
    link->messages++;
    for (size_t done = 0; done < message->size;) {
        ssize_t sent = socket_send(link->fd, message->bytes + done, message->size - done, NULL);
        if (sent >= 0) {
            done += (size_t)sent;
            continue;
        }
        if (errno == EPIPE || errno == ECONNRESET)
            return 1;
        bool full = errno == EAGAIN || errno == EINTR;
        if (!deadline)
            deadline = deadline_after(timeout_ms);
        if (full && deadline_left(deadline)) {
            poll(&(struct pollfd){.fd = link->fd, .events = POLLOUT}, 1, deadline_left(deadline));
            continue;
        }
        if (done || !full)
            link_break(link, E_DISCONNECTED, "a request to the daemon could not be sent");
        return full ? E_TIMEOUT : E_DISCONNECTED;
    }
    return 0;
}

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
    exchange->must_be_certain = exchange->must_arrive = exchange->is_queued = exchange->is_orphan =
        false;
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
    if (!link_lock_for_sending(link, link->timeout_ms))
        return error_set(E_TIMEOUT, "the daemon is not reading requests");

    link->last_id = link->last_id % (UINT32_MAX - 1) + 1;
    exchange->id = link->last_id;
    for (int i = 0; i < 4; i++)
        request->bytes[ID_AT + i] = (char)(exchange->id >> (24 - 8 * i));
    pthread_mutex_lock(&link->lock);
    list_append(&link->exchanges, &exchange->node);
    exchange->first_epoch = link->epoch;
    pthread_mutex_unlock(&link->lock);
    int error = link_send(link, request, link->timeout_ms);
    if (error) {
        pthread_mutex_lock(&link->lock);
        exchange->first_epoch = 0;
        if (error < 0) /* its caller is told that it was not sent, so it must never be */
            list_remove(&exchange->node);
        pthread_mutex_unlock(&link->lock);
    }
    exchange->is_queued = error >= 0;
    error = error > 0 ? 0 : error;
    exchange->message = link->messages;
    pthread_mutex_unlock(&link->send_lock);
    return error == E_TIMEOUT ? error_set(error, "the daemon is not reading requests")
                              : error_plain(error);
}

static bool is_unread(const struct exchange *exchange)
{
    struct link *link = exchange->link;
    int queued = 0;
    if (!link_lock_for_sending(link, 1))
        return false;
    bool unread = exchange->message == link->messages && ioctl(link->fd, SIOCOUTQ, &queued) == 0 &&
                  queued > 1;
    pthread_mutex_unlock(&link->send_lock);
    return unread;
}

/* After waiting in vain for an absent daemon. A daemon answers `resume` before it comes to what
 * follows, so one that has not yet done so will find the request too late. */
static int judge_absence(struct exchange *exchange)
{
    struct link *link = exchange->link;
    pthread_mutex_lock(&link->lock);
    bool is_broken = link->broken.code;
    bool is_safe = !exchange->answered &&
                   (!exchange->first_epoch || link->answered_epoch < exchange->first_epoch);
    pthread_mutex_unlock(&link->lock);
    if (is_broken || !link->is_kept)
        return E_DISCONNECTED;
    if (is_safe)
        return error_set(E_TIMEOUT,
                         "the daemon has gone, and has not come back; nothing has moved");
    link_break(link, E_DISCONNECTED, "the daemon went during a hand-off, and did not come back");
    return error_set(E_DISCONNECTED, "the daemon has gone, and the slot may have moved");
}

int exchange_run(struct exchange *exchange, int wait_ms)
{
    int error = exchange_send(exchange);
    if (error)
        return error;
    error = exchange_wait(exchange, wait_ms);
    if (error == E_DISCONNECTED && exchange->must_be_certain && !exchange->was_answered)
        return judge_absence(exchange);
    if (error != E_TIMEOUT || !exchange->must_be_certain || exchange->was_answered ||
        is_unread(exchange))
        return error;
    /* It may just have been continued, and be refusing the request. */
    error = wait_until(exchange, deadline_after(LAST_CHANCE_MS), LAST_CHANCE_MS, false);
    if ((error != E_TIMEOUT && error != E_DISCONNECTED) || exchange->was_answered)
        return error;
    link_break(exchange->link, E_DISCONNECTED, "the daemon stopped answering during a hand-off");
    return error_set(E_DISCONNECTED, "the daemon stopped answering, and the slot may have moved");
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
        if (exchange->must_arrive && exchange->is_queued && !exchange->answered &&
            exchange->link->is_kept && !exchange->link->broken.code)
            resume_adopt_orphan(exchange);
        list_remove(&exchange->node);
        if (exchange->reply.zone)
            recycle_zone(exchange->link, msgpack_unpacked_release_zone(&exchange->reply));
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
    bool sent = !notice->failed && link_lock_for_sending(link, timeout_ms ? timeout_ms : 1);
    if (sent) {
        sent = link_send(link, notice, timeout_ms) >= 0;
        pthread_mutex_unlock(&link->send_lock);
    }
    writer_free(notice);
    return sent;
}
