/* Tests how a client finds the daemon, and what it does when the daemon is absent, stopped or
 * killed, or is some other server. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"
#include "tests/support/scratch.h"

#define IMPATIENT_MS 500

static int connect_with(const char *socket, int wait_ms, poold_client **client)
{
    poold_connect_options options = {
        .size = sizeof options,
        .socket_path = socket,
        .wait_ms = wait_ms,
        .request_timeout_ms = IMPATIENT_MS,
    };
    return poold_connect_with(&options, client);
}

static struct user open_impatiently(const struct daemon *daemon)
{
    struct user user;
    assert_ok(connect_with(daemon->socket, 0, &user.client));
    assert_ok(poold_open(user.client, "frames", &user.pool));
    return user;
}

static void no_daemon_is_an_error_that_names_the_socket(void **state)
{
    (void)state;
    char *socket = text_of("%s/none.sock", scratch_folder());
    poold_client *client;
    assert_error(poold_connect(socket, NULL, &client), POOLD_E_DISCONNECTED);
    assert_contains(poold_last_error(), socket);

    int64_t start = now_ms();
    assert_error(connect_with(socket, 100, &client), POOLD_E_DISCONNECTED);
    assert_true(now_ms() - start >= 98);
    assert_error(poold_connect(text_of("%s%0200d", socket, 0), NULL, &client), POOLD_E_INVALID);
}

static void connect_patiently(struct child *parent, void *context)
{
    const struct daemon *daemon = context;
    poold_connect_options options = {
        .size = sizeof options, .socket_path = daemon->socket, .wait_ms = -1};
    struct user user;
    child_post(parent, 0);
    assert_ok(poold_connect_with(&options, &user.client));
    assert_ok(poold_open(user.client, "frames", &user.pool));
    frames_cycle(user);
}

static void a_client_may_wait_for_the_daemon_to_come_up(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new(frames_config("direct", 4, ""));
    for (int round = 0; round < 2; round++) {
        struct child *client = child_start(connect_patiently, daemon);
        child_take(client);
        AWAIT(procfs_state(client->pid) == 'S');
        daemon_launch(daemon, NULL, NULL);
        child_join(client);
        /* The second round waits at a socket that refuses. */
        child_kill(daemon->program->child);
    }
}

static void connect_by_environment(struct child *parent, void *context)
{
    (void)parent;
    const struct daemon *daemon = context;
    poold_client *client;
    setenv("XDG_RUNTIME_DIR", daemon->folder, 1);
    setenv("POOLD_SOCKET", text_of("%s/none.sock", daemon->folder), 1);
    assert_error(poold_connect(NULL, NULL, &client), POOLD_E_DISCONNECTED);
    assert_ok(poold_connect(daemon->socket, NULL, &client));

    setenv("POOLD_SOCKET", daemon->socket, 1);
    assert_ok(poold_connect(NULL, NULL, &client));
    unsetenv("POOLD_SOCKET");
    assert_ok(poold_connect(NULL, NULL, &client));
    json_t *ping = NULL;
    assert_ok(report_try(client, "ping", NULL, &ping));
    assert_int_at(ping, "pid", daemon->pid);
}

static void the_socket_comes_from_the_argument_or_the_environment(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new(frames_config("direct", 4, ""));
    require(mkdir(text_of("%s/poold", daemon->folder), 0700) == 0);
    daemon->socket = text_of("%s/poold/poold.sock", daemon->folder);
    daemon_launch(daemon, NULL, NULL);
    child_join(child_start(connect_by_environment, daemon));
    daemon_stop(daemon);
}

