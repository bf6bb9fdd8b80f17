/* Tests when a client counts as gone. Its connection must have ended and its lease must be free:
 * one of the two is not enough. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"

/* Requires that the daemon has not reclaimed the held slots. To know that it had the chance, this
 * kills another client and waits until that one's slot is back. It needs one idle slot. */
static void assert_still_held(const struct daemon *daemon, int64_t held)
{
    int64_t leaks = report_count(daemon, "leak");
    child_kill(frames_holder(daemon, "later", 1));
    AWAIT(report_count(daemon, "leak") > leaks);
    assert_int_equal(report_count(daemon, "leak"), leaks + 1);
    assert_int_equal(frames_stat(daemon, "in_use"), held);
}

static json_t *leak_of(const struct daemon *daemon, const char *client)
{
    json_t *leaks = value_array(report(daemon, "leaks", NULL), "leaks");
    return value_only(value_select(leaks, "client", client));
}

static json_t *client_named(const struct daemon *daemon, const char *name)
{
    json_t *clients = value_array(report(daemon, "clients", NULL), "clients");
    return value_only(value_select(clients, "name", name));
}

static void a_killed_clients_slots_come_back(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4096, "");
    struct child *victim = frames_holder(daemon, "victim", 4000);
    struct child *survivor = frames_holder(daemon, "survivor", 96);
    pid_t pid = victim->pid;
    child_kill(victim);
    AWAIT(frames_stat(daemon, "in_use") == 96);

    json_t *leak = leak_of(daemon, "victim");
    assert_actor(leak, "", "victim", frames_holder_site());
    assert_int_at(leak, "pid", pid);
    assert_int_at(leak, "count", 4000);
    assert_text_at(leak, "reason", "died");
    assert_frames_drain(daemon, 4000);
    frames_holder_finish(survivor);
    daemon_stop(daemon);
}

static void a_successor_of_the_same_name_keeps_its_own_slots(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 64, "");
    struct child *worker = frames_holder(daemon, "worker", 2);
    for (int round = 0; round < 20; round++) {
        child_kill(worker);
        worker = frames_holder(daemon, "worker", 2);
    }
    AWAIT(frames_stat(daemon, "in_use") == 2);
    assert_frames_drain(daemon, 62);
    frames_holder_finish(worker);
    assert_int_equal(report_count(daemon, "leak"), 40);
    daemon_stop(daemon);
}

static void a_stopped_client_keeps_its_slots_and_data(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 8, "leak_after = 100ms");
    struct child *paused = frames_holder(daemon, "paused", 5);
    child_pause(paused);
    struct user churner = frames_open(daemon, "churner");
    AWAIT((frames_cycle(churner), report_count(daemon, "overdue") >= 5));
    assert_still_held(daemon, 5);
    assert_text_at(client_named(daemon, "paused"), "state", "connected");
    assert_frames_drain(daemon, 3);
    child_resume(paused);
    frames_holder_finish(paused);
    poold_disconnect(churner.client);
    daemon_stop(daemon);
}

static void a_mapping_keeps_the_slots_after_the_socket_has_closed(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct session session = frames_session(daemon, "mapper");
    unsigned char *base = session_map(session);
    session_take(session);
    wire_close(session.wire);
    AWAIT(strcmp(value_text(client_named(daemon, "mapper"), "state"), "lingering") == 0);
    assert_still_held(daemon, 1);

    require(munmap(base, (size_t)value_int(session.opened, "map_size")) == 0);
    AWAIT(frames_stat(daemon, "in_use") == 0);
    assert_int_at(leak_of(daemon, "mapper"), "count", 1);
    daemon_stop(daemon);
}

static void a_descriptor_keeps_the_slots_even_after_goodbye(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct session session = frames_session(daemon, "holder");
    int slots = wire_take_fd(session.wire);
    session_take(session);
    wire_call(session.wire, "goodbye", NULL);
    wire_close(session.wire);
    assert_still_held(daemon, 1);

    close(slots);
    AWAIT(frames_stat(daemon, "in_use") == 0);
    assert_text_at(leak_of(daemon, "holder"), "reason", "disconnected");
    daemon_stop(daemon);
}

static void a_connection_keeps_the_slots_after_the_descriptor_has_closed(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct session session = frames_session(daemon, "dropper");
    close(wire_take_fd(session.wire));
    poold_handle first = session_take(session);
    session_take(session);
    assert_still_held(daemon, 2);
    wire_call(session.wire, "release", handle_named(first));

    wire_close(session.wire);
    AWAIT(frames_stat(daemon, "in_use") == 0);
    assert_int_at(leak_of(daemon, "dropper"), "count", 1);
    daemon_stop(daemon);
}

/* The lease of the first open must still count after a second one. */
static void a_mapping_from_an_earlier_open_keeps_the_slots(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct session session = frames_session(daemon, "twice");
    int earlier = wire_take_fd(session.wire);
    wire_call(session.wire, "close", frames_named());
    wire_call(session.wire, "open", frames_named());
    session_take(session);
    wire_close(session.wire);
    assert_still_held(daemon, 1);
    close(earlier);
    AWAIT(frames_stat(daemon, "in_use") == 0);
    daemon_stop(daemon);
}

