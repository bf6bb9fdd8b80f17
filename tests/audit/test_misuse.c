/* Tests that double, stale, foreign and forged releases are refused and reported, and harm no
 * pool. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/frames_fixture.h"

static void assert_overwritten(const json_t *event, const char *actor)
{
    assert_text_at(event, text_of("%s.site", actor), "not recorded");
    assert_text_at(event, text_of("%s.missing", actor), "overwritten");
    assert_absent(event, text_of("%s.function", actor));
}

static void a_double_release_names_all_three_lines(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "encoder");
    poold_slot slot;
    char *acquired = SITE(poold_acquire(user.pool, &slot, 0), 0);
    char *first = SITE(poold_release(user.client, slot.handle), 0);
    char *second = SITE(poold_release(user.client, slot.handle), POOLD_E_DOUBLE_RELEASE);

    json_t *event = value_only(report_events(daemon, NULL));
    assert_text_at(event, "event", "double_release");
    assert_text_at(event, "pool", "frames");
    assert_text_at(event, "handle", handle_text(slot.handle));
    assert_int_at(event, "slot", 0);
    assert_int_at(event, "count", 1);
    assert_actor(event, "acquired", "encoder", acquired);
    assert_actor(event, "released", "encoder", first);
    assert_actor(event, "", "encoder", second);
    assert_absent(event, "holder");
    assert_text_at(event, "function", __func__);
    assert_text_at(event, "file", __FILE__);
    assert_int_at(event, "client_id", poold_client_id(user.client));
    assert_int_at(event, "uid", getuid());
    assert_int_at(event, "pid", getpid());
    assert_int_at(event, "released.pid", getpid());
    assert_int_equal(frames_stat(daemon, "events.double_release"), 1);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void after_three_releases_all_slots_are_distinct(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 8, "");
    struct user user = frames_open(daemon, "user");
    poold_handle handle = frames_cycle(user);
    assert_error(poold_release(user.client, handle), POOLD_E_DOUBLE_RELEASE);
    assert_error(poold_release(user.client, handle), POOLD_E_DOUBLE_RELEASE);
    poold_slot slots[8];
    for (int i = 0; i < 8; i++)
        slots[i] = frames_take(user, i);
    for (int i = 0; i < 8; i++)
        assert_filled(&slots[i], i);
    assert_ok(poold_release_many(user.client, slots, 8));
    assert_frames_drain(daemon, 8);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_stale_release_names_the_new_holder_and_does_it_no_harm(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "late");
    poold_slot slot;
    char *acquired = SITE(poold_acquire(user.pool, &slot, 0), 0);
    char *first = SITE(poold_release(user.client, slot.handle), 0);
    struct child *holder = frames_holder(daemon, "successor", 1);
    char *second = SITE(poold_release(user.client, slot.handle), POOLD_E_STALE);

    json_t *event = value_only(report_events(daemon, "stale_release"));
    assert_actor(event, "acquired", "late", acquired);
    assert_actor(event, "released", "late", first);
    assert_actor(event, "", "late", second);
    assert_actor(event, "holder", "successor", frames_holder_site());
    assert_int_at(event, "holder.pid", holder->pid);
    assert_int_equal(frames_stat(daemon, "in_use"), 1);
    frames_holder_finish(holder);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void an_old_handle_is_stale_to_the_slots_own_holder_too(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_handle old = frames_cycle(user);
    int rounds = strcmp(*mode, "direct") == 0 ? 70000 : 300;
    for (int i = 0; i < rounds; i++) {
        poold_handle current = frames_take(user, 0).handle;
        assert_error(poold_release(user.client, old), POOLD_E_STALE);
        assert_ok(poold_release(user.client, current));
    }
    assert_int_equal(report_count(daemon, "stale_release"), rounds);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void overwritten_evidence_is_never_replaced_by_a_guess(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "late"), other = frames_open(daemon, "other");
    poold_slot slot;
    char *acquired = SITE(poold_acquire(user.pool, &slot, 0), 0);
    assert_ok(poold_release(user.client, slot.handle));

    frames_cycle(other);
    assert_error(poold_release(user.client, slot.handle), POOLD_E_STALE);
    frames_cycle(other);
    assert_error(poold_release(user.client, slot.handle), POOLD_E_STALE);

    json_t *events = report_events(daemon, "stale_release");
    assert_length_at(events, "", 2);
    assert_actor(events, "0.acquired", "late", acquired);
    assert_overwritten(events, "0.released");
    assert_absent(events, "0.holder");
    assert_overwritten(events, "1.acquired");
    assert_overwritten(events, "1.released");
    poold_disconnect(user.client);
    poold_disconnect(other.client);
    daemon_stop(daemon);
}

static void evidence_is_that_of_the_moment_of_the_misuse(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 1, "");
    struct user user = frames_open(daemon, "user");
    child_pause(daemon->program->child);
    poold_slot slot;
    char *acquired = SITE(poold_acquire(user.pool, &slot, 0), 0);
    char *first = SITE(poold_release(user.client, slot.handle), 0);
    assert_error(poold_release(user.client, slot.handle), POOLD_E_DOUBLE_RELEASE);
    for (int i = 0; i < 10; i++)
        frames_cycle(user);
    child_resume(daemon->program->child);

    json_t *event = value_only(report_events(daemon, "double_release"));
    assert_actor(event, "acquired", "user", acquired);
    assert_actor(event, "released", "user", first);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_foreign_release_names_the_holder(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user owner = frames_open(daemon, "owner"), thief = frames_open(daemon, "thief");
    poold_slot slot;
    char *acquired = SITE(poold_acquire(owner.pool, &slot, 0), 0);
    char *attempt = SITE(poold_release(thief.client, slot.handle), POOLD_E_NOT_OWNER);
    json_t *event = value_only(report_events(daemon, "foreign_release"));
    assert_actor(event, "", "thief", attempt);
    assert_actor(event, "acquired", "owner", acquired);
    assert_actor(event, "holder", "owner", acquired);
    assert_absent(event, "released");

    /* The attempt must not have changed the evidence. */
    assert_error(poold_keep(thief.client, slot.handle), POOLD_E_NOT_OWNER);
    char *released = SITE(poold_release(owner.client, slot.handle), 0);
    attempt = SITE(poold_release(thief.client, slot.handle), POOLD_E_DOUBLE_RELEASE);
    event = value_only(report_events(daemon, "double_release"));
    assert_actor(event, "", "thief", attempt);
    assert_actor(event, "released", "owner", released);
    poold_disconnect(owner.client);
    poold_disconnect(thief.client);
    daemon_stop(daemon);
}

