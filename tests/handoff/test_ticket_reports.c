/* Tests that the audit follows a slot from holder to holder. */
#include "tests/support/ctl_tool.h"
#include "tests/support/ticket_helpers.h"

/* Describes a slot that went from "camera" through "filter" to "encoder", which holds it. */
struct pipeline {
    struct daemon *daemon;
    struct user camera, filter, encoder;
    char *acquired, *sent, *received;
    poold_slot slot;
};

static struct pipeline run_pipeline(const char *mode, const char *more)
{
    struct daemon *daemon = frames_start(mode, 1, more);
    struct pipeline pipeline = {.daemon = daemon,
                                .camera = frames_open(daemon, "camera"),
                                .filter = frames_open(daemon, "filter"),
                                .encoder = frames_open(daemon, "encoder")};
    poold_handle ticket;
    pipeline.acquired = SITE(poold_acquire(pipeline.camera.pool, &pipeline.slot, 0), 0);
    assert_ok(poold_offer_slot(pipeline.camera.client, &pipeline.slot, &ticket));
    pipeline.slot = ticket_claim(pipeline.filter.client, ticket);
    pipeline.sent = SITE(poold_offer_slot(pipeline.filter.client, &pipeline.slot, &ticket), 0);
    pipeline.received = SITE(poold_claim(pipeline.encoder.client, ticket, &pipeline.slot), 0);
    return pipeline;
}

static void assert_provenance(const struct pipeline *pipeline, const json_t *value,
                              const char *receiver)
{
    assert_actor(value, "acquired", "camera", pipeline->acquired);
    assert_actor(value, "sent", "filter", pipeline->sent);
    assert_actor(value, receiver, "encoder", pipeline->received);
}

static void finish(struct pipeline *pipeline)
{
    poold_disconnect(pipeline->camera.client);
    poold_disconnect(pipeline->filter.client);
    finish_all_free(pipeline->daemon, pipeline->encoder.client);
}

static json_t *only_leak(const struct daemon *daemon, const json_t *arguments)
{
    return value_only(value_array(report(daemon, "leaks", arguments), "leaks"));
}

static void a_held_slot_shows_who_acquired_sent_and_received_it(void **mode)
{
    struct pipeline pipeline = run_pipeline(*mode, "");
    json_t *inspected = report_inspect(pipeline.daemon, pipeline.slot.handle);
    assert_text_at(inspected, "status", "live");
    assert_provenance(&pipeline, inspected, "received");
    assert_provenance(&pipeline,
                      value_find(report(pipeline.daemon, "slots", frames_named()), "slots.0"), "");
    assert_provenance(&pipeline,
                      value_find(report(pipeline.daemon, "why", frames_named()), "holders.0"), "");
    assert_provenance(&pipeline, only_leak(pipeline.daemon, value_of("{s:i}", "older_than_ms", 0)),
                      "");
    finish(&pipeline);
}

static void a_double_release_shows_the_provenance(void **mode)
{
    struct pipeline pipeline = run_pipeline(*mode, "");
    poold_client *encoder = pipeline.encoder.client;
    char *first = SITE(poold_release(encoder, pipeline.slot.handle), 0);
    char *second = SITE(poold_release(encoder, pipeline.slot.handle), POOLD_E_DOUBLE_RELEASE);
    json_t *event = value_only(report_events(pipeline.daemon, "double_release"));
    assert_provenance(&pipeline, event, "received");
    assert_actor(event, "released", "encoder", first);
    assert_actor(event, "", "encoder", second);
    finish(&pipeline);
}

static void a_leak_shows_the_provenance_after_the_senders_have_gone(void **mode)
{
    struct pipeline pipeline = run_pipeline(*mode, "");
    poold_disconnect(pipeline.camera.client);
    poold_disconnect(pipeline.filter.client);
    AWAIT(value_length(report(pipeline.daemon, "clients", NULL), "clients") == 1);
    poold_disconnect(pipeline.encoder.client);
    AWAIT(report_count(pipeline.daemon, "leak") == 1);
    assert_provenance(&pipeline, value_only(report_events(pipeline.daemon, "leak")), "");
    assert_provenance(&pipeline, only_leak(pipeline.daemon, NULL), "");
    finish_all_free(pipeline.daemon, NULL);
}

