#include "tests/crash/support/workload.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/hash.h"
#include "tests/support/await.h"
#include "tests/support/cache_helpers.h"
#include "tests/support/report.h"

#define MOST_HELD 6
#define BATCH 3
#define BURST 1500 /* rounds, which are enough to earn a cache or a circuit */
#define CALLS_PER_BURST 256
#define WORDS_IN_SLOT (WORKLOAD_BYTES / sizeof(uint64_t))

struct worker {
    struct workload *workload;
    size_t number;
    poold_client *client;
    poold_pool *pools[2];
    poold_channel *queues[WORKLOAD_WORKERS], *inbox, *broadcaster, *subscriber, *publisher, *caller,
        *server, *loop_in, *loop_out;
    uint64_t call, call_stamp; /* of the call that it has in flight, or 0 */
    size_t count;
    poold_slot held[MOST_HELD + BATCH];
};

void workload_fill(struct workload *workload, const poold_slot *slot)
{
    uint64_t *words = slot->data, stamp = ++workload->stamps;
    for (size_t i = 0; i < WORDS_IN_SLOT; i++)
        words[i] = i ? hash_add(stamp, i) : stamp;
}

void workload_verify(const poold_slot *slot)
{
    const uint64_t *words = slot->data;
    for (size_t i = 1; i < WORDS_IN_SLOT; i++)
        if (words[i] != hash_add(words[0], i))
            FAIL("word %zu of the slot with handle %" PRIu64 " has changed", i, slot->handle);
}

static size_t below(size_t bound)
{
    return (size_t)random() % bound;
}

/* Adds a slot to those that the worker holds. The stamp is remembered in the tag, since bytes that
 * another holder wrote would also match their own stamp. */
static void hold(struct worker *self, poold_slot slot)
{
    workload_verify(&slot);
    slot.tag = *(const uint64_t *)slot.data;
    self->held[self->count++] = slot;
}

static poold_slot take_held(struct worker *self)
{
    size_t which = below(self->count);
    poold_slot slot = self->held[which];
    self->held[which] = self->held[--self->count];
    workload_verify(&slot);
    assert_int_equal(*(const uint64_t *)slot.data, slot.tag);
    return slot;
}

static void acquire(struct worker *self)
{
    poold_slot slots[BATCH];
    size_t count = 1 + below(BATCH);
    int error = poold_acquire_many(self->pools[below(2)], slots, count, (int)below(3));
    for (size_t i = 0; !error && i < count; i++) {
        workload_fill(self->workload, &slots[i]);
        hold(self, slots[i]);
    }
    assert_ok(error == POOLD_E_EXHAUSTED ? 0 : error);
}

static void use_assembly(struct worker *self)
{
    poold_slot slots[2];
    poold_source sources[2] = {{.pool = self->pools[below(2)]}, {.pool = self->pools[below(2)]}};
    int error = poold_acquire_assembly(self->client, sources, 2, slots, NULL);
    if (error == POOLD_E_EXHAUSTED)
        return;
    assert_ok(error);
    workload_fill(self->workload, &slots[0]);
    workload_fill(self->workload, &slots[1]);
    workload_verify(&slots[0]);
    assert_ok(poold_release(self->client, slots[0].handle));
}

static void release(struct worker *self)
{
    poold_slot slot = take_held(self);
    assert_ok(below(8) ? poold_release(self->client, slot.handle)
                       : poold_release_after(self->client, slot.handle, 1));
}

/* When workers are killed, tickets have a short lifetime so that those of dead workers expire. A
 * live worker's ticket may then expire too. */
static void claim(struct worker *self, poold_handle ticket, uint64_t stamp)
{
    poold_slot slot;
    int error = poold_claim(self->client, ticket, &slot);
    if (self->workload->has_kills && (error == POOLD_E_REVOKED || error == POOLD_E_STALE))
        return;
    assert_ok(error);
    assert_int_equal(*(const uint64_t *)slot.data, stamp);
    hold(self, slot);
}

static void offer(struct worker *self)
{
    poold_handle ticket = 0;
    poold_slot slot = take_held(self);
    assert_ok(poold_offer_slot(self->client, &slot, &ticket));
    claim(self, ticket, slot.tag);
}

