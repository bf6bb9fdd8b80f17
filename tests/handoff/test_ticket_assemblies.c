/* Tests that an assembly is handed off together with its parts. */
#include <string.h>

#include "tests/support/ctl_tool.h"
#include "tests/support/ticket_helpers.h"

#define PARTS 3

static struct daemon *start(const char *mode, const char *more)
{
    return frames_start(mode, 2,
                        text_of("%s\n%s%s", more, pool_config("extras", mode, 32, 2), more));
}

/* Acquires a parent in "frames", filled with 'p', with one part there and two in "extras". */
static poold_handle assemble(struct user user, poold_slot slots[1 + PARTS])
{
    poold_pool *extras = open_pool(user.client, "extras");
    poold_source sources[] = {{user.pool, NULL}, {extras, NULL}, {user.pool, NULL}, {extras, NULL}};
    assert_ok(poold_acquire_assembly(user.client, sources, 1 + PARTS, slots, NULL));
    for (int i = 0; i <= PARTS; i++)
        memset(slots[i].data, 'p' + i, slots[i].size);
    return slots[0].handle;
}

static poold_handle offer_assembly(struct user user)
{
    poold_slot slots[1 + PARTS];
    poold_handle ticket;
    assert_ok(poold_offer(user.client, assemble(user, slots), FRAME_SIZE, &ticket));
    return ticket;
}

static void assert_whole(poold_client *client, poold_handle parent)
{
    poold_slot parts[PARTS], resolved;
    size_t count = 0;
    assert_ok(poold_parts(client, parent, parts, PARTS, &count));
    assert_int_equal(count, PARTS);
    for (int i = 0; i < PARTS; i++) {
        assert_filled(&parts[i], 'q' + i);
        assert_ok(poold_resolve(client, parts[i].handle, &resolved));
        assert_ptr_equal(resolved.data, parts[i].data);
    }
}

static void the_parts_go_with_the_parent(void **mode)
{
    struct daemon *daemon = start(*mode, "audit = strict\n");
    struct user sender = frames_open(daemon, "sender");
    poold_client *receiver = daemon_connect(daemon, "receiver");
    poold_slot slots[1 + PARTS], slot;
    poold_handle ticket;
    assert_ok(poold_offer(sender.client, assemble(sender, slots), 9, &ticket));
    assert_error(poold_resolve(sender.client, slots[1].handle, &slot), POOLD_E_NOT_OWNER);
    assert_ledgers_sound(daemon);

    slot = ticket_claim(receiver, ticket);
    assert_int_equal(slot.size, 9);
    assert_whole(receiver, slot.handle);
    assert_error(poold_resolve(sender.client, slots[1].handle, &slots[1]), POOLD_E_NOT_OWNER);
    assert_ledgers_sound(daemon);
    assert_ok(poold_offer_slot(receiver, &slot, &ticket));
    assert_ok(poold_withdraw(receiver, ticket, &slot));
    assert_whole(receiver, slot.handle);
    assert_ok(poold_release(receiver, slot.handle));

    assert_ok(poold_release(sender.client, assemble(sender, slots)));
    assert_length_at(report_events(daemon, NULL), "", 0);
    poold_disconnect(receiver);
    finish_all_free(daemon, sender.client);
}

static void a_pool_destroyed_by_force_strands_no_part_in_another(void **mode)
{
    struct daemon *daemon = start(*mode, "");
    struct user sender = frames_open(daemon, "sender");
    poold_channel *line = NULL;
    poold_slot slots[1 + PARTS];
    poold_handle ticket = offer_assembly(sender);
    assert_ok(poold_channel_open(sender.client, "line", POOLD_SEND, &line));
    assert_ok(poold_withdraw(sender.client, ticket, slots));
    assert_ok(poold_send_slot(line, slots, 0));
    assert_contains(CTL_REFUSAL(daemon, "destroy", "frames", "--force"), "is open in sender");
    poold_disconnect(sender.client);
    AWAIT(frames_stat(daemon, "clients") == 0);
    assert_contains(CTL_REFUSAL(daemon, "destroy", "frames"), "slots are in use");
    assert_int_equal(report_stat(daemon, "extras", "in_use"), 2);

    assert_status(CTL(daemon, "destroy", "frames", "--force"), 0);
    AWAIT(report_stat(daemon, "extras", "in_use") == 0);
    poold_client *receiver = daemon_connect(daemon, "receiver");
    assert_ok(poold_channel_open(receiver, "line", POOLD_RECV, &line));
    assert_error(poold_recv(line, slots, 0), POOLD_E_TIMEOUT);
    assert_ledgers_sound(daemon);
    poold_disconnect(receiver);
    daemon_stop(daemon);
}

