/* Tests a pool's slot sizes and alignment, its committed and sealed memory, and opening and closing
 * it. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/wire/limits.h"
#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"

struct shape {
    size_t slot_size, align; /* 0: the default */
};

static size_t expected_alignment(struct shape shape)
{
    if (shape.align)
        return shape.align;
    return shape.slot_size >= 4096 ? 4096 : 64;
}

static void check_shape(poold_pool *pool, poold_client *client, struct shape shape)
{
    poold_pool_info info = {.size = sizeof info};
    assert_ok(poold_pool_get_info(pool, &info));
    size_t align = expected_alignment(shape);
    assert_int_equal(info.slot_size, shape.slot_size);
    assert_int_equal(info.stride, (shape.slot_size + align - 1) / align * align);

    poold_slot slots[3];
    assert_ok(poold_acquire_many(pool, slots, 3, 0));
    for (int i = 0; i < 3; i++) {
        assert_int_equal(slots[i].size, shape.slot_size);
        assert_int_equal((uintptr_t)slots[i].data % align, 0);
        assert_int_equal(((uintptr_t)slots[i].data - (uintptr_t)info.base) % info.stride, 0);
        memset(slots[i].data, 'a' + i, slots[i].size);
    }
    for (int i = 0; i < 3; i++)
        assert_filled(&slots[i], 'a' + i);
    assert_ok(poold_release_many(client, slots, 3));
}

static void slots_have_their_size_and_alignment(void **mode)
{
    static const struct shape shapes[] = {
        {1, 0},       {63, 0},      {64, 0},     {65, 0},
        {4095, 0},    {4096, 0},    {4097, 0},   {1, 1},
        {3, 2},       {20, 8},      {100, 4096}, {5000, 64},
        {100, 65536}, {1000001, 0}, {7, 1},      {100, LIMIT_ALIGN},
    };
    char *config = "";
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        config = text_of("%s[pool p%zu]\nslot_size = %zu\nslots = 3\nmode = %s\n%s", config, i,
                         shapes[i].slot_size, (char *)*mode,
                         shapes[i].align ? text_of("align = %zu\n", shapes[i].align) : "");
    struct daemon *daemon = daemon_start("%s", config);
    poold_client *client = daemon_connect(daemon, "user");
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        poold_pool *pool;
        assert_ok(poold_open(client, text_of("p%zu", i), &pool));
        check_shape(pool, client, shapes[i]);
    }
    poold_disconnect(client);
    daemon_stop(daemon);
}

static void a_slot_may_be_a_gibibyte(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start("[pool frames]\nslot_size = 1G\nslots = 1\n");
    struct user user = frames_open(daemon, "user");
    poold_slot slot;
    assert_ok(poold_acquire(user.pool, &slot, 0));
    assert_int_equal(slot.size, 1 << 30);
    volatile char *bytes = slot.data;
    bytes[0] = 'a';
    bytes[slot.size - 1] = 'z';
    assert_int_equal(bytes[0] + bytes[slot.size - 1], 'a' + 'z');
    assert_int_equal(frames_stat(daemon, "committed_bytes"), 1 << 30);
    assert_ok(poold_release(user.client, slot.handle));
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void memory_is_committed_before_anyone_is_served(void **mode)
{
    struct daemon *daemon =
        daemon_start("[pool frames]\nslot_size = 1M\nslots = 32\nmode = %s\n", (char *)*mode);
    struct stat status;
    require(fstat(frames_session(daemon, "user").wire->fds[0], &status) == 0);
    assert_true(status.st_blocks * 512 >= 32 << 20);
    assert_int_equal(frames_stat(daemon, "committed_bytes"), 32 << 20);
    daemon_stop(daemon);
}

/* Opens the pool as the library does, to get every descriptor that a client can get. */
static struct wire *open_directly(const struct daemon *daemon, int layout, json_t **opened)
{
    struct wire *wire = wire_connect(daemon->socket);
    wire_call(wire, "hello", value_of("{s:i,s:i}", "version", 1, "journal", layout));
    *opened = wire_call(wire, "open", value_of("{s:s,s:i}", "pool", "frames", "direct", layout));
    return wire;
}

static void no_client_can_resize_shared_memory(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 64, "");
    json_t *opened;
    struct wire *wire = open_directly(daemon, LAYOUT_VERSION, &opened);
    size_t files = 0;
    for (size_t i = 0; i < wire->fd_count; i++) {
        struct stat status;
        require(fstat(wire->fds[i], &status) == 0);
        int seals = fcntl(wire->fds[i], F_GET_SEALS);
        if (seals < 0)
            continue;
        files++;
        const int wanted = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
        assert_int_equal(seals & wanted, wanted);
        assert_int_equal(status.st_mode & 0177, 0);
        assert_int_equal(ftruncate(wire->fds[i], 0), -1);
        assert_int_equal(ftruncate(wire->fds[i], status.st_size + 4096), -1);
    }
    assert_true(files >= (strcmp(*mode, "direct") == 0 ? 2 : 1));
    assert_frames_drain(daemon, 64);
    daemon_stop(daemon);
}

