/* What poolctl's reports say about a real daemon's clients. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/await.h"
#include "tests/support/ctl_tool.h"
#include "tests/support/procfs.h"

#define CONFIG \
    "[pool frames]\nslot_size = 1536K\nslots = 2\n[pool tiny]\nslot_size = 8\nslots = 2500\n"

struct user {
    poold_client *client;
    poold_pool *pool;
    const char *label; /* how reports begin to name it */
};

static struct user join(const struct daemon *daemon, const char *name, const char *pool)
{
    struct user user = {.client = daemon_connect(daemon, name)};
    assert_ok(poold_open(user.client, pool, &user.pool));
    user.label = text_of("%s (pid %d, id %" PRIu64, name, getpid(), poold_client_id(user.client));
    return user;
}

static poold_handle take(struct user user)
{
    poold_slot slot;
    assert_ok(poold_acquire_at(user.pool, &slot, 0, poold_site_of("src/capture.c", 88, "grab")));
    return slot.handle;
}

static int give(struct user user, poold_handle handle, int line)
{
    return poold_release_at(user.client, handle, poold_site_of("encode.c", line, "flush"));
}

static poold_handle release_twice(struct user user, int second_line)
{
    poold_handle handle = take(user);
    assert_ok(give(user, handle, 141));
    assert_error(give(user, handle, second_line), POOLD_E_DOUBLE_RELEASE);
    return handle;
}

static void stats_and_clients_show_who_holds_what(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    assert_string_equal(CTL_TEXT(daemon, "clients"), "No clients.\n");
    struct user camera = join(daemon, "camera", "frames");
    take(camera);

    assert_contains(ctl_squeeze(CTL_TEXT(daemon, "stats")),
                    "frames direct 1.5 MiB 2 2 1 1 1 3 MiB");
    const char *one = CTL_TEXT(daemon, "stats", "frames");
    assert_contains(one, "1 held, 1 idle");
    assert_lacks(one, "tiny");
    assert_int_at(CTL_JSON(daemon, "stats", "frames"), "pools.0.in_use", 1);
    assert_contains(ctl_squeeze(CTL_TEXT(daemon, "clients")),
                    text_of("%" PRIu64 " camera %d %d 1 1.5 MiB", poold_client_id(camera.client),
                            getpid(), getuid()));
    assert_int_at(CTL_JSON(daemon, "clients"), "clients.0.held", 1);
    poold_disconnect(camera.client);
    daemon_stop(daemon);
}

static void names_align_by_width_and_stay_text(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    struct user wide = join(daemon, "カメラ", "frames");
    struct user accented = join(daemon, "cafe\xcc\x81", "frames");
    const char *table = CTL_TEXT(daemon, "clients");
    assert_contains(table, text_of("  カメラ  %3d", getpid()));
    assert_contains(table, text_of("  cafe\xcc\x81    %3d", getpid()));

    const char *name = text_of("a\033[2J\n\"\x7f\xc2\x9b\xff\xe2\x80%c", 0xae);
    struct user odd = join(daemon, name, "frames");
    poold_slot slot;
    assert_ok(poold_acquire_at(odd.pool, &slot, 0, poold_site_of(name, 1, name)));
    assert_error(give(wide, slot.handle, 1), POOLD_E_NOT_OWNER);
    const char *commands[][2] = {{"clients"},
                                 {"audit"},
                                 {"why", "frames"},
                                 {"slots", "frames"},
                                 {"leaks", "--older-than=0"},
                                 {"inspect", handle_text(slot.handle)}};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const char *text = CTL_TEXT(daemon, commands[i][0], commands[i][1]);
        assert_contains(text, "a\\x1b[2J\\x0a\"");
        assert_printable(text);
        const char *json = CTL_TEXT(daemon, "--json", commands[i][0], commands[i][1]);
        assert_printable(json);
        value_parse(json);
    }
    poold_disconnect(wide.client);
    poold_disconnect(accented.client);
    poold_disconnect(odd.client);
    daemon_stop(daemon);
}

static void leaks_are_listed_failed_on_and_cleared(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    struct user camera = join(daemon, "camera", "frames");
    take(camera);
    take(camera);
    assert_string_equal(CTL_TEXT(daemon, "leaks", "--fail"), "No leaks.\n");
    assert_text_at(CTL_JSON(daemon, "leaks", "--older-than", "0"), "leaks.0.reason", "held");
    assert_length_at(CTL_JSON(daemon, "leaks", "--older-than", "1h30m"), "leaks", 0);

    poold_disconnect(camera.client);
    AWAIT(report_count(daemon, "leak") == 2);
    const char *table = ctl_squeeze(CTL_TEXT(daemon, "leaks"));
    assert_contains(table, "frames 2 3 MiB");
    assert_contains(table, text_of("disconnected capture.c:88 in grab %s", camera.label));
    assert_contains(CTL_TEXT(daemon, "audit"), "disconnected holding 2 slots (3 MiB");
    assert_status(CTL(daemon, "leaks", "--fail", "--json"), 1);
    assert_status(CTL(daemon, "leaks", "tiny", "--fail"), 0);

    assert_contains(CTL_TEXT(daemon, "leaks", "--clear"), "2 leaked slots");
    assert_status(CTL(daemon, "leaks", "--fail"), 0);
    assert_contains(CTL_TEXT(daemon, "audit", "--event", "admin"), "by poolctl (pid ");
    daemon_stop(daemon);
}

