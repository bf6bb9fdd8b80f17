/* Tests `audit = strict`: guard bytes, poison and call stacks. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "proto/wire/limits.h"
#include "tests/support/ctl_tool.h"
#include "tests/support/frames_fixture.h"

#define STRICT "audit = strict"

/* Makes the stray write under test. ASan is off here, so that it does not catch the write first. */
__attribute__((no_sanitize("address"), noinline)) static void damage(void *data, size_t offset)
{
    ((volatile unsigned char *)data)[offset] ^= 0xff;
}

static void an_overrun_is_reported_at_release_with_its_offset(void **mode)
{
    static const size_t offsets[] = {FRAME_SIZE, FRAME_SIZE + 13, FRAME_SIZE + GUARD_BYTES - 1};
    struct daemon *daemon = frames_start(*mode, 1, STRICT);
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        char *name = text_of("writer %zu", i);
        struct user user = frames_open(daemon, name);
        poold_slot slot;
        char *acquired = SITE(poold_acquire(user.pool, &slot, 0), 0);
        damage(slot.data, offsets[i]);
        char *released = SITE(poold_release(user.client, slot.handle), 0);

        json_t *event = value_only(value_select(report_events(daemon, NULL), "client", name));
        assert_text_at(event, "event", "overrun");
        assert_int_at(event, "offset", offsets[i]);
        assert_text_at(event, "handle", handle_text(slot.handle));
        assert_actor(event, "", name, released);
        assert_actor(event, "acquired", name, acquired);
        /* The next holder is not blamed. */
        frames_cycle(user);
        poold_disconnect(user.client);
    }
    assert_int_equal(total_count(report_events(daemon, NULL)), COUNT_OF(offsets));
    daemon_stop(daemon);
}

static void a_slot_of_whole_pages_has_a_guard_too(void **mode)
{
    struct daemon *daemon = daemon_start(
        "[pool frames]\nslot_size = 64K\nslots = 2\nmode = %s\n" STRICT, (char *)*mode);
    struct user user = frames_open(daemon, "writer");
    poold_slot slots[2] = {frames_take(user, 'a'), frames_take(user, 'b')};
    for (int i = 0; i < 2; i++) {
        assert_int_equal((uintptr_t)slots[i].data % 4096, 0);
        damage(slots[i].data, 65536);
    }
    assert_filled(&slots[0], 'a');
    assert_filled(&slots[1], 'b');
    assert_ok(poold_release_many(user.client, slots, 2));
    assert_int_equal(report_count(daemon, "overrun"), 2);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

struct late_write {
    struct daemon *daemon;
    struct user user;
    poold_slot slot;
    const char *acquired, *released;
};

static struct late_write write_after_release(const char *mode, size_t offset)
{
    struct late_write late = {.daemon = frames_start(mode, 1, STRICT)};
    late.user = frames_open(late.daemon, "culprit");
    late.acquired = SITE(poold_acquire(late.user.pool, &late.slot, 0), 0);
    late.released = SITE(poold_release(late.user.client, late.slot.handle), 0);
    damage(late.slot.data, offset);
    return late;
}

static void assert_reported_once(const struct late_write *late, size_t offset)
{
    json_t *event = value_only(report_events(late->daemon, NULL));
    assert_text_at(event, "event", "write_after_release");
    assert_int_at(event, "offset", offset);
    assert_text_at(event, "handle", handle_text(late->slot.handle));
    assert_actor(event, "acquired", "culprit", late->acquired);
    assert_actor(event, "released", "culprit", late->released);

    report(late->daemon, "check", NULL);
    frames_cycle(late->user);
    assert_int_equal(total_count(report_events(late->daemon, NULL)), 1);
    poold_disconnect(late->user.client);
    daemon_stop(late->daemon);
}

static void a_write_after_release_is_found_at_reuse(void **mode)
{
    struct late_write late = write_after_release(*mode, FRAME_SIZE - 1);
    frames_holder_finish(frames_holder(late.daemon, "innocent", 1));
    assert_reported_once(&late, FRAME_SIZE - 1);
}

static void a_write_after_release_is_found_by_check(void **mode)
{
    struct late_write late = write_after_release(*mode, 0);
    report(late.daemon, "check", NULL);
    assert_reported_once(&late, 0);
}

static void a_write_after_release_is_found_by_the_sweep(void **mode)
{
    struct late_write late = write_after_release(*mode, 77);
    report(late.daemon, "audit", value_of("{s:i}", "wait_ms", AWAIT_MS));
    assert_reported_once(&late, 77);
}

static void a_write_after_release_is_found_before_the_memory_goes(void **mode)
{
    struct late_write late = write_after_release(*mode, 9);
    assert_ok(poold_shrink(late.user.pool, 0));
    assert_int_equal(frames_stat(late.daemon, "slots"), 0);
    json_t *event = value_only(report_events(late.daemon, "write_after_release"));
    assert_int_at(event, "offset", 9);
    assert_actor(event, "released", "culprit", late.released);

    assert_ok(poold_acquire(late.user.pool, &late.slot, AWAIT_MS));
    assert_ok(poold_release(late.user.client, late.slot.handle));
    damage(late.slot.data, 10);
    assert_ok(poold_close(late.user.pool));
    assert_ok(poold_destroy(late.user.client, "frames", 0));
    assert_int_equal(report_count(late.daemon, "write_after_release"), 2);
    assert_int_at(report(late.daemon, "stats", NULL), "daemon.destroyed_acquires", 2);
    poold_disconnect(late.user.client);
    daemon_stop(late.daemon);
}

static void damage_to_a_shared_slot_names_its_last_reader(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, STRICT);
    struct user writer = frames_open(daemon, "writer"), reader = frames_open(daemon, "reader");
    poold_slot slot = frames_take(writer, 's'), view;
    poold_handle ticket;
    char *shared = SITE(poold_share(writer.client, &slot, &ticket, 1), 0);
    assert_ok(poold_claim(reader.client, ticket, &view));
    damage(view.data, FRAME_SIZE + 2);
    assert_ok(poold_release(writer.client, slot.handle));
    char *last = SITE(poold_release(reader.client, view.handle), 0);
    damage(view.data, 3);
    frames_cycle(writer);

    static const char *const names[] = {"overrun", "write_after_release"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        json_t *event = value_only(report_events(daemon, names[i]));
        assert_int_at(event, "offset", i ? 3 : FRAME_SIZE + 2);
        assert_actor(event, "released", "writer", shared);
        assert_actor(event, "last_reader", "reader", last);
    }
    char *audit = CTL_TEXT(daemon, "audit");
    assert_contains(audit, "last reader");
    poold_disconnect(reader.client);
    poold_disconnect(writer.client);
    daemon_stop(daemon);
}

