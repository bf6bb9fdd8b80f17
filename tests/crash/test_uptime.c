/* Tests that a client which never disconnects lets go of what it no longer uses, as does the daemon
 * on its behalf. With POOLD_TORTURE, everything is churned 10,000 times. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/pool_helpers.h"
#include "tests/support/procfs.h"

#define MANY_POOLS 40 /* more than the journal lists at once */
#define RECEIVERS 3

static poold_pool *make_pool(poold_client *client, const char *name, const char *mode,
                             size_t slot_size, bool ephemeral)
{
    const char *settings[] = {strcmp(mode, "direct") ? "mode=brokered" : "mode=direct", NULL};
    poold_pool_definition definition = {sizeof definition, .slot_size = slot_size, .slots = 4,
                                        .settings = settings, .ephemeral = ephemeral};
    poold_pool *pool = NULL;
    assert_ok(poold_open_or_create(client, name, &definition, &pool));
    return pool;
}

static poold_channel *open_channel(poold_client *client, const char *name, int role)
{
    poold_channel_options options = {sizeof options, .ephemeral = true};
    poold_channel *channel = NULL;
    assert_ok(poold_channel_open_with(client, name, role, &options, &channel));
    return channel;
}

static void send_one(poold_pool *pool, poold_channel *out)
{
    poold_slot slot;
    assert_ok(poold_acquire(pool, &slot, AWAIT_MS));
    memcpy(slot.data, "sent", 4);
    assert_ok(poold_send(out, slot.handle, 4, AWAIT_MS));
}

static poold_slot receive_one(poold_channel *in)
{
    poold_slot slot;
    assert_ok(poold_recv(in, &slot, AWAIT_MS));
    assert_memory_equal(slot.data, "sent", 4);
    return slot;
}

/* A pool's mapping may be in several pieces, so this counts the first ones. */
static size_t mapped_pools(pid_t pid)
{
    char line[512];
    size_t count = 0;
    snprintf(line, sizeof line, "/proc/%d/maps", (int)pid);
    FILE *maps = fopen(line, "re");
    assert_non_null(maps);
    while (fgets(line, sizeof line, maps))
        count += strstr(line, " 00000000 ") && strstr(line, "poold-slots");
    fclose(maps);
    return count;
}

/* Polls an empty channel, as an idle receiver does. */
static size_t mapped_after_poll(poold_channel *in)
{
    poold_slot slot;
    assert_error(poold_recv(in, &slot, 0), POOLD_E_TIMEOUT);
    return mapped_pools(getpid());
}

static size_t live_pools(const struct daemon *daemon)
{
    return json_array_size(value_array(report(daemon, "stats", NULL), "pools"));
}

struct scene {
    struct daemon *daemon;
    poold_client *producer, *receiver;
    poold_channel *out, *in;
};

static struct scene scene_of(struct daemon *daemon)
{
    struct scene scene = {daemon, .producer = daemon_connect(daemon, "producer"),
                          .receiver = daemon_connect(daemon, "receiver")};
    scene.out = open_channel(scene.producer, "video", POOLD_SEND);
    scene.in = open_channel(scene.receiver, "video", POOLD_RECV);
    return scene;
}

/* Makes a pool, and returns one of its slots as the receiver holds it. */
static poold_slot deliver(struct scene scene, const char *name, const char *mode, bool ephemeral)
{
    poold_pool *pool = make_pool(scene.producer, name, mode, 65536, ephemeral);
    send_one(pool, scene.out);
    assert_ok(poold_close(pool));
    return receive_one(scene.in);
}

static void finish(struct scene scene)
{
    poold_disconnect(scene.producer);
    poold_disconnect(scene.receiver);
    daemon_stop(scene.daemon);
}

/* Requires that both clients and the daemon let go of every pool, and ends the test. */
static void finish_with_nothing_mapped(struct scene scene)
{
    poold_channel *idle = open_channel(scene.producer, "idle", POOLD_RECV);
    AWAIT(mapped_after_poll(idle) + mapped_after_poll(scene.in) == 0);
    AWAIT(mapped_pools(scene.daemon->pid) == 0);
    finish(scene);
}

