/* Tests the stated limits on the numbers of pools, clients and slots. */
#include <stdio.h>
#include <stdlib.h>

#include "proto/wire/limits.h"
#include "tests/support/ctl_tool.h"
#include "tests/support/frames_fixture.h"

/* Under ASan the tests use a tenth of each number, which takes the same paths. */
#define SCALE (TESTING_ASAN ? 10 : 1)
#define POOLS (1000 / SCALE)
#define CLIENTS (4000 / SCALE)
#define MILLION (1000000 / SCALE)

static void one_client_uses_a_thousand_pools(void **mode)
{
    testing_need_fds(4 * POOLS);
    char *config = "";
    for (int i = 0; i < POOLS; i += 50) {
        char *group = "";
        for (int j = i; j < i + 50; j++)
            group = text_of("%s[pool p%d]\nslot_size = %d\nslots = 2\nmode = %s\n", group, j, j + 4,
                            (char *)*mode);
        config = text_of("%s%s", config, group);
    }
    struct daemon *daemon = daemon_start("%s", config);
    poold_client *client = daemon_connect(daemon, "user");
    static poold_slot slots[POOLS];
    for (int i = 0; i < POOLS; i++) {
        poold_pool *pool;
        assert_ok(poold_open(client, text_of("p%d", i), &pool));
        assert_ok(poold_acquire(pool, &slots[i], 0));
        assert_int_equal(slots[i].size, i + 4);
        *(int *)slots[i].data = i;
    }
    json_t *stats = report(daemon, "stats", NULL);
    assert_length_at(stats, "pools", POOLS);
    for (int i = 0; i < POOLS; i++) {
        assert_int_at(stats, text_of("pools.%d.in_use", i), 1);
        assert_int_equal(*(int *)slots[i].data, i);
    }
    assert_ok(poold_release_many(client, slots, POOLS));
    poold_disconnect(client);
    assert_ledgers_sound(daemon);
    assert_int_equal(report_count(daemon, "leak"), 0);
    daemon_stop(daemon);
}

static void four_thousand_clients_hold_slots_and_leave_at_once(void **mode)
{
    testing_need_fds(2 * CLIENTS + 200);
    struct daemon *daemon = frames_start(*mode, CLIENTS, "");
    static struct user users[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        users[i] = frames_open(daemon, "python");
        frames_take(users[i], i);
    }
    assert_length_at(report(daemon, "clients", NULL), "clients", CLIENTS);
    assert_int_equal(frames_stat(daemon, "in_use"), CLIENTS);

    for (int i = 0; i < CLIENTS; i++)
        poold_disconnect(users[i].client);
    AWAIT(frames_stat(daemon, "in_use") == 0);
    assert_int_equal(report_count(daemon, "leak"), CLIENTS);
    json_t *leaks = report(daemon, "leaks", NULL);
    assert_int_equal(total_count(value_array(leaks, "leaks")) + value_int(leaks, "forgotten"),
                     CLIENTS);
    assert_frames_drain(daemon, CLIENTS);
    daemon_stop(daemon);
}

static bool connects(const struct daemon *daemon, poold_client **client)
{
    return poold_connect(daemon->socket, "user", client) == 0;
}

static void a_client_beyond_max_clients_is_told_so(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "[daemon]\nmax_clients = 3");
    poold_client *clients[3], *extra;
    for (int i = 0; i < 3; i++)
        AWAIT(connects(daemon, &clients[i]));
    assert_error(poold_connect(daemon->socket, "extra", &extra), POOLD_E_LIMIT);
    assert_contains(poold_last_error(), "max_clients");
    assert_length_at(CTL_JSON(daemon, "clients"), "clients", 3);

    poold_disconnect(clients[0]);
    AWAIT(connects(daemon, &clients[0]));
    for (int i = 0; i < 3; i++)
        poold_disconnect(clients[i]);
    daemon_stop(daemon);
}

static void acquire_in_batches(struct user user, poold_slot *slots, size_t count)
{
    for (size_t done = 0; done < count; done += 50000)
        assert_ok(poold_acquire_many(user.pool, slots + done, 50000, 0));
}

static void every_one_of_a_million_slots_can_be_found(void **mode)
{
    struct daemon *daemon = daemon_start(
        "[pool frames]\nslot_size = 8\nalign = 8\nslots = %d\nmode = %s\n", MILLION, (char *)*mode);
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = testing_defer(free, calloc(MILLION, sizeof *slots));
    require(slots);
    acquire_in_batches(user, slots, MILLION);
    for (size_t i = 0; i < MILLION; i++)
        *(size_t *)slots[i].data = i;
    for (size_t i = 0; i < MILLION; i++)
        require(*(size_t *)slots[i].data == i);

    /* Another client has no hints of its own, and must find the one idle slot. */
    struct user other = frames_open(daemon, "other");
    for (size_t i = 0; i < MILLION; i += 99999) {
        assert_ok(poold_release(user.client, slots[i].handle));
        frames_take(other, 0);
    }
    poold_slot none;
    assert_error(poold_try_acquire(other.pool, &none), POOLD_E_EXHAUSTED);
    assert_int_equal(frames_stat(daemon, "peak"), MILLION);

    poold_disconnect(other.client);
    poold_disconnect(user.client);
    AWAIT(frames_stat(daemon, "idle") == MILLION);
    assert_int_equal(report_count(daemon, "leak"), MILLION);
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}

static void a_pool_may_have_room_for_sixteen_million_slots(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, text_of("max_slots = %u", LIMIT_SLOTS));
    struct user user = frames_open(daemon, "user");
    poold_pool_info info = {.size = sizeof info};
    assert_ok(poold_pool_get_info(user.pool, &info));
    assert_int_equal(info.reserve, LIMIT_SLOTS);
    poold_handle handle = frames_cycle(user);
    assert_error(poold_release(user.client, handle), POOLD_E_DOUBLE_RELEASE);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(one_client_uses_a_thousand_pools),
        TEST_BOTH_MODES(four_thousand_clients_hold_slots_and_leave_at_once),
        TEST(a_client_beyond_max_clients_is_told_so),
        TEST_BOTH_MODES(every_one_of_a_million_slots_can_be_found),
        TEST_BOTH_MODES(a_pool_may_have_room_for_sixteen_million_slots),
    };
    return RUN_TESTS(tests, argc, argv);
}
