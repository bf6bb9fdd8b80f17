/* The daemon serves the others while a request waits for the fd store, a directory service or a
 * file. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/procfs.h"
#include "tests/support/users.h"

#define SLOTS 4
#define MOST_MESSAGES 1000 /* more than a socket's buffer holds */
#define CROWD 100

static struct wire *greeted(const struct daemon *daemon)
{
    return frames_session(daemon, "asker").wire;
}

static json_t *creation(const char *name, const char *writers)
{
    return args("{'pool':'%s','settings':{'slot_size':64,'slots':1,'writers':'%s'}}", name,
                writers);
}

static void add_to_config(const struct daemon *daemon, const char *more)
{
    scratch_write(daemon->folder, "poold.conf", frames_config("direct", SLOTS, more));
}

static struct daemon *supervised(void)
{
    return daemon_start_supervised("%s", frames_config("direct", SLOTS, ""));
}

/* Each client's journal is stored and removed. They must go on connecting once there is no room. */
static void fill_the_supervisors_socket(const struct daemon *daemon)
{
    long room = strtol(scratch_read("/proc/sys/net/unix/max_dgram_qlen"), NULL, 10);
    for (long sent = 0; sent < room + 8 && sent < MOST_MESSAGES; sent += 2) {
        poold_client *client = daemon_connect(daemon, "visitor");
        assert_ok(report_try(client, "ping", NULL, NULL));
        poold_disconnect(client);
    }
}

static void requests_wait_for_a_stopped_supervisor(void **state)
{
    (void)state;
    struct daemon *daemon = supervised();
    struct wire *wires[] = {greeted(daemon), greeted(daemon), greeted(daemon)};
    poold_client *definer = daemon_connect(daemon, "definer");
    child_pause(daemon->program->child);
    fill_the_supervisors_socket(daemon);
    struct user late = frames_open(daemon, "late");
    poold_slot slot = frames_take(late, 'l');
    add_to_config(daemon, "[pool filed]\nslot_size = 64\nslots = 1\n[channel filed]\n");
    uint32_t ids[] = {wire_request(wires[0], "create", creation("made", "none")),
                      wire_request(wires[1], "channel_open", args("{'channel':'c','role':'send'}")),
                      wire_request(wires[2], "reload", NULL)};
    uint32_t behind = wire_request(wires[0], "stats", args("{'pool':'made'}"));
    struct wire *other = greeted(daemon);
    for (size_t i = 0; i < COUNT_OF(wires); i++) {
        wire_call(other, "ping", NULL);
        assert_false(is_readable(wires[i]->socket));
    }

    child_resume(daemon->program->child);
    for (size_t i = 1; i < COUNT_OF(wires); i++)
        wire_result(wires[i], ids[i]);
    for (int i = 0; i < 2; i++) {
        json_t *reply = wire_receive(wires[0]);
        assert_true(json_is_null(json_array_get(reply, 2)));
        assert_in_range(value_int(reply, "1"), ids[0], behind);
    }
    daemon_restart(daemon, SIGUSR2);
    assert_int_equal(report_stat(daemon, "made", "slots") + report_stat(daemon, "filed", "slots"),
                     2);
    assert_length_at(report(daemon, "channels", NULL), "channels", 2);
    assert_lacks(daemon_log(daemon), "lacks the journal");
    assert_ok(poold_release(late.client, slot.handle));
    poold_disconnect(late.client);
    poold_disconnect(definer);
    daemon_stop(daemon);
}

static void define_template(struct child *parent, void *daemon)
{
    poold_template *template;
    poold_slot slot;
    poold_client *client = daemon_connect(daemon, "definer");
    child_post(parent, 0);
    child_take(parent);
    poold_template_definition definition = {
        .size = sizeof definition, .bytes = "bytes", .length = 6};
    assert_ok(poold_template_define(client, "seed", &definition));
    assert_ok(poold_template_open(client, "seed", &template));
    assert_ok(poold_acquire_template(template, &slot, NULL));
    assert_string_equal(slot.data, "bytes");
    assert_ok(poold_release(client, slot.handle));
    poold_disconnect(client);
}

