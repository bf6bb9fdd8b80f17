/* A correct program with threads, which needs only libc and a daemon. It is built for other
 * platforms, under ThreadSanitizer and as a plugin, and with TOUR_MAIN as a program. */
#include <poolclient.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : give_up(#condition, __LINE__))
#define ROUNDS 200
#define READERS 2

int visit(void);
int tour(void);

struct party {
    poold_client *client;
    poold_pool *pool;
    poold_channel *channel;
    pthread_t thread;
    long sum;
};

static long notes[ROUNDS]; /* private memory, which a message orders too */

static void give_up(const char *condition, int line)
{
    fprintf(stderr, "tour.c:%d: %s (%s)\n", line, condition, poold_last_error());
    exit(1);
}

static struct party join(const char *pool, const char *setting, size_t slots)
{
    struct party party = {0};
    const char *settings[] = {setting, NULL};
    poold_pool_definition definition = {sizeof definition, 256, slots, slots, settings, 1};
    EXPECT(!poold_connect(NULL, NULL, &party.client));
    EXPECT(!poold_open_or_create(party.client, pool, &definition, &party.pool));
    return party;
}

static void *read_all(void *argument)
{
    struct party *party = argument;
    poold_slot slot;
    int error = 0;
    while (!(error = poold_recv(party->channel, &slot, -1))) {
        long number = *(long *)slot.data;
        EXPECT(notes[number] == number);
        party->sum += number;
        EXPECT(!poold_release(party->client, slot.handle));
    }
    EXPECT(error == POOLD_E_NO_SENDER);
    return NULL;
}

/* One reader shares the sender's client, and the other has its own. */
static void pass_slots(const char *name, const char *setting, int mode)
{
    struct party sender = join(name, setting, 8);
    struct party readers[READERS] = {sender, join(name, setting, 8)};
    poold_channel_options options = {sizeof options, mode,           POOLD_FULL_WAIT,
                                     .depth = 2,     .ephemeral = 1, .report_no_sender = 1};
    EXPECT(!poold_channel_open_with(sender.client, name, POOLD_SEND, &options, &sender.channel));
    memset(notes, 0, sizeof notes);
    for (struct party *reader = readers; reader < readers + READERS; reader++) {
        EXPECT(
            !poold_channel_open_with(reader->client, name, POOLD_RECV, &options, &reader->channel));
        EXPECT(!pthread_create(&reader->thread, NULL, read_all, reader));
    }
    for (long number = 0; number < ROUNDS; number++) {
        poold_slot slot;
        EXPECT(!poold_acquire(sender.pool, &slot, -1));
        *(long *)slot.data = notes[number] = number;
        EXPECT(!poold_send(sender.channel, slot.handle, sizeof number, -1));
    }
    poold_channel_close(sender.channel);
    long sum = 0, copies = mode == POOLD_BROADCAST ? READERS : 1;
    for (struct party *reader = readers; reader < readers + READERS; reader++) {
        EXPECT(!pthread_join(reader->thread, NULL));
        sum += reader->sum;
    }
    EXPECT(sum == copies * ROUNDS * (ROUNDS - 1) / 2);
    for (int i = 0; i < READERS; i++)
        poold_disconnect(readers[i].client);
}

static void *take_turns(void *argument)
{
    const struct party *party = argument;
    for (int round = 0; round < ROUNDS; round++) {
        poold_slot slot;
        poold_handle ticket = 0;
        EXPECT(!poold_acquire(party->pool, &slot, -1));
        memset(slot.data, round, slot.size);
        EXPECT(!poold_offer_slot(party->client, &slot, &ticket));
        EXPECT(!poold_claim(party->client, ticket, &slot));
        EXPECT(*(unsigned char *)slot.data == round);
        EXPECT(!poold_release(party->client, slot.handle));
    }
    return NULL;
}

static void share_one_slot(const char *name, const char *setting)
{
    struct party party = join(name, setting, 1);
    pthread_t other;
    EXPECT(!pthread_create(&other, NULL, take_turns, &party));
    take_turns(&party);
    EXPECT(!pthread_join(other, NULL));
    poold_disconnect(party.client);
}

