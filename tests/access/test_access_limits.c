/* Tests the limits for each user, and that access rules and counts survive a restart. */
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/pool_helpers.h"
#include "tests/support/users.h"

#define OPERATOR ((struct account){61009, 62009, 0})

static char *config(const char *limits)
{
    return frames_config("direct", 4,
                         text_of("writers = all\n[daemon]\nadmin_group = 62009\n%s", limits));
}

/* Returns an empty string if the request is served, or else the refusal. A refused connection gets
 * its error without having asked. */
static const char *outcome(struct wire *wire, const char *method, const json_t *arguments)
{
    wire_request(wire, method, arguments);
    json_t *reply = wire_receive(wire);
    return json_is_null(value_find(reply, "2")) ? "" : value_text(reply, "2.message");
}

static void connect_once(struct child *parent, void *context)
{
    const struct daemon *daemon = context;
    poold_client *client = NULL;
    int error = poold_connect(daemon->socket, "probe", &client);
    if (error) {
        assert_error(error, POOLD_E_LIMIT);
        assert_contains(poold_last_error(),
                        "has 2 clients, which is the daemon's user_max_clients");
    }
    child_post(parent, !error);
}

static bool has_room(struct account account, const struct daemon *daemon)
{
    struct child *child = account_start(account, connect_once, daemon);
    bool has = child_take(child);
    child_join(child);
    return has;
}

static void connections_count_until_they_are_reclaimed(void **state)
{
    (void)state;
    struct daemon *daemon = users_daemon(config("user_max_clients = 2"));
    account_hello(WRITER, daemon, "first");
    struct wire *second = account_hello(WRITER, daemon, "second");
    assert_false(has_room(WRITER, daemon));
    assert_true(has_room(READER, daemon));
    for (int i = 0; i < 3; i++)
        account_hello(OPERATOR, daemon, "operator");

    wire_call(second, "open", frames_named());
    wire_call(second, "acquire", frames_named());
    int lease = wire_take_fd(second);
    wire_close(second);
    AWAIT(json_array_size(value_select(value_array(report(daemon, "clients", NULL), "clients"),
                                       "state", "lingering")));
    assert_false(has_room(WRITER, daemon));
    close(lease);
    AWAIT(has_room(WRITER, daemon));
    daemon_stop(daemon);
}

/* Returns the message with which a new connection is refused, or NULL if it is let in. */
static const char *try_to_enter(struct account account, const struct daemon *daemon,
                                const char *name)
{
    struct wire *wire = account_connect(account, daemon);
    wire_request(wire, "hello", args("{'version':1,'name':'%s'}", name));
    const char *refusal = json_string_value(value_find(wire_receive(wire), "2.message"));
    if (refusal)
        wire_close(wire);
    return refusal;
}

static void an_administrator_gets_in_when_users_have_filled_the_daemon(void **limit)
{
    bool is_count = strcmp(*limit, "max_clients") == 0;
    struct daemon *daemon = users_daemon_supervised(config(is_count ? "max_clients = 5" : ""));
    if (!is_count)
        require(prlimit(daemon->pid, RLIMIT_NOFILE, &(struct rlimit){64, 64}, NULL) == 0);
    void *mark = testing_mark();
    /* The second round shows that nobody else has got the room that the first one left. */
    for (int round = 0; round < 2; round++) {
        const char *refusal; /* the name gives a user no room */
        for (int count = 0; !(refusal = try_to_enter(WRITER, daemon, "poolctl")); count++)
            assert_in_range(count, 0, 64);
        assert_contains(refusal, *limit);
        for (int i = 0; i < 10; i++)
            assert_contains(ctl_output(CTL_AS(OPERATOR, daemon, "--json", "clients")), "61001");
        CTL_TEXT(daemon, "reload");
    }
    poold_disconnect(daemon_connect(daemon, "program"));
    for (int count = 0; !try_to_enter(OPERATOR, daemon, "program"); count++)
        assert_in_range(count, 0, 16);
    CTL_TEXT(daemon, "stats");
    testing_rewind(mark); /* the sanitizers need descriptors at the daemon's exit */
    AWAIT(value_int(CTL_JSON(daemon, "stats"), "daemon.clients") == 1);
    daemon_stop(daemon);
}

static struct wire *leave_unread(struct account account, const struct daemon *daemon)
{
    struct wire *wire = account_hello(account, daemon, "deaf");
    wire_request(wire, "open", frames_named());
    await_readable(wire->socket);
    return wire;
}

