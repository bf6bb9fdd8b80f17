/* Tests the library in a process that closes, reuses or is refused descriptors, and on a kernel
 * that lacks MADV_WIPEONFORK. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"

#define FILES 64

/* A client with every kind of descriptor. */
struct guest {
    struct user user;
    poold_channel *out, *in;
    poold_pending *pending;
};

static struct guest guest_open(const struct daemon *daemon)
{
    struct guest guest = {.user = frames_open(daemon, "guest")};
    assert_ok(poold_channel_open(guest.user.client, "line", POOLD_SEND, &guest.out));
    assert_ok(poold_channel_open(guest.user.client, "line", POOLD_RECV, &guest.in));
    assert_true(poold_channel_fd(guest.in) > STDERR_FILENO);
    assert_true(poold_channel_fd(guest.out) > STDERR_FILENO);
    assert_ok(poold_acquire_start(guest.user.pool, 1, NULL, &guest.pending));
    return guest;
}

static void guest_close(const struct guest *guest)
{
    poold_pending_cancel(guest->pending);
    poold_channel_close(guest->in);
    poold_disconnect(guest->user.client);
}

static void reuse_every_number(void)
{
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDERR_FILENO + 1; fd < FILES; fd++)
        require(dup2(null, fd) == fd);
}

static void assert_all_open(struct child *parent, void *context)
{
    (void)parent;
    (void)context;
    for (int fd = STDERR_FILENO + 1; fd < FILES; fd++)
        require(write(fd, "", 1) == 1);
}

static void daemonize_and_disconnect(struct child *parent, void *guest)
{
    reuse_every_number();
    guest_close(guest);
    assert_all_open(parent, NULL);
}

static void a_child_that_reuses_the_numbers_keeps_its_files(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 2, "");
    struct guest guest = guest_open(daemon);
    child_join(child_start(daemonize_and_disconnect, &guest));
    frames_cycle(guest.user);
    guest_close(&guest);
    daemon_stop(daemon);
}

static void close_them_under_the_library(struct child *parent, void *daemon)
{
    struct guest guest = guest_open(daemon);
    int status = 0;
    reuse_every_number();
    if (fork() == 0) {
        assert_all_open(parent, NULL);
        _exit(0);
    }
    require(wait(&status) > 0 && status == 0);
    assert_error(report_try(guest.user.client, "ping", NULL, NULL), POOLD_E_DISCONNECTED);
    assert_contains(poold_last_error(), "closed the library's descriptors");
    guest_close(&guest);
    assert_all_open(parent, NULL);
}

static void count_after_a_fork(struct child *parent, void *daemon)
{
    (void)parent;
    size_t before = procfs_count_fds(getpid());
    struct guest guest = guest_open(daemon);
    int status = 0;
    if (fork() == 0)
        _exit(procfs_count_fds(getpid()) != before);
    require(wait(&status) > 0 && status == 0);
    guest_close(&guest);
}

static void start_without_standard_streams(struct child *parent, void *daemon)
{
    (void)parent;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    struct guest guest = guest_open(daemon);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        require(fcntl(fd, F_GETFD) < 0);
    guest_close(&guest);
}

static void run_out_of_descriptors(struct child *parent, void *daemon)
{
    (void)parent;
    poold_client *client = daemon_connect(daemon, "guest");
    poold_pool *pool;
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){FILES, FILES}) == 0);
    int last = -1;
    for (int fd = 0; (fd = open("/dev/null", O_RDONLY)) >= 0;)
        last = fd;
    close(last); /* a direct pool needs two */
    assert_error(poold_open(client, "frames", &pool), POOLD_E_SYSTEM);
    assert_contains(poold_last_error(), "run out of file descriptors");
}

/* The advice is madvise()'s third argument; this reads its low half on a little-endian machine. */
static void refuse_wipe_on_fork(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MADV_WIPEONFORK, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                  &(struct sock_fprog){COUNT_OF(filter), filter}) == 0);
    require(madvise(NULL, 0, MADV_WIPEONFORK) < 0);
}

