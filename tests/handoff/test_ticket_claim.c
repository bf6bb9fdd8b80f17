/* Tests offering, claiming and withdrawing, through the library. */
#include <string.h>

#include "tests/support/ticket_helpers.h"

#define RACERS 4
#define RACES 150

static void a_slot_arrives_with_its_bytes_length_and_tag(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user sender = frames_open(daemon, "sender"), receiver = frames_open(daemon, "receiver");
    static const size_t lengths[] = {0, 1, FRAME_SIZE - 1, FRAME_SIZE};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        poold_slot sent = frames_take(sender, 'a' + (int)i), resolved;
        poold_handle ticket;
        assert_int_equal(sent.size, FRAME_SIZE);
        assert_int_equal(sent.tag, 0);
        sent.size = lengths[i];
        sent.tag = UINT64_MAX - i;
        assert_ok(poold_offer_slot(sender.client, &sent, &ticket));

        poold_slot got = ticket_claim(receiver.client, ticket);
        assert_int_equal(got.size, lengths[i]);
        assert_int_equal(got.tag, UINT64_MAX - i);
        assert_filled(&got, 'a' + (int)i);
        assert_int_equal(poold_is_shared(receiver.client, got.handle), 0);
        assert_ok(poold_resolve(receiver.client, got.handle, &resolved));
        assert_memory_equal(&resolved, &got, sizeof got);
        assert_ok(poold_release(receiver.client, got.handle));
    }
    poold_disconnect(sender.client);
    finish_all_free(daemon, receiver.client);
}

static void a_receiver_may_modify_a_slot_and_pass_it_on(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user first = frames_open(daemon, "first"), second = frames_open(daemon, "second");
    poold_slot slot = frames_take(first, 'a');
    poold_handle ticket;
    slot.size = 10;
    slot.tag = 42;
    assert_ok(poold_offer_slot(first.client, &slot, &ticket));
    slot = ticket_claim(second.client, ticket);
    memset(slot.data, 'b', FRAME_SIZE);
    assert_ok(poold_offer(second.client, slot.handle, FRAME_SIZE, &ticket));

    slot = ticket_claim(first.client, ticket);
    assert_int_equal(slot.size, FRAME_SIZE);
    assert_int_equal(slot.tag, 42);
    assert_filled(&slot, 'b');
    assert_ok(poold_release(first.client, slot.handle));

    slot = ticket_claim(second.client, ticket_offer(first, 'c'));
    assert_int_equal(slot.tag, 0); /* the tag does not outlive a release */
    assert_ok(poold_release(second.client, slot.handle));
    poold_disconnect(first.client);
    finish_all_free(daemon, second.client);
}

static void assert_dead(poold_client *client, poold_handle handle, int error)
{
    poold_slot slot = {.handle = handle};
    poold_handle ticket;
    assert_error(poold_release(client, handle), error);
    assert_error(poold_offer(client, handle, 1, &ticket), error);
    assert_error(poold_share(client, &slot, &ticket, 1), error);
    assert_int_equal(slot.handle, handle);
    assert_error(poold_keep(client, handle), error);
    assert_error(poold_resolve(client, handle, &slot), error);
}

static void the_old_handle_is_dead(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "sender");
    poold_handle old = frames_take(user, 'a').handle, ticket;
    assert_ok(poold_offer(user.client, old, FRAME_SIZE, &ticket));
    assert_dead(user.client, old, POOLD_E_DOUBLE_RELEASE);
    assert_none_free(user);

    struct child *holder = ticket_holder(daemon, "receiver", ticket);
    assert_dead(user.client, old, POOLD_E_STALE);
    ticket_holder_finish(holder, 'a');
    finish_all_free(daemon, user.client);
}

static void a_ticket_and_a_handle_do_not_pass_for_each_other(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_take(user, 'a'), got;
    poold_handle ticket;
    assert_error(poold_claim(user.client, slot.handle, &got), POOLD_E_INVALID);
    assert_ok(poold_offer(user.client, slot.handle, FRAME_SIZE, &ticket));
    assert_error(poold_claim(user.client, slot.handle, &got), POOLD_E_INVALID);
    assert_contains(poold_last_error(), "not a ticket");
    assert_dead(user.client, ticket, POOLD_E_INVALID);

    static const poold_handle nonsense[] = {0, 1, UINT64_MAX, UINT64_C(1) << 63};
    for (size_t i = 0; i < COUNT_OF(nonsense); i++)
        assert_error(poold_claim(user.client, nonsense[i], &got), POOLD_E_INVALID);
    assert_error(poold_claim(user.client, ticket, NULL), POOLD_E_INVALID);
    assert_ok(poold_release(user.client, ticket_claim(user.client, ticket).handle));
    finish_all_free(daemon, user.client);
}

