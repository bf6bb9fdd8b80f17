/* Tests `check`, and that the daemon trusts nothing in memory that a client can write. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"

#define CONFIG "reserve = 64\nleak_after = 100ms\n[pool other]\nslot_size = 64\nslots = 4\n"

struct scribble {
    const struct daemon *daemon;
    const char *mapping;
    size_t start;  /* in bytes */
    int fill;      /* or -1 for noise */
    unsigned seed; /* of the noise */
    int one_in;    /* it replaces one byte in this many */
};

__attribute__((no_sanitize("address"))) static void scribble_on(struct child *parent, void *context)
{
    struct scribble *how = context;
    struct user user = frames_open(how->daemon, "scribbler");
    frames_take(user, 0);
    poold_release(user.client, frames_cycle(user));
    struct mapping mapping = procfs_find_mapping(how->mapping);
    require(mapping.start && mapping.writable);
    volatile unsigned char *bytes = mapping.start;
    for (size_t i = how->start; i < mapping.size; i++)
        if (how->one_in <= 1 || rand_r(&how->seed) % how->one_in == 0)
            bytes[i] = (unsigned char)(how->fill < 0 ? rand_r(&how->seed) >> 8 : how->fill);
    child_post(parent, 0);
    child_linger();
}

static struct child *scribble(struct scribble how)
{
    struct child *child = child_start(scribble_on, &how);
    child_take(child);
    return child;
}

static void assert_daemon_unharmed(const struct daemon *daemon)
{
    static const char *const methods[] = {"stats", "clients", "leaks", "audit",
                                          "why",   "slots",   "check"};
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        report(daemon, methods[i], frames_named());

    /* A request on the damaged pool may fail, but is answered, and points into the pool. */
    struct session session = frames_session(daemon, "visitor");
    wire_request(session.wire, "acquire", frames_named());
    json_t *offset = value_find(wire_receive(session.wire), "3.slots.0.offset");
    assert_in_range(json_integer_value(offset), 0, 15 * value_int(session.opened, "stride"));

    json_t *all_of_other = value_of("{s:s,s:i,s:i}", "pool", "other", "count", 4, "timeout_ms", -1);
    wire_call(session.wire, "open", all_of_other);
    assert_length_at(wire_call(session.wire, "acquire", all_of_other), "slots", 4);
    wire_close(session.wire);
}

static void check_counts_what_it_verified(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 16, CONFIG);
    frames_holder(daemon, "holder", 5);
    json_t *check = report(daemon, "check", NULL);
    assert_bool_at(check, "ok", true);
    assert_int_at(check, "pools", 2);
    assert_int_at(check, "slots", 20);
    daemon_stop(daemon);
}

static void a_scribbled_ledger_fails_the_check(void **state)
{
    (void)state;
    static const int fills[] = {0, 0xff, 0x01, -1};
    for (size_t i = 0; i < COUNT_OF(fills); i++) {
        struct daemon *daemon = frames_start("direct", 16, CONFIG);
        struct child *scribbler = scribble(
            (struct scribble){.daemon = daemon, .mapping = "memfd:poold-ledger", .fill = fills[i]});
        json_t *check = report(daemon, "check", NULL);
        assert_bool_at(check, "ok", false);
        assert_in_range(value_length(check, "problems"), 1, 100);
        assert_text_at(check, "problems.0.pool", "frames");
        assert_true(*value_text(check, "problems.0.problem"));
        assert_length_at(value_select(value_array(check, "problems"), "pool", "other"), "", 0);

        assert_daemon_unharmed(daemon);
        child_kill(scribbler);
        assert_daemon_unharmed(daemon);
        daemon_stop(daemon);
    }
}

static void scattered_damage_to_a_ledger_does_not_harm_the_daemon(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= 12; seed++) {
        struct daemon *daemon = frames_start(
            "direct", 16, text_of("audit = %s\n" CONFIG, seed % 2 ? "basic" : "strict"));
        struct child *scribbler =
            scribble((struct scribble){daemon, "memfd:poold-ledger", 64, -1, seed, 2 + (int)seed});
        assert_daemon_unharmed(daemon);
        child_kill(scribbler);
        assert_daemon_unharmed(daemon);
        daemon_stop(daemon);
    }
}

static void a_scribbled_journal_harms_only_its_own_clients_evidence(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 16, CONFIG);
    for (unsigned seed = 0; seed < 6; seed++) {
        struct child *scribbler = scribble(
            (struct scribble){daemon, "memfd:poold-journal", 0, seed ? -1 : 0xff, seed, (int)seed});
        assert_daemon_unharmed(daemon);
        child_kill(scribbler);
        AWAIT(frames_stat(daemon, "in_use") == 0);
    }
    assert_frames_drain(daemon, 16);
    daemon_stop(daemon);
}

static void no_write_to_the_slots_reaches_the_bookkeeping(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 16, CONFIG);
    child_kill(
        scribble((struct scribble){.daemon = daemon, .mapping = "memfd:poold-slots", .fill = -1}));
    AWAIT(frames_stat(daemon, "in_use") == 0);
    assert_frames_drain(daemon, 16);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(check_counts_what_it_verified),
        TEST(a_scribbled_ledger_fails_the_check),
        TEST(scattered_damage_to_a_ledger_does_not_harm_the_daemon),
        TEST_BOTH_MODES(a_scribbled_journal_harms_only_its_own_clients_evidence),
        TEST_BOTH_MODES(no_write_to_the_slots_reaches_the_bookkeeping),
    };
    return RUN_TESTS(tests, argc, argv);
}
