/* Tests acquiring by size with no config, where the daemon makes size classes as they are needed.
 */
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/scratch.h"
#include "tests/support/sizing_fixture.h"

#define MIB ((size_t)1 << 20)
#define AUTO "[daemon]\nauto_size_classes = yes\n"

static struct daemon *start_without_config(void)
{
    struct daemon *daemon = daemon_new(NULL);
    daemon_launch(daemon, NULL, NULL);
    return daemon;
}

static size_t slot_size_for(poold_client *client, size_t size)
{
    poold_slot slot;
    assert_ok(poold_acquire_size(client, size, &slot, -1));
    ((char *)slot.data)[size - 1] = 1;
    assert_ok(poold_release(client, slot.handle));
    return slot.size;
}

static void no_large_size_wastes_more_than_a_quarter(void **state)
{
    (void)state;
    struct daemon *daemon = start_without_config();
    poold_client *client = daemon_connect(daemon, "user");
    assert_ok(poold_set(client, NULL, "memory_budget", "2G"));
    /* These come from the top, so that a larger class is always there already. */
    for (size_t size = 1024 * MIB; size > 65536; size -= size / 16) {
        poold_pool *pool;
        assert_ok(poold_open_size(client, size, &pool));
        poold_pool_info info = {.size = sizeof info};
        assert_ok(poold_pool_get_info(pool, &info));
        assert_in_range(info.slot_size, size, size + size / 4);
    }
    assert_int_equal(json_array_size(value_array(report(daemon, "stats", NULL), "pools")), 6 + 54);
    poold_pool *pool;
    assert_error(poold_open_size(client, 1024 * MIB + 1, &pool), POOLD_E_NOT_FOUND);
    assert_contains(poold_last_error(), "a slot has at most 1");
    poold_disconnect(client);
    daemon_stop(daemon);
}

static void a_client_does_not_remember_a_class_that_fits_badly(void **state)
{
    (void)state;
    struct daemon *daemon = start_without_config();
    poold_client *client = daemon_connect(daemon, "user");
    assert_int_equal(slot_size_for(client, MIB), MIB);
    assert_int_equal(slot_size_for(client, 65537), 80 * 1024);
    assert_int_equal(slot_size_for(client, 16 * MIB + 64), 20 * MIB);
    assert_int_equal(slot_size_for(client, 5000), 65536);
    assert_int_equal(slot_size_for(client, 1), 64);
    poold_disconnect(client);
    daemon_stop(daemon);
}

static void a_class_gives_its_idle_memory_back(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(AUTO "memory_budget = 4M\n");
    poold_client *client = daemon_connect(daemon, "user");
    assert_int_equal(slot_size_for(client, 3 * MIB), 3 * MIB);
    assert_int_equal(slot_size_for(client, 2 * MIB), 2 * MIB);
    assert_int_equal(sizing_kernel_bytes(daemon, "size-3m"), 0);
    assert_string_equal(sizing_setting(client, "size-2m", "idle_timeout"), "10s");
    assert_ok(poold_set(client, "size-2m", "idle_timeout", "1ms"));
    AWAIT(sizing_kernel_bytes(daemon, "size-2m") == 0);

    poold_slot slot;
    assert_error(poold_acquire_size(client, 5 * MIB, &slot, -1), POOLD_E_EXHAUSTED);
    assert_contains(poold_last_error(), "has no room for even one slot");
    poold_disconnect(client);
    daemon_stop(daemon);
}

static void a_class_survives_a_restart(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start_supervised(AUTO);
    poold_client *client = daemon_connect(daemon, "user");
    poold_slot slot;
    assert_ok(poold_acquire_size(client, 100000, &slot, -1));
    daemon_restart(daemon, SIGKILL);
    assert_int_at(report_pool(daemon, "size-112k"), "in_use", 1);
    assert_ok(poold_release(client, slot.handle));
    assert_int_equal(slot_size_for(client, 100000), 112 * 1024);
    poold_disconnect(client);
    daemon_stop(daemon);
}

static void a_pool_that_has_the_name_is_left_alone(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(AUTO "[pool size-2m]\nslot_size = 1K\nslots = 1\n"
                                              "[pool size-6m]\nslot_size = 4M\nmax_slots = 1\n");
    poold_client *client = daemon_connect(daemon, "user");
    poold_slot slot;
    assert_int_equal(slot_size_for(client, 2 * MIB), 4 * MIB);
    assert_error(poold_acquire_size(client, 6 * MIB, &slot, -1), POOLD_E_NOT_FOUND);
    assert_contains(poold_last_error(), "another pool is named \"size-6m\"");
    poold_disconnect(client);
    daemon_stop(daemon);
}

static void the_budget_can_be_a_share_of_the_memory(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start("[daemon]\nmemory_budget = 100%%\n");
    poold_client *client = daemon_connect(daemon, "user");
    int64_t all =
        value_int(json_object_get(report(daemon, "stats", NULL), "daemon"), "memory_budget");
    assert_in_range(all, MIB, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    assert_ok(poold_set(client, NULL, "memory_budget", "25%"));
    assert_in_range(
        value_int(json_object_get(report(daemon, "stats", NULL), "daemon"), "memory_budget"),
        all / 4 - MIB, all / 4 + MIB);
    for (const char *const *bad = WORDS("0%", "101%", "2.5%", "-1%", "%"); *bad; bad++) {
        assert_error(poold_set(client, NULL, "memory_budget", *bad), POOLD_E_INVALID);
        assert_contains(poold_last_error(), "from 1% to 100%");
    }
    poold_disconnect(client);
    daemon_stop(daemon);
}

/* Shows this process, and no other, `folder` in place of the cgroups. */
static bool mock_cgroups(const char *folder)
{
    return unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount(folder, "/sys/fs/cgroup", NULL, MS_BIND, NULL) == 0;
}

static void try_mock_cgroups(struct child *parent, void *folder)
{
    child_post(parent, mock_cgroups(folder));
}

static void have_mock_cgroups(struct child *parent, void *folder)
{
    (void)parent;
    require(mock_cgroups(folder));
}

static void the_default_budget_is_half_of_a_containers_limit(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new(NULL);
    void *folder = (void *)daemon->folder;
    if (!child_take(child_start(try_mock_cgroups, folder)))
        skip();
    require(mkdir(text_of("%s/memory", daemon->folder), 0755) == 0);
    scratch_write(folder, "memory.max", "209715200\n");
    scratch_write(folder, "memory/memory.limit_in_bytes", "209715200\n");
    daemon_launch(daemon, have_mock_cgroups, folder);
    assert_int_at(report(daemon, "stats", NULL), "daemon.memory_budget", 100 * MIB);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(no_large_size_wastes_more_than_a_quarter),
        TEST(a_client_does_not_remember_a_class_that_fits_badly),
        TEST(a_class_gives_its_idle_memory_back),
        TEST(a_class_survives_a_restart),
        TEST(a_pool_that_has_the_name_is_left_alone),
        TEST(the_budget_can_be_a_share_of_the_memory),
        TEST(the_default_budget_is_half_of_a_containers_limit),
    };
    return RUN_TESTS(tests, argc, argv);
}
