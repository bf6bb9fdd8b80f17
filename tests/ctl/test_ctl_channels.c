/* poolctl channels, and a slot's journey in the other reports. */
#include <string.h>

#include "tests/support/ctl_tool.h"
#include "tests/support/frames_fixture.h"

#define AT(file, line) poold_site_of(file, line, "step")

static poold_channel *join(struct user user, int role, poold_channel_options options)
{
    poold_channel *channel;
    options.size = sizeof options;
    assert_ok(poold_channel_open_with(user.client, "video", role, &options, &channel));
    return channel;
}

static void send_frames(struct user user, poold_channel *channel, int count)
{
    for (int i = 0; i < count; i++) {
        poold_slot slot;
        assert_ok(poold_acquire_at(user.pool, &slot, 0, AT("capture.c", 1)));
        assert_ok(poold_send_slot_at(channel, &slot, 0, AT("capture.c", 2)));
    }
}

static void lag_drops_and_depths_are_shown(void **state)
{
    struct daemon *daemon = frames_start(*state, 8, "");
    assert_string_equal(CTL_TEXT(daemon, "channels"), "No channels.\n");
    assert_contains(CTL_REFUSAL(daemon, "channels", "video"), "no channel \"video\"");
    struct user camera = frames_open(daemon, "camera");
    struct user detector = frames_open(daemon, "detector");
    struct user recorder = frames_open(daemon, "rec\033order");
    poold_channel *out = join(camera, POOLD_SEND, (poold_channel_options){.mode = POOLD_BROADCAST});
    join(detector, POOLD_RECV,
         (poold_channel_options){.depth = 1, .when_full = POOLD_FULL_DROP_OLDEST});
    join(recorder, POOLD_RECV, (poold_channel_options){.depth = 7});
    send_frames(camera, out, 3);

    const char *text = ctl_squeeze(CTL_TEXT(daemon, "channels", "video", "--interval=0"));
    assert_printable(text);
    assert_contains(text, "video broadcast 16 wait 4 3 2 - - - 1 2\n");
    assert_contains(text, "video sender camera (pid ");
    assert_contains(text, "video receiver 1 1 2 drop_oldest detector (pid ");
    assert_contains(text, "video receiver 3 7 0 wait rec\\x1border (pid ");
    assert_lacks(text, "Warning");
    text = ctl_squeeze(CTL_TEXT(daemon, "why", "frames"));
    assert_contains(text, "3 shared");
    assert_contains(text, "4 references to shared slots");
    assert_contains(text, "queued, reference sent at capture.c:2 in step channel \"video\"");
    assert_lacks(text, "no receiver");

    join(camera, POOLD_RECV, (poold_channel_options){.depth = 1});
    assert_contains(CTL_TEXT(daemon, "channels", "--interval=0"),
                    "pool \"frames\" can have 8 slots, and its channels' depths add up to 8");
    assert_int_at(CTL_JSON(daemon, "channels", "--interval=0"), "deep_pools.0.depths", 8);
    assert_contains(CTL_TEXT(daemon, "audit", "--event", "deep_channels"),
                    "depths of 8 in all could hold its 8 slots (\"video\")");
    poold_disconnect(camera.client);
    poold_disconnect(detector.client);
    poold_disconnect(recorder.client);
    daemon_stop(daemon);
}

static double rate_of(const json_t *result, const char *key)
{
    const json_t *rate = value_find(result, text_of("channels.0.rates.%s", key));
    require(json_is_number(rate));
    return json_number_value(rate);
}

static void rates_are_of_the_interval_alone(void **state)
{
    struct daemon *daemon = frames_start(*state, 8, "");
    struct user camera = frames_open(daemon, "camera");
    poold_channel *out =
        join(camera, POOLD_SEND,
             (poold_channel_options){.depth = 2, .when_full = POOLD_FULL_DROP_OLDEST});
    send_frames(camera, out, 2);
    json_t *result = CTL_JSON(daemon, "channels", "--interval=20ms");
    assert_true(rate_of(result, "sent") == 0);

    for (struct await await = await_begin(); rate_of(result, "dropped") == 0;) {
        await_pause(&await, __FILE__, __LINE__, "a sample with traffic");
        struct program *ctl = ctl_start(daemon, WORDS("channels", "--json", "--interval=100ms"));
        AWAIT((send_frames(camera, out, 1), *scratch_read(ctl->out_path)));
        result = value_parse(ctl_output(program_finish(ctl)));
    }
    assert_true(rate_of(result, "sent") > 0);
    assert_true(rate_of(result, "sent") <= (double)value_int(result, "channels.0.sent") * 20);
    poold_disconnect(camera.client);
    daemon_stop(daemon);
}

