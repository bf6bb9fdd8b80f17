#include "tests/crash/support/workload.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/hash.h"
#include "tests/support/await.h"

#define HAND 6
#define BATCH 3
#define WORDS_IN_SLOT (CREW_BYTES / sizeof(uint64_t))

struct member {
    struct crew *crew;
    size_t number;
    poold_client *client;
    poold_pool *pools[2];
    poold_channel *queues[CREW_SIZE], *inbox, *announcer, *listener;
    size_t count;
    poold_slot hand[HAND + BATCH];
};

void crew_fill(struct crew *crew, const poold_slot *slot)
{
    uint64_t *words = slot->data, stamp = ++crew->stamps;
    for (size_t i = 0; i < WORDS_IN_SLOT; i++)
        words[i] = i ? hash_add(stamp, i) : stamp;
}

void crew_verify(const poold_slot *slot)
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

/* A slot in hand has its stamp as its tag, since another holder's bytes would be whole too. */
static void keep(struct member *self, poold_slot slot)
{
    crew_verify(&slot);
    slot.tag = *(const uint64_t *)slot.data;
    self->hand[self->count++] = slot;
}

static poold_slot take_from_hand(struct member *self)
{
    size_t which = below(self->count);
    poold_slot slot = self->hand[which];
    self->hand[which] = self->hand[--self->count];
    crew_verify(&slot);
    assert_int_equal(*(const uint64_t *)slot.data, slot.tag);
    return slot;
}

static void acquire(struct member *self)
{
    poold_slot slots[BATCH];
    size_t count = 1 + below(BATCH);
    int error = poold_acquire_many(self->pools[below(2)], slots, count, (int)below(3));
    for (size_t i = 0; !error && i < count; i++) {
        crew_fill(self->crew, &slots[i]);
        keep(self, slots[i]);
    }
    assert_ok(error == POOLD_E_EXHAUSTED ? 0 : error);
}

static void use_assembly(struct member *self)
{
    poold_slot slots[2];
    poold_source sources[2] = {{.pool = self->pools[below(2)]}, {.pool = self->pools[below(2)]}};
    int error = poold_acquire_assembly(self->client, sources, 2, slots, NULL);
    if (error == POOLD_E_EXHAUSTED)
        return;
    assert_ok(error);
    crew_fill(self->crew, &slots[0]);
    crew_fill(self->crew, &slots[1]);
    crew_verify(&slots[0]);
    assert_ok(poold_release(self->client, slots[0].handle));
}

static void release(struct member *self)
{
    poold_slot slot = take_from_hand(self);
    assert_ok(below(8) ? poold_release(self->client, slot.handle)
                       : poold_release_after(self->client, slot.handle, 1));
}

/* A mortal crew's tickets expire soon, since those of the dead have to. */
static void claim(struct member *self, poold_handle ticket, uint64_t stamp)
{
    poold_slot slot;
    int error = poold_claim(self->client, ticket, &slot);
    if (self->crew->is_mortal && (error == POOLD_E_REVOKED || error == POOLD_E_STALE))
        return;
    assert_ok(error);
    assert_int_equal(*(const uint64_t *)slot.data, stamp);
    keep(self, slot);
}

static void offer(struct member *self)
{
    poold_handle ticket = 0;
    poold_slot slot = take_from_hand(self);
    assert_ok(poold_offer_slot(self->client, &slot, &ticket));
    claim(self, ticket, slot.tag);
}

static void share(struct member *self)
{
    poold_handle ticket = 0;
    poold_slot slot = take_from_hand(self);
    int error = poold_share(self->client, &slot, &ticket, 1);
    keep(self, slot);
    if (error == POOLD_E_EXHAUSTED)
        return;
    assert_ok(error);
    claim(self, ticket, slot.tag);
}

static bool try_to_send(struct member *self, poold_channel *channel, uint64_t tag)
{
    poold_slot slot = take_from_hand(self);
    slot.tag = tag;
    int error = poold_send_slot(channel, &slot, 0);
    if (error == POOLD_E_TIMEOUT || error == POOLD_E_EXHAUSTED)
        keep(self, slot);
    else
        assert_ok(error);
    return !error;
}

/* It is counted first, so that the successor of one that is killed uses no number again. */
static void send_to_one(struct member *self)
{
    size_t receiver = below(CREW_SIZE);
    uint64_t *sent = &self->crew->sent[self->number][receiver];
    if (!try_to_send(self, self->queues[receiver], ++*sent * CREW_SIZE + self->number))
        --*sent;
}

static void send_to_all(struct member *self)
{
    try_to_send(self, self->announcer, 0);
}

