/* Tests sharing a slot with readers, and opening a pool read-only. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/ticket_helpers.h"

#define READERS 40
#define MOST_SHARES 1024

static poold_slot share(struct user user, int fill, poold_handle *tickets, size_t count)
{
    poold_slot slot = frames_take(user, fill);
    assert_ok(poold_share(user.client, &slot, tickets, count));
    return slot;
}

static void a_slot_is_free_when_the_last_of_many_readers_lets_go(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "writer");
    poold_handle tickets[READERS];
    poold_client *readers[READERS];
    poold_slot views[READERS], slot = frames_take(user, 's');
    slot.size = 77;
    slot.tag = 9;
    assert_ok(poold_share(user.client, &slot, tickets, READERS));
    assert_int_equal(poold_is_shared(user.client, slot.handle), 1);
    assert_filled(&slot, 's');
    for (int i = 0; i < READERS; i++)
        views[i] = ticket_claim(readers[i] = daemon_connect(daemon, "reader"), tickets[i]);
    assert_frames_state(daemon, "shared", 1);
    assert_int_equal(frames_stat(daemon, "references"), READERS + 1);
    assert_ledgers_sound(daemon);

    assert_ok(poold_release(user.client, slot.handle));
    for (int i = 0; i < READERS; i++) {
        assert_none_free(user);
        assert_int_equal(poold_is_shared(readers[i], views[i].handle), 1);
        assert_int_equal(views[i].size, 77);
        assert_int_equal(views[i].tag, 9);
        assert_filled(&views[i], 's');
        assert_ok(poold_release(readers[i], views[i].handle));
        poold_disconnect(readers[i]);
    }
    frames_cycle(user);
    assert_int_equal(frames_stat(daemon, "references"), 0);
    finish_all_free(daemon, user.client);
}

static void one_readers_misuse_drops_no_other_reference(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user writer = frames_open(daemon, "writer"), reader = frames_open(daemon, "careless");
    poold_slot slot = frames_take(writer, 's');
    poold_handle exclusive = slot.handle, ticket;
    assert_ok(poold_share(writer.client, &slot, &ticket, 1));
    poold_slot view = ticket_claim(reader.client, ticket);
    char *first = SITE(poold_release(reader.client, view.handle), 0);
    char *second = SITE(poold_release(reader.client, view.handle), POOLD_E_DOUBLE_RELEASE);
    json_t *event = value_only(report_events(daemon, "double_release"));
    assert_actor(event, "", "careless", second);
    assert_actor(event, "released", "careless", first);

    assert_error(poold_release(reader.client, slot.handle), POOLD_E_NOT_OWNER);
    assert_error(poold_release_pointer(reader.client, view.data), POOLD_E_DOUBLE_RELEASE);
    assert_error(poold_release(writer.client, exclusive), POOLD_E_DOUBLE_RELEASE);
    assert_none_free(writer);
    assert_ok(poold_release(writer.client, slot.handle));
    frames_cycle(writer);
    poold_disconnect(reader.client);
    finish_all_free(daemon, writer.client);
}

static void a_readers_misuse_names_no_wrong_slot(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "careless");
    poold_handle handle = share(user, 's', NULL, 0).handle;
    assert_ok(poold_release(user.client, handle));
    assert_error(poold_release(user.client, handle), POOLD_E_DOUBLE_RELEASE);
    json_t *event = value_only(report_events(daemon, "double_release"));
    if (value_find(event, "slot"))
        assert_int_at(event, "slot", 0);
    finish_all_free(daemon, user.client);
}

static void a_dead_reader_is_named_and_lets_go(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "writer");
    poold_handle tickets[2];
    assert_ok(poold_release(user.client, share(user, 's', tickets, 2).handle));
    struct child *first = ticket_holder(daemon, "first", tickets[0]);
    struct child *last = ticket_holder(daemon, "last", tickets[1]);

    child_kill(first);
    AWAIT(report_count(daemon, "leak") == 1);
    json_t *leak = value_only(value_array(report(daemon, "leaks", NULL), "leaks"));
    assert_actor(leak, "", "first", ticket_holder_site());
    assert_bool_at(leak, "reference", true);
    assert_text_at(leak, "acquired.client", "writer");
    await_deadlines(daemon, 4 * BRIEF_MS);
    assert_none_free(user);

    child_kill(last);
    assert_ok(poold_release(user.client, frames_await_slot(user).handle));
    finish_all_free(daemon, user.client);
}

static void readers_share_further_and_pass_on(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user writer = frames_open(daemon, "writer"), reader = frames_open(daemon, "reader");
    poold_handle tickets[2], other = frames_take(writer, 'o').handle;
    assert_ok(poold_release(writer.client, share(writer, 's', tickets, 1).handle));
    poold_slot view = ticket_claim(reader.client, tickets[0]), narrower = view, got;
    narrower.size = 5;
    narrower.tag = 6;
    assert_ok(poold_share(reader.client, &narrower, tickets, 1));
    assert_int_equal(narrower.handle, view.handle);
    assert_ok(poold_offer(reader.client, view.handle, 7, &tickets[1]));
    assert_ok(poold_close(reader.pool));
    assert_none_free(writer);

    size_t index = 0, other_index = 0;
    got = ticket_claim(writer.client, tickets[0]);
    assert_int_equal(got.size, 5);
    assert_int_equal(got.tag, 6);
    assert_ok(poold_index_of(writer.client, got.handle, &index));
    assert_ok(poold_index_of(writer.client, other, &other_index));
    assert_int_equal(index + other_index, 1);
    assert_ok(poold_release(writer.client, got.handle));
    assert_none_free(writer);

    got = ticket_claim(writer.client, tickets[1]);
    assert_int_equal(got.size, 7);
    assert_int_equal(got.tag, 0);
    assert_int_equal(poold_is_shared(writer.client, got.handle), 1);
    assert_filled(&got, 's');
    assert_ok(poold_release(writer.client, got.handle));
    frames_cycle(writer);
    assert_ok(poold_release(writer.client, other));
    poold_disconnect(reader.client);
    finish_all_free(daemon, writer.client);
}

static void a_slot_may_be_shared_with_nobody(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "writer");
    poold_slot slot = share(user, 's', NULL, 0);
    assert_ok(poold_share(user.client, &slot, NULL, 0));
    assert_error(poold_share(user.client, &slot, NULL, 1), POOLD_E_INVALID);
    assert_error(poold_share(user.client, NULL, NULL, 0), POOLD_E_INVALID);
    assert_error(poold_close(user.pool), POOLD_E_BUSY);
    assert_ok(poold_release(user.client, slot.handle));
    frames_cycle(user);
    finish_all_free(daemon, user.client);
}

static void unclaimed_references_expire(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "offer_ttl = 60ms");
    struct user user = frames_open(daemon, "writer");
    poold_handle tickets[READERS];
    poold_slot slot = frames_take(user, 's'), got;
    char *site = SITE(poold_share(user.client, &slot, tickets, READERS), 0);
    AWAIT(total_count(report_events(daemon, "unclaimed")) == READERS);
    assert_actor(report_events(daemon, "unclaimed"), "0", "writer", site);
    assert_error(poold_claim(user.client, tickets[3], &got), POOLD_E_REVOKED);
    assert_none_free(user);

    assert_ok(poold_share(user.client, &slot, tickets, 1));
    assert_ok(poold_release(user.client, slot.handle));
    assert_ok(poold_release(user.client, frames_await_slot(user).handle));
    finish_all_free(daemon, user.client);
}

static void running_out_of_references_changes_nothing(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "reserve = 2");
    struct user user = frames_open(daemon, "writer");
    poold_handle *tickets = testing_defer(free, calloc(65536 + MOST_SHARES, sizeof *tickets));
    poold_slot slot = share(user, 's', NULL, 0), second = frames_take(user, 't');
    assert_error(poold_share(user.client, &slot, tickets, MOST_SHARES + 1), POOLD_E_LIMIT);
    size_t made = 0;
    for (size_t step = MOST_SHARES; step; step /= 2) {
        int error;
        while (!(error = poold_share(user.client, &slot, tickets + made, step)))
            made += step;
        assert_error(error, POOLD_E_EXHAUSTED);
        assert_contains(poold_last_error(), "references");
        assert_int_equal(frames_stat(daemon, "references"), made + 1);
    }
    assert_true(made >= 32);
    assert_error(poold_share(user.client, &second, NULL, 0), POOLD_E_EXHAUSTED);
    assert_int_equal(poold_is_shared(user.client, second.handle), 0);
    assert_ledgers_sound(daemon);

    assert_ok(poold_release(user.client, slot.handle));
    assert_ok(poold_share(user.client, &second, NULL, 0));
    for (size_t i = 0; i < made; i++) {
        assert_ok(poold_withdraw(user.client, tickets[i], &slot));
        assert_filled(&slot, 's');
        assert_ok(poold_release(user.client, slot.handle));
    }
    assert_ok(poold_release(user.client, second.handle));
    assert_frames_drain(daemon, 2);
    finish_all_free(daemon, user.client);
}

static void references_are_released_by_pointer_and_all_at_once(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 3, "");
    struct user user = frames_open(daemon, "user");
    poold_handle tickets[2], found, offered = ticket_offer(user, 'o');
    poold_slot slot = share(user, 's', tickets, 2);
    assert_ok(poold_handle_of(user.client, (char *)slot.data + 3, &found));
    assert_int_equal(found, slot.handle);
    assert_ptr_equal(ticket_claim(user.client, tickets[0]).data, slot.data);
    assert_ok(poold_release_pointer(user.client, slot.data));
    assert_ok(poold_release_pointer(user.client, slot.data));
    assert_error(poold_release_pointer(user.client, slot.data), POOLD_E_DOUBLE_RELEASE);
    assert_int_equal(frames_stat(daemon, "references"), 1);

    size_t count = 0;
    slot = ticket_claim(user.client, tickets[1]);
    assert_ok(poold_share(user.client, &slot, tickets, 1));
    frames_take(user, 'h');
    assert_ok(poold_release_all(user.client, NULL, &count));
    assert_int_equal(count, 2); /* not what is on offer */
    assert_ok(poold_close(user.pool));
    ticket_holder_finish(ticket_holder(daemon, "reader", tickets[0]), 's');
    ticket_holder_finish(ticket_holder(daemon, "reader", offered), 'o');
    finish_all_free(daemon, user.client);
}