static void a_queue_without_a_receiver_is_explained_and_purged(void **state)
{
    struct daemon *daemon = frames_start(*state, 3, "");
    struct user camera = frames_open(daemon, "camera");
    poold_channel *out = join(camera, POOLD_SEND, (poold_channel_options){0});
    send_frames(camera, out, 3);
    const char *text = ctl_squeeze(CTL_TEXT(daemon, "why", "frames"));
    assert_contains(text, "queued sent at capture.c:2 in step channel \"video\", from camera (");
    assert_contains(text, "acquired at capture.c:1 in step, by camera (");
    assert_contains(text, "Channel \"video\" has no receiver, and keeps 3 slots");
    assert_contains(text, "poolctl channels video --purge");
    assert_lacks(text, "reclaim");
    assert_int_at(CTL_JSON(daemon, "why", "frames"), "channels.0.count", 3);
    assert_contains(CTL_TEXT(daemon, "channels", "--interval=0"), "has no receiver");

    assert_contains(CTL_REFUSAL(daemon, "channels", "video", "--remove"), "Nothing changed");
    assert_string_equal(CTL_TEXT(daemon, "channels", "video", "--purge"),
                        "Purged 3 slots from channel \"video\".\n");
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    send_frames(camera, out, 1);
    poold_disconnect(camera.client);
    AWAIT(value_length(report(daemon, "channels", NULL), "channels.0.senders") == 0);
    json_t *removal = CTL_JSON(daemon, "channels", "video", "--remove");
    assert_int_at(removal, "purged", 1);
    assert_bool_at(removal, "removed", true);
    assert_string_equal(CTL_TEXT(daemon, "channels"), "No channels.\n");
    daemon_stop(daemon);
}

static void why_does_not_blame_a_lossy_queue(void **state)
{
    for (int mode = POOLD_QUEUE; mode <= POOLD_BROADCAST; mode++) {
        struct daemon *daemon = frames_start(*state, 4, "");
        struct user camera = frames_open(daemon, "camera");
        poold_channel_options lossy = {.mode = mode, .when_full = POOLD_FULL_DROP_OLDEST};
        if (mode == POOLD_BROADCAST)
            join(camera, POOLD_RECV, lossy);
        send_frames(camera, join(camera, POOLD_SEND, lossy), 6);
        const char *text = CTL_TEXT(daemon, "why", "frames");
        assert_contains(text, "an acquire can take one from a lossy queue");
        assert_contains(text, "has 4 messages queued for lossy receivers");
        assert_lacks(text, "is exhausted");
        assert_lacks(text, "poolctl channels");
        assert_lacks(text, "max_slots=");
        assert_int_at(CTL_JSON(daemon, "why", "frames"), "channels.0.lossy", 4);
        poold_disconnect(camera.client);
        daemon_stop(daemon);
    }
}

static void why_names_a_subscriber_that_keeps_what_it_receives(void **state)
{
    struct daemon *daemon = frames_start(*state, 8, "[channel video]\nmode = broadcast\n");
    struct user camera = frames_open(daemon, "camera"), healthy = frames_open(daemon, "healthy");
    struct user hoarder = frames_open(daemon, "hoarder"), capped = frames_open(daemon, "capped");
    poold_channel *out = join(camera, POOLD_SEND, (poold_channel_options){0});
    poold_channel *to_healthy = join(healthy, POOLD_RECV, (poold_channel_options){0});
    poold_channel *to_hoarder = join(hoarder, POOLD_RECV, (poold_channel_options){0});
    poold_channel *to_capped = join(capped, POOLD_RECV, (poold_channel_options){.max_held = 1});
    poold_slot slot;
    send_frames(camera, out, 8);
    for (int i = 0; i < 8; i++) {
        assert_ok(poold_recv(to_hoarder, &slot, 0));
        assert_error(poold_recv(to_capped, &slot, 0), i ? POOLD_E_QUOTA : 0);
        assert_ok(poold_recv(to_healthy, &slot, 0));
        if (i < 7)
            assert_ok(poold_release(healthy.client, slot.handle));
    }
    const char *text = CTL_TEXT(daemon, "why", "frames");
    assert_contains(text, "is exhausted");
    assert_contains(text, "Subscriber hoarder (");
    assert_contains(text, "of channel \"video\" keeps what it receives: 8 slots");
    assert_contains(text, "set max_held under [channel video]");
    assert_contains(text, "Subscriber capped (");
    assert_contains(text, "Its max_held is 1, and it gets no more");
    assert_lacks(text, "Subscriber healthy");
    json_t *result = CTL_JSON(daemon, "why", "frames");
    assert_int_at(result, "subscribers.0.count", 8);
    assert_bool_at(result, "subscribers.1.at_cap", true);
    assert_contains(CTL_TEXT(daemon, "channels", "--interval=0"), "), at its max_held of 1\n");
    assert_contains(CTL_TEXT(daemon, "metrics"), "_receivers_at_cap{channel=\"video\"} 1\n");
    poold_disconnect(camera.client);
    poold_disconnect(healthy.client);
    poold_disconnect(hoarder.client);
    poold_disconnect(capped.client);
    daemon_stop(daemon);
}