/* Sends one assembly and offers another, each with a part in "extras" between two in "others". */
static poold_handle leave_assemblies_through_extras(struct daemon *daemon)
{
    struct user sender = frames_open(daemon, "sender");
    poold_pool *extras = open_pool(sender.client, "extras");
    poold_pool *others = open_pool(sender.client, "others");
    poold_source sources[] = {{sender.pool, NULL}, {others, NULL}, {extras, NULL}, {others, NULL}};
    poold_slot slots[1 + PARTS];
    poold_channel *line = NULL;
    poold_handle ticket;
    assert_ok(poold_channel_open(sender.client, "line", POOLD_SEND, &line));
    assert_ok(poold_acquire_assembly(sender.client, sources, 1 + PARTS, slots, NULL));
    assert_ok(poold_send_slot(line, slots, 0));
    assert_ok(poold_acquire_assembly(sender.client, sources, 1 + PARTS, slots, NULL));
    assert_ok(poold_offer_slot(sender.client, slots, &ticket));
    poold_disconnect(sender.client);
    AWAIT(report_stat(daemon, "extras", "clients") == 0);
    return ticket;
}

static struct daemon *start_with_others(const char *mode)
{
    return frames_start(
        mode, 2,
        text_of("%s%s", pool_config("extras", mode, 32, 2), pool_config("others", mode, 32, 4)));
}

static void an_assembly_that_loses_a_part_by_force_is_freed_whole(void **mode)
{
    struct daemon *daemon = start_with_others(*mode);
    leave_assemblies_through_extras(daemon);
    assert_status(CTL(daemon, "destroy", "extras", "--force"), 0);
    AWAIT(frames_stat(daemon, "in_use") == 0 && report_stat(daemon, "others", "in_use") == 0);
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}

static void an_assembly_does_not_arrive_without_a_destroyed_part(void **mode)
{
    struct daemon *daemon = start_with_others(*mode);
    poold_handle ticket = leave_assemblies_through_extras(daemon);
    struct user receiver = frames_open(daemon, "receiver");
    poold_channel *line = NULL;
    poold_slot slot;
    open_pool(receiver.client, "others");
    assert_ok(poold_channel_open(receiver.client, "line", POOLD_RECV, &line));
    report(daemon, "destroy", value_of("{s:s,s:b}", "pool", "extras", "force", true));
    assert_error(poold_recv(line, &slot, 0), POOLD_E_TIMEOUT);
    assert_error(poold_claim(receiver.client, ticket, &slot), POOLD_E_REVOKED);
    AWAIT(frames_stat(daemon, "in_use") == 0 && report_stat(daemon, "others", "in_use") == 0);
    assert_ledgers_sound(daemon);
    poold_disconnect(receiver.client);
    daemon_stop(daemon);
}

static void the_parts_outlive_the_sender(void **mode)
{
    struct daemon *daemon = start(*mode, "");
    struct user sender = frames_open(daemon, "sender");
    poold_handle ticket = offer_assembly(sender);
    assert_ok(poold_close(sender.pool));
    poold_disconnect(sender.client);
    AWAIT(value_length(report(daemon, "clients", NULL), "clients") == 0);
    assert_ledgers_sound(daemon);

    poold_client *receiver = daemon_connect(daemon, "receiver");
    poold_handle parent = ticket_claim(receiver, ticket).handle;
    assert_whole(receiver, parent);
    size_t count = 0;
    assert_ok(poold_release_all(receiver, NULL, &count));
    assert_int_equal(count, 1);
    assert_int_equal(report_count(daemon, "leak"), 0);
    finish_all_free(daemon, receiver);
}

static void the_parts_are_reclaimed_from_a_dead_claimant(void **mode)
{
    struct daemon *daemon = start(*mode, "");
    struct user sender = frames_open(daemon, "sender");
    child_kill(ticket_holder(daemon, "receiver", offer_assembly(sender)));
    AWAIT(report_count(daemon, "leak") == 1 + PARTS);
    json_t *leaks = value_array(report(daemon, "leaks", NULL), "leaks");
    assert_int_equal(total_count(value_select(leaks, "client", "receiver")), 1 + PARTS);
    finish_all_free(daemon, sender.client);
}

static void the_parts_of_an_unclaimed_assembly_come_back(void **mode)
{
    struct daemon *daemon = start(*mode, "offer_ttl = 60ms\n");
    struct user sender = frames_open(daemon, "sender");
    offer_assembly(sender);
    AWAIT(report_count(daemon, "unclaimed") > 0);
    assert_int_equal(report_stat(daemon, "extras", "in_use"), 0);
    assert_frames_drain(daemon, 2);
    finish_all_free(daemon, sender.client);
}

