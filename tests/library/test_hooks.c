/* Tests which hook runs on which path. The create, acquire, release and destroy hooks each add a
 * letter to a log. */
#include <signal.h>
#include <string.h>

#include "tests/support/pool_helpers.h"

static struct hook_log {
    char letters[1024];
    size_t length;
    int create_refusals, acquire_refusals;
    bool dies_creating;
    void *argument;
    char first_byte; /* as the acquire hook saw it */
} hook_log;

static void note(struct hook_log *into, char letter)
{
    require(into->length + 1 < sizeof into->letters);
    into->letters[into->length++] = letter;
    into->letters[into->length] = 0;
}

static int on_create(const poold_slot *slot, void *context)
{
    assert_int_equal(slot->tag, 0);
    note(context, 'c');
    if (hook_log.dies_creating)
        raise(SIGKILL);
    return hook_log.create_refusals-- > 0;
}

static int on_acquire(const poold_slot *slot, void *argument, void *context)
{
    note(context, 'a');
    hook_log.argument = argument;
    hook_log.first_byte = *(char *)slot->data;
    return hook_log.acquire_refusals-- > 0;
}

static void on_release(const poold_slot *slot, void *context)
{
    note(context, 'r');
    *(char *)slot->data = 'r';
}

static void on_destroy(const poold_slot *slot, void *context)
{
    note(context, 'd');
    *(char *)slot->data = 'd';
}

static const poold_hooks hooks = {sizeof hooks, &hook_log,  on_create,
                                  on_acquire,   on_release, on_destroy};

static struct user open_hooked(const struct daemon *daemon)
{
    struct user user = frames_open(daemon, "hooked");
    hook_log = (struct hook_log){0};
    assert_ok(poold_set_hooks(user.pool, &hooks));
    return user;
}

/* Returns the letters that were logged since the last call. */
static const char *fired(void)
{
    const char *letters = text_of("%s", hook_log.letters);
    hook_log.letters[hook_log.length = 0] = 0;
    return letters;
}

static void create_runs_once_for_all_clients(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = open_hooked(daemon);
    frames_cycle(user);
    frames_cycle(user);
    assert_string_equal(fired(), "carar");
    poold_disconnect(user.client);
    user = open_hooked(daemon);
    frames_cycle(user);
    assert_ok(poold_set_hooks(user.pool, NULL));
    frames_cycle(user);
    assert_string_equal(fired(), "ar");
    finish_all_free(daemon, user.client);
}

static void die_creating(struct child *parent, void *daemon)
{
    (void)parent;
    struct user user = open_hooked(daemon);
    hook_log.dies_creating = true;
    frames_await_slot(user);
}

static void create_runs_again_after_a_crashed_creator(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    assert_int_equal(child_wait(child_start(die_creating, daemon)), 128 + SIGKILL);
    struct user user = open_hooked(daemon);
    frames_await_slot(user);
    assert_string_equal(fired(), "ca");
    finish_all_free(daemon, user.client);
}

static void create_runs_again_after_a_trim(void **state)
{
    struct daemon *daemon = frames_start(*state, 0, "max_slots = 1");
    struct user user = open_hooked(daemon);
    frames_cycle(user);
    assert_int_at(report(daemon, "shrink", frames_named()), "slots", 0);
    frames_cycle(user);
    assert_string_equal(fired(), "carcar");
    finish_all_free(daemon, user.client);
}

static void destroy_runs_for_created_slots_and_prewarm_fires_nothing(void **state)
{
    struct daemon *daemon =
        daemon_start("%smax_slots = 8\ngrow_by = 1\n", pool_config("frames", *state, 4096, 0));
    struct user user = open_hooked(daemon);
    poold_slot slots[4];
    assert_ok(poold_prewarm(user.pool, 4));
    assert_string_equal(fired(), "");
    assert_ok(poold_acquire_many(user.pool, slots, 4, 0));
    assert_ok(poold_release_many(user.client, slots + 1, 3));
    assert_string_equal(fired(), "cacacacarrr");
    assert_ok(poold_shrink(user.pool, 3));
    assert_string_equal(fired(), "d");
    assert_int_equal(frames_stat(daemon, "slots"), 3);
    assert_ok(poold_prewarm(user.pool, 8));
    assert_ok(poold_clear(user.pool));
    assert_string_equal(fired(), "dd");
    assert_int_equal(frames_stat(daemon, "slots"), 1);
    assert_int_equal(frames_stat(daemon, "acquires"), 4);
    frames_cycle(user);
    assert_string_equal(fired(), "car");
    finish_all_free(daemon, user.client);
}