static void an_overdue_reader_is_named(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "leak_after = 200ms");
    struct user writer = frames_open(daemon, "writer");
    poold_slot slot = frames_take(writer, 's');
    poold_handle ticket;
    char *shared = SITE(poold_share(writer.client, &slot, &ticket, 1), 0);
    assert_ok(poold_release(writer.client, slot.handle));
    struct child *reader = ticket_holder(daemon, "reader", ticket);
    AWAIT(json_array_size(value_select(report_events(daemon, "leak"), "client", "reader")) == 1);
    json_t *leak = only_leak(daemon, NULL);
    assert_text_at(leak, "reason", "overdue");
    assert_actor(leak, "", "reader", ticket_holder_site());
    assert_actor(leak, "sent", "writer", shared);
    ticket_holder_finish(reader, 's');
    finish_all_free(daemon, writer.client);
}

static void a_readers_double_release_by_pointer_shows_its_first(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user writer = frames_open(daemon, "writer"), reader = frames_open(daemon, "reader");
    poold_slot slot = frames_take(writer, 's'), other = frames_take(writer, 'o');
    poold_handle ticket;
    assert_ok(poold_share(writer.client, &slot, &ticket, 1));
    void *views[] = {ticket_claim(reader.client, ticket).data, slot.data};
    poold_client *clients[] = {reader.client, writer.client};
    const char *names[] = {"reader", "writer"};
    for (size_t i = 0; i < 2; i++) { /* with the slot still shared, and then free */
        char *first = SITE(poold_release_pointer(clients[i], views[i]), 0);
        assert_error(poold_release_pointer(clients[i], views[i]), POOLD_E_DOUBLE_RELEASE);
        json_t *events = report_events(daemon, "double_release");
        json_t *event = value_only(value_select(events, "client", names[i]));
        assert_actor(event, "released", names[i], first);
        assert_int_at(event, "slot", 0);
        assert_absent(event, "shared");
    }

    assert_ok(poold_share(writer.client, &other, &ticket, 1)); /* which reuses both references */
    assert_error(poold_release_pointer(reader.client, views[0]), POOLD_E_DOUBLE_RELEASE);
    char *audit = CTL_TEXT(daemon, "audit");
    assert_contains(audit, "reader's release  not recorded");
    assert_ok(poold_release(reader.client, ticket_claim(reader.client, ticket).handle));
    assert_ok(poold_release(writer.client, other.handle));
    poold_disconnect(reader.client);
    finish_all_free(daemon, writer.client);
}

static void sharing_further_is_no_return(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "leak_after = 100ms");
    struct user user = frames_open(daemon, "reader");
    poold_slot slot = frames_take(user, 's');
    assert_ok(poold_share(user.client, &slot, NULL, 0));
    AWAIT(json_array_size(value_select(report_events(daemon, "leak"), "reason", "overdue")) > 0);
    int64_t returned = report_count(daemon, "returned");
    assert_ok(poold_share(user.client, &slot, NULL, 0));
    assert_int_equal(report_count(daemon, "returned"), returned);
    assert_ok(poold_release(user.client, slot.handle));
    finish_all_free(daemon, user.client);
}

static void a_fresh_acquire_shows_no_earlier_provenance(void **mode)
{
    struct pipeline pipeline = run_pipeline(*mode, "");
    assert_ok(poold_release(pipeline.encoder.client, pipeline.slot.handle));
    char *site = SITE(poold_acquire(pipeline.filter.pool, &pipeline.slot, 0), 0);
    json_t *inspected = report_inspect(pipeline.daemon, pipeline.slot.handle);
    assert_actor(inspected, "acquired", "filter", site);
    assert_absent(inspected, "sent");
    assert_absent(inspected, "received");
    finish(&pipeline);
}

