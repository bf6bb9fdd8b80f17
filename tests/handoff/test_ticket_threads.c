/* Tests threads of one client that claim and share at the same time. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/ticket_helpers.h"

#define THREADS 4
#define ROUNDS 40

struct shared {
    poold_client *client;
    pthread_barrier_t start;
    poold_handle tickets[THREADS];
    poold_slot view;
    int repeats;
    atomic_int next, error;
};

static void run_threads(struct shared *shared, void *(*body)(void *))
{
    pthread_t threads[THREADS];
    require(pthread_barrier_init(&shared->start, NULL, THREADS) == 0);
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, body, shared) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&shared->start);
    assert_ok(shared->error);
}

static bool passes(struct shared *shared, int error)
{
    if (error)
        shared->error = error;
    return !error;
}

static void claim_and_release(struct shared *shared, poold_handle ticket)
{
    poold_slot slot;
    if (passes(shared, poold_claim(shared->client, ticket, &slot)))
        passes(shared, poold_release(shared->client, slot.handle));
}

static void *claim_one(void *context)
{
    struct shared *shared = context;
    pthread_barrier_wait(&shared->start);
    claim_and_release(shared, shared->tickets[shared->next++]);
    return NULL;
}

static void threads_claim_before_the_pool_is_open(void **mode)
{
    struct daemon *daemon = frames_start(*mode, THREADS, "");
    struct user sender = frames_open(daemon, "sender");
    for (int round = 0; round < ROUNDS; round++) {
        struct shared shared = {.client = daemon_connect(daemon, "threads")};
        for (int i = 0; i < THREADS; i++)
            shared.tickets[i] = ticket_offer(sender, i);
        run_threads(&shared, claim_one);
        poold_disconnect(shared.client);
    }
    finish_all_free(daemon, sender.client);
}

static void *share_further(void *context)
{
    struct shared *shared = context;
    pthread_barrier_wait(&shared->start);
    for (int i = 0; i < shared->repeats && !shared->error; i++) {
        poold_slot view = shared->view;
        poold_handle ticket;
        if (passes(shared, poold_share(shared->client, &view, &ticket, 1)))
            claim_and_release(shared, ticket);
        passes(shared, poold_resolve(shared->client, shared->view.handle, &view));
    }
    return NULL;
}

static void threads_share_one_readers_handle_further(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "threads");
    poold_pool_info info = {.size = sizeof info};
    assert_ok(poold_pool_get_info(user.pool, &info));
    struct shared shared = {.client = user.client,
                            .view = frames_take(user, 's'),
                            .repeats = info.direct ? 20000 : 100};
    assert_ok(poold_share(user.client, &shared.view, NULL, 0));
    run_threads(&shared, share_further);
    assert_error(poold_close(user.pool), POOLD_E_BUSY);
    assert_ok(poold_release(user.client, shared.view.handle));
    assert_length_at(report_events(daemon, NULL), "", 0);
    finish_all_free(daemon, user.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(threads_claim_before_the_pool_is_open),
        TEST_BOTH_MODES(threads_share_one_readers_handle_further),
    };
    return RUN_TESTS(tests, argc, argv);
}