static void an_idle_receiver_lets_destroyed_pools_go(void **mode)
{
    struct scene scene = scene_of(daemon_start_supervised("[daemon]\n"));
    for (int i = 0; i < MANY_POOLS; i++)
        assert_ok(
            poold_release(scene.receiver, deliver(scene, text_of("p%d", i), *mode, 0).handle));
    assert_ok(poold_destroy(scene.producer, NULL, 0));
    daemon_restart(scene.daemon, SIGKILL);
    finish_with_nothing_mapped(scene);
}

static void an_ephemeral_pool_stays_for_slots_and_users_but_not_for_receivers(void **mode)
{
    struct scene scene = scene_of(daemon_start_supervised("[daemon]\n"));
    poold_slot held = deliver(scene, "held", *mode, true);
    poold_slot slot = deliver(scene, "opened", *mode, true);
    poold_pool *opened = open_pool(scene.receiver, "opened");
    assert_ok(poold_release(scene.receiver, slot.handle));
    slot = deliver(scene, "passed", *mode, true);
    daemon_restart(scene.daemon, SIGKILL);
    assert_ok(poold_release(scene.receiver, slot.handle));
    AWAIT(live_pools(scene.daemon) == 2);
    assert_int_equal(report_stat(scene.daemon, "held", "in_use"), 1);
    assert_int_equal(report_stat(scene.daemon, "opened", "slots"), 4);
    assert_memory_equal(held.data, "sent", 4);

    assert_ok(poold_release(scene.receiver, held.handle));
    assert_ok(poold_close(opened));
    AWAIT(live_pools(scene.daemon) == 0);
    finish_with_nothing_mapped(scene);
}

static void a_template_keeps_an_ephemeral_pool_until_it_is_closed(void **mode)
{
    struct scene scene = scene_of(daemon_start("[daemon]\n"));
    poold_slot slot = deliver(scene, "frames", *mode, true);
    poold_template *template = frames_template(scene.receiver, "blank", "text");
    assert_ok(poold_release(scene.receiver, slot.handle));
    assert_ok(poold_release(scene.receiver, deliver(scene, "later", *mode, true).handle));
    AWAIT(live_pools(scene.daemon) == 1);
    assert_ok(poold_acquire_template(template, &slot, NULL));
    poold_template_close(template);
    assert_memory_equal(slot.data, "text", 4);
    assert_ok(poold_release(scene.receiver, slot.handle));
    finish_with_nothing_mapped(scene);
}

static void what_the_program_can_still_reach_stays_valid(void **mode)
{
    struct scene scene = scene_of(daemon_start("[daemon]\n"));
    poold_pool *lent = NULL, *borrowed = NULL;
    poold_slot lost = deliver(scene, "lost", *mode, false);
    report(scene.daemon, "reclaim", value_of("{s:s,s:b}", "client", "receiver", "force", 1));
    poold_slot first = deliver(scene, "lent", *mode, false);
    poold_slot second = deliver(scene, "borrowed", *mode, false);
    assert_ok(poold_pool_of(scene.receiver, first.handle, &lent));
    assert_ok(poold_pool_borrow(scene.receiver, second.handle, &borrowed));
    assert_ok(poold_release(scene.receiver, first.handle));
    assert_ok(poold_release(scene.receiver, second.handle));
    assert_ok(poold_destroy(scene.producer, NULL, 0));

    poold_channel *idle = open_channel(scene.producer, "idle", POOLD_RECV);
    AWAIT(mapped_after_poll(idle) && mapped_after_poll(scene.in) == 2); /* it polls both clients */
    assert_true(procfs_count_mappings(getpid(), "poold-slots:borrowed"));
    assert_error(poold_acquire(lent, &first, 0), POOLD_E_NOT_FOUND);
    assert_contains(poold_last_error(), "\"lent\" has been destroyed");
    poold_pool_return(borrowed);
    AWAIT(mapped_after_poll(scene.in) == 1);
    assert_int_equal(*(const char *)lost.data, 0);
    finish(scene);
}

/* Rejects the first slot, after replacing the template that it came from. */
static int replace_and_reject(const poold_slot *slot, void *argument, void *client)
{
    int *calls = argument;
    poold_template *again = NULL;
    (void)slot;
    if ((*calls)++)
        return 0;
    assert_ok(poold_template_define(
        client, "blank",
        TEMPLATE(.pool_name = "frames", .bytes = "new", .length = 3, .replace = 1)));
    assert_ok(poold_template_open(client, "blank", &again));
    assert_ok(poold_template_open(client, "blank", &again));
    return 1;
}