static void a_template_that_waits_keeps_its_bytes(void **state)
{
    (void)state;
    struct daemon *daemon = supervised();
    struct child *definer = child_start(define_template, daemon);
    child_take(definer);
    child_pause(daemon->program->child);
    fill_the_supervisors_socket(daemon);
    child_post(definer, 0);
    AWAIT(strstr(program_run(WORDS("ls", "-l", text_of("/proc/%d/fd", daemon->pid)), NULL)->out,
                 "template"));
    assert_length_at(report(daemon, "stats", NULL), "templates", 0);
    child_resume(daemon->program->child);
    child_join(definer);
    daemon_restart(daemon, SIGKILL);
    assert_int_at(report(daemon, "stats", NULL), "templates.0.template_bytes", 6);
    daemon_stop(daemon);
}

static void a_pools_first_envelope_waits_to_be_stored(void **state)
{
    (void)state;
    struct daemon *daemon = supervised();
    struct session session = frames_session(daemon, "sender");
    json_t *sending =
        wire_call(session.wire, "channel_open", args("{'channel':'c','role':'send'}"));
    json_t *message = handle_named(session_take(session));
    json_object_set(message, "endpoint", value_find(sending, "endpoint"));
    json_object_set_new(message, "empty", json_true());
    child_pause(daemon->program->child);
    fill_the_supervisors_socket(daemon);
    uint32_t id = wire_request(session.wire, "send", message);
    assert_int_at(report(daemon, "channels", NULL), "channels.0.sent", 0);
    child_resume(daemon->program->child);
    assert_int_at(wire_result(session.wire, id), "sent", 1);
    daemon_restart(daemon, SIGKILL);
    assert_int_at(report(daemon, "channels", NULL), "channels.0.queued", 1);
    daemon_stop(daemon);
}

static void a_stuck_supervisor_is_named_and_later_catches_up(void **state)
{
    (void)state;
    struct daemon *daemon = supervised();
    struct child *supervisor = daemon->program->child;
    daemon_restart(daemon, SIGKILL);
    child_pause(supervisor);
    size_t at_rest = procfs_count_fds(supervisor->pid);
    fill_the_supervisors_socket(daemon);
    struct wire *wire = greeted(daemon);
    refusal_of(wire, "create", creation("made", "none"), "busy", "has read nothing");
    add_to_config(daemon, "[pool filed]\nslot_size = 64\nslots = 1\n");
    refusal_of(wire, "reload", NULL, "busy", "has read nothing");
    assert_length_at(report(daemon, "stats", NULL), "pools", 1);
    add_to_config(daemon, "");
    wire_call(wire, "reload", NULL);

    child_resume(supervisor);
    AWAIT(CTL(daemon, "create", "made", "slot_size=64", "slots=1")->status == 0);
    AWAIT(procfs_count_fds(supervisor->pid) == at_rest + 2);
    daemon_stop(daemon);
}

static void what_the_supervisor_has_yet_to_read_survives_a_kill(void **state)
{
    (void)state;
    struct daemon *daemon = supervised();
    child_pause(daemon->program->child);
    wire_call(greeted(daemon), "create", creation("made", "none"));
    fill_the_supervisors_socket(daemon);
    struct user late = frames_open(daemon, "late");
    poold_slot slot = frames_take(late, 'l');
    require(kill(daemon->pid, SIGKILL) == 0);
    AWAIT(procfs_state(daemon->pid) == 'Z');
    daemon_bring_back(daemon);
    assert_int_equal(report_stat(daemon, "made", "slots"), 1);
    assert_text_at(report_inspect(daemon, slot.handle), "state", "held");
    assert_ok(report_try(late.client, "ping", NULL, NULL));
    assert_ok(poold_release(late.client, slot.handle));
    poold_disconnect(late.client);
    daemon_stop(daemon);
}

static void a_crowd_of_new_pools_is_stored_whole(void **state)
{
    (void)state;
    struct daemon *daemon = supervised();
    struct wire *wires[CROWD];
    const char *pools = "";
    for (int i = 0; i < CROWD; i++) {
        wires[i] = wire_connect(daemon->socket);
        pools = text_of("%s[pool filed%d]\nslot_size = 64\nslots = 1\n", pools, i);
    }
    add_to_config(daemon, pools);
    child_pause(daemon->program->child);
    for (int i = 0; i < CROWD; i++)
        wire_request(wires[i], "create", creation(text_of("made%d", i), "none"));
    child_resume(daemon->program->child);
    report(daemon, "reload", NULL);
    for (int i = 0; i < CROWD; i++)
        wire_result(wires[i], wires[i]->last_id);
    daemon_restart(daemon, SIGKILL);
    assert_length_at(report(daemon, "stats", NULL), "pools", 1 + 2 * CROWD);
    daemon_stop(daemon);
}

