/* A forked child keeps a pool's mapping, because its parent asked. */
#include <unistd.h>

#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"

struct family {
    struct user user;
    poold_slot slot;
    poold_mapping mapping;
};

static void read_the_slot(struct child *parent, void *context)
{
    (void)parent;
    struct family *family = context;
    assert_int_equal(procfs_count_mappings(getpid(), "memfd:poold"), 1);
    assert_error(poold_release(family->user.client, family->slot.handle), POOLD_E_FORKED);
    assert_error(poold_fork_omit(family->user.client, family->slot.data), POOLD_E_FORKED);
    poold_disconnect(family->user.client);
    assert_filled(&family->slot, 'p');
    poold_fork_unmap(&family->mapping);
    assert_null(family->mapping.start);
    poold_fork_unmap(&family->mapping);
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
    struct family family = {.user = frames_open(daemon, "parent")};
    poold_client *client = family.user.client;
    family.slot = frames_take(family.user, 'p');
    assert_error(poold_fork_keep(client, &family, NULL), POOLD_E_NOT_POOLED);
    assert_error(poold_fork_keep(NULL, family.slot.data, NULL), POOLD_E_INVALID);

    assert_ok(poold_fork_keep(client, family.slot.data, &family.mapping));
    child_join(child_start(read_the_slot, &family));
    assert_ok(poold_fork_omit(client, family.slot.data));
    child_join(child_start(find_no_mapping, NULL));

    assert_ok(poold_release(client, family.slot.handle));
    poold_disconnect(client);
    daemon_stop(daemon);
}

static void unmap_when_told(struct child *parent, void *context)
{
    struct family *family = context;
    child_take(parent);
    assert_filled(&family->slot, 'p');
    poold_fork_unmap(&family->mapping);
    child_post(parent, 0);
    child_linger();
}

static void the_parents_slots_are_reclaimed_once_the_child_unmaps(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct family family = {.user = frames_open(daemon, "parent")};
    family.slot = frames_take(family.user, 'p');
    assert_ok(poold_fork_keep(family.user.client, family.slot.data, &family.mapping));
    struct child *child = child_start(unmap_when_told, &family);
    poold_disconnect(family.user.client);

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