static void creates_and_destroys_pair_up_in_small_slots(void **state)
{
    struct daemon *daemon = frames_start(*state, 3, "");
    struct user user = open_hooked(daemon);
    poold_slot slots[3];
    assert_ok(poold_acquire_many(user.pool, slots, 3, 0));
    assert_ok(poold_release_many(user.client, slots + 1, 2));
    fired();
    assert_ok(poold_clear(user.pool));
    size_t destroyed = strlen(fired());
    assert_ok(poold_acquire_many(user.pool, slots + 1, 2, 0));
    assert_int_equal(strlen(fired()), 2 + destroyed);
    finish_all_free(daemon, user.client);
}

static void acquire_follows_reset_and_template(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "reset = zero");
    struct user user = open_hooked(daemon);
    poold_template *spark = frames_template(user.client, "spark", "S");
    poold_slot slot;
    frames_cycle(user);
    assert_ok(poold_acquire_with(user.pool, &slot, 1, OPTIONS(.argument = &slot)));
    assert_ptr_equal(hook_log.argument, &slot);
    assert_int_equal(hook_log.first_byte, 0);
    assert_ok(poold_release(user.client, slot.handle));
    assert_ok(poold_acquire_template(spark, &slot, OPTIONS(.argument = &user)));
    assert_ptr_equal(hook_log.argument, &user);
    assert_int_equal(hook_log.first_byte, 'S');
    finish_all_free(daemon, user.client);
}

static void every_way_in_and_out_fires(void **state)
{
    struct daemon *daemon = frames_start(*state, 5, "");
    struct user user = open_hooked(daemon);
    const poold_source sources[] = {{.pool = user.pool}, {.pool = user.pool}};
    poold_slot slots[5];
    poold_pending *pending = NULL;
    assert_ok(poold_try_acquire(user.pool, &slots[0]));
    assert_ok(poold_acquire_size(user.client, 1, &slots[1], 0));
    assert_ok(poold_acquire_start(user.pool, 1, NULL, &pending));
    AWAIT(poold_pending_finish(pending, &slots[2]) != POOLD_E_PENDING);
    assert_ok(poold_acquire_assembly(user.client, sources, 2, &slots[3], NULL));
    assert_string_equal(fired(), "cacacacaca");
    assert_int_equal(slots[2].tag | slots[4].tag, 0);

    assert_ok(poold_release_after(user.client, slots[0].handle, 1));
    assert_ok(poold_release_pointer(user.client, slots[1].data));
    assert_string_equal(fired(), "rr");
    assert_error(poold_release(user.client, slots[1].handle), POOLD_E_DOUBLE_RELEASE);
    assert_error(poold_release(user.client, slots[4].handle), POOLD_E_INVALID);
    assert_string_equal(fired(), "");
    assert_ok(poold_release_all(user.client, NULL, NULL));
    assert_string_equal(fired(), "rrr");
    assert_ok(poold_acquire_start(user.pool, 1, NULL, &pending));
    poold_pending_cancel(pending);
    assert_string_equal(fired(), "");
    finish_all_free(daemon, user.client);
}

static void release_does_not_run_on_a_slot_that_was_taken_away(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = open_hooked(daemon);
    poold_handle handle = frames_take(user, 'a').handle;
    report(daemon, "reclaim", value_of("{s:s,s:b}", "pool", "frames", "force", true));
    struct child *holder = frames_holder(daemon, "next", 1);
    assert_true(poold_release(user.client, handle) < 0);
    assert_string_equal(fired(), "ca");
    frames_holder_finish(holder);
    finish_all_free(daemon, user.client);
}

static void a_rejected_slot_is_passed_over(void **state)
{
    struct daemon *daemon = frames_start(*state, 3, "");
    struct user user = open_hooked(daemon);
    poold_slot slots[3];
    hook_log.create_refusals = hook_log.acquire_refusals = 1;
    frames_cycle(user);
    assert_string_equal(fired(), "ccacar");
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    assert_ok(poold_acquire_many(user.pool, slots, 3, 0));
    assert_int_equal(strlen(fired()), 4);
    assert_ok(poold_release_many(user.client, slots, 3));
    fired();

    hook_log.acquire_refusals = 100;
    assert_error(poold_acquire(user.pool, slots, 0), POOLD_E_REJECTED);
    assert_string_equal(fired(), "aaa");
    assert_error(poold_acquire_many(user.pool, slots, 2, 0), POOLD_E_REJECTED);
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    assert_int_equal(report_count(daemon, "double_release"), 0);
    finish_all_free(daemon, user.client);
}

static void a_rejected_slot_counts_until_the_call_ends(void **state)
{
    struct daemon *daemon = frames_start(*state, 3, "per_client_max = 1");
    struct user user = open_hooked(daemon);
    poold_slot slot;
    hook_log.acquire_refusals = 1;
    assert_error(poold_acquire(user.pool, &slot, 0), POOLD_E_QUOTA);
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    frames_take(user, 'a');
    assert_int_equal(frames_stat(daemon, "in_use"), 1);
    finish_all_free(daemon, user.client);
}

