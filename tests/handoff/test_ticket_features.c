/* Tests hand-off together with a pool's other features. */
#include <string.h>

#include "tests/support/scratch.h"
#include "tests/support/ticket_helpers.h"

static void a_template_is_in_use_until_the_last_holder_lets_go(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user sender = frames_open(daemon, "sender"), receiver = frames_open(daemon, "receiver");
    poold_slot slot;
    poold_handle ticket;
    assert_ok(poold_acquire_template(frames_template(sender.client, "hello", "hi"), &slot, NULL));
    assert_ok(poold_offer_slot(sender.client, &slot, &ticket));
    assert_int_at(report_template(daemon, "hello"), "in_use", 1);
    slot = ticket_claim(receiver.client, ticket);
    assert_memory_equal(slot.data, "hi", 2);
    assert_text_at(report_inspect(daemon, slot.handle), "template", "hello");
    assert_ok(poold_share(receiver.client, &slot, NULL, 0));
    assert_int_at(report_template(daemon, "hello"), "in_use", 1);
    assert_ok(poold_release(receiver.client, slot.handle));
    assert_int_at(report_template(daemon, "hello"), "in_use", 0);
    assert_int_at(report_template(daemon, "hello"), "acquires", 1);
    poold_disconnect(sender.client);
    finish_all_free(daemon, receiver.client);
}

static void a_reader_cannot_apply_a_template(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_template *from = frames_template(user.client, "hello", "hi");
    poold_slot slot = frames_take(user, 's');
    assert_ok(poold_share(user.client, &slot, NULL, 0));
    assert_int_not_equal(poold_template_apply(from, slot.handle), 0);
    assert_filled(&slot, 's');
    assert_ok(poold_release(user.client, slot.handle));

    poold_handle ticket;
    assert_ok(poold_offer(user.client, frames_take(user, 'a').handle, 1, &ticket));
    slot = ticket_claim(user.client, ticket);
    assert_ok(poold_template_apply(from, slot.handle));
    assert_memory_equal(slot.data, "hi", 2);
    finish_all_free(daemon, user.client);
}

static void a_read_only_client_cannot_apply_a_template(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user writer = frames_open(daemon, "writer");
    frames_template(writer.client, "hello", "hi");
    struct user viewer = {.client = daemon_connect(daemon, "viewer")};
    assert_ok(poold_open_read_only(viewer.client, "frames", &viewer.pool));
    poold_slot slot = ticket_claim(viewer.client, ticket_offer(writer, 'a'));
    poold_template *from;
    assert_true(poold_template_open(viewer.client, "hello", &from) ||
                poold_template_apply(from, slot.handle));
    assert_filled(&slot, 'a');
    poold_disconnect(viewer.client);
    finish_all_free(daemon, writer.client);
}

static void a_read_only_client_acquires_in_no_way(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, pool_config("extras", *mode, 8, 1));
    poold_client *client = daemon_connect(daemon, "viewer");
    poold_source sources[] = {{open_pool(client, "extras"), NULL}, {NULL, NULL}};
    poold_slot slots[2];
    poold_pending *pending;
    assert_ok(poold_open_read_only(client, "frames", &sources[1].pool));
    assert_error(poold_acquire_many(sources[1].pool, slots, 2, -1), POOLD_E_DENIED);
    assert_error(poold_acquire_assembly(client, sources, 2, slots, NULL), POOLD_E_DENIED);
    int error = poold_acquire_start(sources[1].pool, 1, NULL, &pending);
    if (!error)
        AWAIT((error = poold_pending_finish(pending, slots)) != POOLD_E_PENDING);
    assert_error(error, POOLD_E_DENIED);
    assert_int_equal(frames_stat(daemon, "acquires"), 0);
    finish_all_free(daemon, client);
}

static void a_slot_counts_against_the_quota_of_whoever_has_it(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 8, "per_client_max = 1");
    struct user sender = frames_open(daemon, "sender"), receiver = frames_open(daemon, "receiver");
    frames_cycle(receiver);
    poold_slot slot, first = ticket_claim(receiver.client, ticket_offer(sender, 'a'));
    assert_error(poold_acquire(receiver.pool, &slot, 0), POOLD_E_QUOTA);
    poold_slot second = ticket_claim(receiver.client, ticket_offer(sender, 'b'));
    assert_ok(poold_release(receiver.client, first.handle));
    assert_error(poold_acquire(receiver.pool, &slot, 0), POOLD_E_QUOTA);

    assert_ok(poold_share(receiver.client, &second, NULL, 0)); /* a reader holds no slot */
    frames_take(receiver, 'c');
    assert_ok(poold_share(receiver.client, &second, NULL, 0));
    assert_ok(poold_release(receiver.client, second.handle));
    assert_error(poold_acquire(receiver.pool, &slot, 0), POOLD_E_QUOTA);
    poold_disconnect(sender.client);
    finish_all_free(daemon, receiver.client);
}