static void a_readers_delayed_release_keeps_the_bytes(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user user = frames_open(daemon, "user");
    poold_handle ticket;
    assert_ok(poold_release_after(user.client, share(user, 'a', NULL, 0).handle, BRIEF_MS));
    assert_ok(poold_release_after(user.client, share(user, 'b', &ticket, 1).handle, HOUR_MS));
    ticket_holder_finish(ticket_holder(daemon, "reader", ticket), 'b');
    frames_await_slot(user);
    assert_none_free(user);
    assert_ledgers_sound(daemon);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static struct user open_read_only(const struct daemon *daemon)
{
    struct user user = {.client = daemon_connect(daemon, "viewer")};
    assert_ok(poold_open_read_only(user.client, "frames", &user.pool));
    return user;
}

static void a_read_only_client_reads_and_passes_on(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "audit = strict");
    struct user writer = frames_open(daemon, "writer"), viewer = open_read_only(daemon);
    poold_pool_info info = {.size = sizeof info};
    poold_pool *again;
    poold_slot slot;
    assert_ok(poold_pool_get_info(viewer.pool, &info));
    assert_true(info.read_only && !info.direct);
    assert_error(poold_acquire(viewer.pool, &slot, 0), POOLD_E_DENIED);
    assert_error(poold_try_acquire(viewer.pool, &slot), POOLD_E_DENIED);
    assert_error(poold_open(viewer.client, "frames", &again), POOLD_E_CONFLICT);
    assert_error(poold_open_read_only(writer.client, "frames", &again), POOLD_E_CONFLICT);

    slot = ticket_claim(viewer.client, ticket_offer(writer, 'a'));
    assert_filled(&slot, 'a');
    poold_handle ticket;
    assert_ok(poold_share(viewer.client, &slot, &ticket, 1));
    ticket_holder_finish(ticket_holder(daemon, "reader", ticket), 'a');
    assert_ok(poold_release_pointer(viewer.client, slot.data));
    frames_cycle(writer);
    assert_ok(poold_close(viewer.pool));
    assert_length_at(report_events(daemon, NULL), "", 0);
    poold_disconnect(viewer.client);
    finish_all_free(daemon, writer.client);
}

