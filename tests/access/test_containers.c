/* Tests clients and daemons that run in namespaces of their own, and as other users. The tests are
 * skipped where the system does not permit that. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/pool_helpers.h"
#include "tests/support/users.h"

#define NOBODY 65534

static bool leave_namespaces(void)
{
    const int kinds = CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
    return unshare(kinds) == 0 || unshare(kinds | CLONE_NEWUSER) == 0;
}

static void try_namespaces(struct child *parent, void *context)
{
    (void)context;
    child_post(parent, leave_namespaces());
}

static void need_namespaces(void)
{
    if (!child_take(child_start(try_namespaces, NULL)))
        skip();
}

/* Returns in process 1 of new namespaces. The caller stays outside to pass on SIGTERM and the exit
 * status, and its death takes the container with it. */
static void enter_container(void)
{
    sigset_t signals, before;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGCHLD);
    require(leave_namespaces() && sigprocmask(SIG_BLOCK, &signals, &before) == 0);
    pid_t pid = fork();
    require(pid >= 0);
    if (pid == 0) {
        require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
        sigprocmask(SIG_SETMASK, &before, NULL);
        return;
    }
    int status = 1;
    while (waitpid(pid, &status, WNOHANG) == 0)
        if (sigwaitinfo(&signals, NULL) == SIGTERM)
            kill(pid, SIGTERM);
    _exit(status != 0);
}

static void hold_in_a_container(struct child *parent, void *daemon)
{
    enter_container();
    struct user user = frames_open(daemon, "contained");
    poold_slot slot;
    assert_ok(poold_acquire_at(user.pool, &slot, 0, poold_site_of("inside.c", 5, "work")));
    child_post(parent, (uint64_t)getpid());
    child_linger();
}

static void clients_that_are_all_process_one_are_told_apart(void **mode)
{
    need_namespaces();
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct child *first = child_start(hold_in_a_container, daemon);
    struct child *second = child_start(hold_in_a_container, daemon);
    assert_int_equal(child_take(first), 1);
    assert_int_equal(child_take(second), 1);

    child_kill(first);
    AWAIT(report_count(daemon, "leak") == 1);
    json_t *leak = value_only(report_events(daemon, "leak"));
    assert_actor(leak, "", "contained", "inside.c:5");
    assert_true(value_int(leak, "pid") > 1);
    assert_frames_drain(daemon, 3);
    child_kill(second);
    AWAIT(frames_stat(daemon, "in_use") == 0);
    daemon_stop(daemon);
}

static void contain_the_daemon(struct child *parent, void *context)
{
    (void)parent;
    (void)context;
    /* The leak checker needs a /proc that matches the namespace. */
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1);
    enter_container();
}

static void a_daemon_that_sees_no_pids_still_knows_who_is_gone(void **mode)
{
    need_namespaces();
    struct daemon *daemon = daemon_new(frames_config(*mode, 4, ""));
    daemon_launch(daemon, contain_the_daemon, NULL);
    struct child *survivor = frames_holder(daemon, "survivor", 1);
    child_kill(frames_holder(daemon, "victim", 2));
    AWAIT(report_count(daemon, "leak") == 2);
    json_t *leak = value_only(report_events(daemon, "leak"));
    assert_actor(leak, "", "victim", frames_holder_site());
    assert_int_at(leak, "pid", 0);
    assert_frames_drain(daemon, 3);
    frames_holder_finish(survivor);
    daemon_stop(daemon);
}

static void work_unprivileged(struct child *parent, void *daemon)
{
    bool changed = setgid(NOBODY) == 0 && setuid(NOBODY) == 0;
    child_post(parent, changed);
    if (!changed)
        return;
    require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    struct user user = frames_open(daemon, "unprivileged");
    poold_slot slot = frames_take(user, 'u');
    child_post(parent, 0);

    child_take(parent);
    assert_filled(&slot, 'u');
    assert_ok(poold_release(user.client, slot.handle));
    assert_frames_drain(daemon, 4);
}

static void root_among_unprivileged_clients_changes_nothing_for_them(void **mode)
{
    if (geteuid() != 0)
        skip();
    struct daemon *daemon = frames_start(*mode, 4, "writers = all");
    require(chmod(daemon->folder, 0711) == 0);
    struct child *root = frames_holder(daemon, "root", 2);
    struct child *other = child_start(work_unprivileged, daemon);
    if (!child_take(other))
        skip();
    child_take(other);
    json_t *clients = value_array(report(daemon, "clients", NULL), "clients");
    assert_int_at(value_only(value_select(clients, "name", "root")), "uid", 0);
    assert_int_at(value_only(value_select(clients, "name", "unprivileged")), "uid", NOBODY);

    child_kill(root);
    AWAIT(frames_stat(daemon, "in_use") == 1);
    child_post(other, 0);
    child_join(other);
    daemon_stop(daemon);
}

/* Switches the process to that account, in a container that has only the socket's folder, as
 * /run. */
