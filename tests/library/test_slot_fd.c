/* Tests a slot's descriptor and offset, and the lease that the descriptor carries. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/procfs.h"
#include "tests/support/ticket_helpers.h"

struct place {
    int fd;
    uint64_t offset;
};

static struct place place_of(poold_client *client, poold_handle handle)
{
    struct place place;
    assert_ok(poold_slot_fd(client, handle, &place.fd, &place.offset));
    return place;
}

static char first_byte(struct place place)
{
    char byte = 0;
    require(pread(place.fd, &byte, 1, (off_t)place.offset) == 1);
    return byte;
}

static void the_descriptor_and_offset_name_the_slots_bytes(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user user = frames_open(daemon, "user");
    size_t fds = procfs_count_fds(getpid());
    poold_slot slots[] = {frames_take(user, 'a'), frames_take(user, 'b')};
    struct place a = place_of(user.client, slots[0].handle);
    struct place b = place_of(user.client, slots[1].handle);
    assert_int_equal(a.fd, b.fd);
    assert_true(fcntl(a.fd, F_GETFD) & FD_CLOEXEC);
    assert_int_equal(first_byte(a), 'a');
    assert_int_equal(first_byte(b), 'b');
    require(pwrite(b.fd, "x", 1, (off_t)b.offset) == 1);
    assert_int_equal(*(char *)slots[1].data, 'x');
    require(ftruncate(a.fd, 0) < 0 && errno == EPERM);

    assert_ok(poold_release_many(user.client, slots, 2));
    assert_error(poold_slot_fd(user.client, slots[0].handle, &a.fd, &a.offset),
                 POOLD_E_DOUBLE_RELEASE);
    assert_int_equal(a.fd, -1);
    assert_error(poold_slot_fd(user.client, 0, &a.fd, &a.offset), POOLD_E_INVALID);
    assert_error(poold_slot_fd(user.client, slots[0].handle, NULL, NULL), POOLD_E_INVALID);
    assert_ok(poold_close(user.pool));
    assert_int_equal(procfs_count_fds(getpid()), fds);
    finish_all_free(daemon, user.client);
}

static void assert_read_only(struct place place, char fill)
{
    assert_int_equal(first_byte(place), fill);
    require(mmap(NULL, 1, PROT_WRITE, MAP_SHARED, place.fd, 0) == MAP_FAILED && errno == EACCES);
}

static void a_slot_that_must_not_be_written_has_a_read_only_descriptor(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 3, "");
    struct user user = frames_open(daemon, "user"), viewer = {daemon_connect(daemon, "viewer"), 0};
    poold_slot slots[] = {frames_take(user, 'o'), frames_take(user, 's')};
    place_of(user.client, slots[1].handle);
    assert_ok(poold_share(user.client, &slots[1], NULL, 0));
    assert_read_only(place_of(user.client, slots[1].handle), 's');

    assert_ok(poold_open_read_only(viewer.client, "frames", &viewer.pool));
    poold_slot claimed = ticket_claim(viewer.client, ticket_offer(user, 't'));
    assert_read_only(place_of(viewer.client, claimed.handle), 't');
    assert_ok(poold_release(viewer.client, claimed.handle));
    assert_ok(poold_release_many(user.client, slots, 2));
    poold_disconnect(viewer.client);
    finish_all_free(daemon, user.client);
}

static void a_copy_keeps_the_slot_from_being_reissued(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user"), other = frames_open(daemon, "other");
    struct place place = place_of(user.client, frames_take(user, 'u').handle);
    place.fd = dup(place.fd);
    poold_disconnect(user.client);
    await_deadlines(daemon, 3 * BRIEF_MS);
    assert_none_free(other);
    assert_int_equal(first_byte(place), 'u');
    close(place.fd);
    assert_ok(poold_release(other.client, frames_await_slot(other).handle));
    finish_all_free(daemon, other.client);
}

static void hold_and_fork(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "holder");
    struct place place = place_of(user.client, frames_take(user, 'h').handle);
    if (fork() == 0) {
        child_post(parent, fcntl(place.fd, F_GETFD) < 0);
        child_take(parent);
        poold_disconnect(user.client);
        child_post(parent, 1);
        _exit(0);
    }
    child_linger();
}

static void a_forked_child_does_not_prolong_the_lease(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct child *holder = child_start(hold_and_fork, daemon);
    struct user other = frames_open(daemon, "other");
    assert_true(child_take(holder));
    require(kill(holder->pid, SIGKILL) == 0);
    assert_ok(poold_release(other.client, frames_await_slot(other).handle));
    child_post(holder, 0); /* the grandchild is still there */
    assert_true(child_take(holder));
    assert_int_equal(child_wait(holder), 128 + SIGKILL);
    finish_all_free(daemon, other.client);
}

static void unlocking_the_descriptor_leaves_the_mappings_lease(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_take(user, 'u');
    int fd = place_of(user.client, slot.handle).fd;
    require(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK}) == 0);
    struct flock lease = {F_WRLCK, .l_start = (off_t)poold_client_id(user.client), .l_len = 1};
    require(fcntl(fd, F_OFD_GETLK, &lease) == 0);
    assert_int_equal(lease.l_type, F_RDLCK);
    assert_ok(poold_release(user.client, slot.handle));
    finish_all_free(daemon, user.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(the_descriptor_and_offset_name_the_slots_bytes),
        TEST_BOTH_MODES(a_slot_that_must_not_be_written_has_a_read_only_descriptor),
        TEST_BOTH_MODES(a_copy_keeps_the_slot_from_being_reissued),
        TEST_BOTH_MODES(a_forked_child_does_not_prolong_the_lease),
        TEST_BOTH_MODES(unlocking_the_descriptor_leaves_the_mappings_lease),
    };
    return RUN_TESTS(tests, argc, argv);
}