static void a_replaced_template_lasts_while_a_call_uses_it(void **state)
{
    (void)state;
    struct scene scene = scene_of(frames_start("direct", 4, ""));
    poold_template *template = frames_template(scene.receiver, "blank", "old");
    poold_hooks hooks = {sizeof hooks, .acquire = replace_and_reject, .context = scene.receiver};
    poold_slot slot;
    int calls = 0;
    assert_ok(poold_set_hooks(poold_template_pool(template), &hooks));
    assert_ok(poold_acquire_template(template, &slot, OPTIONS(.argument = &calls)));
    assert_memory_equal(slot.data, "old", 3);
    assert_ok(poold_release(scene.receiver, slot.handle));
    AWAIT(mapped_after_poll(scene.in) && procfs_count_mappings(getpid(), "poold-template") == 1);
    finish(scene);
}

struct receiving {
    struct scene scene;
    _Atomic int received;
    _Atomic bool stops;
};

static void *receive_until_stopped(void *context)
{
    struct receiving *receiving = context;
    poold_slot slot;
    while (!receiving->stops) {
        int error = poold_recv(receiving->scene.in, &slot, 20);
        if (error == POOLD_E_TIMEOUT)
            continue;
        if (error || memcmp(slot.data, "sent", 4) != 0 ||
            poold_release(receiving->scene.receiver, slot.handle)) {
            fprintf(stderr, "a receiver failed: %s\n", poold_last_error());
            abort();
        }
        receiving->received++;
    }
    return NULL;
}

static void threads_receive_while_their_pools_are_let_go(void **state)
{
    (void)state;
    struct receiving receiving = {.scene = scene_of(daemon_start("[daemon]\n"))};
    struct scene scene = receiving.scene;
    int rounds = getenv("POOLD_TORTURE") ? 2000 : 60;
    pthread_t threads[RECEIVERS];
    for (size_t i = 0; i < RECEIVERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, receive_until_stopped, &receiving), 0);
    for (int round = 0; round < rounds; round++) {
        poold_pool *pool =
            make_pool(scene.producer, "frames", round % 4 ? "direct" : "brokered", 64, false);
        for (int i = 0; i < 8; i++)
            send_one(pool, scene.out);
        assert_ok(poold_close(pool));
        AWAIT(poold_destroy(scene.producer, "frames", 0) == 0);
    }
    poold_channel *idle = open_channel(scene.producer, "idle", POOLD_RECV);
    AWAIT(mapped_after_poll(idle) == 0);
    receiving.stops = true;
    for (size_t i = 0; i < RECEIVERS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(receiving.received, 8 * rounds);
    finish_with_nothing_mapped(scene);
}

/* The long-lived client's part in a round, once "sent" is on its way from the pool `name`. */
static void use_everything(struct scene scene, const char *name, size_t size, int round)
{
    poold_client *client = scene.receiver;
    poold_template *lasting = NULL, *brief = NULL;
    poold_pending *pending = NULL;
    poold_slot slot;
    assert_ok(poold_release(client, receive_one(scene.in).handle));
    assert_ok(poold_acquire_size(client, size, &slot, 0));
    assert_ok(poold_release_at(client, slot.handle, poold_site_of("made.py", round % 8, "f")));

    poold_pool *pool = open_pool(client, name);
    assert_ok(poold_acquire_start(pool, 1, NULL, &pending));
    poold_pending_cancel(pending);
    assert_ok(poold_close(pool));

    assert_ok(poold_template_define(
        client, "lasting",
        TEMPLATE(.pool_name = "frames", .bytes = &round, .length = sizeof round, .replace = true)));
    assert_ok(poold_template_open(client, "lasting", &lasting));
    assert_ok(poold_acquire_template(lasting, &slot, NULL));
    assert_memory_equal(slot.data, &round, sizeof round);
    assert_ok(poold_release(client, slot.handle));
    assert_ok(poold_template_define(
        client, name,
        TEMPLATE(.pool_name = round % 2 ? name : "frames", .bytes = "text", .length = 4)));
    assert_ok(poold_template_open(client, name, &brief));
    assert_ok(poold_template_remove(client, name));
    if (round % 3) /* programs that were written for the first release close none */
        poold_template_close(brief);
}