static void the_senders_lifetime_ends_with_the_offer(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slot;
    poold_handle ticket;
    do
        assert_ok(poold_acquire_with(user.pool, &slot, 1, OPTIONS(.ttl_ms = BRIEF_MS)));
    while (poold_offer_slot(user.client, &slot, &ticket) == POOLD_E_REVOKED);
    await_deadlines(daemon, BRIEF_MS);
    slot = ticket_claim(user.client, ticket);
    await_deadlines(daemon, 1);
    assert_ok(poold_release(user.client, slot.handle));
    finish_all_free(daemon, user.client);
}

static void a_claimed_slot_has_the_pools_lifetime(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "ttl = 60ms");
    struct user user = frames_open(daemon, "user");
    poold_slot slot;
    poold_handle ticket;
    assert_ok(poold_acquire_with(user.pool, &slot, 1, OPTIONS(.ttl_ms = -1)));
    assert_ok(poold_offer_slot(user.client, &slot, &ticket));
    slot = ticket_claim(user.client, ticket);
    AWAIT(frames_count_state(daemon, "revoked") == 1);
    assert_error(poold_offer_slot(user.client, &slot, &ticket), POOLD_E_REVOKED);
    assert_frames_state(daemon, "idle", 1);
    finish_all_free(daemon, user.client);
}

static void an_expired_reader_pins_the_slot_until_it_notices(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "ttl = 60ms");
    struct user user = frames_open(daemon, "user");
    poold_slot slot;
    poold_handle ticket;
    assert_ok(poold_acquire_with(user.pool, &slot, 1, OPTIONS(.ttl_ms = -1)));
    assert_ok(poold_share(user.client, &slot, &ticket, 1));
    poold_slot view = ticket_claim(user.client, ticket);
    AWAIT(strcmp(value_text(report_inspect(daemon, view.handle), "status"), "revoked") == 0);
    await_deadlines(daemon, 1); /* the sharer's lifetime began first */
    assert_error(poold_release(user.client, slot.handle), POOLD_E_REVOKED);
    assert_none_free(user);
    assert_error(poold_share(user.client, &view, &ticket, 1), POOLD_E_REVOKED);
    assert_frames_state(daemon, "idle", 1);
    finish_all_free(daemon, user.client);
}

static void the_operator_reclaims_one_reader_only(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "writer");
    poold_slot slot = frames_take(user, 's');
    poold_handle ticket;
    assert_ok(poold_share(user.client, &slot, &ticket, 1));
    struct child *reader = ticket_holder(daemon, "reader", ticket);
    json_t *arguments = value_of("{s:s,s:b}", "client", "writer", "force", 1);
    assert_int_at(report(daemon, "reclaim", arguments), "count", 1);
    assert_error(poold_release(user.client, slot.handle), POOLD_E_REVOKED);
    assert_none_free(user);
    ticket_holder_finish(reader, 's');
    frames_cycle(user);
    finish_all_free(daemon, user.client);
}

static void an_overrun_is_blamed_on_the_holder_that_made_it(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "audit = strict");
    struct user sender = frames_open(daemon, "sender"), receiver = frames_open(daemon, "receiver");
    poold_slot slot = frames_take(sender, 'a');
    poold_handle ticket;
    ((char *)slot.data)[FRAME_SIZE] = 'x';
    char *site = SITE(poold_offer_slot(sender.client, &slot, &ticket), 0);
    slot = ticket_claim(receiver.client, ticket);
    assert_filled(&slot, 'a');
    assert_ok(poold_release(receiver.client, slot.handle));
    assert_actor(value_only(report_events(daemon, "overrun")), "", "sender", site);

    slot = ticket_claim(receiver.client, ticket_offer(sender, 'b'));
    ((char *)slot.data)[FRAME_SIZE] = 'x';
    site = SITE(poold_share(receiver.client, &slot, NULL, 0), 0);
    assert_ok(poold_release(receiver.client, slot.handle));
    assert_actor(report_events(daemon, "overrun"), "1", "receiver", site);
    frames_cycle(sender);
    assert_length_at(report_events(daemon, NULL), "", 2);
    poold_disconnect(sender.client);
    finish_all_free(daemon, receiver.client);
}

