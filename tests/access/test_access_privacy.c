/* Tests what one user can learn about another, and what each method gives a user with no access. */
#include <string.h>
#include <unistd.h>

#include "daemon/methods/methods.h"
#include "tests/support/pool_helpers.h"
#include "tests/support/users.h"

#define SECRET poold_site_of("secret.c", 7, "secret_work")

struct fixture {
    struct daemon *daemon;
    struct child *holder;
    poold_handle held, ticket, released;
};

/* Leaves its name in every kind of evidence, and then waits for a slot. */
static void work_in_secret(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "secret-client");
    poold_slot slots[4], more[4];
    poold_channel *line;
    poold_pending *pending;
    poold_handle ticket;
    assert_ok(poold_acquire_many_at(user.pool, slots, 4, 0, SECRET));
    assert_error(poold_acquire_at(user.pool, more, 0, SECRET), POOLD_E_EXHAUSTED);
    assert_ok(poold_offer_at(user.client, slots[1].handle, 1, &ticket, SECRET));
    assert_ok(poold_channel_open(user.client, "line", POOLD_SEND, &line));
    assert_ok(poold_send_at(line, slots[2].handle, 1, 0, SECRET));
    assert_ok(poold_release_leaked(user.client, slots[3].handle));
    assert_error(poold_release_at(user.client, slots[3].handle, SECRET), POOLD_E_DOUBLE_RELEASE);
    assert_ok(poold_acquire_start_at(user.pool, 4, NULL, &pending, SECRET));
    child_send(parent, (poold_handle[]){slots[0].handle, ticket, slots[3].handle},
               3 * sizeof ticket);
    child_linger();
}

static struct fixture fixture_start(const char *mode)
{
    struct fixture fixture = {.daemon = users_daemon(frames_config(
                                  mode, 4,
                                  SHARED_LISTS "offer_ttl = 1h\n[channel line]\n" SHARED_LISTS
                                               "[template blank]\npool = frames"))};
    fixture.holder = account_start(WRITER, work_in_secret, fixture.daemon);
    fixture.held = child_take(fixture.holder);
    fixture.ticket = child_take(fixture.holder);
    fixture.released = child_take(fixture.holder);
    AWAIT(frames_stat(fixture.daemon, "waiters") == 1);
    return fixture;
}

static void assert_reveals_nothing(const struct fixture *fixture, const char *text)
{
    assert_lacks(text, "secret");
    assert_lacks(text, text_of("pid %d,", fixture->holder->pid));
    assert_lacks(text, text_of("pid %d)", fixture->holder->pid));
    assert_lacks(text, text_of("\"pid\": %d,", fixture->holder->pid));
    assert_lacks(text, text_of("\"pid\":%d,", fixture->holder->pid));
}

/* Each method is called with all of the fixture's names, and `more`. A row gives the code of the
 * refusal, or a list that must be empty. It gives neither if the method concerns only its caller or
 * the daemon. */