static void a_spent_ticket_does_not_claim_a_later_offer(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_handle spent = ticket_offer(user, 'a'), later;
    poold_slot slot = ticket_claim(user.client, spent), got;
    assert_error(poold_claim(user.client, spent, &got), POOLD_E_STALE);
    assert_ok(poold_offer_slot(user.client, &slot, &later));
    assert_error(poold_claim(user.client, spent, &got), POOLD_E_STALE);
    assert_ok(poold_release(user.client, ticket_claim(user.client, later).handle));
    assert_error(poold_claim(user.client, later, &got), POOLD_E_STALE);
    assert_length_at(report_events(daemon, NULL), "", 0); /* a lost claim is no misuse */
    finish_all_free(daemon, user.client);
}

static void a_refused_offer_leaves_the_slot_with_its_holder(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user"), other = frames_open(daemon, "other");
    poold_slot slot = frames_take(user, 'a');
    poold_handle ticket;
    static const size_t lengths[] = {
        FRAME_SIZE + 1,
        (size_t)1 << 31,
#if SIZE_MAX > UINT32_MAX
        (size_t)1 << 32,
#endif
        SIZE_MAX,
    };
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        poold_slot longer = {slot.handle, slot.data, lengths[i], 0};
        assert_error(poold_offer(user.client, slot.handle, lengths[i], &ticket), POOLD_E_INVALID);
        assert_contains(poold_last_error(), "length");
        assert_error(poold_share(user.client, &longer, &ticket, 1), POOLD_E_INVALID);
    }
    assert_error(poold_offer(user.client, slot.handle, 1, NULL), POOLD_E_INVALID);
    assert_error(poold_offer_slot(user.client, NULL, &ticket), POOLD_E_INVALID);
    assert_error(poold_offer(user.client, 0, 1, &ticket), POOLD_E_INVALID);
    assert_dead(other.client, slot.handle, POOLD_E_NOT_OWNER);

    assert_int_at(ticket_stats(daemon), "references", 0);
    assert_filled(&slot, 'a');
    assert_error(poold_close(user.pool), POOLD_E_BUSY);
    assert_ok(poold_release_pointer(user.client, slot.data));
    poold_disconnect(other.client);
    finish_all_free(daemon, user.client);
}

static void only_the_sender_can_withdraw(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user sender = frames_open(daemon, "sender"), other = frames_open(daemon, "other");
    poold_handle ticket = ticket_offer(sender, 'a');
    poold_slot slot;
    assert_error(poold_withdraw(other.client, ticket, &slot), POOLD_E_NOT_OWNER);
    assert_ok(poold_withdraw(sender.client, ticket, &slot));
    assert_filled(&slot, 'a');
    assert_error(poold_claim(other.client, ticket, &(poold_slot){0}), POOLD_E_STALE);

    assert_ok(poold_offer_slot(sender.client, &slot, &ticket));
    slot = ticket_claim(other.client, ticket);
    assert_error(poold_withdraw(sender.client, ticket, &(poold_slot){0}), POOLD_E_STALE);
    assert_ok(poold_offer_slot(other.client, &slot, &ticket));
    assert_error(poold_withdraw(sender.client, ticket, &slot), POOLD_E_NOT_OWNER);
    assert_ok(poold_withdraw(other.client, ticket, &slot));
    assert_ok(poold_release(other.client, slot.handle));
    poold_disconnect(other.client);
    finish_all_free(daemon, sender.client);
}

static void race(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "racer");
    poold_handle tickets[RACES];
    uint8_t won[RACES];
    child_post(parent, 0);
    child_receive(parent, tickets, sizeof tickets);
    for (int i = 0; i < RACES; i++) {
        poold_slot slot;
        int error = poold_claim(user.client, tickets[i], &slot);
        won[i] = !error;
        if (error) {
            assert_error(error, POOLD_E_STALE);
            continue;
        }
        assert_filled(&slot, i);
        assert_ok(poold_release(user.client, slot.handle));
    }
    child_send(parent, won, sizeof won);
    poold_disconnect(user.client);
}