static void a_client_without_the_pool_cannot_release_there(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user owner = frames_open(daemon, "owner");
    poold_client *stranger = daemon_connect(daemon, "stranger");
    poold_slot slot = frames_take(owner, 0);
    assert_error(poold_release(stranger, slot.handle), POOLD_E_NOT_OWNER);
    assert_text_at(value_only(report_events(daemon, "foreign_release")), "client", "stranger");
    assert_ok(poold_release(owner.client, slot.handle));

    assert_ok(poold_close(owner.pool));
    assert_error(poold_release(owner.client, slot.handle), POOLD_E_DOUBLE_RELEASE);
    poold_disconnect(owner.client);
    poold_disconnect(stranger);
    daemon_stop(daemon);
}

static void a_value_that_is_no_handle_is_invalid(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user user = frames_open(daemon, "forger");
    char *zero = SITE(poold_release(user.client, 0), POOLD_E_INVALID);
    char *ones = SITE(poold_release(user.client, UINT64_MAX), POOLD_E_INVALID);
    json_t *events = report_events(daemon, "invalid_release");
    assert_actor(events, "0", "forger", zero);
    assert_text_at(events, "0.handle", "0");
    assert_actor(events, "1", "forger", ones);
    assert_text_at(events, "1.handle", "18446744073709551615");
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void no_forged_handle_releases_anything(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 5, "");
    struct user user = frames_open(daemon, "forger");
    poold_slot slot = frames_take(user, 'x');
    for (int bit = 0; bit < 64; bit++)
        assert_true(poold_release(user.client, slot.handle ^ UINT64_C(1) << bit) < 0);
    uint64_t noise = 1;
    for (int i = 0; i < 1000; i++) {
        noise = noise * 6364136223846793005u + 1442695040888963407u;
        assert_true(poold_release(user.client, slot.handle ^ (noise >> i % 48 | 1)) < 0);
    }
    assert_int_equal(total_count(report_events(daemon, NULL)), 1064);
    assert_frames_drain(daemon, 4);
    assert_filled(&slot, 'x');
    assert_ok(poold_release(user.client, slot.handle));
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

struct log {
    int calls;
    poold_misuse last;
    const char *event, *pool;
};

static void log_misuse(const poold_misuse *misuse, void *context)
{
    struct log *log = context;
    *log = (struct log){log->calls + 1, *misuse, text_of("%s", misuse->event),
                        text_of("%s", misuse->pool ? misuse->pool : "none")};
}

static void a_callback_is_called_for_each_misuse(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    setenv("POOLD_ON_MISUSE", "abort", 1);
    struct user user = frames_open(daemon, "user");
    struct log log = {0};
    poold_on_misuse(user.client, log_misuse, &log);
    poold_handle handle = frames_cycle(user);
    assert_int_equal(log.calls, 0);

    char *site = SITE(poold_release(user.client, handle), POOLD_E_DOUBLE_RELEASE);
    assert_int_equal(log.calls, 1);
    assert_string_equal(log.event, "double_release");
    assert_string_equal(log.pool, "frames");
    assert_int_equal(log.last.error, POOLD_E_DOUBLE_RELEASE);
    assert_int_equal(log.last.handle, handle);
    require(log.last.site);
    assert_string_equal(site_text(log.last.site->file, (int)log.last.site->line), site);

    poold_slot batch[3] = {{.handle = handle}, frames_take(user, 0), {.handle = 0}};
    assert_error(poold_release_many(user.client, batch, 3), POOLD_E_STALE);
    assert_int_equal(log.calls, 3);
    assert_int_equal(total_count(report_events(daemon, NULL)), 3);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_callback_can_be_removed(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user");
    struct log log = {0};
    poold_on_misuse(user.client, log_misuse, &log);
    assert_error(poold_release(user.client, 0), POOLD_E_INVALID);
    assert_string_equal(log.pool, "none");
    poold_on_misuse(user.client, NULL, NULL);
    assert_error(poold_release(user.client, 0), POOLD_E_INVALID);
    assert_int_equal(log.calls, 1);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void release_twice(struct child *parent, void *daemon)
{
    (void)parent;
    struct user user = frames_open(daemon, "doomed");
    poold_slot slot = frames_take(user, 0), none;
    assert_error(poold_try_acquire(user.pool, &none), POOLD_E_EXHAUSTED);
    assert_ok(poold_release(user.client, slot.handle));
    poold_release_at(user.client, slot.handle, poold_site_of("culprit.c", 9, "blunder"));
}

static void abort_on_misuse_stops_at_the_call_and_the_report_survives(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct program *run = program_finish(program_start(&(struct program_options){
        .argv = WORDS("true"),
        .env = WORDS("POOLD_ON_MISUSE=abort"),
        .prepare = release_twice,
        .context = daemon,
    }));
    assert_status(run, 128 + SIGABRT);
    assert_contains(run->err, "culprit.c:9");
    assert_actor(value_only(report_events(daemon, "double_release")), "", "doomed", "culprit.c:9");
    daemon_stop(daemon);
}

static void without_a_callback_the_library_prints_nothing(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct program *run = program_finish(program_start(&(struct program_options){
        .argv = WORDS("true"), .prepare = release_twice, .context = daemon}));
    assert_status(run, 0);
    assert_string_equal(run->err, "");
    assert_string_equal(run->out, "");
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_double_release_names_all_three_lines),
        TEST_BOTH_MODES(after_three_releases_all_slots_are_distinct),
        TEST_BOTH_MODES(a_stale_release_names_the_new_holder_and_does_it_no_harm),
        TEST_BOTH_MODES(an_old_handle_is_stale_to_the_slots_own_holder_too),
        TEST_BOTH_MODES(overwritten_evidence_is_never_replaced_by_a_guess),
        TEST(evidence_is_that_of_the_moment_of_the_misuse),
        TEST_BOTH_MODES(a_foreign_release_names_the_holder),
        TEST_BOTH_MODES(a_client_without_the_pool_cannot_release_there),
        TEST_BOTH_MODES(a_value_that_is_no_handle_is_invalid),
        TEST_BOTH_MODES(no_forged_handle_releases_anything),
        TEST_BOTH_MODES(a_callback_is_called_for_each_misuse),
        TEST_BOTH_MODES(a_callback_can_be_removed),
        TEST_BOTH_MODES(abort_on_misuse_stops_at_the_call_and_the_report_survives),
        TEST_BOTH_MODES(without_a_callback_the_library_prints_nothing),
    };
    return RUN_TESTS(tests, argc, argv);
}