static void share(struct worker *self)
{
    poold_handle ticket = 0;
    poold_slot slot = take_held(self);
    int error = poold_share(self->client, &slot, &ticket, 1);
    hold(self, slot);
    if (error == POOLD_E_EXHAUSTED)
        return;
    assert_ok(error);
    claim(self, ticket, slot.tag);
}

static void take_over(struct worker *self)
{
    poold_slot slot = take_held(self);
    int error = poold_take_over(self->client, &slot);
    if (error != POOLD_E_BUSY) {
        assert_ok(error);
        workload_fill(self->workload, &slot); /* which any other reader would notice */
    }
    hold(self, slot);
}

/* Half of the messages have a header, which is the stamp. The tag says which. */
static poold_message message_of(poold_slot slot, uint64_t tag)
{
    bool has_header = below(2);
    poold_message message = {.slot = slot, .header_size = has_header * sizeof(uint64_t)};
    memcpy(message.header, slot.data, message.header_size);
    message.slot.tag = tag * 2 + has_header;
    return message;
}

/* Returns the tag that message_of() was given. */
static uint64_t hold_message(struct worker *self, const poold_message *message)
{
    assert_int_equal(message->header_size, message->slot.tag % 2 * sizeof(uint64_t));
    assert_memory_equal(message->header, message->slot.data, message->header_size);
    hold(self, message->slot);
    return message->slot.tag / 2;
}

static bool try_to_send(struct worker *self, poold_channel *channel, uint64_t tag)
{
    poold_message message = message_of(take_held(self), tag);
    message.keep = !below(8);
    int error = message.header_size || message.keep ? poold_send_message(channel, &message, 0)
                                                    : poold_send_slot(channel, &message.slot, 0);
    if (error != POOLD_E_TIMEOUT && error != POOLD_E_EXHAUSTED)
        assert_ok(error);
    if (error || message.keep)
        hold(self, message.slot);
    return !error;
}

/* The message is counted before it is sent, so that a killed worker's successor reuses no
 * number. */
static void send_to_one(struct worker *self)
{
    size_t receiver = below(WORKLOAD_WORKERS);
    uint64_t *sent = &self->workload->sent[self->number][receiver];
    if (!try_to_send(self, self->queues[receiver], ++*sent * WORKLOAD_WORKERS + self->number))
        --*sent;
}

static void send_to_all(struct worker *self)
{
    try_to_send(self, self->broadcaster, 0);
}

static bool try_to_receive(struct worker *self, poold_channel *channel, int timeout_ms)
{
    poold_message message;
    bool is_plain = below(2);
    int error = is_plain ? poold_recv(channel, &message.slot, timeout_ms)
                         : poold_recv_message(channel, &message, timeout_ms);
    if (error == POOLD_E_TIMEOUT || (error == POOLD_E_QUOTA && channel == self->subscriber))
        return false;
    assert_ok(error);
    if (is_plain)
        hold(self, message.slot);
    uint64_t tag = is_plain ? message.slot.tag / 2 : hold_message(self, &message);
    if (channel != self->inbox)
        return true;
    uint64_t *last = &self->workload->received[tag % WORKLOAD_WORKERS][self->number];
    uint64_t number = tag / WORKLOAD_WORKERS;
    if (self->workload->has_kills ? number <= *last : number != *last + 1)
        FAIL("message %" PRIu64 " has come after message %" PRIu64, number, *last);
    *last = number;
    return true;
}

static void receive(struct worker *self)
{
    try_to_receive(self, below(2) ? self->inbox : self->subscriber, !below(16));
}

static void publish(struct worker *self)
{
    try_to_send(self, self->publisher, 0);
}

static void read_latest(struct worker *self)
{
    poold_message message;
    int error = poold_latest(self->client, "latest", &message);
    if (error == POOLD_E_TIMEOUT || error == POOLD_E_EXHAUSTED)
        return;
    assert_ok(error);
    hold_message(self, &message);
}

static void start_call(struct worker *self)
{
    if (self->call && !below(4)) {
        poold_call_cancel(self->caller, self->call);
        self->call = 0;
    }
    if (self->call)
        return;
    poold_slot slot = take_held(self);
    poold_message request = message_of(slot, self->call_stamp = slot.tag);
    int error = poold_call_start(self->caller, &request, 0, &self->call);
    if (error != POOLD_E_TIMEOUT) {
        assert_ok(error);
        return;
    }
    self->call = 0;
    hold(self, slot);
}

