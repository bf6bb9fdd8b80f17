/* Tests who may use a channel's history, its empty messages and a service, and take a slot over. */
#include <unistd.h>

#include "tests/support/channel_fixture.h"
#include "tests/support/users.h"

#define HISTORY "[channel line]\nmode = broadcast\nhistory = 1\n"
#define LINE args("{'channel':'line'}")

static struct daemon *start(const char *channel)
{
    return users_daemon(frames_config("direct", 4, text_of(SHARED_LISTS "%s", channel)));
}

static poold_channel *open_line(poold_client *client, int role, int mode)
{
    poold_channel *channel = NULL;
    assert_ok(
        poold_channel_open_with(client, "line", role, CHANNEL_OPTIONS(.mode = mode), &channel));
    return channel;
}

static void a_history_is_read_by_readers_and_changed_by_writers(void **state)
{
    (void)state;
    struct daemon *daemon = start(HISTORY SHARED_LISTS);
    struct user admin = frames_open(daemon, "secret-name");
    poold_message message = {.slot = frames_take(admin, 1)};
    assert_ok(poold_send_message(open_line(admin.client, POOLD_SEND, 0), &message, 0));
    struct wire *stranger = account_hello(STRANGER, daemon, "stranger");
    struct wire *reader = account_hello(READER, daemon, "reader");
    refusal_of(stranger, "latest", LINE, "denied", "may not receive from channel");
    refusal_of(reader, "latest", LINE, "not_open", "frames");
    wire_call(reader, "open", args("{'pool':'frames','read_only':true}"));
    json_t *got = wire_call(reader, "latest", LINE);
    json_t *who = args("{'sender':%d}", (int)value_int(got, "details.0.sender"));
    assert_lacks(value_dump(wire_call(reader, "sender", who)), "secret-name");

    refusal_of(reader, "channel_open", args("{'channel':'line','role':'recv','history':2}"),
               "denied", "not among its writers");
    wire_call(reader, "channel_open",
              args("{'channel':'line','role':'recv','history':1,'max_held':1,'type':'Mine'}"));
    json_t *line = value_only(value_array(report(daemon, "channels", NULL), "channels"));
    assert_int_at(line, "history", 1);
    assert_true(json_is_null(value_find(line, "type")) &&
                json_is_null(value_find(line, "max_held")));

    report(daemon, "purge", LINE);
    refusal_of(reader, "take_over", handle_named((poold_handle)value_int(got, "slots.0.handle")),
               "denied", "frames");
    poold_disconnect(admin.client);
    daemon_stop(daemon);
}

static void send_an_empty_message(struct child *parent, void *daemon)
{
    poold_client *client = daemon_connect(daemon, "writer");
    poold_message message = {.slot.tag = getuid()};
    assert_ok(poold_send_message(open_line(client, POOLD_SEND, 0), &message, 0));
    child_post(parent, 0);
    child_linger();
}

static void read_an_empty_message(struct child *parent, void *daemon)
{
    poold_client *client = daemon_connect(daemon, "reader");
    poold_message message;
    assert_ok(poold_recv_message(open_line(client, POOLD_RECV, 0), &message, 0));
    assert_int_equal(message.slot.handle, 0);
    child_post(parent, message.slot.tag);
    poold_disconnect(client);
}

static json_t *empty_pool_named(const struct daemon *daemon)
{
    json_t *stats = report(daemon, "stats", NULL);
    const char *name = value_text(stats, "pools.0.name");
    return args("{'pool':'%s'}", *name == '.' ? name : value_text(stats, "pools.1.name"));
}

static void empty_messages_follow_the_channels_lists(void **state)
{
    (void)state;
    struct daemon *daemon = start(HISTORY SHARED_LISTS);
    child_take(account_start(WRITER, send_an_empty_message, daemon));
    assert_int_equal(child_take(account_start(READER, read_an_empty_message, daemon)), WRITER.uid);
    json_t *pool = empty_pool_named(daemon);
    refusal_of(account_hello(READER, daemon, "reader"), "open", pool, "denied", "may not write");
    refusal_of(account_hello(STRANGER, daemon, "other"), "open", pool, "denied", "may not");

    scratch_write(daemon->folder, "poold.conf",
                  frames_config("direct", 4, HISTORY "writers = 61003\nreaders = 61002\n"));
    CTL_TEXT(daemon, "reload");
    refusal_of(account_hello(WRITER, daemon, "former"), "open", pool, "denied", "may not");
    child_take(account_start(STRANGER, send_an_empty_message, daemon));
    assert_int_equal(child_take(account_start(READER, read_an_empty_message, daemon)),
                     STRANGER.uid);
    daemon_stop(daemon);
}

static void serve_once(struct child *parent, void *daemon)
{
    poold_client *client = daemon_connect(daemon, "server");
    poold_channel *server = open_line(client, POOLD_RECV, POOLD_SERVICE);
    poold_message request;
    child_post(parent, 0);
    assert_ok(poold_recv_message(server, &request, AWAIT_MS));
    assert_ok(poold_release(client, request.slot.handle));
    assert_ok(poold_reply(server, &(poold_message){.slot.tag = 7, .call = request.call}));
    poold_disconnect(client);
}

static void a_services_readers_serve_and_its_writers_call(void **state)
{
    (void)state;
    struct daemon *daemon = start("[channel line]\nmode = service\n" SHARED_LISTS);
    refusal_of(account_hello(READER, daemon, "reader"), "channel_open",
               args("{'channel':'line','role':'send','mode':'service'}"), "denied", "may not send");
    refusal_of(account_hello(STRANGER, daemon, "other"), "channel_open",
               args("{'channel':'line','role':'recv','mode':'service'}"), "denied", "may not");
    struct child *server = account_start(READER, serve_once, daemon);
    struct user user = frames_open(daemon, "caller");
    poold_message message = {.slot = frames_take(user, 1)};
    child_take(server);
    assert_ok(poold_call(open_line(user.client, POOLD_SEND, POOLD_SERVICE), &message, &message,
                         AWAIT_MS));
    assert_int_equal(message.slot.tag, 7);
    child_join(server);
    finish_all_free(daemon, user.client);
}

/* Such a pool lasts while it is open, and so can outlast its channel. */
static void a_user_cannot_pile_up_pools_for_empty_messages(void **state)
{
    (void)state;
    struct daemon *daemon = start("[daemon]\nuser_max_channels = 1\nuser_max_pools = 1\n");
    struct wire *wire = account_hello(WRITER, daemon, "writer");
    for (int i = 0; i < 3; i++) {
        json_t *end = wire_call(wire, "channel_open",
                                args("{'channel':'own','role':'send','ephemeral':true}"));
        json_t *named = args("{'endpoint':%d}", (int)value_int(end, "endpoint"));
        if (i < 2)
            wire_call(wire, "open", named);
        else
            refusal_of(wire, "open", named, "limit", "user_max_channels");
        wire_call(wire, "channel_close", named);
    }
    wire_call(wire, "open", args("{'pool':'own','create':{'slot_size':64,'slots':1}}"));
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_history_is_read_by_readers_and_changed_by_writers),
        TEST(empty_messages_follow_the_channels_lists),
        TEST(a_services_readers_serve_and_its_writers_call),
        TEST(a_user_cannot_pile_up_pools_for_empty_messages),
    };
    return RUN_TESTS(tests, argc, argv);
}