static void churn(struct scene scene, int round)
{
    const char *mode = round % 4 ? "direct" : "brokered";
    size_t size = 4096 + 64 * (size_t)(round % 100);
    char name[32], ephemeral[32];
    snprintf(name, sizeof name, "p%d", round);
    snprintf(ephemeral, sizeof ephemeral, "e%d", round);
    poold_client *visitor = daemon_connect(scene.daemon, name);
    send_one(make_pool(visitor, name, mode, size, false),
             open_channel(visitor, "video", POOLD_SEND));
    use_everything(scene, name, size, round);

    poold_channel *in = open_channel(scene.receiver, name, POOLD_RECV);
    poold_pool *pool = make_pool(visitor, ephemeral, mode, 64, true);
    poold_handle ticket = 0;
    poold_slot slot;
    assert_true(poold_channel_fd(in) >= 0);
    send_one(pool, open_channel(visitor, name, POOLD_SEND));
    assert_ok(poold_release(scene.receiver, receive_one(in).handle));
    poold_channel_close(in);
    assert_ok(poold_acquire(pool, &slot, 0));
    assert_ok(poold_share(visitor, &slot, &ticket, 1));
    assert_ok(poold_release(visitor, slot.handle));
    assert_ok(poold_claim(scene.receiver, ticket, &slot));
    assert_ok(poold_release(scene.receiver, slot.handle));
    assert_ok(poold_destroy(visitor, name, 0));
    poold_disconnect(visitor);
}

struct footprint {
    long fds, mappings, memory_kib;
};

static struct footprint footprint_of(pid_t pid)
{
    return (struct footprint){(long)procfs_count_fds(pid), (long)procfs_count_mappings(pid, ""),
                              procfs_status(pid, "RssAnon") + procfs_status(pid, "RssShmem")};
}

/* Returns once only the configured pool is left, here and in the daemon. */
static void churn_and_settle(struct scene scene, int from, int to)
{
    for (int round = from; round < to; round++) {
        const void *mark = testing_mark();
        churn(scene, round);
        testing_rewind(mark);
    }
    AWAIT(mapped_after_poll(scene.in) == 1 && mapped_pools(scene.daemon->pid) == 1);
    AWAIT(procfs_count_mappings(scene.daemon->pid, "poold-channel") == 1);
}

static void assert_flat(const char *who, pid_t pid, struct footprint before, bool is_long)
{
    AWAIT(footprint_of(pid).fds <= before.fds);
    struct footprint after = footprint_of(pid);
    print_message("%s: %ld -> %ld descriptors, %ld -> %ld mappings, %ld -> %ld KiB\n", who,
                  before.fds, after.fds, before.mappings, after.mappings, before.memory_kib,
                  after.memory_kib);
    assert_in_range(after.mappings, 0, before.mappings + 24);
    if (is_long) /* by then the daemon's histories are full */
        assert_in_range(after.memory_kib, 0, before.memory_kib + 1024);
}

static void everything_is_churned_around_one_client_and_both_stay_flat(void **state)
{
    (void)state;
    bool is_long = getenv("POOLD_TORTURE");
    int warm_up = is_long ? 4200 : 20; /* the long one has used every pool id */
    struct scene scene = scene_of(daemon_start_supervised("%s", frames_config("direct", 4, "")));
    churn_and_settle(scene, 0, warm_up);
    struct footprint client = footprint_of(getpid()), daemon = footprint_of(scene.daemon->pid);
    churn_and_settle(scene, warm_up, warm_up + (is_long ? 10000 : 150));
    assert_flat("client", getpid(), client, is_long);
    assert_flat("daemon", scene.daemon->pid, daemon, is_long);
    assert_ledgers_sound(scene.daemon);
    finish(scene);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(an_idle_receiver_lets_destroyed_pools_go),
        TEST_BOTH_MODES(an_ephemeral_pool_stays_for_slots_and_users_but_not_for_receivers),
        TEST_BOTH_MODES(a_template_keeps_an_ephemeral_pool_until_it_is_closed),
        TEST_BOTH_MODES(what_the_program_can_still_reach_stays_valid),
        TEST(a_replaced_template_lasts_while_a_call_uses_it),
        TEST(everything_is_churned_around_one_client_and_both_stay_flat),
        TEST(threads_receive_while_their_pools_are_let_go),
    };
    return RUN_TESTS(tests, argc, argv);
}
