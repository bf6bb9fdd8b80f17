/* poolctl put and get, and what the reports say about tickets. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/ctl_tool.h"
#include "tests/support/frames_fixture.h"

#define LARGE "[pool large]\nslot_size = 2M\nslots = 1\n"

/* In the daemon's folder, with poolctl as $CTL. */
static struct program *shell(const struct daemon *daemon, const char *script)
{
    char *ctl = realpath(build_path("poolctl"), NULL);
    require(ctl);
    const char *setting = text_of("CTL=%s", ctl);
    free(ctl);
    return program_run(WORDS("sh", "-c", text_of("cd %s && %s", daemon->folder, script)),
                       WORDS(setting, text_of("POOLD_SOCKET=%s", daemon->socket)));
}

static char *digits_of(const char *text)
{
    require(*text >= '0' && *text <= '9');
    return text_of("%.*s", (int)strspn(text, "0123456789"), text);
}

static char *put(const struct daemon *daemon, const char *pool, const char *text)
{
    const char *path = scratch_write(daemon->folder, "input", text);
    return digits_of(CTL_TEXT(daemon, "put", pool, path, "--tag", "7"));
}

static char *new_ticket_in(const char *complaint)
{
    static const char lead[] = "new ticket: poolctl get ";
    assert_contains(complaint, lead);
    return digits_of(strstr(complaint, lead) + strlen(lead));
}

static void finish_without_leaks(struct daemon *daemon)
{
    AWAIT(value_length(report(daemon, "clients", NULL), "clients") == 0);
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    assert_int_equal(report_count(daemon, "leak"), 0);
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}

static void bytes_come_back_exactly_and_once(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, LARGE);
    ctl_output(shell(daemon, "head -c 2097152 /dev/urandom >in && t=$(cat in | $CTL put large) &&"
                             "$CTL get $t | cmp - in"));
    assert_string_equal(CTL_TEXT(daemon, "get", digits_of(CTL_TEXT(daemon, "put", "frames"))), "");

    const char *ticket = put(daemon, "frames", "short");
    assert_contains(CTL_REFUSAL(daemon, "put", "frames"), "poolctl why frames");
    const char *path = scratch_write(daemon->folder, "out", "something longer");
    json_t *got = CTL_JSON(daemon, "get", ticket, "--output", path);
    assert_int_at(got, "bytes", 5);
    assert_text_at(got, "tag", "7");
    assert_contains(CTL_REFUSAL(daemon, "get", ticket, "--output", path), "claimed");
    assert_string_equal(scratch_read(path), "short");

    path = text_of("%s/never", daemon->folder);
    assert_contains(CTL_REFUSAL(daemon, "get", "12345", "--output", path), "ticket");
    assert_int_equal(access(path, F_OK), -1);
    finish_without_leaks(daemon);
}

static void a_program_claims_what_was_put(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    const char *path = scratch_write(daemon->folder, "in", "hello");
    json_t *offer = CTL_JSON(daemon, "put", "frames", path, "--tag=0xffffffffffffffff");
    assert_text_at(offer, "tag", "18446744073709551615");
    poold_client *client = daemon_connect(daemon, "reader");
    poold_slot slot;
    assert_ok(poold_claim(client, strtoull(value_text(offer, "ticket"), NULL, 10), &slot));
    assert_int_equal(slot.size, 5);
    assert_memory_equal(slot.data, "hello", 5);
    assert_true(slot.tag == UINT64_MAX);

    poold_handle ticket;
    assert_ok(poold_share(client, &slot, &ticket, 1));
    assert_string_equal(CTL_TEXT(daemon, "get", handle_text(ticket)), "hello");
    assert_ok(poold_release(client, slot.handle));
    poold_disconnect(client);
    finish_without_leaks(daemon);
}