static const struct row {
    const char *method, *code, *empty, *more;
} rows[] = {
    {"acquire", .code = "denied"},
    {"acquire", "invalid", .more = "'template':'blank'"},
    {"release", .code = "not_owner"},
    {"ring", .code = "denied"},
    {"ring", "invalid", .more = "'endpoint':1"},
    {"send", "invalid", .more = "'endpoint':1"},
    {"recv", "invalid", .more = "'endpoint':1"},
    {"peers", "invalid", .more = "'endpoint':1"},
    {"call_cancel", "invalid", .more = "'endpoint':1,'call':1"},
    {"latest", .code = "denied"},
    {"take_over", .code = "invalid"},
    {"envelopes", .code = "denied"},
    {"sender", .more = "'sender':1"},
    {"sender", .more = "'sender':2"},
    {"offer", .code = "not_owner"},
    {"claim", .code = "not_open"},
    {"claim", "not_open", .more = "'withdraw':true"},
    {"share", .code = "not_owner"},
    {"join", .code = "stale"},
    {.method = "keeper"},
    {"assemble", "denied", .more = "'slots':[{'pool':'frames'}]"},
    {"renew", "not_owner", .more = "'ttl_ms':5"},
    {"keep", .code = "not_owner"},
    {"resolve", .code = "not_owner"},
    {"resolve", "denied", .more = "'offset':0"},
    {"apply", "not_owner", .more = "'template':'blank'"},
    {"created", .code = "not_owner"},
    {"cancel", "denied", .more = "'id':1"},
    {"release_all", .code = "denied"},
    {"hello", "invalid", .more = "'version':1"},
    {"resume", "invalid", .more = "'token':'none'"},
    {"open", .code = "denied"},
    {"open", "denied", .more = "'pool':1"},
    {"open", "denied", .more = "'read_only':true"},
    {"open", "denied", .more = "'create':{'slots':9}"},
    {"close", .code = "denied"},
    {"pin", .code = "denied"},
    {"channel_open", "denied", .more = "'role':'recv'"},
    {"channel_close", "invalid", .more = "'endpoint':1"},
    {"channels", "denied", .empty = "channels"},
    {"purge", .code = "denied"},
    {.method = "goodbye"},
    {"template_open", "denied", .more = "'template':'blank'"},
    {"template_data", .code = "denied"},
    {"template_define", "denied", .more = "'template':'other'"},
    {"template_remove", "denied", .more = "'template':'blank'"},
    {.method = "ping"},
    {"stats", "denied", .empty = "pools"},
    {"stats", "denied", .empty = "templates"},
    {"clients", .empty = "clients"},
    {"leaks", "denied", .empty = "leaks"},
    {"audit", .empty = "events"},
    {"why", .code = "denied"},
    {"slots", .code = "denied"},
    {"inspect", .code = "denied"},
    {"check", "denied", .empty = "problems"},
    {"settings", "denied", .empty = "pools"},
    {"prewarm", "denied", .more = "'slots':0"},
    {"shrink", .code = "denied"},
    {"condemn", .code = "denied"},
    {"clear_leaks", .code = "denied"},
    {"create", "denied", .more = "'settings':{'slots':9}"},
    {"destroy", .code = "denied"},
    {"set", "denied", .more = "'settings':{'writers':'all'}"},
    {"reload", .code = "denied"},
    {"reclaim", .code = "denied"},
};

static void every_method_has_a_row(void **state)
{
    (void)state;
#define X(name, traits) #name,
    static const char *const methods[] = {METHOD_MAP(X)};
#undef X
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        size_t row = 0;
        while (row < COUNT_OF(rows) && strcmp(rows[row].method, methods[i]) != 0)
            row++;
        if (row == COUNT_OF(rows))
            FAIL("add a row for what \"%s\" does for a stranger", methods[i]);
    }
}

static void try_row(const struct fixture *fixture, const struct row *row,
                    const struct account account)
{
    struct wire *wire = account_hello(account, fixture->daemon, "stranger");
    json_t *arguments =
        value_of("{s:s,s:s,s:o,s:o}", "pool", "frames", "channel", "line", "handle",
                 wire_handle(fixture->held), "ticket", wire_handle(fixture->ticket));
    json_object_update(arguments, args("{%s}", row->more ? row->more : ""));
    if (row->empty)
        assert_length_at(wire_call(wire, row->method, NULL), row->empty, 0);
    wire_request(wire, row->method, arguments);
    json_t *reply = wire_receive(wire);
    const char *code = json_string_value(value_find(reply, "2.code"));
    if (strcmp(code ? code : "", row->code ? row->code : "") != 0)
        FAIL("%s %s gave %s", row->method, value_dump(arguments), value_dump(reply));
    assert_reveals_nothing(fixture, value_dump(reply));
    assert_int_equal(wire->fd_count, 0);
    wire_close(wire);
}

static void every_method_refuses_or_filters_for_a_stranger(void **mode)
{
    struct fixture fixture = fixture_start(*mode);
    json_t *before = value_find(report_pool(fixture.daemon, "frames"), "states");
    for (size_t i = 0; i < COUNT_OF(rows); i++) /* a new user, who has no events of its own */
        try_row(&fixture, &rows[i], (struct account){63000 + (uid_t)i, 63000, 0});
    assert_true(json_equal(before, value_find(report_pool(fixture.daemon, "frames"), "states")));
    assert_ledgers_sound(fixture.daemon);
    daemon_stop(fixture.daemon);
}