static void an_overrun_before_sharing_is_reported_once(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, STRICT);
    struct user user = frames_open(daemon, "writer");
    poold_slot slot = frames_take(user, 's');
    damage(slot.data, FRAME_SIZE);
    assert_ok(poold_share(user.client, &slot, NULL, 0));
    assert_ok(poold_release(user.client, slot.handle));
    assert_int_equal(report_count(daemon, "overrun"), 1);
    assert_absent(value_only(report_events(daemon, "overrun")), "last_reader");
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void an_overrun_is_found_when_a_channel_drops_the_last_reference(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, STRICT);
    struct user user = frames_open(daemon, "writer");
    poold_channel *in, *out;
    poold_channel_options how = {.size = sizeof how,
                                 .mode = POOLD_BROADCAST,
                                 .depth = 1,
                                 .when_full = POOLD_FULL_DROP_OLDEST};
    assert_ok(poold_channel_open_with(user.client, "news", POOLD_RECV, &how, &in));
    assert_ok(poold_channel_open_with(user.client, "news", POOLD_SEND, &how, &out));
    poold_slot slots[2] = {frames_take(user, 'a'), frames_take(user, 'b')};
    assert_ok(poold_send_slot(out, &slots[0], 0));
    damage(slots[0].data, FRAME_SIZE);
    assert_ok(poold_send_slot(out, &slots[1], 0));
    json_t *event = value_only(report_events(daemon, "overrun"));
    assert_text_at(event, "last_reader.site", "dropped from a channel");
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_protocol_client_is_checked_by_the_daemon(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, STRICT);
    struct session session = frames_session(daemon, "script");
    unsigned char *base = session_map(session);
    poold_handle handle = session_take(session);
    damage(base, FRAME_SIZE + 1);
    wire_call(session.wire, "release", handle_named(handle));
    damage(base, 5);
    session_take(session);
    assert_int_at(value_only(report_events(daemon, "overrun")), "offset", FRAME_SIZE + 1);
    assert_int_at(value_only(report_events(daemon, "write_after_release")), "offset", 5);
    munmap(base, (size_t)value_int(session.opened, "map_size"));
    daemon_stop(daemon);
}