static void quarantine_begins_at_the_last_release(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "quarantine = 1h");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = ticket_claim(user.client, ticket_offer(user, 'a'));
    poold_handle ticket;
    assert_ok(poold_share(user.client, &slot, &ticket, 1));
    assert_ok(poold_release(user.client, slot.handle));
    assert_frames_state(daemon, "shared", 1);
    ticket_holder_finish(ticket_holder(daemon, "reader", ticket), 'a');
    assert_frames_state(daemon, "quarantined", 1);
    assert_int_equal(frames_stat(daemon, "references"), 0);

    assert_ok(poold_set(user.client, "frames", "offer_ttl", "1ms"));
    ticket = ticket_offer(user, 'b');
    AWAIT(frames_count_state(daemon, "quarantined") == 2);
    assert_error(poold_claim(user.client, ticket, &slot), POOLD_E_REVOKED);
    assert_ledgers_sound(daemon);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_zeroing_pool_zeroes_only_at_an_acquire(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "reset = zero");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = ticket_claim(user.client, ticket_offer(user, 'a'));
    assert_ok(poold_share(user.client, &slot, NULL, 0));
    assert_filled(&slot, 'a');
    assert_ok(poold_release(user.client, slot.handle));
    slot = frames_await_slot(user);
    assert_filled(&slot, 0);
    finish_all_free(daemon, user.client);
}

static void count_release(const poold_slot *slot, void *count)
{
    (void)slot;
    ++*(int *)count;
}

static void the_release_hook_runs_only_for_an_exclusive_holder(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user");
    int count = 0;
    poold_hooks hooks = {.size = sizeof hooks, .context = &count, .release = count_release};
    assert_ok(poold_set_hooks(user.pool, &hooks));
    poold_slot slot = ticket_claim(user.client, ticket_offer(user, 'a'));
    assert_int_equal(count, 0);
    assert_ok(poold_release(user.client, slot.handle));
    assert_int_equal(count, 1);
    slot = frames_take(user, 's');
    assert_ok(poold_share(user.client, &slot, NULL, 0));
    assert_ok(poold_release_many(user.client, &slot, 1));
    assert_int_equal(count, 1);
    finish_all_free(daemon, user.client);
}

static void slots_in_transit_survive_a_shrink_and_hold_off_a_destroy(void **mode)
{
    struct daemon *daemon = daemon_start(
        "[pool frames]\nslot_size = 64K\nslots = 0\nmax_slots = 8\ngrow_by = 1\nmode = %s\n",
        (char *)*mode);
    struct user user = frames_open(daemon, "user");
    poold_handle spare = frames_take(user, 'x').handle, tickets[2];
    poold_slot slot = frames_take(user, 's');
    tickets[0] = ticket_offer(user, 'o');
    assert_ok(poold_share(user.client, &slot, &tickets[1], 1));
    assert_ok(poold_release(user.client, slot.handle));
    assert_ok(poold_release(user.client, spare));
    assert_ok(poold_clear(user.pool));
    assert_int_equal(frames_stat(daemon, "slots"), 2);
    for (int i = 0; i < 2; i++) {
        assert_error(poold_destroy(user.client, "frames", 0), POOLD_E_BUSY);
        ticket_holder_finish(ticket_holder(daemon, "reader", tickets[i]), "os"[i]);
    }
    assert_ok(poold_destroy(user.client, "frames", 0));
    assert_int_not_equal(poold_claim(user.client, tickets[1], &slot), 0);
    finish_all_free(daemon, user.client);
}

static void drain(struct child *parent, void *daemon)
{
    (void)parent;
    poold_client *client = daemon_connect(daemon, "operator");
    assert_ok(poold_destroy(client, "frames", -1));
    poold_disconnect(client);
}

