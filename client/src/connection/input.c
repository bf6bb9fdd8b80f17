#include "client/src/connection/input.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "client/src/connection/resume.h"
#include "proto/base/clock.h"
#include "proto/ledger/wake.h"

#define REDIAL_MS 5
#define PROBE_WAIT_MS 20
#define INPUT_BYTES 4096
#define ZONE_BYTES 4096

int link_read_error(const msgpack_object *error, struct failure *failure)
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
        link_read_error(&array->ptr[2], &failure);
        /* One that has no room just now can be asked again, once this socket has ended. */
        if (!link_is_absent(link) || (failure.code != E_LIMIT && failure.code != E_SYSTEM))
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
        exchange_wake(exchange);
        return true;
    }
    descriptors_close(&fds);
    return false;
}

void link_recycle_zone(struct link *link, msgpack_zone *zone)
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
        link_recycle_zone(link, reply.zone);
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

/* As the reader. These return 0 or an errno. */
static int await_input(const struct link *link, int timeout_ms)
{
    return timeout_ms && poll(&(struct pollfd){.fd = link->fd, .events = POLLIN}, 1, timeout_ms) < 0
               ? errno
               : 0;
}

/* EPIPE at the end of the stream. */
static int receive(struct link *link, bool blocks)
{
    bool dropped = false; /* whoever expects descriptors counts them */
    if (!make_room(link))
        return ENOMEM;
    ssize_t received = socket_receive(link->fd, link->input + link->input_size,
                                      link->input_capacity - link->input_size,
                                      blocks ? 0 : MSG_DONTWAIT, &link->fds, &dropped);
    if (received <= 0)
        return received ? errno : EPIPE;
    link->input_size += (size_t)received;
    return 0;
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
            exchange_wake(exchange);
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
    bool is_down = link->is_down, is_unanswered = link->answered_epoch != link->epoch;
    bool blocks = prompt && !is_unanswered && (timeout_ms < 0 || timeout_ms > 2 * BLOCKING_READ_MS);
    link->has_reader = true;
    pthread_mutex_unlock(&link->lock);
    int error = is_down  ? redial(link, timeout_ms, is_unanswered)
                : blocks ? 0
                         : await_input(link, timeout_ms);
    if (!error && !is_unanswered)
        error = receive(link, blocks);
    pthread_mutex_lock(&link->lock);
    /* Under the lock, so that the first answer is either noted or still in the socket. */
    if (!error && is_unanswered)
        error = receive(link, false);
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
    bool has_given_up = (!left && exchange->patience) || (dials && link->is_down && !link->is_kept);
    return link_is_absent(link) && has_given_up ? E_DISCONNECTED : error;
}

int link_take_turn(struct exchange *exchange, int timeout_ms, bool prompt)
{
    watch_silence(&exchange->link->watch);
    return link_is_absent(exchange->link) ? take_turn_alone(exchange, timeout_ms)
                                          : take_turn(exchange, timeout_ms, prompt);
}

void link_wake_successor(struct link *link)
{
    list_for_each(struct exchange, other, &link->exchanges, node) {
        if (other->sleeping && !link->has_reader) {
            exchange_wake(other);
            return;
        }
    }
}

void link_probe(struct link *link, bool may_wait)
{
    pthread_mutex_lock(&link->lock);
    if (!link->broken.code)
        watch_silence(&link->watch);
    if (!link->has_reader && !link->broken.code && !link->is_down)
        read_for_all(link, 0, false);
    if (!link->has_reader && !link->broken.code && link->is_down) {
        read_for_all(link, 0, false);
        if (!link->is_down && !link->broken.code && may_wait)
            read_for_all(link, PROBE_WAIT_MS, false);
    }
    link_wake_successor(link);
    pthread_mutex_unlock(&link->lock);
}