static void unread_descriptors_count_across_connections(void **state)
{
    (void)state;
    struct daemon *daemon = users_daemon(config("user_max_fds = 4"));
    struct wire *deaf[4];
    for (size_t i = 0; i < COUNT_OF(deaf); i++)
        deaf[i] = leave_unread(WRITER, daemon);
    struct wire *wire = account_hello(WRITER, daemon, "fifth");
    refusal_of(
        wire, "open", frames_named(), "limit",
        "uid 61001 has 4 descriptors that it has not read, and the daemon's user_max_fds is 4");
    wire_call(account_hello(READER, daemon, "other"), "open", frames_named());
    wire_receive(deaf[0]);
    wire_call(wire, "open", frames_named());

    /* Descriptors sent on a connection that has ended stay in flight while its socket is open. */
    leave_unread(WRITER, daemon);
    require(shutdown(deaf[1]->socket, SHUT_WR) == 0);
    AWAIT(json_array_size(value_select(value_array(report(daemon, "clients", NULL), "clients"),
                                       "state", "lingering")));
    refusal_of(wire, "open", frames_named(), "limit", "user_max_fds");
    wire_close(deaf[1]);
    AWAIT(!*outcome(wire, "open", frames_named()));
    daemon_stop(daemon);
}

static json_t *channel(const char *name)
{
    return args("{'channel':'%s','role':'send','remove':true}", name);
}

static void channels_count_until_they_are_removed(void **state)
{
    (void)state;
    struct daemon *daemon = users_daemon(config("user_max_channels = 1"));
    struct wire *wire = account_hello(WRITER, daemon, "creator");
    struct wire *operator= account_hello(OPERATOR, daemon, "operator");
    wire_call(wire, "channel_close", wire_call(wire, "channel_open", channel("one")));
    refusal_of(wire, "channel_open", channel("two"), "limit", "user_max_channels");
    wire_call(account_hello(READER, daemon, "other"), "channel_open", channel("three"));
    wire_call(operator, "channel_open", channel("four"));
    wire_call(operator, "channel_open", channel("five"));
    wire_call(wire, "purge", channel("one"));
    wire_call(wire, "channel_open", channel("two"));
    CTL_TEXT(daemon, "set", "--daemon", "user_max_channels=0");
    refusal_of(account_hello(STRANGER, daemon, "late"), "channel_open", channel("six"), "denied",
               "user_max_channels");
    daemon_stop(daemon);
}

static json_t *pool(const char *name, const char *more)
{
    return args("{'pool':'%s','settings':{'slot_size':'896','slots':1%s}}", name, more);
}

static void pools_and_their_bytes_count_until_they_are_gone(void **state)
{
    (void)state;
    struct daemon *daemon = users_daemon(config("user_max_pools = 2\nuser_max_bytes = 16K"));
    struct wire *wire = account_hello(WRITER, daemon, "creator");
    wire_call(wire, "create", pool("one", ",'max_slots':10"));
    refusal_of(wire, "create", pool("two", ",'max_slots':7"), "limit", "user_max_bytes");
    refusal_of(wire, "create", pool("two", ",'max_slots':'unlimited'"), "limit", "user_max_bytes");
    refusal_of(wire, "create",
               args("{'pool':'two','settings':{'slot_size':'8K','slots':0,"
                    "'max_slots':1,'reserve':16000000}}"),
               "limit", "may reserve 64");
    refusal_of(wire, "create", pool("two", ",'lock':true"), "denied", "\"lock\" is for root");
    refusal_of(wire, "create", pool("two", ",'huge_pages':true"), "denied",
               "\"huge_pages\" is for root");
    wire_call(wire, "create", pool("two", ",'max_slots':6"));
    wire_refused(wire, "prewarm", args("{'pool':'two','slots':7}"));
    refusal_of(wire, "create", pool("three", ""), "limit", "user_max_pools");
    wire_call(account_hello(READER, daemon, "other"), "create", pool("four", ",'max_slots':16"));
    wire_call(account_hello(OPERATOR, daemon, "operator"), "create",
              pool("five", ",'max_slots':99"));

    struct wire *user = account_hello(WRITER, daemon, "user");
    wire_call(user, "open", args("{'pool':'one'}"));
    wire_call(wire, "destroy", args("{'pool':'one'}"));
    refusal_of(wire, "create", pool("three", ""), "limit", "user_max_pools");
    wire_close(user);
    AWAIT(!*outcome(wire, "create", pool("three", ",'max_slots':10")));
    daemon_stop(daemon);
}

static void channels_and_pools_share_a_user_s_bytes(void **state)
{
    (void)state;
    struct daemon *daemon = users_daemon(config("user_max_pools = 2"));
    struct wire *wire = account_hello(WRITER, daemon, "creator");
    wire_call(wire, "channel_close", wire_call(wire, "channel_open", channel("one")));
    int64_t each = value_int(report(daemon, "stats", NULL), "daemon.channel_bytes");
    CTL_TEXT(daemon, "set", "--daemon", text_of("user_max_bytes=%ld", (long)(2 * each)));
    wire_call(wire, "channel_open", channel("two"));
    refusal_of(wire, "channel_open", channel("three"), "limit", "user_max_bytes");
    refusal_of(wire, "create", pool("own", ""), "limit", "user_max_bytes");
    wire_call(account_hello(READER, daemon, "other"), "channel_open", channel("four"));
    wire_call(wire, "purge", channel("one"));
    wire_call(wire, "create", pool("own", ""));
    refusal_of(wire, "channel_open", channel("three"), "limit", "user_max_bytes");
    daemon_stop(daemon);
}