static void *serve(void *argument)
{
    const struct party *party = argument;
    for (int round = 0; round < ROUNDS; round++) {
        poold_message message;
        EXPECT(!poold_recv_message(party->channel, &message, -1));
        notes[0] += message.header[0];
        if (message.slot.handle)
            ++*(long *)message.slot.data;
        EXPECT(!poold_reply(party->channel, &message));
    }
    return NULL;
}

/* Every other request has only a header. */
static void call_a_server(const char *name, const char *setting)
{
    struct party caller = join(name, setting, 8), server = caller;
    poold_channel_options options = {sizeof options, POOLD_SERVICE, .ephemeral = 1};
    EXPECT(!poold_channel_open_with(server.client, name, POOLD_RECV, &options, &server.channel));
    EXPECT(!poold_channel_open_with(caller.client, name, POOLD_SEND, &options, &caller.channel));
    EXPECT(!pthread_create(&server.thread, NULL, serve, &server));
    for (long round = 0; round < ROUNDS; round++) {
        poold_message request = {.header_size = POOLD_MAX_HEADER, .header = {1}}, reply;
        if (round % 2) {
            EXPECT(!poold_acquire(caller.pool, &request.slot, -1));
            *(long *)request.slot.data = round;
        }
        notes[0] = round;
        EXPECT(!poold_call(caller.channel, &request, &reply, -1) && notes[0] == round + 1);
        if (round % 2) {
            EXPECT(*(long *)reply.slot.data == round + 1);
            EXPECT(!poold_release(caller.client, reply.slot.handle));
        }
    }
    EXPECT(!pthread_join(server.thread, NULL));
    poold_disconnect(caller.client);
}

static int count_call(void *calls)
{
    return ++*(int *)calls == 3;
}

static void *wait_for_ever(void *argument)
{
    const struct party *party = argument;
    poold_slot slot;
    poold_acquire(party->pool, &slot, -1);
    return NULL;
}

static void wait_cancel_and_fork(const char *name, const char *setting)
{
    struct party party = join(name, setting, 1);
    struct rusage before, after;
    poold_slot held, none;
    int calls = 0, status = 0;
    EXPECT(!poold_acquire(party.pool, &held, 0));

    /* A futex call that fails or ignores its timeout would spin, without ever sleeping. */
    EXPECT(!poold_on_wait(party.client, count_call, &calls));
    EXPECT(!getrusage(RUSAGE_SELF, &before));
    EXPECT(poold_acquire(party.pool, &none, -1) == POOLD_E_INTERRUPTED);
    EXPECT(!getrusage(RUSAGE_SELF, &after));
    EXPECT(after.ru_nvcsw - before.ru_nvcsw >= 3 && after.ru_nvcsw - before.ru_nvcsw < 100);
    EXPECT(!poold_on_wait(party.client, NULL, NULL));

    void *result = NULL;
    EXPECT(!pthread_create(&party.thread, NULL, wait_for_ever, &party));
    EXPECT(!pthread_cancel(party.thread) && !pthread_join(party.thread, &result));
    EXPECT(result == PTHREAD_CANCELED);

    if (fork() == 0)
        _exit(poold_release(party.client, held.handle) != POOLD_E_FORKED);
    EXPECT(wait(&status) > 0 && status == 0);
    EXPECT(!poold_release(party.client, held.handle));
    poold_disconnect(party.client);
}

/* Leaves the thread with a lane and an error text. */
int visit(void)
{
    struct party party = join("visit", "mode=direct", 1);
    poold_slot slot;
    EXPECT(!poold_acquire(party.pool, &slot, -1) && !poold_release(party.client, slot.handle));
    EXPECT(poold_open(party.client, "missing", &party.pool) == POOLD_E_NOT_FOUND);
    poold_disconnect(party.client);
    return 0;
}

int tour(void)
{
    static const char *const settings[] = {"mode=direct", "mode=brokered", "audit=strict",
                                           "reset=zero"};
    for (int i = 0; i < 4; i++) {
        char name[] = {'a', (char)('0' + i), '\0'};
        pass_slots(name, settings[i], POOLD_QUEUE);
        name[0]++;
        pass_slots(name, settings[i], POOLD_BROADCAST);
        name[0]++;
        share_one_slot(name, settings[i]);
        name[0]++;
        call_a_server(name, settings[i]);
        name[0]++;
        if (i < 2)
            wait_cancel_and_fork(name, settings[i]);
    }
    return visit();
}

#ifdef TOUR_MAIN
int main(void)
{
    return tour();
}
#endif