static void misuse_is_told_with_each_site(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    struct user encoder = join(daemon, "encoder", "frames");
    poold_handle handle = release_twice(encoder, 167);
    int64_t slot = value_int(report_inspect(daemon, handle), "slot");
    const char *text = CTL_TEXT(daemon, "audit");
    assert_contains(text, text_of("double release in pool \"frames\", slot %" PRId64 ", by %s",
                                  slot, encoder.label));
    assert_contains(text, text_of("\n  acquired        capture.c:88 in grab   %s", encoder.label));
    assert_contains(text, text_of("\n  first release   encode.c:141 in flush  %s", encoder.label));
    assert_contains(text, text_of("\n  second release  encode.c:167 in flush  %s", encoder.label));

    assert_error(poold_release_at(encoder.client, handle, NULL), POOLD_E_DOUBLE_RELEASE);
    assert_contains(CTL_TEXT(daemon, "audit"), "second release  not recorded (");

    text = CTL_TEXT(daemon, "inspect", text_of("0x%" PRIX64, handle));
    assert_contains(text, text_of("Handle %" PRIu64 " is released.", handle));
    assert_contains(text, "double release");
    assert_text_at(CTL_JSON(daemon, "inspect", handle_text(handle)), "handle", handle_text(handle));
    poold_disconnect(encoder.client);
    daemon_stop(daemon);
}

static size_t count_events(const struct daemon *daemon, const char *option, const char *value)
{
    return json_array_size(ctl_json_lines(CTL_TEXT(daemon, "audit", "--json", option, value)));
}

static void audit_filters(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    struct user one = join(daemon, "one", "frames");
    struct user two = join(daemon, "two", "tiny");
    release_twice(one, 1);
    release_twice(two, 2);
    assert_error(give(two, 0, 3), POOLD_E_INVALID);

    assert_int_equal(count_events(daemon, "--pool", "frames"), 1);
    assert_int_equal(count_events(daemon, "--client", "two"), 2);
    assert_int_equal(count_events(daemon, "--client", handle_text(poold_client_id(one.client))), 1);
    assert_int_equal(count_events(daemon, "--event", "double_release"), 2);
    assert_int_equal(count_events(daemon, "--since", "10m"), 3);
    assert_int_equal(count_events(daemon, "--since", "2001-01-01"), 3);
    assert_int_equal(count_events(daemon, "--since", "2999-01-01 10:00"), 0);
    const char *first = value_text(report_events(daemon, NULL), "0.time");
    assert_int_equal(count_events(daemon, "--since", first), 3);
    assert_int_equal(count_events(daemon, "--since", text_of("%.19s+01:00", first)), 3);
    assert_int_equal(count_events(daemon, "--since", text_of("%.19s-01:00", first)), 0);
    poold_disconnect(one.client);
    poold_disconnect(two.client);
    daemon_stop(daemon);
}

static void follow_prints_each_event_as_it_comes(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    struct user encoder = join(daemon, "encoder", "frames");
    struct program *json = ctl_start(daemon, WORDS("audit", "--follow", "--json"));
    struct program *text = ctl_start(daemon, WORDS("audit", "--follow"));
    for (int line = 1; line <= 3; line++) {
        release_twice(encoder, line);
        AWAIT(strstr(scratch_read(json->out_path), text_of("\"encode.c:%d\"", line)));
        AWAIT(strstr(scratch_read(text->out_path), text_of("encode.c:%d in", line)));
    }
    require(kill(json->child->pid, SIGINT) == 0);
    assert_int_equal(json_array_size(ctl_json_lines(ctl_output(program_finish(json)))), 3);
    assert_string_equal(json->err, "");

    poold_disconnect(encoder.client);
    daemon_stop(daemon);
    assert_status(program_finish(text), 3);
}

/* No two share a client and a site, so none is folded. */
static void add_distinct_events(const struct daemon *daemon)
{
    struct user user = join(daemon, "storm", "tiny");
    for (int line = 2; line < 34; line++)
        release_twice(user, line);
    poold_disconnect(user.client);
}

static int64_t events_dropped(const struct daemon *daemon)
{
    json_t *filter = value_of("{s:i, s:s}", "after", 0, "event", "admin");
    return value_int(report(daemon, "audit", filter), "missed");
}

