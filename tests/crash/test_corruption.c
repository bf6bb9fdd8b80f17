/* A client writes over the memory that it shares with the daemon, while others work. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "proto/base/hash.h"
#include "tests/support/pool_helpers.h"
#include "tests/support/procfs.h"
#include "tests/support/users.h"

#define CONFIG                                                                                 \
    "[pool corrupted]\nslot_size = 200\nslots = 8\nmax_slots = 64\naudit = strict\nttl = 1h\n" \
    "[template blank]\npool = corrupted\n[channel queue]\n[channel all]\nmode = broadcast\n"   \
    "[channel line]\ndepth = 1\n[channel map]\nmode = broadcast\nhistory = 2\nmax_held = 2\n"  \
    "[channel plan]\nmode = service\n"

enum pattern {
    ZEROES,
    ONES,
    RANDOM,
    SMALL_NUMBERS,
    PATTERNS
};

struct corrupter {
    const struct daemon *daemon;
    const char *target; /* part of a mapping's name */
    enum pattern pattern;
    uint64_t seed;
};

static void overwrite(const struct corrupter *corrupter, uint64_t round)
{
    struct mapping mapping = procfs_find_mapping(corrupter->target);
    require(mapping.start && mapping.writable);
    uint64_t *words = (uint64_t *)(void *)mapping.start;
    for (size_t i = 0; i < mapping.size / sizeof *words; i++) {
        uint64_t noise = hash_add(hash_add(corrupter->seed, round), i);
        const uint64_t values[] = {0, UINT64_MAX, noise, noise & UINT64_C(0x0000000f0003000f)};
        words[i] = values[corrupter->pattern];
    }
}

/* Leaves messages with headers in a history, in a channel with no mode, and at each stage of a
 * call. */
static void leave_messages(poold_client *client)
{
    static const char *const names[] = {"map", "loose", "plan"};
    poold_pool *pool = open_pool(client, "corrupted");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        poold_channel_options how = {.size = sizeof how, .mode = i == 2 ? POOLD_SERVICE : 0};
        poold_channel *in, *out;
        poold_message message = {.header_size = 9};
        assert_ok(poold_channel_open_with(client, names[i], POOLD_RECV, &how, &in));
        assert_ok(poold_channel_open_with(client, names[i], POOLD_SEND, &how, &out));
        for (int j = 0; j < 3; j++) {
            assert_ok(poold_acquire(pool, &message.slot, AWAIT_MS));
            assert_ok(how.mode ? poold_call_start(out, &message, 0, &message.call)
                               : poold_send_message(out, &message, 0));
        }
        for (int j = 0; how.mode && j < 2; j++)
            assert_ok(poold_recv_message(in, &message, 0));
        if (how.mode)
            assert_ok(poold_reply(in, &message));
    }
}

/* Leaves slots in every state, and then scribbles each time that it is told to. */
static void scribble(struct child *parent, void *context)
{
    const struct corrupter *corrupter = context;
    struct ctl_holder own = ctl_hold(corrupter->daemon, "corrupter", "corrupted", 8);
    poold_channel *queue, *all, *subscriber;
    poold_handle tickets[2];
    leave_messages(own.client);
    assert_ok(poold_channel_open(own.client, "queue", POOLD_SEND, &queue));
    assert_ok(poold_channel_open(own.client, "all", POOLD_RECV, &subscriber));
    assert_ok(poold_channel_open(own.client, "all", POOLD_SEND, &all));
    assert_ok(poold_send(queue, own.slots[0].handle, 1, 0));
    assert_ok(poold_send(all, own.slots[1].handle, 1, 0));
    assert_ok(poold_offer(own.client, own.slots[2].handle, 1, tickets));
    assert_ok(poold_share(own.client, &own.slots[3], tickets, 2));
    assert_ok(poold_release_after(own.client, own.slots[4].handle, 1));
    assert_ok(poold_release(own.client, own.slots[5].handle));
    assert_error(poold_release(own.client, own.slots[5].handle), POOLD_E_DOUBLE_RELEASE);
    for (;;) {
        overwrite(corrupter, child_take(parent));
        child_post(parent, 0);
    }
}

