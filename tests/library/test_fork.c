/* Tests what happens to a client when its process forks. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"

struct fixture {
    const struct daemon *daemon;
    struct user user;
    poold_slot slot;
    atomic_bool stop;
};

static void use_the_inherited_client(struct child *parent, void *context)
{
    (void)parent;
    struct fixture *fixture = context;
    struct user user = fixture->user;
    poold_slot slot;
    poold_pool *pool;
    assert_error(poold_acquire(user.pool, &slot, 0), POOLD_E_FORKED);
    assert_error(poold_try_acquire(user.pool, &slot), POOLD_E_FORKED);
    assert_error(poold_acquire_many(user.pool, &slot, 1, 0), POOLD_E_FORKED);
    assert_error(poold_release(user.client, fixture->slot.handle), POOLD_E_FORKED);
    assert_error(poold_release_many(user.client, &fixture->slot, 1), POOLD_E_FORKED);
    assert_error(poold_keep(user.client, fixture->slot.handle), POOLD_E_FORKED);
    assert_error(poold_open(user.client, "frames", &pool), POOLD_E_FORKED);
    assert_error(poold_close(user.pool), POOLD_E_FORKED);
    assert_error(report_try(user.client, "ping", NULL, NULL), POOLD_E_FORKED);
    assert_int_equal(procfs_count_mappings(getpid(), "memfd:poold"), 0);
    poold_disconnect(user.client);
}

static void an_inherited_client_is_refused_and_the_parent_is_unharmed(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct fixture fixture = {.user = frames_open(daemon, "parent")};
    fixture.slot = frames_take(fixture.user, 'p');
    frames_cycle(fixture.user);
    child_join(child_start(use_the_inherited_client, &fixture));

    assert_int_equal(frames_stat(daemon, "in_use"), 1);
    assert_filled(&fixture.slot, 'p');
    assert_ok(report_try(fixture.user.client, "ping", NULL, NULL));
    assert_ok(poold_release(fixture.user.client, fixture.slot.handle));
    poold_disconnect(fixture.user.client);
    assert_length_at(report_events(daemon, NULL), "", 0);
    daemon_stop(daemon);
}

static const char *take_here(struct user user, poold_slot *slot)
{
    return SITE(poold_acquire(user.pool, slot, 0), 0);
}

/* The new mappings may well land where the parent's were. */
static void connect_anew(struct child *parent, void *context)
{
    (void)parent;
    struct fixture *fixture = context;
    struct user own = frames_open(fixture->daemon, "child");
    poold_slot slot;
    take_here(own, &slot);
    assert_error(poold_release(own.client, fixture->slot.handle), POOLD_E_NOT_OWNER);
    assert_error(poold_release(fixture->user.client, slot.handle), POOLD_E_FORKED);
    poold_disconnect(fixture->user.client);
    *(volatile char *)slot.data = 1;
    frames_cycle(own);
}

static void a_child_may_connect_anew_and_its_sites_are_its_own(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct fixture fixture = {.daemon = daemon, .user = frames_open(daemon, "parent")};
    const char *site = take_here(fixture.user, &fixture.slot);
    child_join(child_start(connect_anew, &fixture));
    AWAIT(report_count(daemon, "leak") == 1);
    assert_actor(value_only(report_events(daemon, "leak")), "", "child", site);
    assert_ok(poold_release(fixture.user.client, fixture.slot.handle));
    poold_disconnect(fixture.user.client);
    daemon_stop(daemon);
}

static void *connect_over_and_over(void *context)
{
    struct fixture *fixture = context;
    while (!fixture->stop) {
        poold_client *client;
        poold_pool *pool;
        poold_slot slot;
        if (poold_connect(fixture->daemon->socket, "restless", &client))
            return fixture;
        int error = poold_open(client, "frames", &pool) || poold_acquire(pool, &slot, AWAIT_MS);
        poold_disconnect(client);
        if (error)
            return fixture;
    }
    return NULL;
}

static void linger(struct child *parent, void *context)
{
    (void)parent;
    (void)context;
    child_linger();
}

/* A socket, descriptor or mapping that slipped into a child would keep a slot for its lifetime. */
static void forks_in_one_thread_inherit_no_lease_from_another(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 64, "");
    struct fixture fixture = {.daemon = daemon};
    pthread_t thread;
    require(pthread_create(&thread, NULL, connect_over_and_over, &fixture) == 0);
    AWAIT(report_count(daemon, "leak") > 0);
    for (int i = 0; i < 150; i++)
        child_start(linger, NULL);
    fixture.stop = true;
    void *failed;
    pthread_join(thread, &failed);
    assert_null(failed);
    AWAIT(frames_stat(daemon, "in_use") == 0);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(an_inherited_client_is_refused_and_the_parent_is_unharmed),
        TEST_BOTH_MODES(a_child_may_connect_anew_and_its_sites_are_its_own),
        TEST_BOTH_MODES(forks_in_one_thread_inherit_no_lease_from_another),
    };
    return RUN_TESTS(tests, argc, argv);
}