static void lists_creators_and_events_outlast_a_restart(void **state)
{
    (void)state;
    struct daemon *daemon =
        users_daemon_supervised(config("user_max_pools = 1\nuser_max_channels = 1"));
    struct wire *wire = account_hello(WRITER, daemon, "creator");
    wire_call(wire, "create", pool("own", ",'readers':'@62002'"));
    wire_call(wire, "channel_open", channel("own"));
    CTL_TEXT(daemon, "set", "frames", "writers=61002");
    CTL_TEXT(daemon, "set", "--daemon", "admin_group=62003");
    daemon_restart(daemon, SIGKILL);

    wire = account_hello(WRITER, daemon, "creator");
    struct wire *reader = account_hello(READER, daemon, "reader");
    assert_text_at(value_only(value_array(wire_call(wire, "audit", NULL), "events")), "pool",
                   "own");
    assert_length_at(wire_call(reader, "audit", NULL), "events", 0);
    refusal_of(wire, "open", frames_named(), "denied", "(61002)");
    refusal_of(wire, "create", pool("more", ""), "limit", "user_max_pools");
    refusal_of(wire, "channel_open", channel("more"), "limit", "user_max_channels");
    refusal_of(wire, "open", args("{'size':512}"), "not_found", "no size class");
    wire_call(wire, "channel_open", channel("own"));
    refusal_of(reader, "channel_open", channel("own"), "denied", "channel \"own\"");
    refusal_of(reader, "open", args("{'pool':'own'}"), "denied", "write pool");
    wire_call(reader, "open", args("{'pool':'own','read_only':true}"));
    wire_call(wire, "destroy", args("{'pool':'own'}"));
    wire_call(account_connect(STRANGER, daemon), "clear_leaks", NULL);
    refusal_of(account_connect(OPERATOR, daemon), "clear_leaks", NULL, "denied", "(62003)");
    daemon_stop(daemon);
}

static void read_across_a_restart(struct child *parent, void *daemon)
{
    poold_client *client = daemon_connect(daemon, "reader");
    poold_pool *frames, *more;
    poold_slot slot;
    assert_ok(poold_open_read_only(client, "frames", &frames));
    child_post(parent, 0);
    child_take(parent);
    assert_error(poold_acquire(frames, &slot, 0), POOLD_E_DENIED);
    assert_error(poold_open(client, "more", &more), POOLD_E_DENIED);
    assert_ok(poold_open_read_only(client, "more", &more));
    poold_disconnect(client);
}

static void clients_keep_their_groups_and_their_count_across_a_restart(void **state)
{
    (void)state;
    const struct account member = {61002, 9, 62002};
    struct daemon *daemon = users_daemon_supervised(
        config("user_max_clients = 2\n[pool more]\nslot_size = 64\nslots = 1\nreaders = @62002"));
    struct child *readers[2];
    for (size_t i = 0; i < 2; i++)
        child_take(readers[i] = account_start(member, read_across_a_restart, daemon));
    daemon_restart(daemon, SIGKILL);
    assert_false(has_room(member, daemon));
    assert_true(has_room(WRITER, daemon));
    for (size_t i = 0; i < 2; i++) {
        child_post(readers[i], 0);
        child_join(readers[i]);
    }
    AWAIT(has_room(member, daemon));
    daemon_stop(daemon);
}

static void drop_privileges(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "dropper");
    poold_slot slot = frames_take(user, 'd');
    account_become(STRANGER);
    child_post(parent, 0);
    child_take(parent);
    assert_ok(report_try(user.client, "clear_leaks", NULL, NULL));
    assert_filled(&slot, 'd');
    assert_ok(poold_release(user.client, slot.handle));
    assert_error(poold_open(daemon_connect(daemon, "anew"), "frames", &user.pool), POOLD_E_DENIED);
}

static void a_client_that_dropped_its_privileges_resumes_as_it_connected(void **mode)
{
    struct daemon *daemon =
        users_daemon_supervised(frames_config(*mode, 4, "[daemon]\nsocket_mode = 0666"));
    struct child *child = child_start(drop_privileges, daemon);
    child_take(child);
    daemon_restart(daemon, SIGKILL);
    child_post(child, 0);
    child_join(child);
    assert_int_equal(report_count(daemon, "leak"), 0);
    finish_all_free(daemon, NULL);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(connections_count_until_they_are_reclaimed),
        TEST_WITH(an_administrator_gets_in_when_users_have_filled_the_daemon, "max_clients"),
        TEST_WITH(an_administrator_gets_in_when_users_have_filled_the_daemon, "descriptors"),
        TEST(unread_descriptors_count_across_connections),
        TEST(channels_count_until_they_are_removed),
        TEST(pools_and_their_bytes_count_until_they_are_gone),
        TEST(channels_and_pools_share_a_user_s_bytes),
        TEST(lists_creators_and_events_outlast_a_restart),
        TEST(clients_keep_their_groups_and_their_count_across_a_restart),
        TEST_BOTH_MODES(a_client_that_dropped_its_privileges_resumes_as_it_connected),
    };
    return RUN_TESTS(tests, argc, argv);
}