/* Makes a request, which may succeed or fail but must be answered. */
static json_t *ask(struct wire *wire, const char *method, const json_t *arguments)
{
    wire_request(wire, method, arguments);
    json_t *reply = wire_receive(wire);
    if (!reply)
        FAIL("the daemon went away during \"%s\"", method);
    return reply;
}

static void use_channel(struct wire *wire, const char *keys, bool sends)
{
    json_t *end = value_find(
        ask(wire, "channel_open", args("{%s,'role':'%s'}", keys, sends ? "send" : "recv")), "3");
    json_t *got = ask(wire, "acquire", args("{'template':'blank'}"));
    json_int_t handle = json_integer_value(value_find(got, "3.slots.0.handle"));
    json_t *arguments = args("{'endpoint':%d,'details':true}", (int)value_int(end, "endpoint"));
    json_object_set_new(arguments, "handle", wire_handle((uint64_t)handle));
    ask(wire, sends ? "send" : "recv", arguments);
    ask(wire, "peers", arguments);
    got = ask(wire, "recv", arguments);
    json_object_set(arguments, "call", value_find(got, "3.details.0.call"));
    ask(wire, "send", arguments);
}

/* Has the daemon read and use all of the memory that may have been corrupted. */
static void use_the_corrupted(const struct daemon *daemon)
{
    static const char *const methods[] = {"open",    "acquire", "stats",      "why",      "slots",
                                          "leaks",   "audit",   "clients",    "channels", "check",
                                          "prewarm", "shrink",  "release_all"};
    static const char *const channels[] = {"'channel':'queue'", "'channel':'all'",
                                           "'channel':'map'", "'channel':'loose'",
                                           "'channel':'plan','mode':'service'"};
    struct wire *wire = wire_connect(daemon->socket);
    wire_call(wire, "hello", args("{'version':1}"));
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        ask(wire, methods[i], args("{'pool':'corrupted','slots':12,'older_than_ms':0}"));
    for (size_t i = 0; i < 2 * COUNT_OF(channels); i++)
        use_channel(wire, channels[i / 2], i % 2);
    json_t *latest = ask(wire, "latest", args("{'channel':'map'}"));
    ask(wire, "take_over",
        handle_named((poold_handle)json_integer_value(value_find(latest, "3.slots.0.handle"))));
    wire_close(wire);
}

static void work(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "worker");
    poold_channel *in, *out;
    assert_ok(poold_channel_open(user.client, "line", POOLD_RECV, &in));
    assert_ok(poold_channel_open(user.client, "line", POOLD_SEND, &out));
    poold_slot kept = frames_take(user, 'k');
    child_post(parent, 0);
    for (int fill = 0; !is_readable(parent->in); fill = (fill + 1) % 256) {
        poold_slot slot = frames_take(user, fill);
        assert_ok(poold_send_slot(out, &slot, 0));
        assert_ok(poold_recv(in, &slot, 0));
        assert_filled(&slot, fill);
        assert_ok(poold_release(user.client, slot.handle));
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL); /* to spare the processor */
    }
    assert_filled(&kept, 'k');
    assert_ok(poold_release(user.client, kept.handle));
    poold_disconnect(user.client);
}

static bool has_client(const struct daemon *daemon, const char *name)
{
    return json_array_size(
        value_select(value_array(report(daemon, "clients", NULL), "clients"), "name", name));
}

static bool is_gone_by_force(struct wire *wire)
{
    json_t *error =
        value_find(ask(wire, "destroy", args("{'pool':'corrupted','force':true}")), "2.code");
    return !error || strcmp(json_string_value(error), "not_found") == 0;
}