static void an_assembly_is_not_shared_and_a_part_goes_nowhere_alone(void **mode)
{
    struct daemon *daemon = start(*mode, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slots[1 + PARTS];
    poold_handle parent = assemble(user, slots), ticket;
    assert_error(poold_share(user.client, &slots[0], &ticket, 1), POOLD_E_INVALID);
    assert_contains(poold_last_error(), "assembly");
    assert_error(poold_offer(user.client, parent, FRAME_SIZE + 1, &ticket), POOLD_E_INVALID);
    assert_error(poold_share(user.client, &slots[1], &ticket, 1), POOLD_E_INVALID);
    assert_error(poold_offer_slot(user.client, &slots[2], &ticket), POOLD_E_INVALID);
    assert_whole(user.client, parent);
    assert_ok(poold_release(user.client, parent));
    finish_all_free(daemon, user.client);
}

static void a_pool_with_parts_in_transit_is_not_destroyed(void **mode)
{
    struct daemon *daemon = start(*mode, "");
    struct user user = frames_open(daemon, "user");
    poold_handle ticket = offer_assembly(user);
    assert_error(poold_destroy(user.client, "extras", 0), POOLD_E_BUSY);
    poold_handle parent = ticket_claim(user.client, ticket).handle;
    assert_whole(user.client, parent);
    assert_ok(poold_release(user.client, parent));
    finish_all_free(daemon, user.client);
}

static void the_parts_count_against_the_quota_of_whoever_has_them(void **mode)
{
    struct daemon *daemon =
        daemon_start("%sper_client_max = 2\n%sper_client_max = 2\n", frames_config(*mode, 6, ""),
                     pool_config("extras", *mode, 32, 6));
    struct user sender = frames_open(daemon, "sender"), receiver = frames_open(daemon, "receiver");
    poold_pool *extras = open_pool(receiver.client, "extras");
    poold_slot slot;
    assert_ok(poold_acquire(extras, &slot, 0));
    assert_ok(poold_release(receiver.client, slot.handle));
    poold_handle first = offer_assembly(sender), second = offer_assembly(sender);
    poold_handle parent = ticket_claim(receiver.client, first).handle;
    assert_error(poold_acquire(extras, &slot, 0), POOLD_E_QUOTA);
    assert_error(poold_acquire(receiver.pool, &slot, 0), POOLD_E_QUOTA);
    assert_ok(poold_release(receiver.client, parent));
    assert_ok(poold_acquire(extras, &slot, 0));
    ticket_holder_finish(ticket_holder(daemon, "other", second), 'p');
    poold_disconnect(receiver.client);
    finish_all_free(daemon, sender.client);
}

static void the_protocol_names_each_pool_that_is_not_open(void **mode)
{
    struct daemon *daemon = start(*mode, "");
    struct user sender = frames_open(daemon, "sender");
    json_t *ticket = ticket_named(offer_assembly(sender));
    struct wire *wire = frames_session(daemon, "script").wire;
    json_t *error = wire_refused(wire, "claim", ticket);
    assert_text_at(error, "code", "not_open");
    assert_text_at(error, "pool", "extras");
    wire_call(wire, "open", value_of("{s:s}", "pool", "extras"));
    json_t *claimed = wire_call(wire, "claim", ticket);
    assert_bool_at(claimed, "slots.0.parent", true);
    assert_refused(wire, "close", value_of("{s:s}", "pool", "extras"), "busy");
    wire_call(wire, "release", handle_named((poold_handle)value_int(claimed, "slots.0.handle")));
    finish_all_free(daemon, sender.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(the_parts_go_with_the_parent),
        TEST_BOTH_MODES(the_parts_outlive_the_sender),
        TEST_BOTH_MODES(a_pool_destroyed_by_force_strands_no_part_in_another),
        TEST_BOTH_MODES(an_assembly_that_loses_a_part_by_force_is_freed_whole),
        TEST_BOTH_MODES(an_assembly_does_not_arrive_without_a_destroyed_part),
        TEST_BOTH_MODES(the_parts_are_reclaimed_from_a_dead_claimant),
        TEST_BOTH_MODES(the_parts_of_an_unclaimed_assembly_come_back),
        TEST_BOTH_MODES(an_assembly_is_not_shared_and_a_part_goes_nowhere_alone),
        TEST_BOTH_MODES(a_pool_with_parts_in_transit_is_not_destroyed),
        TEST_BOTH_MODES(the_parts_count_against_the_quota_of_whoever_has_them),
        TEST_BOTH_MODES(the_protocol_names_each_pool_that_is_not_open),
    };
    return RUN_TESTS(tests, argc, argv);
}