static void a_draining_pool_lets_its_tickets_be_claimed(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user user = frames_open(daemon, "user");
    poold_handle first = ticket_offer(user, 'a'), second = ticket_offer(user, 'b');
    struct child *destroyer = child_start(drain, daemon);
    AWAIT(value_bool(report_pool(daemon, "frames"), "draining"));
    assert_ok(poold_release(user.client, ticket_claim(user.client, first).handle));
    ticket_holder_finish(ticket_holder(daemon, "newcomer", second), 'b');
    child_join(destroyer);
    finish_all_free(daemon, user.client);
}

static void an_ephemeral_pool_waits_for_its_tickets(void **mode)
{
    struct daemon *daemon = daemon_start("[pool other]\nslot_size = 1\nslots = 1\n");
    struct user user = {.client = daemon_connect(daemon, "sender")};
    poold_pool_definition definition = {.size = sizeof definition,
                                        .slot_size = FRAME_SIZE,
                                        .slots = 1,
                                        .settings = WORDS(text_of("mode=%s", (char *)*mode)),
                                        .ephemeral = 1};
    assert_ok(poold_open_or_create(user.client, "frames", &definition, &user.pool));
    poold_handle ticket = ticket_offer(user, 'e');
    poold_disconnect(user.client);
    await_deadlines(daemon, 4 * BRIEF_MS);
    ticket_holder_finish(ticket_holder(daemon, "receiver", ticket), 'e');
    AWAIT(!strstr(value_dump(report(daemon, "stats", NULL)), "frames"));
    finish_all_free(daemon, NULL);
}

static struct program *run_asan_client(const struct daemon *daemon, const char *scenario)
{
    return program_run(WORDS(build_path("tests/programs/ticket_asan"), daemon->socket, scenario),
                       WORDS("ASAN_OPTIONS=exitcode=42:symbolize=0", "UBSAN_OPTIONS"));
}

static void asan_passes_correct_use(void **mode)
{
    static const char *const audits[] = {"audit = basic", "audit = strict"};
    for (size_t i = 0; i < COUNT_OF(audits); i++) {
        struct daemon *daemon = frames_start(*mode, 2, audits[i]);
        assert_status(run_asan_client(daemon, "correct"), 0);
        finish_all_free(daemon, NULL);
    }
}

static void asan_catches_a_use_once_the_client_has_let_go(void **mode)
{
    static const char *const scenarios[] = {"offered",           "last reference", "all released",
                                            "reference offered", "reference sent", "broadcast"};
    struct daemon *daemon = frames_start(*mode, COUNT_OF(scenarios), "");
    for (size_t i = 0; i < COUNT_OF(scenarios); i++) {
        struct program *run = run_asan_client(daemon, scenarios[i]);
        assert_status(run, 42);
        assert_contains(run->out, "fault");
        assert_contains(run->err, "use-after-poison");
    }
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_template_is_in_use_until_the_last_holder_lets_go),
        TEST_BOTH_MODES(a_reader_cannot_apply_a_template),
        TEST_BOTH_MODES(a_read_only_client_cannot_apply_a_template),
        TEST_BOTH_MODES(a_read_only_client_acquires_in_no_way),
        TEST_BOTH_MODES(a_slot_counts_against_the_quota_of_whoever_has_it),
        TEST_BOTH_MODES(the_senders_lifetime_ends_with_the_offer),
        TEST_BOTH_MODES(a_claimed_slot_has_the_pools_lifetime),
        TEST_BOTH_MODES(an_expired_reader_pins_the_slot_until_it_notices),
        TEST_BOTH_MODES(the_operator_reclaims_one_reader_only),
        TEST_BOTH_MODES(an_overrun_is_blamed_on_the_holder_that_made_it),
        TEST_BOTH_MODES(quarantine_begins_at_the_last_release),
        TEST_BOTH_MODES(a_zeroing_pool_zeroes_only_at_an_acquire),
        TEST_BOTH_MODES(the_release_hook_runs_only_for_an_exclusive_holder),
        TEST_BOTH_MODES(slots_in_transit_survive_a_shrink_and_hold_off_a_destroy),
        TEST_BOTH_MODES(a_draining_pool_lets_its_tickets_be_claimed),
        TEST_BOTH_MODES(an_ephemeral_pool_waits_for_its_tickets),
        TEST_BOTH_MODES(asan_passes_correct_use),
        TEST_BOTH_MODES(asan_catches_a_use_once_the_client_has_let_go),
    };
    return RUN_TESTS(tests, argc, argv);
}