static void exactly_one_of_racing_claims_succeeds(void **mode)
{
    struct daemon *daemon = frames_start(*mode, RACES, "");
    struct child *racers[RACERS];
    for (int i = 0; i < RACERS; i++)
        child_take(racers[i] = child_start(race, daemon));
    struct user user = frames_open(daemon, "sender");
    poold_handle tickets[RACES];
    int winners[RACES];
    for (int i = 0; i < RACES; i++)
        tickets[i] = ticket_offer(user, i);
    for (int i = 0; i < RACERS; i++)
        child_send(racers[i], tickets, sizeof tickets);

    for (int i = RACES - 1; i >= 0; i--) {
        poold_slot slot;
        winners[i] = poold_withdraw(user.client, tickets[i], &slot) == 0;
    }
    for (int i = 0; i < RACERS; i++) {
        uint8_t won[RACES];
        child_receive(racers[i], won, sizeof won);
        child_join(racers[i]);
        for (int j = 0; j < RACES; j++)
            winners[j] += won[j];
    }
    for (int i = 0; i < RACES; i++)
        assert_int_equal(winners[i], 1);
    assert_ok(poold_release_all(user.client, NULL, NULL));
    assert_frames_drain(daemon, RACES);
    finish_all_free(daemon, user.client);
}

static void offer_and_linger(struct child *parent, void *daemon)
{
    child_post(parent, ticket_offer(frames_open(daemon, "sender"), 'k'));
    child_linger();
}

static void a_ticket_outlives_its_sender(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct child *sender = child_start(offer_and_linger, daemon);
    poold_handle of_killed = child_take(sender);
    child_kill(sender);
    struct user user = frames_open(daemon, "sender");
    poold_handle of_departed = ticket_offer(user, 'd');
    poold_disconnect(user.client);
    AWAIT(value_length(report(daemon, "clients", NULL), "clients") == 0);

    assert_frames_state(daemon, "offered", 2);
    ticket_holder_finish(ticket_holder(daemon, "receiver", of_killed), 'k');
    ticket_holder_finish(ticket_holder(daemon, "receiver", of_departed), 'd');
    assert_length_at(report_events(daemon, NULL), "", 0);
    finish_all_free(daemon, NULL);
}

static void an_unclaimed_ticket_expires(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "offer_ttl = 60ms");
    struct user user = frames_open(daemon, "sender");
    poold_slot slot = frames_take(user, 'a');
    poold_handle ticket;
    int64_t before = now_ms();
    char *site = SITE(poold_offer_slot(user.client, &slot, &ticket), 0);
    AWAIT(report_count(daemon, "unclaimed") == 1);
    assert_true(now_ms() - before >= BRIEF_MS - 1);
    assert_error(poold_claim(user.client, ticket, &slot), POOLD_E_REVOKED);
    assert_contains(poold_last_error(), "offer_ttl");
    assert_error(poold_withdraw(user.client, ticket, &slot), POOLD_E_REVOKED);
    assert_actor(value_only(report_events(daemon, "unclaimed")), "", "sender", site);
    json_t *leak = value_only(value_array(report(daemon, "leaks", NULL), "leaks"));
    assert_text_at(leak, "reason", "unclaimed");
    assert_actor(leak, "", "sender", site);

    poold_handle next = frames_take(user, 'b').handle;
    assert_error(poold_claim(user.client, ticket, &slot), POOLD_E_REVOKED);
    assert_ok(poold_release(user.client, next));
    finish_all_free(daemon, user.client);
}

static void a_ticket_expires_with_nobody_connected(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "offer_ttl = 150ms");
    struct child *sender = child_start(offer_and_linger, daemon);
    child_take(sender);
    child_kill(sender);
    AWAIT(strstr(daemon_log(daemon), "unclaimed"));
    assert_text_at(value_only(report_events(daemon, NULL)), "client", "sender");
    assert_frames_drain(daemon, 1);
    finish_all_free(daemon, NULL);
}

static void a_claimed_slot_has_no_timer_left(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "offer_ttl = 60ms");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_await_slot(user);
    poold_handle ticket;
    assert_ok(poold_offer_slot(user.client, &slot, &ticket));
    while (poold_claim(user.client, ticket, &slot) == POOLD_E_REVOKED) {
        slot = frames_await_slot(user);
        assert_ok(poold_offer_slot(user.client, &slot, &ticket));
    }
    await_deadlines(daemon, 2 * BRIEF_MS);
    assert_ok(poold_release(user.client, slot.handle));
    finish_all_free(daemon, user.client);
}