static void a_slow_follower_is_told_what_it_missed(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    struct user encoder = join(daemon, "encoder", "frames");
    struct program *follower = ctl_start(daemon, WORDS("audit", "--follow"));
    release_twice(encoder, 1);
    AWAIT(strstr(scratch_read(follower->out_path), "encode.c:1 in"));
    child_pause(follower->child);
    for (int batch = 0; events_dropped(daemon) < 100; batch++) {
        assert_true(batch < 10000);
        add_distinct_events(daemon);
    }
    release_twice(encoder, 1100);
    child_resume(follower->child);
    AWAIT(strstr(scratch_read(follower->out_path), "encode.c:1100 in"));
    require(kill(follower->child->pid, SIGTERM) == 0);
    assert_status(program_finish(follower), 0);
    assert_contains(follower->err, "poolctl: missed ");
    assert_contains(CTL(daemon, "audit")->err, "history has dropped");
    poold_disconnect(encoder.client);
    daemon_stop(daemon);
}

static void wait_for_a_slot(struct child *parent, void *daemon)
{
    (void)parent;
    struct user waiter = join(daemon, "waiter", "frames");
    poold_slot slot;
    assert_ok(poold_acquire_at(waiter.pool, &slot, -1, poold_site_of("wait.c", 7, "await")));
    poold_disconnect(waiter.client);
}

static void why_names_the_limit_the_holders_and_the_waiters(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    assert_contains(CTL_TEXT(daemon, "why", "frames"), "has 2 idle slots");
    struct user hoarder = join(daemon, "hoarder", "frames");
    take(hoarder);
    poold_handle handle = take(hoarder);
    struct child *waiter = child_start(wait_for_a_slot, daemon);
    AWAIT(report_stat(daemon, "frames", "waiters") == 1);

    const char *text = ctl_squeeze(CTL_TEXT(daemon, "why", "frames"));
    assert_contains(text, "Pool \"frames\" is exhausted: ");
    assert_contains(text, text_of("held capture.c:88 in grab %s", hoarder.label));
    assert_contains(text, text_of("wait.c:7 in await waiter (pid %d", (int)waiter->pid));
    assert_contains(text, "poolctl set frames max_slots=4 # allow 3 MiB more");
    assert_contains(text, "poolctl leaks frames --older-than ");
    assert_contains(text, "poolctl slots frames");
    assert_contains(text, "poolctl reclaim frames");
    assert_contains(CTL_TEXT(NULL, "why", "frames", "--socket", daemon->socket),
                    text_of("poolctl --socket %s slots frames", daemon->socket));
    assert_ok(give(hoarder, handle, 1));
    child_join(waiter);
    poold_disconnect(hoarder.client);
    daemon_stop(daemon);
}

static void slots_follows_the_pages(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    assert_length_at(CTL_JSON(daemon, "slots", "tiny"), "slots", 0);
    struct user user = join(daemon, "user", "tiny");
    poold_handle last = 0;
    for (int i = 0; i < 2500; i++)
        last = take(user);

    json_t *listing = CTL_JSON(daemon, "slots", "tiny");
    assert_text_at(listing, "pool", "tiny");
    assert_length_at(listing, "slots", 2500);
    assert_int_at(listing, "slots.2499.slot", 2499);
    const char *text = CTL_TEXT(daemon, "slots", "tiny");
    assert_contains(text, handle_text(last));
    size_t lines = 0;
    for (; *text; text++)
        lines += *text == '\n';
    assert_int_equal(lines, 1 + 2500);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void check_exits_1_on_a_damaged_ledger(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    assert_string_equal(CTL_TEXT(daemon, "check"), "Checked 2502 slots in 2 pools: no problems.\n");
    struct user vandal = join(daemon, "vandal", "frames");
    struct mapping ledger = procfs_find_mapping("ledger");
    require(ledger.start && ledger.writable);
    memset(ledger.start, 0xee, ledger.size);

    struct program *check = CTL(daemon, "check");
    assert_status(check, 1);
    assert_contains(check->out, "\nframes ");
    assert_status(CTL(daemon, "check", "--json"), 1);
    poold_disconnect(vandal.client);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(stats_and_clients_show_who_holds_what),
        TEST(names_align_by_width_and_stay_text),
        TEST(leaks_are_listed_failed_on_and_cleared),
        TEST(misuse_is_told_with_each_site),
        TEST(audit_filters),
        TEST(follow_prints_each_event_as_it_comes),
        TEST(a_slow_follower_is_told_what_it_missed),
        TEST(why_names_the_limit_the_holders_and_the_waiters),
        TEST(slots_follows_the_pages),
        TEST(check_exits_1_on_a_damaged_ledger),
    };
    return RUN_TESTS(tests, argc, argv);
}
