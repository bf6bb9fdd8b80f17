/* Tests that the daemon gives back the pages that a client commits outside a pool's slots. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/ctl_tool.h"
#include "tests/support/sizing_fixture.h"

#define RESERVE 256

static void read_every_page(int fd)
{
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    volatile const char *start = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    require(start != MAP_FAILED);
    for (size_t at = 0; at < size; at += 4096)
        (void)start[at];
    require(munmap((void *)start, size) == 0);
}

static struct daemon *start(const char *mode, const char *slots)
{
    return sizing_start(mode, text_of("%s\nreserve = %d", slots, RESERVE));
}

static void strays_go_while_the_pool_is_in_use_and_pinned(void **mode)
{
    struct daemon *daemon = start(*mode, "slots = 4");
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 4);
    assert_ok(poold_pin(user.pool, NULL));
    int fd = sizing_descriptor(daemon, "frames");
    child_pause(daemon->program->child);
    read_every_page(fd);
    assert_int_equal(sizing_allocated_bytes(fd), RESERVE * BIG);
    child_resume(daemon->program->child);

    AWAIT(sizing_allocated_bytes(fd) == 4 * BIG);
    assert_size(daemon, "frames", 4);
    assert_int_equal(frames_stat(daemon, "stray_bytes"), 0);
    assert_contains(daemon_log(daemon), "outside the committed slots");
    sizing_release(user, slots, 4);
    sizing_finish(daemon, user);
}

static void strays_go_from_a_pool_that_never_had_a_slot(void **state)
{
    (void)state;
    struct daemon *daemon = start("direct", "max_slots = 4");
    int fd = sizing_descriptor(daemon, "frames");
    read_every_page(fd);
    AWAIT(sizing_allocated_bytes(fd) == 0);
    struct user user = frames_open(daemon, "user");
    sizing_burst(user, 4);
    sizing_finish(daemon, user);
}

static void strays_are_reported_and_spend_no_budget(void **state)
{
    (void)state;
    struct daemon *daemon =
        daemon_start("[daemon]\nmemory_budget = 1M\n%s",
                     sizing_config("frames", "direct", "max_slots = 8\ngrow_by = 1\nreserve = 64"));
    struct user user = frames_open(daemon, "user");
    int fd = sizing_descriptor(daemon, "frames");
    AWAIT((read_every_page(fd), frames_stat(daemon, "stray_bytes") == 64 * BIG));
    AWAIT((read_every_page(fd), strstr(CTL_TEXT(daemon, "check"), "4 MiB outside the slots")));
    for (size_t slots = 1; slots <= 8; slots++) {
        read_every_page(fd);
        assert_ok(poold_prewarm(user.pool, slots));
        assert_int_equal(frames_stat(daemon, "committed_bytes"), (int64_t)slots * BIG);
    }
    sizing_finish(daemon, user);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(strays_go_while_the_pool_is_in_use_and_pinned),
        TEST(strays_go_from_a_pool_that_never_had_a_slot),
        TEST(strays_are_reported_and_spend_no_budget),
    };
    return RUN_TESTS(tests, argc, argv);
}