static void an_offer_ttl_of_0_is_no_limit(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "offer_ttl = 0");
    struct user user = frames_open(daemon, "user");
    poold_handle ticket = ticket_offer(user, 'a');
    await_deadlines(daemon, BRIEF_MS);
    ticket_holder_finish(ticket_holder(daemon, "receiver", ticket), 'a');
    finish_all_free(daemon, user.client);
}

static void a_claim_opens_the_pool(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user sender = frames_open(daemon, "sender");
    poold_client *receiver = daemon_connect(daemon, "receiver");
    poold_slot slot = ticket_claim(receiver, ticket_offer(sender, 'a'));
    assert_filled(&slot, 'a');
    assert_ok(poold_release_pointer(receiver, slot.data));

    assert_ok(poold_close(open_pool(receiver, "frames"))); /* it stays open until the end */
    slot = ticket_claim(receiver, ticket_offer(sender, 'b'));
    assert_filled(&slot, 'b');
    assert_ok(poold_release(receiver, slot.handle));
    poold_disconnect(receiver);
    finish_all_free(daemon, sender.client);
}

static void a_stopped_daemon_moves_nothing_for_a_call_that_timed_out(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("brokered", 2, "");
    struct user user = {0};
    poold_connect_options options = {
        .size = sizeof options, .socket_path = daemon->socket, .request_timeout_ms = 600};
    assert_ok(poold_connect_with(&options, &user.client));
    user.pool = open_pool(user.client, "frames");
    poold_handle ticket = ticket_offer(user, 'a'), unmade;
    poold_slot held = frames_take(user, 'b'), got;

    child_pause(daemon->program->child);
    assert_error(poold_offer_slot(user.client, &held, &unmade), POOLD_E_TIMEOUT);
    assert_error(poold_share(user.client, &held, &unmade, 1), POOLD_E_TIMEOUT);
    assert_error(poold_claim(user.client, ticket, &got), POOLD_E_TIMEOUT);
    child_resume(daemon->program->child);

    assert_filled(&held, 'b');
    assert_ok(poold_release_pointer(user.client, held.data));
    ticket_holder_finish(ticket_holder(daemon, "receiver", ticket), 'a');
    assert_length_at(report_events(daemon, NULL), "", 0);
    finish_all_free(daemon, user.client);
}

static void a_direct_pool_hands_off_while_the_daemon_is_stopped(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 1, "");
    struct user sender = frames_open(daemon, "sender"), receiver = frames_open(daemon, "receiver");
    child_pause(daemon->program->child);
    poold_slot slot = ticket_claim(receiver.client, ticket_offer(sender, 'a'));
    poold_handle ticket;
    assert_ok(poold_share(receiver.client, &slot, &ticket, 1));
    assert_ok(poold_release(receiver.client, slot.handle));
    assert_ok(poold_release(sender.client, ticket_claim(sender.client, ticket).handle));
    frames_cycle(sender);
    child_resume(daemon->program->child);
    poold_disconnect(sender.client);
    finish_all_free(daemon, receiver.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_slot_arrives_with_its_bytes_length_and_tag),
        TEST_BOTH_MODES(a_receiver_may_modify_a_slot_and_pass_it_on),
        TEST_BOTH_MODES(the_old_handle_is_dead),
        TEST_BOTH_MODES(a_ticket_and_a_handle_do_not_pass_for_each_other),
        TEST_BOTH_MODES(a_spent_ticket_does_not_claim_a_later_offer),
        TEST_BOTH_MODES(a_refused_offer_leaves_the_slot_with_its_holder),
        TEST_BOTH_MODES(only_the_sender_can_withdraw),
        TEST_BOTH_MODES(exactly_one_of_racing_claims_succeeds),
        TEST_BOTH_MODES(a_ticket_outlives_its_sender),
        TEST_BOTH_MODES(an_unclaimed_ticket_expires),
        TEST_BOTH_MODES(a_ticket_expires_with_nobody_connected),
        TEST_BOTH_MODES(a_claimed_slot_has_no_timer_left),
        TEST_BOTH_MODES(an_offer_ttl_of_0_is_no_limit),
        TEST_BOTH_MODES(a_claim_opens_the_pool),
        TEST(a_stopped_daemon_moves_nothing_for_a_call_that_timed_out),
        TEST(a_direct_pool_hands_off_while_the_daemon_is_stopped),
    };
    return RUN_TESTS(tests, argc, argv);
}