static void slow_down_names(struct child *parent, void *gate)
{
    (void)parent;
    const char *options = getenv("ASAN_OPTIONS");
    setenv("ASAN_OPTIONS", text_of("%s:verify_asan_link_order=0", options ? options : ""), true);
    setenv("LD_PRELOAD", build_path("tests/programs/slow_names_plugin.so"), true);
    setenv("NAMES_GATE", gate, true);
}

static struct daemon *with_slow_names(void)
{
    struct daemon *daemon = daemon_new(frames_config("direct", SLOTS, ""));
    daemon_launch(daemon, slow_down_names, (void *)daemon->folder);
    return daemon;
}

static void await_lookup(const struct daemon *daemon)
{
    AWAIT(access(text_of("%s/asked", daemon->folder), F_OK) == 0);
}

static void a_slow_lookup_holds_up_only_its_request(void **state)
{
    const char *method = *state, *pool = strcmp(method, "create") == 0 ? "made" : "frames";
    struct daemon *daemon = with_slow_names();
    struct wire *wire = greeted(daemon);
    json_t *arguments = creation(pool, "alice");
    if (strcmp(method, "set") == 0)
        arguments = args("{'pool':'frames','settings':{'writers':'alice','readers':'bob'}}");
    add_to_config(daemon, "writers = alice\n");
    uint32_t id = wire_request(wire, method, arguments);
    await_lookup(daemon);
    wire_call(greeted(daemon), "create", creation("numbered", "61002, @62002"));
    assert_false(is_readable(wire->socket));

    scratch_write(daemon->folder, "answer", "");
    wire_result(wire, id);
    assert_contains(ctl_squeeze(CTL_TEXT(daemon, "settings", pool)), "writers alice");
    daemon_stop(daemon);
}

static void more_lookups_than_threads_are_all_answered(void **state)
{
    (void)state;
    struct daemon *daemon = with_slow_names();
    struct wire *wires[20];
    for (size_t i = 0; i < COUNT_OF(wires); i++) {
        wires[i] = greeted(daemon);
        wire_request(wires[i], "create", creation(text_of("made%zu", i), "alice"));
    }
    await_lookup(daemon);
    wire_close(wires[0]);
    assert_int_equal(frames_stat(daemon, "slots"), SLOTS);
    assert_in_range(procfs_status(daemon->pid, "Threads"), 1, COUNT_OF(wires) - 1);
    scratch_write(daemon->folder, "answer", "");
    for (size_t i = 1; i < COUNT_OF(wires); i++)
        wire_result(wires[i], wires[i]->last_id);
    daemon_stop(daemon);
}

static void a_config_that_never_comes_holds_up_neither_clients_nor_the_exit(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    require(unlink(daemon->config_path) == 0 && mkfifo(daemon->config_path, 0600) == 0);
    struct wire *wire = greeted(daemon);
    wire_request(wire, "reload", NULL);
    require(kill(daemon->pid, SIGHUP) == 0);
    wire_call(wire, "ping", NULL);
    assert_frames_drain(daemon, SLOTS);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(requests_wait_for_a_stopped_supervisor),
        TEST(a_template_that_waits_keeps_its_bytes),
        TEST(a_pools_first_envelope_waits_to_be_stored),
        TEST(a_stuck_supervisor_is_named_and_later_catches_up),
        TEST(what_the_supervisor_has_yet_to_read_survives_a_kill),
        TEST(a_crowd_of_new_pools_is_stored_whole),
        TEST_WITH(a_slow_lookup_holds_up_only_its_request, "create"),
        TEST_WITH(a_slow_lookup_holds_up_only_its_request, "set"),
        TEST_WITH(a_slow_lookup_holds_up_only_its_request, "reload"),
        TEST(more_lookups_than_threads_are_all_answered),
        TEST(a_config_that_never_comes_holds_up_neither_clients_nor_the_exit),
    };
    return RUN_TESTS(tests, argc, argv);
}