static void histories_types_and_services_are_shown(void **state)
{
    struct daemon *daemon = frames_start(
        *state, 8, "[channel video]\nmode = broadcast\nhistory = 3\nmax_held = 4\ntype = a\"b\n");
    struct user camera = frames_open(daemon, "camera");
    poold_channel_options service = {.size = sizeof service, .mode = POOLD_SERVICE};
    poold_channel *plan;
    assert_ok(poold_channel_open_with(camera.client, "plan", POOLD_RECV, &service, &plan));
    assert_ok(poold_channel_open_with(camera.client, "plan", POOLD_SEND, &service, &plan));
    send_frames(camera, join(camera, POOLD_SEND, (poold_channel_options){0}), 2);
    const char *text = ctl_squeeze(CTL_TEXT(daemon, "channels", "--interval=0"));
    assert_contains(text, "HISTORY KEPT MAX HELD TYPE\nvideo 3 2 4 a\"b\n\n");
    assert_contains(text, "plan caller camera (");
    assert_contains(text, "plan server 0 ");
    text = CTL_TEXT(daemon, "metrics");
    assert_contains(text, "_info{channel=\"video\",mode=\"broadcast\",type=\"a\\\"b\"} 1\n");
    assert_contains(text, "_info{channel=\"plan\",mode=\"service\",type=\"\"} 1\n");
    assert_contains(text, "poold_channel_history_slots{channel=\"video\"} 3\n");
    assert_contains(text, "poold_channel_kept_slots{channel=\"video\"} 2\n");
    assert_contains(text, "poold_channel_max_held_slots{channel=\"video\"} 4\n");
    text = CTL_TEXT(daemon, "why", "frames");
    assert_contains(text, "Channel \"video\" keeps 2 slots as its history");
    assert_lacks(text, "no receiver");
    poold_disconnect(camera.client);
    daemon_stop(daemon);
}

static void assert_journey(const char *text)
{
    text = ctl_squeeze(text);
    const char *acquired = strstr(text, " acquired capture.c:1 in step camera (");
    const char *sent = strstr(text, " sent capture.c:2 in step camera (");
    const char *received = strstr(text, " received filter.c:3 in step filter (");
    if (!acquired || !sent || !received || acquired > sent || sent > received)
        FAIL("no journey in:\n%s", text);
}

static void reports_follow_the_slot(void **state)
{
    struct daemon *daemon = frames_start(*state, 2, "");
    struct user camera = frames_open(daemon, "camera");
    struct user filter = frames_open(daemon, "filter");
    send_frames(camera, join(camera, POOLD_SEND, (poold_channel_options){0}), 2);
    poold_channel *in = join(filter, POOLD_RECV, (poold_channel_options){0});
    poold_slot kept, released;
    assert_ok(poold_recv_at(in, &kept, 0, AT("filter.c", 3)));
    assert_ok(poold_recv_at(in, &released, 0, AT("filter.c", 3)));
    assert_ok(poold_release(filter.client, released.handle));
    assert_error(poold_release(filter.client, released.handle), POOLD_E_DOUBLE_RELEASE);
    assert_journey(CTL_TEXT(daemon, "audit", "--event", "double_release"));
    assert_journey(CTL_TEXT(daemon, "inspect", handle_text(kept.handle)));

    const char *const *listings[] = {WORDS("why", "frames"), WORDS("slots", "frames"),
                                     WORDS("leaks", "--older-than=0")};
    for (size_t i = 0; i < COUNT_OF(listings); i++) {
        const char *text = ctl_squeeze(ctl_output(program_finish(ctl_start(daemon, listings[i]))));
        assert_contains(text, "received at filter.c:3 in step filter (");
        assert_contains(text, "acquired at capture.c:1 in step, by camera (");
        assert_contains(text, "sent at capture.c:2 in step, by camera (");
    }
    poold_disconnect(filter.client);
    AWAIT(report_count(daemon, "leak") == 1);
    assert_journey(CTL_TEXT(daemon, "audit", "--event", "leak"));
    poold_disconnect(camera.client);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(lag_drops_and_depths_are_shown),
        TEST_BOTH_MODES(rates_are_of_the_interval_alone),
        TEST_BOTH_MODES(a_queue_without_a_receiver_is_explained_and_purged),
        TEST_BOTH_MODES(why_does_not_blame_a_lossy_queue),
        TEST_BOTH_MODES(why_names_a_subscriber_that_keeps_what_it_receives),
        TEST_BOTH_MODES(histories_types_and_services_are_shown),
        TEST_BOTH_MODES(reports_follow_the_slot),
    };
    return RUN_TESTS(tests, argc, argv);
}
