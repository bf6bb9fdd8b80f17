/* Tests that a forked child inherits a pool's mapping when its parent has asked for that. */
#include <unistd.h>

#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"

struct fixture {
    struct user user;
    poold_slot slot;
    poold_mapping mapping;
};

static void read_the_slot(struct child *parent, void *context)
{
    (void)parent;
    struct fixture *fixture = context;
    assert_int_equal(procfs_count_mappings(getpid(), "memfd:poold"), 1);
    assert_error(poold_release(fixture->user.client, fixture->slot.handle), POOLD_E_FORKED);
    assert_error(poold_fork_omit(fixture->user.client, fixture->slot.data), POOLD_E_FORKED);
    poold_disconnect(fixture->user.client);
    assert_filled(&fixture->slot, 'p');
    poold_fork_unmap(&fixture->mapping);
    assert_null(fixture->mapping.start);
    poold_fork_unmap(&fixture->mapping);
    assert_int_equal(procfs_count_mappings(getpid(), "memfd:poold"), 0);
}

static void find_no_mapping(struct child *parent, void *context)
{
    (void)parent;
    (void)context;
    assert_int_equal(procfs_count_mappings(getpid(), "memfd:poold"), 0);
}

static void children_keep_the_bytes_between_keep_and_omit(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct fixture fixture = {.user = frames_open(daemon, "parent")};
    poold_client *client = fixture.user.client;
    fixture.slot = frames_take(fixture.user, 'p');
    assert_error(poold_fork_keep(client, &fixture, NULL), POOLD_E_NOT_POOLED);
    assert_error(poold_fork_keep(NULL, fixture.slot.data, NULL), POOLD_E_INVALID);

    assert_ok(poold_fork_keep(client, fixture.slot.data, &fixture.mapping));
    child_join(child_start(read_the_slot, &fixture));
    assert_ok(poold_fork_omit(client, fixture.slot.data));
    child_join(child_start(find_no_mapping, NULL));

    assert_ok(poold_release(client, fixture.slot.handle));
    poold_disconnect(client);
    daemon_stop(daemon);
}

static void unmap_when_told(struct child *parent, void *context)
{
    struct fixture *fixture = context;
    child_take(parent);
    assert_filled(&fixture->slot, 'p');
    poold_fork_unmap(&fixture->mapping);
    child_post(parent, 0);
    child_linger();
}

static void the_parents_slots_are_reclaimed_once_the_child_unmaps(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct fixture fixture = {.user = frames_open(daemon, "parent")};
    fixture.slot = frames_take(fixture.user, 'p');
    assert_ok(poold_fork_keep(fixture.user.client, fixture.slot.data, &fixture.mapping));
    struct child *child = child_start(unmap_when_told, &fixture);
    poold_disconnect(fixture.user.client);

    struct user other = frames_open(daemon, "other");
    frames_cycle(other);
    poold_disconnect(other.client);
    assert_int_equal(frames_stat(daemon, "in_use"), 1);
    child_post(child, 0);
    child_take(child);
    AWAIT(frames_stat(daemon, "in_use") == 0);
    child_kill(child);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(children_keep_the_bytes_between_keep_and_omit),
        TEST_BOTH_MODES(the_parents_slots_are_reclaimed_once_the_child_unmaps),
    };
    return RUN_TESTS(tests, argc, argv);
}
