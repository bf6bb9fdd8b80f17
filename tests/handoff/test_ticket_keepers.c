/* Tests tickets that are tied to a keeper, and joining the readers of a shared slot. */
#include <signal.h>
#include <unistd.h>

#include "tests/support/ticket_helpers.h"

#define SLOTS 3
#define BRIEF "offer_ttl = 1ms\n"

static poold_keeper keeper_of(poold_client *client, int who)
{
    poold_keeper keeper = 0;
    assert_ok(poold_get_keeper(client, who, &keeper));
    return keeper;
}

static poold_handle offer_tied(struct user user, poold_keeper keeper, int fill)
{
    poold_slot slot = frames_take(user, fill);
    poold_handle ticket = 0;
    assert_ok(poold_offer_tied(user.client, &slot, keeper, &ticket));
    return ticket;
}

static void claim_filled(poold_client *client, poold_handle ticket, int fill)
{
    poold_slot slot = ticket_claim(client, ticket);
    assert_filled(&slot, fill);
    assert_ok(poold_release(client, slot.handle));
}

/* Returns once the daemon has looked at every ticket, by giving it one whose keeper has gone. */
static void await_check(const struct daemon *daemon, struct user user)
{
    poold_client *brief = daemon_connect(daemon, "brief");
    poold_keeper gone = keeper_of(brief, POOLD_THIS_CLIENT);
    poold_disconnect(brief);
    int64_t before = frames_stat(daemon, "in_use");
    poold_handle ticket = offer_tied(user, gone, 0);
    AWAIT(frames_stat(daemon, "in_use") == before);
    assert_error(poold_claim(user.client, ticket, &(poold_slot){0}), POOLD_E_REVOKED);
}

static void a_tied_ticket_outlasts_its_sender_and_offer_ttl_but_not_its_keeper(void **mode)
{
    struct daemon *daemon = frames_start(*mode, SLOTS, BRIEF);
    struct user user = frames_open(daemon, "reader"), sender = frames_open(daemon, "sender");
    poold_client *keeping = daemon_connect(daemon, "keeper");
    poold_keeper keeper = keeper_of(keeping, POOLD_THIS_CLIENT);
    poold_handle first = offer_tied(sender, keeper, 'a'), second = offer_tied(sender, keeper, 'b');
    poold_disconnect(sender.client);
    await_check(daemon, user);
    assert_int_at(report_inspect(daemon, second), "keeper.client_id", poold_client_id(keeping));
    assert_ledgers_sound(daemon);
    claim_filled(user.client, first, 'a');

    poold_disconnect(keeping);
    AWAIT(frames_stat(daemon, "in_use") == 0);
    assert_error(poold_claim(user.client, second, &(poold_slot){0}), POOLD_E_REVOKED);
    assert_int_equal(report_count(daemon, "unclaimed"), 0);
    finish_all_free(daemon, user.client);
}

static void keep_until_killed(struct child *parent, void *daemon)
{
    poold_client *client = daemon_connect(daemon, "keeper");
    child_post(parent, keeper_of(client, POOLD_THIS_CLIENT));
    child_linger();
}

static void keepers_survive_a_restart_and_may_die_during_one(void **mode)
{
    struct daemon *daemon = daemon_start_supervised("%s", frames_config(*mode, SLOTS + 1, BRIEF));
    struct child *stopped = child_start(keep_until_killed, daemon);
    struct child *killed = child_start(keep_until_killed, daemon);
    struct user user = frames_open(daemon, "user");
    poold_handle kept = offer_tied(user, child_take(stopped), 'k');
    poold_handle own = offer_tied(user, keeper_of(user.client, POOLD_THIS_PROCESS), 'p');
    offer_tied(user, child_take(killed), 0);
    child_pause(stopped);
    daemon_take_down(daemon);
    child_kill(killed);
    daemon_bring_back(daemon);
    AWAIT(frames_stat(daemon, "in_use") == 2);
    await_check(daemon, user);
    claim_filled(user.client, kept, 'k');
    claim_filled(user.client, own, 'p');
    child_kill(stopped);
    finish_all_free(daemon, user.client);
}

static void offer_to_parent(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "worker");
    poold_keeper keeper = keeper_of(user.client, POOLD_PARENT_PROCESS);
    child_post(parent, offer_tied(user, keeper, 'w'));
    child_post(parent, offer_tied(user, keeper, 'x'));
    poold_disconnect(user.client);
}

