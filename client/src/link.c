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

#include "client/src/thread.h"
#include "proto/clock.h"
#include "proto/wake.h"

/* A plain blocking read is the quickest way to a prompt reply; this bounds it. It is not for waits
 * that a signal ends, since it also fails with EINTR when the process is stopped and continued. */
#define BLOCKING_READ_MS 50
#define LAST_CHANCE_MS 100
#define INPUT_BYTES 4096
#define ZONE_BYTES 4096
#define ID_AT 3 /* in a request, after [0x94, 0, 0xce] */

void link_init(struct link *link, int fd, int timeout_ms)
{
    *link = (struct link){.fd = fd, .timeout_ms = timeout_ms};
    pthread_mutex_init(&link->send_lock, NULL);
    pthread_mutex_init(&link->lock, NULL);
    list_init(&link->exchanges);
    struct timeval limit = {.tv_usec = BLOCKING_READ_MS * 1000};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

void link_destroy(struct link *link)
{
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
    struct descriptors fds = {0};
    if (link->fds.count && get_object(reader_of(&array->ptr[3], "result", &failure), "fds")) {
        fds = link->fds;
        link->fds.count = 0;
    }
    list_for_each(struct exchange, exchange, &link->exchanges, node) {
        if (exchange->id != id)
            continue;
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

static void link_break(struct link *link, int code, const char *message)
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

/* One turn as the reader or asleep. Returns E_INTERRUPTED after a signal, or 0. */
static int take_turn(struct exchange *exchange, int timeout_ms, bool prompt)
{
    struct link *link = exchange->link;
    if (link->has_reader) {
        uint32_t seen = exchange->wakeups;
        exchange->sleeping = true;
        pthread_mutex_unlock(&link->lock);
        int error = timeout_ms ? futex_sleep(&exchange->wakeups, seen, timeout_ms) : 0;
        pthread_mutex_lock(&link->lock);
        exchange->sleeping = false;
        return error;
    }
    link->has_reader = true;
    pthread_mutex_unlock(&link->lock);
    int error = receive(link, timeout_ms, prompt);
    pthread_mutex_lock(&link->lock);
    link->has_reader = false;
    if (!error)
        deliver_all(link);
    else if (error == ENOMEM)
        break_locked(link, E_SYSTEM, "out of memory for the daemon's reply");
    else if (error != EAGAIN && error != EINTR)
        break_locked(link, E_DISCONNECTED, "the connection to the daemon has ended");
    return error == EINTR ? E_INTERRUPTED : 0;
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
        if (take_turn(exchange, timeout_ms, first && !interruptible) && interruptible)
            error = E_INTERRUPTED;
        else if (timeout_ms == 0)
            error = E_TIMEOUT;
    }
    bool answered = exchange->was_answered = exchange->answered;
    if (!answered && link->broken.code)
        error = error_from(&link->broken);
    else if (!answered && error == E_TIMEOUT)
        error_set(error, "the daemon did not answer within the request timeout");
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
static bool lock_for_sending(struct link *link, int timeout_ms)
{
    if (pthread_mutex_trylock(&link->send_lock) == 0)
        return true;
    int64_t until = clock_ns(CLOCK_REALTIME) + (int64_t)timeout_ms * 1000000;
    struct timespec deadline = {until / 1000000000, until % 1000000000};
    return pthread_mutex_timedlock(&link->send_lock, &deadline) == 0;
}

/* Under send_lock. A peer that has gone is no error here: the reader finds out why it went. */
static int send_whole(struct link *link, const struct writer *message, int timeout_ms)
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
            return 0;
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
    exchange->must_be_certain = false;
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
    if (!lock_for_sending(link, link->timeout_ms))
        return error_set(E_TIMEOUT, "the daemon is not reading requests");

    link->last_id = link->last_id % (UINT32_MAX - 1) + 1;
    exchange->id = link->last_id;
    for (int i = 0; i < 4; i++)
        request->bytes[ID_AT + i] = (char)(exchange->id >> (24 - 8 * i));
    pthread_mutex_lock(&link->lock);
    list_append(&link->exchanges, &exchange->node);
    pthread_mutex_unlock(&link->lock);
    int error = send_whole(link, request, link->timeout_ms);
    exchange->message = link->messages;
    pthread_mutex_unlock(&link->send_lock);
    return error == E_TIMEOUT ? error_set(error, "the daemon is not reading requests")
                              : error_plain(error);
}

static bool is_unread(const struct exchange *exchange)
{
    struct link *link = exchange->link;
    int queued = 0;
    if (!lock_for_sending(link, 1))
        return false;
    bool unread = exchange->message == link->messages && ioctl(link->fd, SIOCOUTQ, &queued) == 0 &&
                  queued > 1;
    pthread_mutex_unlock(&link->send_lock);
    return unread;
}

int exchange_run(struct exchange *exchange, int wait_ms)
{
    int error = exchange_send(exchange);
    if (error)
        return error;
    error = exchange_wait(exchange, wait_ms);
    if (error != E_TIMEOUT || !exchange->must_be_certain || exchange->was_answered ||
        is_unread(exchange))
        return error;
    /* It may just have been continued, and be refusing the request. */
    error = wait_until(exchange, deadline_after(LAST_CHANCE_MS), LAST_CHANCE_MS, false);
    if (error != E_TIMEOUT || exchange->was_answered)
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
    bool sent = !notice->failed && lock_for_sending(link, timeout_ms ? timeout_ms : 1);
    if (sent) {
        sent = send_whole(link, notice, timeout_ms) == 0;
        pthread_mutex_unlock(&link->send_lock);
    }
    writer_free(notice);
    return sent;
}