static void a_refused_put_leaks_nothing(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    static const char *const cases[][2] = {
        {"head -c 201 /dev/zero >in; $CTL put frames in",
         "in has 201 bytes, and a slot of pool \"frames\" holds 200"},
        {"head -c 100000 /dev/zero | $CTL put frames -", "standard input has 100000 bytes"},
        {"$CTL put frames /dev/zero", "has at least "},
        {"$CTL put frames absent", "cannot open absent"},
        {"$CTL put frames .", "cannot read ."},
        {"$CTL put absent", "absent"},
        {"$CTL put frames <&-", "standard input is not open"},
        {"$CTL put frames >/dev/full", "cannot write the output"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(ctl_refusal(shell(daemon, cases[i][0])), cases[i][1]);
    finish_without_leaks(daemon);
}

static void a_failed_get_loses_nothing(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    const char *ticket = put(daemon, "frames", "precious");
    const char *nowhere = text_of("%s/absent/out", daemon->folder);
    assert_contains(CTL_REFUSAL(daemon, "get", ticket, "--output", nowhere), "not been claimed");
    assert_contains(ctl_refusal(shell(daemon, text_of("$CTL get %s >&-", ticket))), "not open");

    struct program *full = CTL(daemon, "get", ticket, "--output", "/dev/full", "--json");
    assert_status(full, 1);
    assert_contains(full->err, "No space left");
    ticket = new_ticket_in(full->err);
    assert_text_at(value_parse(full->out), "new_ticket", ticket);

    const char *path = text_of("%s/out", daemon->folder);
    assert_text_at(CTL_JSON(daemon, "get", ticket, "--output", path), "tag", "7");
    assert_string_equal(scratch_read(path), "precious");
    finish_without_leaks(daemon);
}

static void a_closed_pipe_or_a_signal_loses_nothing(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 1, LARGE);
    const char *ticket = new_ticket_in(
        shell(daemon, "head -c 2097152 /dev/urandom >in; $CTL get $($CTL put large in) | true")
            ->err);

    struct program *stuck = program_start(&(struct program_options){
        .argv = WORDS(build_path("poolctl"), "--socket", daemon->socket, "get", ticket),
        .piped = true});
    await_readable(stuck->child->in);
    AWAIT(kill(stuck->child->pid, SIGTERM) == 0 && *scratch_read(stuck->err_path));
    assert_status(program_finish(stuck), 1);
    assert_contains(stuck->err, "new ticket");
    ticket = digits_of(strstr(stuck->err, " get ") + strlen(" get "));
    ctl_output(shell(daemon, text_of("$CTL get %s | cmp - in", ticket)));
    finish_without_leaks(daemon);
}

static void a_terminal_is_not_steered(void **state)
{
    (void)state;
    int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal < 0) /* no /dev/pts */
        skip();
    require(unlockpt(terminal) == 0);
    struct daemon *daemon = frames_start("direct", 1, "");
    int kept = open(ptsname(terminal), O_RDWR | O_NOCTTY | O_CLOEXEC);
    const char *ticket = put(daemon, "frames", "a\033[2J");
    ctl_output(shell(daemon, text_of("$CTL get %s >%s", ticket, ptsname(terminal))));
    char shown[32] = "";
    await_readable(terminal);
    require(read(terminal, shown, sizeof shown - 1) > 0);
    assert_string_equal(shown, "a\\x1b[2J");
    close(kept);
    close(terminal);
    finish_without_leaks(daemon);
}

static void inspect_follows_a_ticket(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user camera = frames_open(daemon, "camera");
    poold_handle handle = frames_take(camera, 1).handle, ticket;
    assert_ok(poold_offer_at(camera.client, handle, 1, &ticket, poold_site_of("a.c", 9, "pass")));
    const char *text = ctl_squeeze(CTL_TEXT(daemon, "inspect", handle_text(ticket)));
    assert_contains(text, text_of("Ticket %s is on offer.", handle_text(ticket)));
    assert_contains(text, " offered a.c:9 in pass camera (");
    assert_contains(CTL_TEXT(daemon, "inspect", handle_text(handle)), "is handed on.");
    assert_text_at(CTL_JSON(daemon, "inspect", handle_text(ticket)), "ticket", handle_text(ticket));
    assert_contains(ctl_squeeze(CTL_TEXT(daemon, "slots", "frames")),
                    "offered at a.c:9 in pass a ticket, from camera (");

    CTL_TEXT(daemon, "get", handle_text(ticket));
    assert_contains(CTL_TEXT(daemon, "inspect", handle_text(ticket)), "is spent: it was claimed");
    poold_disconnect(camera.client);
    finish_without_leaks(daemon);
}

static void an_unclaimed_ticket_is_reported(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "offer_ttl = 50ms\n");
    const char *ticket = put(daemon, "frames", "late");
    AWAIT(report_count(daemon, "unclaimed") == 1);
    assert_contains(CTL_REFUSAL(daemon, "get", ticket), "offer_ttl");
    assert_contains(CTL_TEXT(daemon, "inspect", ticket), "is expired");
    const char *text = ctl_squeeze(CTL_TEXT(daemon, "audit", "--event", "unclaimed"));
    assert_contains(text, "offered 1 slot (200 B) that nobody claimed");
    assert_contains(text, "\n offered put.c:");
    assert_contains(ctl_squeeze(CTL_TEXT(daemon, "leaks")), "unclaimed offered at put.c:");
    assert_contains(CTL_TEXT(daemon, "stats"), "1 unclaimed slot");
    finish_without_leaks(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(bytes_come_back_exactly_and_once),
        TEST_BOTH_MODES(a_program_claims_what_was_put),
        TEST_BOTH_MODES(a_refused_put_leaks_nothing),
        TEST_BOTH_MODES(a_failed_get_loses_nothing),
        TEST(a_closed_pipe_or_a_signal_loses_nothing),
        TEST(a_terminal_is_not_steered),
        TEST_BOTH_MODES(inspect_follows_a_ticket),
        TEST_BOTH_MODES(an_unclaimed_ticket_is_reported),
    };
    return RUN_TESTS(tests, argc, argv);
}