static const struct daemon *enter_bare_container(const struct daemon *outside,
                                                 struct account account)
{
    static const struct daemon inside = {.socket = "/run/poold.sock"};
    const char *root = text_of("%s/root", outside->folder);
    enter_container();
    require(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    require(mount("root", root, "tmpfs", 0, "size=64k,mode=755") == 0 && chdir(root) == 0);
    require(mkdir("run", 0755) == 0 && mount(outside->folder, "run", NULL, MS_BIND, NULL) == 0);
    require(chroot(".") == 0 && access("/proc", F_OK) < 0);
    account_become(account);
    return &inside;
}

static void produce_in_a_container(struct child *parent, void *daemon)
{
    struct user user = frames_open(enter_bare_container(daemon, WRITER), "producer");
    poold_channel *line;
    poold_handle ticket;
    assert_ok(poold_channel_open(user.client, "line", POOLD_SEND, &line));
    assert_ok(poold_offer(user.client, frames_take(user, 't').handle, FRAME_SIZE, &ticket));
    child_post(parent, ticket);
    for (int fill = 0; fill < 50; fill++) {
        poold_slot slot = frames_await_slot(user);
        memset(slot.data, fill, slot.size);
        assert_ok(poold_send_slot(line, &slot, AWAIT_MS));
    }
    poold_disconnect(user.client);
    child_post(parent, 0);
}

static void consume_in_a_container(struct child *parent, void *daemon)
{
    poold_client *client = daemon_connect(enter_bare_container(daemon, READER), "consumer");
    poold_channel *line;
    poold_slot slot;
    assert_ok(poold_channel_open(client, "line", POOLD_RECV, &line));
    for (int fill = 0; fill < 50; fill++) {
        assert_ok(poold_recv(line, &slot, AWAIT_MS));
        assert_filled(&slot, fill);
        assert_ok(poold_release(client, slot.handle));
    }
    assert_ok(poold_claim(client, child_take(parent), &slot));
    assert_filled(&slot, 't');
    child_post(parent, 0);
    child_linger();
}

static void try_privileged_namespaces(struct child *parent, void *context)
{
    (void)context;
    child_post(parent, unshare(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET) == 0);
}

static void containers_of_other_users_need_only_the_sockets_folder(void **mode)
{
    if (!child_take(child_start(try_privileged_namespaces, NULL)))
        skip();
    struct daemon *daemon = users_daemon(
        frames_config(*mode, 4, SHARED_LISTS "offer_ttl = 1h\n[channel line]\n" SHARED_LISTS));
    require(mkdir(text_of("%s/root", daemon->folder), 0755) == 0);
    struct child *producer = child_start(produce_in_a_container, daemon);
    struct child *consumer = child_start(consume_in_a_container, daemon);
    child_post(consumer, child_take(producer));
    child_take(producer);
    child_take(consumer);
    child_kill(consumer);
    AWAIT(report_count(daemon, "leak") == 1);
    json_t *leak = value_only(report_events(daemon, "leak"));
    assert_int_at(leak, "uid", READER.uid);
    assert_int_at(leak, "sent.uid", WRITER.uid);
    finish_all_free(daemon, NULL);
}

/* Gives this process, and no other, a /dev/shm of 64 MiB. */
static bool mount_small_shm(void)
{
    return (unshare(CLONE_NEWNS) == 0 || unshare(CLONE_NEWNS | CLONE_NEWUSER) == 0) &&
           mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("shm", "/dev/shm", "tmpfs", 0, "size=64m") == 0;
}

static void try_small_shm(struct child *parent, void *folder)
{
    child_post(parent, mount_small_shm() && access(folder, F_OK) == 0);
}

static void have_small_shm(struct child *parent, void *context)
{
    (void)parent;
    (void)context;
    require(mount_small_shm());
}

static void fill_a_large_slot(struct child *parent, void *daemon)
{
    require(mount_small_shm());
    struct user user = frames_open(daemon, "contained");
    poold_slot slot = frames_take(user, 's');
    child_post(parent, 0);
    child_take(parent);
    assert_ok(poold_release(user.client, slot.handle));
    poold_disconnect(user.client);
}

static void assert_shm_unused(pid_t pid)
{
    struct statvfs shm;
    require(statvfs(text_of("/proc/%d/root/dev/shm", pid), &shm) == 0);
    assert_int_equal(shm.f_blocks * shm.f_frsize, 64 << 20);
    assert_int_equal(shm.f_bfree, shm.f_blocks);
    assert_int_equal(shm.f_files - shm.f_ffree, 1); /* the folder itself */
}

static void a_pool_may_be_larger_than_dev_shm_and_leaves_nothing_there(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new("[pool frames]\nslot_size = 72M\nslots = 1\n");
    if (!child_take(child_start(try_small_shm, (void *)daemon->folder)))
        skip();
    daemon_launch(daemon, have_small_shm, NULL);
    struct child *client = child_start(fill_a_large_slot, daemon);
    child_take(client);
    assert_shm_unused(daemon->pid);
    assert_shm_unused(client->pid);
    child_post(client, 0);
    child_join(client);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(clients_that_are_all_process_one_are_told_apart),
        TEST_BOTH_MODES(a_daemon_that_sees_no_pids_still_knows_who_is_gone),
        TEST_BOTH_MODES(root_among_unprivileged_clients_changes_nothing_for_them),
        TEST_BOTH_MODES(containers_of_other_users_need_only_the_sockets_folder),
        TEST(a_pool_may_be_larger_than_dev_shm_and_leaves_nothing_there),
    };
    return RUN_TESTS(tests, argc, argv);
}