static void every_exchange_with_a_stopped_daemon_is_bounded(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "[pool other]\nslot_size = 1\nslots = 1");
    struct user user = open_impatiently(daemon);
    child_pause(daemon->program->child);
    poold_client *client;
    poold_pool *other;
    assert_error(connect_with(daemon->socket, 0, &client), POOLD_E_TIMEOUT);
    assert_error(poold_open(user.client, "other", &other), POOLD_E_TIMEOUT);
    assert_error(report_try(user.client, "stats", NULL, NULL), POOLD_E_TIMEOUT);
    frames_cycle(user);

    /* The late replies must not be taken for those of later requests. */
    child_resume(daemon->program->child);
    json_t *ping = NULL;
    assert_ok(report_try(user.client, "ping", NULL, &ping));
    assert_int_at(ping, "pid", daemon->pid);
    assert_ok(poold_open(user.client, "other", &other));
    poold_slot slot;
    assert_ok(poold_acquire(other, &slot, 0));
    assert_ok(poold_release(user.client, slot.handle));
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_grant_that_comes_too_late_is_not_lost(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("brokered", 4, "");
    struct user user = open_impatiently(daemon);
    poold_slot slots[3];
    child_pause(daemon->program->child);
    assert_error(poold_acquire_many(user.pool, slots, 3, 0), POOLD_E_TIMEOUT);
    assert_error(poold_acquire(user.pool, slots, 0), POOLD_E_TIMEOUT);
    child_resume(daemon->program->child);

    /* The slot must come back without another call from that client. */
    AWAIT(frames_stat(daemon, "peak") > 0 && frames_stat(daemon, "in_use") == 0);
    assert_length_at(report_events(daemon, NULL), "", 0);
    assert_frames_drain(daemon, 4);
    frames_cycle(user);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void held_slots_stay_readable_when_the_daemon_is_killed(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_take(user, 'x');
    child_kill(daemon->program->child);
    assert_error(report_try(user.client, "ping", NULL, NULL), POOLD_E_DISCONNECTED);
    assert_filled(&slot, 'x');
    bool direct = strcmp(*mode, "direct") == 0;
    assert_error(poold_release(user.client, slot.handle), direct ? 0 : POOLD_E_DISCONNECTED);
    poold_disconnect(user.client);
}

struct mock_daemon {
    const char *socket;
    const char *bytes; /* NULL for a proper refusal of the version */
    size_t size;
};

static struct wire accept_one(struct child *parent, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    require(listener >= 0 && bind(listener, (struct sockaddr *)&address, sizeof address) == 0);
    require(listen(listener, 1) == 0);
    child_post(parent, 0);
    return (struct wire){.socket = accept(listener, NULL, NULL),
                         .unpacker = msgpack_unpacker_new(4096)};
}

static void answer_one_greeting(struct child *parent, void *context)
{
    const struct mock_daemon *mock_daemon = context;
    struct wire wire = accept_one(parent, mock_daemon->socket);
    json_t *hello = wire_receive(&wire);
    assert_text_at(hello, "2", "hello");
    if (mock_daemon->bytes)
        wire_send_bytes(&wire, mock_daemon->bytes, mock_daemon->size);
    else
        wire_send(&wire, value_of("[i,O,{s:s,s:s},n]", 1, value_find(hello, "1"), "code", "version",
                                  "message", "the daemon speaks 7 and the client 1"));
    child_linger();
}

static int connect_to_mock_daemon(const char *bytes, size_t size)
{
    struct mock_daemon mock_daemon = {text_of("%s/other.sock", scratch_folder()), bytes, size};
    struct child *server = child_start(answer_one_greeting, &mock_daemon);
    child_take(server);
    poold_client *client;
    int error = poold_connect(mock_daemon.socket, NULL, &client);
    child_kill(server);
    return error;
}

static void a_daemon_of_another_version_is_reported_with_both(void **state)
{
    (void)state;
    assert_error(connect_to_mock_daemon(NULL, 0), POOLD_E_VERSION);
    assert_contains(poold_last_error(), "the daemon speaks 7 and the client 1");
}

static void a_server_that_is_not_poold_is_a_protocol_error(void **state)
{
    (void)state;
    assert_error(connect_to_mock_daemon("HTTP/1.1 400 Bad Request\r\n\r\n", 28), POOLD_E_PROTOCOL);
    assert_error(connect_to_mock_daemon("\xc1", 1), POOLD_E_PROTOCOL);
    assert_error(connect_to_mock_daemon("\xdd\xff\xff\xff\xff", 5), POOLD_E_PROTOCOL);
}

/* Acts as a daemon that is killed after answering a cancel, and whose successor gets the request
 * again. */
static void forget_a_cancel(struct child *parent, void *path)
{
    struct wire wire = accept_one(parent, path);
    json_t *hello = wire_receive(&wire);
    wire_send(&wire, value_of("[i,O,n,{s:i}]", 1, value_find(hello, "1"), "version", 1));
    json_t *destroy = wire_receive(&wire);
    assert_text_at(destroy, "2", "destroy");
    for (int i = 0; i < 2; i++) {
        json_t *cancel = wire_receive(&wire);
        assert_non_null(cancel);
        assert_text_at(cancel, "2", "cancel");
        assert_int_at(cancel, "3.0.id", value_int(destroy, "1"));
        wire_send(&wire, value_of("[i,O,n,{}]", 1, value_find(cancel, "1")));
    }
}

static int stop_waiting(void *context)
{
    (void)context;
    return 1;
}

static void a_request_that_outlives_its_cancel_is_cancelled_again(void **state)
{
    (void)state;
    char *path = text_of("%s/other.sock", scratch_folder());
    struct child *server = child_start(forget_a_cancel, path);
    poold_connect_options options = {
        .size = sizeof options, .socket_path = path, .request_timeout_ms = 2000};
    poold_client *client;
    child_take(server);
    assert_ok(poold_connect_with(&options, &client));
    assert_ok(poold_on_wait(client, stop_waiting, NULL));
    assert_error(poold_destroy(client, "frames", -1), POOLD_E_TIMEOUT);
    poold_disconnect(client);
    child_join(server);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(no_daemon_is_an_error_that_names_the_socket),
        TEST(a_client_may_wait_for_the_daemon_to_come_up),
        TEST(the_socket_comes_from_the_argument_or_the_environment),
        TEST(every_exchange_with_a_stopped_daemon_is_bounded),
        TEST(a_grant_that_comes_too_late_is_not_lost),
        TEST_BOTH_MODES(held_slots_stay_readable_when_the_daemon_is_killed),
        TEST(a_daemon_of_another_version_is_reported_with_both),
        TEST(a_server_that_is_not_poold_is_a_protocol_error),
        TEST(a_request_that_outlives_its_cancel_is_cancelled_again),
    };
    return RUN_TESTS(tests, argc, argv);
}
