/* Names and sites come from clients, and stay text in reports, in the log and on stderr. */
#include <string.h>

#include "proto/wire/limits.h"
#include "tests/support/frames_fixture.h"
#include "tests/support/scratch.h"

/* Escape, newline, quote, backslash, a format, DEL, the C1 control CSI and an invalid byte. */
#define HOSTILE "\x1b[2J\nFORGED\"\\%n\x7f\xc2\x9b\xff"
#define SPELLED "\\x1b[2J\\x0aFORGED\""

static void assert_inert(const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if ((*at < ' ' && *at != '\n') || *at == 0x7f || *at == 0xff ||
            (at[0] == 0xc2 && at[1] < 0xa0))
            FAIL("byte 0x%02x at offset %td", *at, at - (const unsigned char *)text);
    assert_lacks(text, "\nFORGED");
}

static void assert_spelled(const char *text)
{
    assert_inert(text);
    assert_contains(text, SPELLED);
    assert_contains(text, "\\xff");
}

static void hostile_names_and_sites_are_spelled_out_everywhere(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "[daemon]\naudit_log = audit.jsonl");
    struct user user = frames_open(daemon, HOSTILE);
    poold_site *site = poold_site_of(HOSTILE, 1, HOSTILE);
    poold_slot slot;
    assert_ok(poold_acquire_at(user.pool, &slot, 0, site));
    assert_ok(poold_release_at(user.client, slot.handle, site));
    assert_error(poold_release_at(user.client, slot.handle, site), POOLD_E_DOUBLE_RELEASE);
    assert_ok(poold_acquire_at(user.pool, &slot, 0, site));

    json_t *event = value_only(report_events(daemon, NULL));
    static const char *const keys[] = {"client", "site", "file", "function"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        assert_spelled(value_text(event, keys[i]));
        assert_spelled(value_text(event, text_of("acquired.%s", keys[i])));
    }
    assert_spelled(value_text(report(daemon, "clients", NULL), "clients.0.name"));
    assert_spelled(value_text(report(daemon, "why", frames_named()), "holders.0.site"));
    assert_spelled(value_text(report(daemon, "slots", frames_named()), "slots.0.function"));
    poold_disconnect(user.client);
    AWAIT(report_count(daemon, "leak") == 1);
    assert_spelled(value_text(report(daemon, "leaks", NULL), "leaks.0.client"));
    daemon_stop(daemon);

    assert_inert(daemon_log(daemon));
    char *log = scratch_read(text_of("%s/audit.jsonl", daemon->folder));
    assert_inert(log);
    assert_true(json_equal(value_parse(strsep(&log, "\n")), event));
    assert_text_at(value_parse(log), "event", "leak");
}

static void errors_do_not_echo_hostile_text(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 1, "");
    poold_client *client = daemon_connect(daemon, "user");
    poold_pool *pool;
    assert_true(poold_open(client, HOSTILE, &pool) < 0);
    assert_inert(poold_last_error());
    assert_error(report_try(client, HOSTILE, NULL, NULL), POOLD_E_UNKNOWN_METHOD);
    assert_inert(poold_last_error());
    poold_disconnect(client);
    daemon_stop(daemon);
    assert_inert(daemon_log(daemon));
}

static void a_protocol_clients_text_is_treated_alike(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 1, "");
    struct wire *wire = wire_connect(daemon->socket);
    json_t *hostile = value_keep(json_string_nocheck(HOSTILE));
    wire_call(wire, "hello", value_of("{s:i,s:O}", "version", 1, "name", hostile));
    wire_call(wire, "open", frames_named());
    wire_call(wire, "acquire",
              value_of("{s:s,s:{s:O,s:i,s:O}}", "pool", "frames", "site", "file", hostile, "line",
                       1, "function", hostile));
    json_t *slots = wire_call(wire, "slots", frames_named());
    assert_spelled(value_text(slots, "slots.0.client"));
    assert_spelled(value_text(slots, "slots.0.site"));
    assert_spelled(value_text(slots, "slots.0.function"));
    daemon_stop(daemon);
}

static char *repeated(const char *piece, int times)
{
    char *text = "";
    for (int i = 0; i < times; i++)
        text = text_of("%s%s", text, piece);
    return text;
}

static json_t *holder_with(const struct daemon *daemon, const char *name, const char *file)
{
    struct user user = frames_open(daemon, name);
    poold_slot slot;
    assert_ok(poold_acquire_at(user.pool, &slot, 0, poold_site_of(file, 7, name)));
    json_t *holder = value_find(report_inspect(daemon, slot.handle), "holder");
    assert_ok(poold_release(user.client, slot.handle));
    poold_disconnect(user.client);
    return holder;
}

static void ordinary_unicode_is_kept(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    assert_actor(holder_with(daemon, "caméra 相机", "größe.c"), "", "caméra 相机", "größe.c:7");
    daemon_stop(daemon);
}

static void long_text_is_cut_and_a_path_keeps_its_file_name(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    json_t *holder =
        holder_with(daemon, repeated("n", 500), text_of("%send.c", repeated("folder/", 100)));
    assert_actor(holder, "", repeated("n", LIMIT_NAME), "end.c:7");
    assert_text_at(holder, "function", repeated("n", LIMIT_SITE_FUNCTION));
    assert_in_range(strlen(value_text(holder, "file")), 1, LIMIT_SITE_FILE);

    /* Neither a cut within a character nor spelling every byte makes invalid JSON. */
    holder = holder_with(daemon, repeated("é", 300), repeated("é", 300));
    assert_contains(value_text(holder, "client"), repeated("é", LIMIT_NAME / 2));
    holder = holder_with(daemon, repeated("\x01", 300), repeated("\x01", 300));
    assert_inert(value_text(holder, "client"));
    assert_inert(value_text(holder, "site"));
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(hostile_names_and_sites_are_spelled_out_everywhere),
        TEST(errors_do_not_echo_hostile_text),
        TEST(a_protocol_clients_text_is_treated_alike),
        TEST_BOTH_MODES(ordinary_unicode_is_kept),
        TEST_BOTH_MODES(long_text_is_cut_and_a_path_keeps_its_file_name),
    };
    return RUN_TESTS(tests, argc, argv);
}