static void a_ticket_can_be_inspected(void **mode)
{
    struct pipeline pipeline = run_pipeline(*mode, "");
    poold_handle ticket;
    char *site = SITE(poold_offer_slot(pipeline.encoder.client, &pipeline.slot, &ticket), 0);
    json_t *inspected = report_inspect(pipeline.daemon, ticket);
    assert_text_at(inspected, "state", "offered");
    assert_text_at(inspected, "status", "handed_on");
    assert_actor(inspected, "released", "encoder", site);
    json_t *holder = value_find(report(pipeline.daemon, "why", frames_named()), "holders.0");
    assert_actor(holder, "", "encoder", site);
    assert_actor(holder, "acquired", "camera", pipeline.acquired);
    assert_actor(inspected, "acquired", "camera", pipeline.acquired);
    ticket_claim(pipeline.filter.client, ticket);
    assert_text_at(report_inspect(pipeline.daemon, ticket), "holder.client", "filter");
    finish(&pipeline);
}

static void a_release_after_an_offer_names_no_wrong_line(void **mode)
{
    struct pipeline pipeline = run_pipeline(*mode, "");
    poold_handle ticket;
    char *site = SITE(poold_offer_slot(pipeline.encoder.client, &pipeline.slot, &ticket), 0);
    ticket_claim(pipeline.filter.client, ticket);
    assert_error(poold_release(pipeline.encoder.client, pipeline.slot.handle), POOLD_E_STALE);
    json_t *event = value_only(report_events(pipeline.daemon, "stale_release"));
    assert_actor(event, "released", "encoder", site);
    assert_text_at(event, "holder.client", "filter");
    if (value_find(event, "acquired.client")) /* not where it was merely received */
        assert_actor(event, "acquired", "camera", pipeline.acquired);
    finish(&pipeline);
}

static void the_states_add_up_and_a_hand_off_is_no_acquire(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 5, "");
    struct user user = frames_open(daemon, "user");
    poold_handle tickets[3], ticket = ticket_offer(user, 'o');
    for (int i = 0; i < 20; i++) {
        assert_ok(poold_offer(user.client, ticket_claim(user.client, ticket).handle, 1, &ticket));
        assert_int_equal(frames_stat(daemon, "acquires"), 1);
    }
    poold_slot slot = frames_take(user, 's');
    assert_ok(poold_share(user.client, &slot, tickets, 3));
    ticket_claim(user.client, tickets[0]);
    frames_take(user, 'h');

    json_t *stats = ticket_stats(daemon);
    assert_int_at(stats, "states.idle", 2);
    assert_int_at(stats, "states.held", 1);
    assert_int_at(stats, "states.offered", 1);
    assert_int_at(stats, "states.shared", 1);
    assert_int_at(stats, "references", 4);
    assert_int_at(stats, "acquires", 3);
    assert_int_at(stats, "peak", 3);
    assert_int_at(report(daemon, "clients", NULL), "clients.0.held", 3);
    assert_ledgers_sound(daemon);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_held_slot_shows_who_acquired_sent_and_received_it),
        TEST_BOTH_MODES(a_double_release_shows_the_provenance),
        TEST_BOTH_MODES(a_leak_shows_the_provenance_after_the_senders_have_gone),
        TEST_BOTH_MODES(an_overdue_reader_is_named),
        TEST_BOTH_MODES(a_readers_double_release_by_pointer_shows_its_first),
        TEST_BOTH_MODES(sharing_further_is_no_return),
        TEST_BOTH_MODES(a_fresh_acquire_shows_no_earlier_provenance),
        TEST_BOTH_MODES(a_ticket_can_be_inspected),
        TEST_BOTH_MODES(a_release_after_an_offer_names_no_wrong_line),
        TEST_BOTH_MODES(the_states_add_up_and_a_hand_off_is_no_acquire),
    };
    return RUN_TESTS(tests, argc, argv);
}