static void relay_without_connecting(struct child *parent, void *daemon)
{
    struct child *worker = child_start(offer_to_parent, daemon);
    poold_handle tickets[] = {child_take(worker), child_take(worker)};
    child_join(worker);
    child_send(parent, tickets, sizeof tickets);
    child_linger();
}

static void a_process_keeps_tickets_without_being_a_client(void **mode)
{
    struct daemon *daemon = frames_start(*mode, SLOTS, BRIEF);
    struct child *middle = child_start(relay_without_connecting, daemon);
    struct user user = frames_open(daemon, "reader");
    poold_handle tickets[2];
    child_receive(middle, tickets, sizeof tickets);
    await_check(daemon, user);
    assert_int_at(report_inspect(daemon, tickets[1]), "keeper.pid", middle->pid);
    claim_filled(user.client, tickets[0], 'w');
    require(kill(middle->pid, SIGKILL) == 0); /* it stays a zombie for now */
    AWAIT(frames_stat(daemon, "in_use") == 0);
    child_wait(middle);
    finish_all_free(daemon, user.client);
}

static void a_number_that_is_no_keeper_is_refused(void **mode)
{
    struct daemon *daemon = frames_start(*mode, SLOTS, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_take(user, 0);
    const poold_keeper wrong[] = {0, poold_client_id(user.client), UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_error(poold_offer_tied(user.client, &slot, wrong[i], &(poold_handle){0}),
                     POOLD_E_INVALID);
        assert_contains(poold_last_error(), "not a keeper");
    }
    assert_error(poold_get_keeper(user.client, 7, &(poold_keeper){0}), POOLD_E_INVALID);
    assert_error(report_try(user.client, "offer",
                            value_of("{s:s,s:i}", "handle", handle_text(slot.handle), "keeper", 1),
                            NULL),
                 POOLD_E_INVALID);
    assert_contains(poold_last_error(), "keeper");
    assert_ok(poold_release(user.client, slot.handle));
    finish_all_free(daemon, user.client);
}

static void a_shared_slot_can_be_joined_for_as_long_as_it_has_a_reader(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user writer = frames_open(daemon, "writer");
    poold_client *reader = daemon_connect(daemon, "reader");
    poold_slot slot = frames_take(writer, 's'), first, second;
    poold_handle name = slot.handle;
    slot.size = 77;
    slot.tag = 9;
    assert_error(poold_join(reader, name, &first), POOLD_E_STALE);
    assert_ok(poold_share(writer.client, &slot, NULL, 0));
    assert_error(poold_join(reader, slot.handle, &first), POOLD_E_STALE);
    assert_ok(poold_join(reader, name, &first));
    assert_ok(poold_release(writer.client, slot.handle));
    assert_ok(poold_join(reader, name, &second));
    assert_ok(poold_release(reader, first.handle));
    assert_none_free(writer);
    assert_int_equal(poold_is_shared(reader, second.handle), 1);
    assert_int_equal(second.size, 77);
    assert_int_equal(second.tag, 9);
    assert_filled(&second, 's');
    assert_ledgers_sound(daemon);
    assert_ok(poold_release(reader, second.handle));
    assert_error(poold_join(reader, name, &first), POOLD_E_STALE);

    slot = frames_take(writer, 't');
    assert_ok(poold_share(writer.client, &slot, NULL, 0));
    assert_error(poold_join(reader, name, &first), POOLD_E_STALE);
    assert_error(poold_join(reader, 0, &first), POOLD_E_STALE);
    assert_ok(poold_release(writer.client, slot.handle));
    assert_int_equal(frames_stat(daemon, "references"), 0);
    poold_disconnect(reader);
    finish_all_free(daemon, writer.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_tied_ticket_outlasts_its_sender_and_offer_ttl_but_not_its_keeper),
        TEST_BOTH_MODES(keepers_survive_a_restart_and_may_die_during_one),
        TEST_BOTH_MODES(a_process_keeps_tickets_without_being_a_client),
        TEST_BOTH_MODES(a_number_that_is_no_keeper_is_refused),
        TEST_BOTH_MODES(a_shared_slot_can_be_joined_for_as_long_as_it_has_a_reader),
    };
    return RUN_TESTS(tests, argc, argv);
}