/* Only a server that is killed, or that leaves at the end, may fail a call. */
static void finish_call(struct worker *self)
{
    poold_message reply;
    int error =
        self->call ? poold_call_finish(self->caller, self->call, &reply, 0) : POOLD_E_TIMEOUT;
    if (error == POOLD_E_TIMEOUT)
        return;
    self->call = 0;
    if (error == POOLD_E_NO_SERVER && (self->workload->has_kills || self->workload->is_ending))
        return;
    assert_ok(error);
    assert_int_equal(hold_message(self, &reply), self->call_stamp);
}

static void serve(struct worker *self)
{
    poold_message request;
    int error = poold_recv_message(self->server, &request, 0);
    if (error == POOLD_E_TIMEOUT)
        return;
    assert_ok(error);
    workload_verify(&request.slot);
    assert_ok(poold_reply(self->server, &request));
}

/* Receives what a killed worker had left in its loop. */
static void empty_loop(struct worker *self)
{
    for (poold_slot slot; poold_recv(self->loop_in, &slot, 0) == 0;) {
        workload_verify(&slot);
        assert_ok(poold_release(self->client, slot.handle));
    }
}

/* Goes round fast enough to get a thread cache, or a circuit on the queue that only it uses. */
static void burst(struct worker *self)
{
    bool is_stream = below(2);
    poold_slot slots[2];
    uint64_t stamps[2];
    for (int round = 0; round < BURST; round++) {
        int error = poold_acquire_many(self->pools[0], slots, 2, 0);
        if (error == POOLD_E_EXHAUSTED)
            return;
        assert_ok(error);
        for (size_t i = 0; i < 2; i++) {
            workload_fill(self->workload, &slots[i]);
            stamps[i] = *(const uint64_t *)slots[i].data;
        }
        if (is_stream)
            assert_ok(poold_send_many(self->loop_out, slots, 2, 0, NULL));
        for (size_t i = 0; i < 2; i++) {
            if (is_stream)
                assert_ok(poold_recv(self->loop_in, &slots[i], 0));
            assert_int_equal(*(const uint64_t *)slots[i].data, stamps[i]);
            assert_ok(poold_release(self->client, slots[i].handle));
        }
    }
    self->workload->hot_bursts[is_stream] +=
        cache_has((struct user){self->client, self->pools[0]}, slots[0].handle);
}

static void open_channels(struct worker *self)
{
    poold_channel_options options = {.size = sizeof options, .depth = 4, .spin_us = -1};
    for (size_t i = 0; i < WORKLOAD_WORKERS; i++)
        assert_ok(poold_channel_open_with(self->client, text_of("queue%zu", i), POOLD_SEND,
                                          &options, &self->queues[i]));
    assert_ok(poold_channel_open_with(self->client, text_of("queue%zu", self->number), POOLD_RECV,
                                      &options, &self->inbox));
    const char *loop = text_of("loop%zu", self->number);
    assert_ok(poold_channel_open_with(self->client, loop, POOLD_RECV, &options, &self->loop_in));
    assert_ok(poold_channel_open_with(self->client, loop, POOLD_SEND, &options, &self->loop_out));
    options.mode = POOLD_SERVICE;
    assert_ok(poold_channel_open_with(self->client, "echo", POOLD_RECV, &options, &self->server));
    assert_ok(poold_channel_open_with(self->client, "echo", POOLD_SEND, &options, &self->caller));
    assert_ok(poold_channel_open(self->client, "latest", POOLD_SEND, &self->publisher));
    options.mode = POOLD_BROADCAST;
    options.when_full = POOLD_FULL_DROP_OLDEST;
    assert_ok(
        poold_channel_open_with(self->client, "all", POOLD_SEND, &options, &self->broadcaster));
    options.max_held = self->number;
    assert_ok(
        poold_channel_open_with(self->client, "all", POOLD_RECV, &options, &self->subscriber));
}

static void connect_worker(struct worker *self)
{
    poold_connect_options options = {sizeof options, self->workload->daemon->socket, "worker",
                                     .wait_ms = AWAIT_MS, .request_timeout_ms = AWAIT_MS};
    assert_ok(poold_connect_with(&options, &self->client));
    assert_ok(poold_open(self->client, "direct", &self->pools[0]));
    assert_ok(poold_open(self->client, "brokered", &self->pools[1]));
    open_channels(self);
    empty_loop(self);
}