static bool try_to_receive(struct member *self, poold_channel *channel, int timeout_ms)
{
    poold_slot slot;
    int error = poold_recv(channel, &slot, timeout_ms);
    if (error == POOLD_E_TIMEOUT)
        return false;
    assert_ok(error);
    keep(self, slot);
    if (channel != self->inbox)
        return true;
    uint64_t *last = &self->crew->received[slot.tag % CREW_SIZE][self->number];
    uint64_t number = slot.tag / CREW_SIZE;
    if (self->crew->is_mortal ? number <= *last : number != *last + 1)
        FAIL("parcel %" PRIu64 " has come after parcel %" PRIu64, number, *last);
    *last = number;
    return true;
}

static void receive(struct member *self)
{
    try_to_receive(self, below(2) ? self->inbox : self->listener, !below(16));
}

static void open_channels(struct member *self)
{
    poold_channel_options options = {.size = sizeof options, .depth = 4, .spin_us = -1};
    for (size_t i = 0; i < CREW_SIZE; i++)
        assert_ok(poold_channel_open_with(self->client, text_of("queue%zu", i), POOLD_SEND,
                                          &options, &self->queues[i]));
    assert_ok(poold_channel_open_with(self->client, text_of("queue%zu", self->number), POOLD_RECV,
                                      &options, &self->inbox));
    options.mode = POOLD_BROADCAST;
    options.when_full = POOLD_FULL_DROP_OLDEST;
    assert_ok(poold_channel_open_with(self->client, "all", POOLD_SEND, &options, &self->announcer));
    assert_ok(poold_channel_open_with(self->client, "all", POOLD_RECV, &options, &self->listener));
}

static void enter(struct member *self)
{
    poold_connect_options options = {sizeof options, self->crew->daemon->socket, "member",
                                     .wait_ms = AWAIT_MS, .request_timeout_ms = AWAIT_MS};
    assert_ok(poold_connect_with(&options, &self->client));
    assert_ok(poold_open(self->client, "direct", &self->pools[0]));
    assert_ok(poold_open(self->client, "brokered", &self->pools[1]));
    open_channels(self);
}

static void work(struct child *parent, void *context)
{
    static void (*const taking[])(struct member *) = {acquire, receive, receive,
                                                      receive, receive, use_assembly};
    static void (*const giving[])(struct member *) = {
        release, release, release, offer, share, send_to_one, send_to_one, send_to_all};
    struct member *self = context;
    (void)parent;
    srandom((unsigned)getpid());
    enter(self);
    for (; !self->crew->is_ending; self->crew->calls[self->number]++) {
        if (self->count > HAND) /* a share gives one slot and takes two */
            release(self);
        else if (below(HAND) >= self->count)
            taking[below(COUNT_OF(taking))](self);
        else
            giving[below(COUNT_OF(giving))](self);
    }
    while (self->count)
        release(self);
    poold_disconnect(self->client);
}

static void hire(struct crew *crew, size_t number)
{
    crew->members[number] = child_start(work, &(struct member){.crew = crew, .number = number});
}

static void destroy(void *crew)
{
    munmap(crew, sizeof(struct crew));
}

struct crew *crew_start(bool is_mortal)
{
    struct crew *crew =
        mmap(NULL, sizeof *crew, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(crew != MAP_FAILED);
    testing_defer(destroy, crew);
    const char *shape = text_of("slot_size = %d\nslots = %d\noffer_ttl = %s\n", CREW_BYTES,
                                CREW_SLOTS, is_mortal ? "300ms" : "never");
    crew->is_mortal = is_mortal;
    crew->daemon = daemon_start_supervised("[pool direct]\n%s[pool brokered]\nmode = brokered\n%s",
                                           shape, shape);
    for (size_t i = 0; i < CREW_SIZE; i++)
        hire(crew, i);
    return crew;
}

void crew_replace(struct crew *crew, size_t member)
{
    child_kill(crew->members[member]);
    hire(crew, member);
}

static bool has_passed(struct crew *crew, size_t member, uint64_t calls)
{
    siginfo_t end = {0};
    waitid(P_PID, (id_t)crew->members[member]->pid, &end, WEXITED | WNOHANG | WNOWAIT);
    if (end.si_pid)
        FAIL("member %zu has failed", member);
    return crew->calls[member] > calls;
}

void crew_await_progress(struct crew *crew)
{
    uint64_t calls[CREW_SIZE];
    for (size_t i = 0; i < CREW_SIZE; i++)
        calls[i] = crew->calls[i];
    for (size_t i = 0; i < CREW_SIZE; i++)
        AWAIT(has_passed(crew, i, calls[i]));
}

void crew_finish(struct crew *crew)
{
    crew->is_ending = true;
    for (size_t i = 0; i < CREW_SIZE; i++)
        child_join(crew->members[i]);
    for (size_t i = 0; i < CREW_SIZE; i++) {
        struct member last = {.crew = crew, .number = i};
        enter(&last);
        while (try_to_receive(&last, last.inbox, 0))
            release(&last);
        poold_disconnect(last.client);
    }
    if (!crew->is_mortal)
        assert_memory_equal(crew->received, crew->sent, sizeof crew->sent);
}