/* Closes every descriptor, as a program does when it daemonizes. */
static void close_every_descriptor(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "tidy");
    poold_slot slot = frames_take(user, 'x');
    for (int fd = 3; fd < 256; fd++)
        if (fd != parent->in && fd != parent->out)
            close(fd);
    child_post(parent, 0);
    child_take(parent);
    assert_filled(&slot, 'x');
}

static void a_library_client_that_loses_its_socket_keeps_its_slots(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct child *tidy = child_start(close_every_descriptor, daemon);
    child_take(tidy);
    AWAIT(strcmp(value_text(client_named(daemon, "tidy"), "state"), "lingering") == 0);
    assert_still_held(daemon, 1);
    assert_frames_drain(daemon, 3);
    child_post(tidy, 0);
    child_join(tidy);
    AWAIT(frames_stat(daemon, "in_use") == 0);
    daemon_stop(daemon);
}

/* The forked process answers once, to show that it was alive. */
static void leave_a_child_behind(struct child *parent)
{
    pid_t pid = fork();
    require(pid >= 0);
    if (pid == 0)
        child_post(parent, child_take(parent));
}

static void fork_from_the_library(struct child *parent, void *daemon)
{
    frames_take(frames_open(daemon, "forker"), 'x');
    leave_a_child_behind(parent);
}

static void a_library_clients_child_does_not_keep_its_slots(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct child *forker = child_start(fork_from_the_library, daemon);
    AWAIT(report_count(daemon, "leak") == 1);
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    child_post(forker, 7);
    assert_int_equal(child_take(forker), 7);
    child_join(forker);
    daemon_stop(daemon);
}

static void fork_with_the_mapping(struct child *parent, void *daemon)
{
    struct session session = frames_session(daemon, "forker");
    session_map(session);
    session_take(session);
    wire_close(session.wire);
    leave_a_child_behind(parent);
}

static void a_child_that_inherits_the_mapping_does_keep_them(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct child *forker = child_start(fork_with_the_mapping, daemon);
    AWAIT(procfs_state(forker->pid) == 'Z');
    assert_still_held(daemon, 1);
    child_post(forker, 7);
    assert_int_equal(child_take(forker), 7);
    child_join(forker);
    AWAIT(frames_stat(daemon, "in_use") == 0);
    daemon_stop(daemon);
}

static void take_a_slot(struct child *parent, void *daemon)
{
    (void)parent;
    frames_take(frames_open(daemon, "execer"), 'x');
}

static void a_client_that_execs_is_gone(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct program *cat = program_start(&(struct program_options){
        .argv = WORDS("cat"), .prepare = take_a_slot, .context = daemon, .piped = true});
    AWAIT(report_count(daemon, "leak") == 1);
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    child_post(cat->child, 7);
    assert_int_equal(child_take(cat->child), 7);
    child_kill(cat->child);
    daemon_stop(daemon);
}

static void a_death_is_cleared_up_in_every_pool(void **state)
{
    (void)state;
    struct daemon *daemon =
        frames_start("direct", 4, "[pool other]\nslot_size = 1K\nslots = 4\nmode = brokered");
    struct session session = frames_session(daemon, "both");
    json_t *other = value_of("{s:s}", "pool", "other");
    wire_call(session.wire, "open", other);
    wire_call(session.wire, "acquire", other);
    session_take(session);
    wire_close(session.wire);
    AWAIT(report_count(daemon, "leak") == 2);
    assert_int_equal(frames_stat(daemon, "in_use") + report_stat(daemon, "other", "in_use"), 0);
    AWAIT(value_length(report(daemon, "clients", NULL), "clients") == 0);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_killed_clients_slots_come_back),
        TEST_BOTH_MODES(a_successor_of_the_same_name_keeps_its_own_slots),
        TEST_BOTH_MODES(a_stopped_client_keeps_its_slots_and_data),
        TEST_BOTH_MODES(a_mapping_keeps_the_slots_after_the_socket_has_closed),
        TEST_BOTH_MODES(a_descriptor_keeps_the_slots_even_after_goodbye),
        TEST_BOTH_MODES(a_connection_keeps_the_slots_after_the_descriptor_has_closed),
        TEST_BOTH_MODES(a_mapping_from_an_earlier_open_keeps_the_slots),
        TEST_BOTH_MODES(a_library_client_that_loses_its_socket_keeps_its_slots),
        TEST_BOTH_MODES(a_library_clients_child_does_not_keep_its_slots),
        TEST_BOTH_MODES(a_child_that_inherits_the_mapping_does_keep_them),
        TEST_BOTH_MODES(a_client_that_execs_is_gone),
        TEST(a_death_is_cleared_up_in_every_pool),
    };
    return RUN_TESTS(tests, argc, argv);
}