static void a_brokered_pool_keeps_its_ledger_to_itself(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("brokered", 4, "");
    json_t *opened;
    open_directly(daemon, LAYOUT_VERSION, &opened);
    assert_lacks(value_dump(value_array(opened, "fds")), "ledger");
    struct user user = frames_open(daemon, "user");
    assert_false(procfs_find_mapping("memfd:poold-ledger").writable);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_client_of_another_layout_is_served_by_the_protocol(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    json_t *opened;
    struct wire *wire = open_directly(daemon, LAYOUT_VERSION + 1, &opened);
    assert_string_equal(value_dump(value_array(opened, "fds")), "[\"slots\"]");
    assert_int_equal(wire->fd_count, 1);
    assert_length_at(wire_call(wire, "acquire", frames_named()), "slots", 1);
    daemon_stop(daemon);
}

/* This shows that the size of /dev/shm cannot matter, nor its being emptied. */
static void a_pool_is_in_no_file_system_and_goes_with_its_close(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct user user = frames_open(daemon, "user");
    poold_pool_info info = {.size = sizeof info};
    assert_ok(poold_pool_get_info(user.pool, &info));
    assert_string_equal(info.name, "frames");
    assert_int_equal(info.direct != 0, strcmp(*mode, "direct") == 0);
    assert_ptr_equal(procfs_find_mapping("memfd:poold-slots").start, info.base);
    assert_int_equal(procfs_count_mappings(getpid(), "/dev/shm"), 0);
    assert_int_equal(procfs_count_mappings(daemon->pid, "/dev/shm"), 0);

    assert_ok(poold_close(user.pool));
    assert_int_equal(procfs_count_mappings(getpid(), "memfd:poold-slots"), 0);
    assert_int_equal(procfs_count_mappings(getpid(), "memfd:poold-ledger"), 0);
    poold_disconnect(user.client);
    assert_int_equal(procfs_count_mappings(getpid(), "memfd:poold"), 0);
    daemon_stop(daemon);
}

static void close_is_counted_and_refused_while_slots_are_held(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct user user = frames_open(daemon, "user");
    poold_pool *again;
    assert_ok(poold_open(user.client, "frames", &again));
    assert_ptr_equal(again, user.pool);

    poold_slot slot = frames_take(user, 'x');
    assert_ok(poold_close(again));
    assert_error(poold_close(user.pool), POOLD_E_BUSY);
    assert_filled(&slot, 'x');
    assert_ok(poold_release(user.client, slot.handle));
    assert_ok(poold_close(user.pool));
    assert_int_equal(frames_stat(daemon, "clients"), 0);

    for (int i = 0; i < 100; i++) {
        assert_ok(poold_open(user.client, "frames", &user.pool));
        frames_cycle(user);
        assert_ok(poold_close(user.pool));
    }
    poold_disconnect(user.client);
    assert_length_at(report_events(daemon, NULL), "", 0);
    daemon_stop(daemon);
}

static void an_unknown_pool_is_named_in_the_error(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    poold_client *client = daemon_connect(daemon, "user");
    poold_pool *pool;
    assert_error(poold_open(client, "farmes", &pool), POOLD_E_NOT_FOUND);
    assert_contains(poold_last_error(), "farmes");
    assert_error(poold_open(client, NULL, &pool), POOLD_E_INVALID);
    assert_ok(poold_open(client, "frames", &pool));
    poold_disconnect(client);
    daemon_stop(daemon);
}

static void without_a_config_there_are_growing_size_classes(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new(NULL);
    daemon_launch(daemon, NULL, NULL);
    json_t *pools = value_array(report(daemon, "stats", NULL), "pools");
    assert_true(json_array_size(pools) >= 2);
    poold_client *client = daemon_connect(daemon, "user");
    for (size_t i = 0; i < json_array_size(pools); i++) {
        json_t *entry = json_array_get(pools, i);
        poold_pool *pool;
        poold_slot slot;
        assert_ok(poold_open(client, value_text(entry, "name"), &pool));
        for (int64_t taken = 0; taken <= value_int(entry, "slots"); taken++) {
            assert_ok(poold_acquire(pool, &slot, 0));
            ((char *)slot.data)[slot.size - 1] = 1;
        }
    }
    poold_disconnect(client);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(slots_have_their_size_and_alignment),
        TEST(a_slot_may_be_a_gibibyte),
        TEST_BOTH_MODES(memory_is_committed_before_anyone_is_served),
        TEST_BOTH_MODES(no_client_can_resize_shared_memory),
        TEST(a_brokered_pool_keeps_its_ledger_to_itself),
        TEST(a_client_of_another_layout_is_served_by_the_protocol),
        TEST_BOTH_MODES(a_pool_is_in_no_file_system_and_goes_with_its_close),
        TEST_BOTH_MODES(close_is_counted_and_refused_while_slots_are_held),
        TEST(an_unknown_pool_is_named_in_the_error),
        TEST(without_a_config_there_are_growing_size_classes),
    };
    return RUN_TESTS(tests, argc, argv);
}