/* Both processes use these lines, so that the child would take the fast paths. */
static int cycle(struct user user, poold_handle held)
{
    poold_slot slot = {.handle = held};
    int error = held ? 0 : poold_acquire(user.pool, &slot, 0);
    return error ? error : poold_release(user.client, slot.handle);
}

static void fork_without_wipe_on_fork(struct child *parent, void *daemon)
{
    (void)parent;
    refuse_wipe_on_fork();
    struct user user = frames_open(daemon, "guest");
    poold_slot held = frames_take(user, 0);
    int status = 0;
    assert_ok(cycle(user, 0));
    if (fork() == 0) {
        assert_error(cycle(user, 0), POOLD_E_FORKED);
        assert_error(cycle(user, held.handle), POOLD_E_FORKED);
        poold_disconnect(user.client);
        _exit(0);
    }
    require(wait(&status) > 0 && status == 0);
    assert_ok(cycle(user, held.handle));
    poold_disconnect(user.client);
}

static void run_in_child(child_fn *body)
{
    struct daemon *daemon = frames_start("direct", 2, "");
    child_join(child_start(body, daemon));
    AWAIT(frames_stat(daemon, "in_use") == 0); /* the child may have left a slot to be reclaimed */
    assert_frames_drain(daemon, 2);
    daemon_stop(daemon);
}

#define IN_CHILD(name, body)       \
    static void name(void **state) \
    {                              \
        (void)state;               \
        run_in_child(body);        \
    }
IN_CHILD(numbers_that_the_program_has_taken_over_are_left_alone, close_them_under_the_library)
IN_CHILD(a_child_inherits_no_descriptor, count_after_a_fork)
IN_CHILD(the_standard_numbers_stay_free, start_without_standard_streams)
IN_CHILD(running_out_of_descriptors_is_named, run_out_of_descriptors)
IN_CHILD(a_fork_is_noticed_without_wipe_on_fork, fork_without_wipe_on_fork)

static struct sockaddr_un address_of(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    return address;
}

/* Passes on one request and its reply without the descriptors, as a security module would. */
static void strip_descriptors(struct child *parent, void *context)
{
    const struct daemon *daemon = context;
    struct sockaddr_un ours = address_of(text_of("%s/proxy", daemon->folder));
    struct sockaddr_un theirs = address_of(daemon->socket);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), server = socket(AF_UNIX, SOCK_STREAM, 0);
    require(bind(listener, (void *)&ours, sizeof ours) == 0 && listen(listener, 1) == 0);
    require(connect(server, (void *)&theirs, sizeof theirs) == 0);
    child_post(parent, 0);
    int client = accept(listener, NULL, NULL);
    char bytes[4096];
    ssize_t size = read(client, bytes, sizeof bytes);
    require(size > 0 && write(server, bytes, (size_t)size) == size);
    size = read(server, bytes, sizeof bytes);
    require(size > 0 && write(client, bytes, (size_t)size) == size);
    child_linger();
}

static void a_withheld_descriptor_is_named(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 2, "");
    poold_client *client;
    child_take(child_start(strip_descriptors, daemon));
    assert_error(poold_connect(text_of("%s/proxy", daemon->folder), NULL, &client), POOLD_E_DENIED);
    assert_contains(poold_last_error(), "SELinux or AppArmor");
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_child_that_reuses_the_numbers_keeps_its_files),
        TEST(numbers_that_the_program_has_taken_over_are_left_alone),
        TEST(a_child_inherits_no_descriptor),
        TEST(the_standard_numbers_stay_free),
        TEST(running_out_of_descriptors_is_named),
        TEST(a_withheld_descriptor_is_named),
        TEST(a_fork_is_noticed_without_wipe_on_fork),
    };
    return RUN_TESTS(tests, argc, argv);
}
