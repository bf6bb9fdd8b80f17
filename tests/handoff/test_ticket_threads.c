/* Threads of one client claim and share at once. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/ticket_helpers.h"

#define THREADS 4
#define ROUNDS 40

struct crew {
    poold_client *client;
    pthread_barrier_t start;
    poold_handle tickets[THREADS];
    poold_slot view;
    int repeats;
    atomic_int next, error;
};

static void run_crew(struct crew *crew, void *(*body)(void *))
{
    pthread_t threads[THREADS];
    require(pthread_barrier_init(&crew->start, NULL, THREADS) == 0);
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, body, crew) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&crew->start);
    assert_ok(crew->error);
}

static bool passes(struct crew *crew, int error)
{
    if (error)
        crew->error = error;
    return !error;
}

static void claim_and_release(struct crew *crew, poold_handle ticket)
{
    poold_slot slot;
    if (passes(crew, poold_claim(crew->client, ticket, &slot)))
        passes(crew, poold_release(crew->client, slot.handle));
}

static void *claim_one(void *context)
{
    struct crew *crew = context;
    pthread_barrier_wait(&crew->start);
    claim_and_release(crew, crew->tickets[crew->next++]);
    return NULL;
}

static void threads_claim_before_the_pool_is_open(void **mode)
{
    struct daemon *daemon = frames_start(*mode, THREADS, "");
    struct user sender = frames_open(daemon, "sender");
    for (int round = 0; round < ROUNDS; round++) {
        struct crew crew = {.client = daemon_connect(daemon, "crew")};
        for (int i = 0; i < THREADS; i++)
            crew.tickets[i] = ticket_offer(sender, i);
        run_crew(&crew, claim_one);
        poold_disconnect(crew.client);
    }
    life_finish(daemon, sender.client);
}

static void *share_further(void *context)
{
    struct crew *crew = context;
    pthread_barrier_wait(&crew->start);
    for (int i = 0; i < crew->repeats && !crew->error; i++) {
        poold_slot view = crew->view;
        poold_handle ticket;
        if (passes(crew, poold_share(crew->client, &view, &ticket, 1)))
            claim_and_release(crew, ticket);
        passes(crew, poold_resolve(crew->client, crew->view.handle, &view));
    }
    return NULL;
}

static void threads_share_one_readers_handle_further(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "crew");
    poold_pool_info info = {.size = sizeof info};
    assert_ok(poold_pool_get_info(user.pool, &info));
    struct crew crew = {.client = user.client,
                        .view = frames_take(user, 's'),
                        .repeats = info.direct ? 20000 : 100};
    assert_ok(poold_share(user.client, &crew.view, NULL, 0));
    run_crew(&crew, share_further);
    assert_error(poold_close(user.pool), POOLD_E_BUSY);
    assert_ok(poold_release(user.client, crew.view.handle));
    assert_length_at(report_events(daemon, NULL), "", 0);
    life_finish(daemon, user.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(threads_claim_before_the_pool_is_open),
        TEST_BOTH_MODES(threads_share_one_readers_handle_further),
    };
    return RUN_TESTS(tests, argc, argv);
}