static void work(struct child *parent, void *context)
{
    static void (*const taking[])(struct worker *) = {
        acquire, receive, receive, receive, receive, use_assembly, read_latest, serve, finish_call};
    static void (*const giving[])(struct worker *) = {
        release,     release,     release, offer,     share,      send_to_one,
        send_to_one, send_to_all, publish, take_over, start_call, release};
    struct worker *self = context;
    (void)parent;
    srandom((unsigned)getpid());
    connect_worker(self);
    for (; !self->workload->is_ending; self->workload->calls[self->number]++) {
        if (self->count > MOST_HELD) /* a share turns one slot into two references */
            release(self);
        else if (!TESTING_ASAN && !below(CALLS_PER_BURST))
            burst(self);
        else if (below(MOST_HELD) >= self->count)
            taking[below(COUNT_OF(taking))](self);
        else
            giving[below(COUNT_OF(giving))](self);
    }
    while (self->count)
        release(self);
    poold_disconnect(self->client);
}

static void start_worker(struct workload *workload, size_t number)
{
    workload->workers[number] =
        child_start(work, &(struct worker){.workload = workload, .number = number});
}

/* A pool's first header adds a descriptor, which must not pass for a leak. */
static void send_first_headers(struct workload *workload)
{
    struct worker first = {.workload = workload};
    connect_worker(&first);
    for (size_t i = 0; i < COUNT_OF(first.pools); i++) {
        poold_message message = {.header_size = 1};
        assert_ok(poold_acquire(first.pools[i], &message.slot, 0));
        assert_ok(poold_send_message(first.broadcaster, &message, 0));
    }
    poold_disconnect(first.client);
}

static void destroy(void *workload)
{
    munmap(workload, sizeof(struct workload));
}

struct workload *workload_start(bool has_kills)
{
    struct workload *workload =
        mmap(NULL, sizeof *workload, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(workload != MAP_FAILED);
    testing_defer(destroy, workload);
    const char *shape = text_of("slot_size = %d\nslots = %d\noffer_ttl = %s\n", WORKLOAD_BYTES,
                                WORKLOAD_SLOTS, has_kills ? "300ms" : "never");
    workload->has_kills = has_kills;
    workload->daemon =
        daemon_start_supervised("[pool direct]\n%s[pool brokered]\nmode = brokered\n%s"
                                "[channel latest]\nmode = broadcast\nhistory = 2\n",
                                shape, shape);
    send_first_headers(workload);
    for (size_t i = 0; i < WORKLOAD_WORKERS; i++)
        start_worker(workload, i);
    return workload;
}

void workload_replace(struct workload *workload, size_t worker)
{
    child_kill(workload->workers[worker]);
    start_worker(workload, worker);
}

static bool has_passed(struct workload *workload, size_t worker, uint64_t calls)
{
    siginfo_t end = {0};
    waitid(P_PID, (id_t)workload->workers[worker]->pid, &end, WEXITED | WNOHANG | WNOWAIT);
    if (end.si_pid)
        FAIL("worker %zu has failed", worker);
    return workload->calls[worker] > calls;
}

void workload_await_progress(struct workload *workload)
{
    uint64_t calls[WORKLOAD_WORKERS];
    for (size_t i = 0; i < WORKLOAD_WORKERS; i++)
        calls[i] = workload->calls[i];
    for (size_t i = 0; i < WORKLOAD_WORKERS; i++)
        AWAIT(has_passed(workload, i, calls[i]));
}

void workload_finish(struct workload *workload)
{
    workload->is_ending = true;
    for (size_t i = 0; i < WORKLOAD_WORKERS; i++)
        child_join(workload->workers[i]);
    for (size_t i = 0; i < WORKLOAD_WORKERS; i++) {
        struct worker last = {.workload = workload, .number = i};
        connect_worker(&last);
        while (try_to_receive(&last, last.inbox, 0))
            release(&last);
        poold_disconnect(last.client);
    }
    report(workload->daemon, "purge", value_of("{s:s}", "channel", "latest"));
    if (!workload->has_kills)
        assert_memory_equal(workload->received, workload->sent, sizeof workload->sent);
}