static void a_reader_sees_the_pool_but_not_who_uses_it(void **mode)
{
    struct fixture fixture = fixture_start(*mode);
    const struct {
        const char *words[3], *shown;
    } reports[] = {
        {{"why", "frames"}, "another user's client"},
        {{"slots", "frames"}, "another user's client"},
        {{"inspect", handle_text(fixture.held)}, "another user's client"},
        {{"inspect", handle_text(fixture.ticket)}, "another user's client"},
        {{"inspect", handle_text(fixture.released)}, "another user's client"},
        {{"channels", "line"}, "another user's client"},
        {{"audit"}, "No "},
        {{"leaks", "--older-than=0s"}, "No "},
        {{"clients"}, "No "},
    };
    for (size_t i = 0; i < COUNT_OF(reports); i++) {
        const char *const *words = reports[i].words;
        assert_contains(CTL_AS(WRITER, fixture.daemon, words[0], words[1])->out, "secret-client");
        const char *text = CTL_AS(READER, fixture.daemon, words[0], words[1])->out;
        assert_contains(text, reports[i].shown);
        assert_reveals_nothing(&fixture, text);
        assert_reveals_nothing(&fixture,
                               CTL_AS(READER, fixture.daemon, "--json", words[0], words[1])->out);
    }
    static const char *const nameless[] = {"stats", "check", "settings", "metrics"};
    for (size_t i = 0; i < COUNT_OF(nameless); i++) {
        assert_reveals_nothing(&fixture, ctl_output(CTL_AS(READER, fixture.daemon, nameless[i])));
        assert_lacks(ctl_output(CTL_AS(STRANGER, fixture.daemon, nameless[i])), "frames");
    }
    daemon_stop(fixture.daemon);
}

static void a_users_own_events_hide_the_others_in_them(void **mode)
{
    struct fixture fixture = fixture_start(*mode);
    struct wire *reader = account_hello(READER, fixture.daemon, "reader");
    wire_refused(reader, "release", handle_named(fixture.held));
    wire_call(reader, "open", args("{'pool':'frames','read_only':true}"));
    wire_call(reader, "claim", value_of("{s:o}", "ticket", wire_handle(fixture.ticket)));
    json_t *event = value_only(value_array(wire_call(reader, "audit", NULL), "events"));
    assert_text_at(event, "client", "reader");
    assert_text_at(event, "acquired.missing", "hidden");
    assert_reveals_nothing(&fixture, value_dump(event));
    assert_contains(CTL_AS(READER, fixture.daemon, "audit")->out, "another user's client");
    /* This is how `poolctl top` asks for the holders. */
    json_t *leaks = wire_call(reader, "leaks", args("{'older_than_ms':0}"));
    assert_text_at(value_only(value_array(leaks, "leaks")), "sent.missing", "hidden");
    assert_reveals_nothing(&fixture, value_dump(leaks));
    daemon_stop(fixture.daemon);
}

static void a_filter_does_not_confirm_a_guessed_name(void **state)
{
    (void)state;
    struct fixture fixture = fixture_start("direct");
    struct wire *reader = account_hello(READER, fixture.daemon, "reader");
    uint32_t id = wire_request(reader, "audit", args("{'client':'secret-client','wait_ms':-1}"));
    /* This is answered after the earlier request, unless that one is waiting. */
    wire_call(reader, "stats", NULL);
    wire_refused(account_hello(WRITER, fixture.daemon, "secret-client"), "release",
                 handle_named(1));
    wire_call(reader, "stats", NULL);
    wire_refused(account_hello(READER, fixture.daemon, "secret-client"), "release",
                 handle_named(1));
    assert_int_at(value_only(value_array(wire_result(reader, id), "events")), "uid", READER.uid);
    daemon_stop(fixture.daemon);
}

static void a_refused_destroy_does_not_name_other_users(void **state)
{
    (void)state;
    struct daemon *daemon = users_daemon("[daemon]\nuser_max_pools = 1\n");
    struct wire *creator = account_hello(READER, daemon, "creator");
    wire_call(creator, "create", args("{'pool':'frames','settings':{'slot_size':64,'slots':1}}"));
    struct user root = frames_open(daemon, "secret-client");
    poold_slot slot;
    assert_ok(poold_acquire_at(root.pool, &slot, 0, SECRET));
    refusal_of(creator, "destroy", frames_named(), "busy",
               "from another user's client at a hidden site");
    assert_contains(CTL_REFUSAL(daemon, "destroy", "frames"), "secret.c:7");
    assert_ok(poold_release(root.client, slot.handle));
    assert_ok(poold_pin(root.pool, NULL));
    refusal_of(creator, "destroy", frames_named(), "busy", "pinned by another user's client");
    poold_disconnect(root.client);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(every_method_has_a_row),
        TEST_BOTH_MODES(every_method_refuses_or_filters_for_a_stranger),
        TEST_WITH(a_reader_sees_the_pool_but_not_who_uses_it, "direct"),
        TEST_BOTH_MODES(a_users_own_events_hide_the_others_in_them),
        TEST(a_filter_does_not_confirm_a_guessed_name),
        TEST(a_refused_destroy_does_not_name_other_users),
    };
    return RUN_TESTS(tests, argc, argv);
}