static void a_rejected_assembly_goes_back_whole(void **state)
{
    struct daemon *daemon = frames_start(*state, 4, "");
    struct user user = open_hooked(daemon);
    const poold_source sources[] = {{.pool = user.pool}, {.pool = user.pool}};
    poold_slot slots[2];
    hook_log.acquire_refusals = 1;
    assert_ok(poold_acquire_assembly(user.client, sources, 2, slots, NULL));
    assert_int_equal(frames_stat(daemon, "in_use"), 2);
    hook_log.acquire_refusals = 100;
    assert_error(poold_acquire_assembly(user.client, sources, 2, slots, NULL), POOLD_E_REJECTED);
    assert_int_equal(frames_stat(daemon, "in_use"), 2);
    finish_all_free(daemon, user.client);
}

static void release_all_passes_over_slots_that_were_taken_away(void **state)
{
    struct daemon *daemon = frames_start(*state, 2, "on_expiry = reuse");
    struct user user = open_hooked(daemon);
    poold_slot slot;
    size_t count = 0;
    assert_ok(poold_acquire_with(user.pool, &slot, 1, OPTIONS(.ttl_ms = HOUR_MS)));
    frames_take(user, 'a');
    assert_ok(poold_renew(user.client, slot.handle, 1));
    AWAIT(frames_count_state(daemon, "idle") == 1);
    frames_holder_finish(frames_holder(daemon, "next", 1));
    struct child *holder = frames_holder(daemon, "last", 1);
    fired();
    assert_ok(poold_release_all(user.client, NULL, &count));
    assert_int_equal(count, 1);
    assert_string_equal(fired(), "r");
    assert_int_equal(report_count(daemon, "stale_release"), 0);
    frames_holder_finish(holder);
    finish_all_free(daemon, user.client);
}

static void release_does_not_run_on_a_slot_that_moved_on(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = open_hooked(daemon);
    poold_handle handle = frames_take(user, 'a').handle;
    report(daemon, "reclaim", value_of("{s:s,s:b}", "pool", "frames", "force", true));
    frames_holder_finish(frames_holder(daemon, "next", 1));
    struct child *holder = frames_holder(daemon, "last", 1);
    assert_true(poold_release(user.client, handle) < 0);
    assert_string_equal(fired(), "ca");
    frames_holder_finish(holder);
    finish_all_free(daemon, user.client);
}

static void a_handle_given_twice_fires_once(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = open_hooked(daemon);
    poold_slot slot = frames_take(user, 'a'), twice[] = {slot, slot};
    assert_error(poold_release_many(user.client, twice, 2), POOLD_E_DOUBLE_RELEASE);
    assert_string_equal(fired(), "car");
    finish_all_free(daemon, user.client);
}

static int reclaim_while_creating(const poold_slot *slot, void *daemon)
{
    (void)slot;
    assert_int_at(report(daemon, "reclaim", frames_named()), "count", 1);
    return 0;
}

/* A message that the library sends by itself must not count as the caller's noticing the
 * revocation. */
static void a_slot_revoked_during_create_is_not_reissued(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = frames_open(daemon, "hooked");
    poold_hooks slow = {.size = sizeof slow, .context = daemon, .create = reclaim_while_creating};
    assert_ok(poold_set_hooks(user.pool, &slow));
    poold_handle handle = frames_take(user, 'a').handle;
    assert_ok(report_try(user.client, "ping", NULL, NULL));
    assert_int_equal(frames_count_state(daemon, "revoked"), 1);
    assert_error(poold_release(user.client, handle), POOLD_E_REVOKED);
    finish_all_free(daemon, user.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(create_runs_once_for_all_clients),
        TEST_BOTH_MODES(create_runs_again_after_a_crashed_creator),
        TEST_BOTH_MODES(create_runs_again_after_a_trim),
        TEST_BOTH_MODES(destroy_runs_for_created_slots_and_prewarm_fires_nothing),
        TEST_BOTH_MODES(creates_and_destroys_pair_up_in_small_slots),
        TEST_BOTH_MODES(acquire_follows_reset_and_template),
        TEST_BOTH_MODES(every_way_in_and_out_fires),
        TEST_BOTH_MODES(release_does_not_run_on_a_slot_that_was_taken_away),
        TEST_BOTH_MODES(a_rejected_slot_is_passed_over),
        TEST_BOTH_MODES(a_rejected_slot_counts_until_the_call_ends),
        TEST_BOTH_MODES(a_rejected_assembly_goes_back_whole),
        TEST_BOTH_MODES(release_all_passes_over_slots_that_were_taken_away),
        TEST_BOTH_MODES(release_does_not_run_on_a_slot_that_moved_on),
        TEST_BOTH_MODES(a_handle_given_twice_fires_once),
        TEST_BOTH_MODES(a_slot_revoked_during_create_is_not_reissued),
    };
    return RUN_TESTS(tests, argc, argv);
}