static void what_a_dead_holder_wrote_is_no_write_after_release(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, STRICT);
    child_kill(frames_holder(daemon, "victim", 4));
    AWAIT(frames_stat(daemon, "in_use") == 0);
    assert_ledgers_sound(daemon);
    assert_frames_drain(daemon, 4);
    assert_int_equal(report_count(daemon, "write_after_release"), 0);
    daemon_stop(daemon);
}

static void note_damage(const poold_misuse *misuse, void *context)
{
    *(char **)context = text_of("%s %d", misuse->event, misuse->error);
}

static void damage_reaches_the_callback_and_does_not_fail_the_call(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, STRICT);
    struct user user = frames_open(daemon, "writer");
    char *heard = "nothing";
    poold_on_misuse(user.client, note_damage, &heard);
    poold_slot slot = frames_take(user, 0);
    damage(slot.data, FRAME_SIZE);
    assert_ok(poold_release(user.client, slot.handle));
    assert_string_equal(heard, "overrun 0");
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

/* Each of these gives its return address, which is a frame above the call site. */
__attribute__((noinline)) static void *acquire_deeply(struct user user, poold_slot *slot)
{
    assert_ok(poold_acquire(user.pool, slot, 0));
    return __builtin_return_address(0);
}

__attribute__((noinline)) static void *release_deeply(struct user user, poold_handle handle,
                                                      int expected)
{
    assert_error(poold_release(user.client, handle), expected);
    return __builtin_return_address(0);
}

static void assert_frame(const json_t *actor, void *address)
{
    Dl_info info;
    struct link_map *module;
    require(dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP));
    json_t *stack = value_array(actor, "stack");
    for (size_t i = 1; i < json_array_size(stack); i++) {
        json_t *frame = json_array_get(stack, i);
        if ((uintptr_t)value_int(frame, "offset") == (uintptr_t)address - module->l_addr) {
            assert_string_equal(basename(value_text(frame, "module")),
                                program_invocation_short_name);
            return;
        }
    }
    FAIL("no frame at offset %zu in %s", (size_t)((uintptr_t)address - module->l_addr),
         value_dump(actor));
}

static void reports_carry_whole_stacks(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, STRICT);
    struct user user = frames_open(daemon, "deep");
    poold_slot slot;
    void *acquired = acquire_deeply(user, &slot);
    void *first = release_deeply(user, slot.handle, 0);
    void *second = release_deeply(user, slot.handle, POOLD_E_DOUBLE_RELEASE);
    void *leaked = acquire_deeply(user, &slot);
    poold_disconnect(user.client);
    AWAIT(report_count(daemon, "leak") == 1);

    json_t *event = value_only(report_events(daemon, "double_release"));
    assert_frame(value_find(event, "acquired"), acquired);
    assert_frame(value_find(event, "released"), first);
    assert_frame(event, second);
    assert_frame(value_find(report(daemon, "leaks", NULL), "leaks.0"), leaked);
    daemon_stop(daemon);
}

static void a_basic_pool_has_no_stacks(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user");
    assert_absent(report_inspect(daemon, frames_cycle(user)), "acquired.stack");
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(an_overrun_is_reported_at_release_with_its_offset),
        TEST_BOTH_MODES(a_slot_of_whole_pages_has_a_guard_too),
        TEST_BOTH_MODES(a_write_after_release_is_found_at_reuse),
        TEST_BOTH_MODES(a_write_after_release_is_found_by_check),
        TEST_BOTH_MODES(a_write_after_release_is_found_by_the_sweep),
        TEST_BOTH_MODES(a_write_after_release_is_found_before_the_memory_goes),
        TEST_BOTH_MODES(damage_to_a_shared_slot_names_its_last_reader),
        TEST_BOTH_MODES(an_overrun_before_sharing_is_reported_once),
        TEST_BOTH_MODES(an_overrun_is_found_when_a_channel_drops_the_last_reference),
        TEST_BOTH_MODES(a_protocol_client_is_checked_by_the_daemon),
        TEST_BOTH_MODES(what_a_dead_holder_wrote_is_no_write_after_release),
        TEST_BOTH_MODES(damage_reaches_the_callback_and_does_not_fail_the_call),
        TEST_BOTH_MODES(reports_carry_whole_stacks),
        TEST_BOTH_MODES(a_basic_pool_has_no_stacks),
    };
    return RUN_TESTS(tests, argc, argv);
}