static void write_to_a_read_only_pool(struct child *parent, void *daemon)
{
    struct user viewer = open_read_only(daemon);
    poold_slot slot = ticket_claim(viewer.client, child_take(parent));
    poold_pool_info info = {.size = sizeof info};
    assert_ok(poold_pool_get_info(viewer.pool, &info));
    require(mprotect(info.base, 1, PROT_READ | PROT_WRITE) < 0 && errno == EACCES);
    require(setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0);
    signal(SIGSEGV, SIG_DFL);
    *(volatile char *)slot.data = 'x';
}

static void the_kernel_stops_a_read_only_clients_writes(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct child *viewer = child_start(write_to_a_read_only_pool, daemon);
    struct user user = frames_open(daemon, "writer");
    poold_handle ticket;
    poold_slot slot = share(user, 's', &ticket, 1);
    child_post(viewer, ticket);
    assert_int_equal(child_wait(viewer), 128 + SIGSEGV);
    assert_filled(&slot, 's');
    assert_ok(poold_release(user.client, slot.handle));
    finish_all_free(daemon, user.client);
}

static void reclaiming_the_last_reader_does_not_excuse_the_sharers_old_handle(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "sharer");
    poold_slot slot = frames_take(user, 's');
    poold_handle old = slot.handle;
    assert_ok(poold_share(user.client, &slot, NULL, 0));
    report(daemon, "reclaim", value_of("{s:s,s:b}", "pool", "frames", "force", true));
    assert_error(poold_release(user.client, slot.handle), POOLD_E_REVOKED);
    assert_error(poold_release(user.client, old), POOLD_E_DOUBLE_RELEASE);
    assert_int_equal(report_count(daemon, "double_release"), 1);
    finish_all_free(daemon, user.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_slot_is_free_when_the_last_of_many_readers_lets_go),
        TEST_BOTH_MODES(one_readers_misuse_drops_no_other_reference),
        TEST_BOTH_MODES(a_readers_misuse_names_no_wrong_slot),
        TEST_BOTH_MODES(a_dead_reader_is_named_and_lets_go),
        TEST_BOTH_MODES(readers_share_further_and_pass_on),
        TEST_BOTH_MODES(a_slot_may_be_shared_with_nobody),
        TEST_BOTH_MODES(unclaimed_references_expire),
        TEST_BOTH_MODES(running_out_of_references_changes_nothing),
        TEST_BOTH_MODES(references_are_released_by_pointer_and_all_at_once),
        TEST_BOTH_MODES(a_readers_delayed_release_keeps_the_bytes),
        TEST_BOTH_MODES(a_read_only_client_reads_and_passes_on),
        TEST_BOTH_MODES(the_kernel_stops_a_read_only_clients_writes),
        TEST_BOTH_MODES(reclaiming_the_last_reader_does_not_excuse_the_sharers_old_handle),
    };
    return RUN_TESTS(tests, argc, argv);
}