static void survive(const char *target, enum pattern pattern, uint64_t seed)
{
    struct daemon *daemon = daemon_start_supervised("%s", frames_config("direct", 4, CONFIG));
    struct child *worker = child_start(work, daemon);
    child_take(worker);
    struct child *corrupter =
        child_start(scribble, &(struct corrupter){daemon, target, pattern, seed});
    for (uint64_t round = 0; round < 2; round++) {
        child_post(corrupter, round);
        child_take(corrupter);
        if (round)
            daemon_restart(daemon, SIGKILL);
        if (strstr(target, "ledger"))
            assert_status(CTL(daemon, "check"), 1);
        child_post(corrupter, round + 2); /* and again, while the daemon reads */
        use_the_corrupted(daemon);
        child_take(corrupter);
    }
    child_kill(corrupter);
    AWAIT(!has_client(daemon, "corrupter"));
    struct wire *wire = wire_connect(daemon->socket);
    for (const char *const *name = WORDS("queue", "all", "map", "loose", "plan"); *name; name++)
        wire_call(wire, "purge", args("{'channel':'%s'}", *name));
    ask(wire, "destroy", args("{'pool':'corrupted'}"));
    AWAIT(is_gone_by_force(wire));
    wire_call(wire, "reload", NULL);
    assert_bool_at(wire_call(wire, "check", args("{'pool':'corrupted'}")), "ok", true);
    child_post(worker, 0);
    child_join(worker);

    assert_bool_at(wire_call(wire, "check", frames_named()), "ok", true);
    json_t *stats = wire_call(wire, "stats", frames_named());
    assert_int_at(stats, "daemon.restarts", 1);
    assert_int_at(stats, "pools.0.in_use", 0);
    /* Only a warning is allowed here, since a corrupted channel can claim to carry any pool. */
    json_t *events = value_array(wire_call(wire, "audit", frames_named()), "events");
    assert_int_equal(json_array_size(events),
                     json_array_size(value_select(events, "event", "deep_channels")));
    daemon_stop(daemon);
}

/* Set SCRIBBLE_SEED to write other random bytes. */
static void the_damage_stays_where_it_was_done(void **target)
{
    const char *given = getenv("SCRIBBLE_SEED");
    for (enum pattern pattern = 0; pattern < PATTERNS; pattern++) {
        void *mark = testing_mark();
        survive(*target, pattern, given ? strtoull(given, NULL, 10) : 1);
        testing_rewind(mark);
    }
}

/* A channel's flags say when it has become a broadcast, whose memory counts for more. */
static void only_the_daemon_changes_a_mode(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start("%s", frames_config("direct", 4, CONFIG));
    struct child *corrupter =
        child_start(scribble, &(struct corrupter){daemon, "poold-channel:loose", ONES, 1});
    child_post(corrupter, 0);
    child_take(corrupter);
    use_the_corrupted(daemon);
    assert_text_at(report(daemon, "channels", args("{'channel':'loose'}")), "channels.0.mode",
                   "queue");
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(the_damage_stays_where_it_was_done, "poold-ledger:corrupted"),
        TEST_WITH(the_damage_stays_where_it_was_done, "poold-journal"),
        TEST_WITH(the_damage_stays_where_it_was_done, "poold-channel:queue"),
        TEST_WITH(the_damage_stays_where_it_was_done, "poold-channel:all"),
        TEST_WITH(the_damage_stays_where_it_was_done, "poold-channel:map"),
        TEST_WITH(the_damage_stays_where_it_was_done, "poold-channel:loose"),
        TEST_WITH(the_damage_stays_where_it_was_done, "poold-channel:plan"),
        TEST_WITH(the_damage_stays_where_it_was_done, "poold-envelopes:corrupted"),
        TEST(only_the_daemon_changes_a_mode),
    };
    return RUN_TESTS(tests, argc, argv);
}
