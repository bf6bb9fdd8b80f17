/* A fault is injected at each call that the library makes to reconnect to a restarted daemon, under
 * an event loop. */
#include "tests/faults/trial.h"
#include "tests/support/restart_fixture.h"

#define PENDINGS 8 /* enough that sending them again takes an allocation */

/* Returns the result of the call that reconnects. */
static int resume(struct daemon *daemon, poold_pending *pending, struct trials *trials)
{
    poold_slot slot;
    daemon_take_down(daemon);
    assert_error(poold_pending_finish(pending, &slot), POOLD_E_PENDING);
    daemon_bring_back(daemon);
    trial_arm(trials);
    int error = poold_pending_finish(pending, &slot);
    trial_disarm(trials);
    trial_check_result(trials, error == POOLD_E_PENDING ? NULL : text_of("%s", poold_last_error()));
    return error;
}

static void assert_served(struct holder *holder, struct holder *waiter, poold_pending *pending)
{
    int fd = poold_pending_fd(pending), error = 0;
    poold_slot slot;
    assert_ok(report_try(waiter->client, "ping", NULL, NULL));
    AWAIT(poold_pending_finish(pending, &slot) == POOLD_E_PENDING && !is_readable(fd));
    assert_ok(poold_release(holder->client, holder->slots[0].handle));
    do
        await_readable(fd);
    while ((error = poold_pending_finish(pending, &slot)) == POOLD_E_PENDING);
    assert_ok(error);
    assert_ok(poold_release(waiter->client, slot.handle));
    assert_ok(poold_acquire(holder->frames, &holder->slots[0], AWAIT_MS));
}

static void a_pending_acquire_is_served_or_told_why_not(void **state)
{
    (void)state;
    struct daemon *daemon = restart_start("brokered");
    struct holder *holder = holder_connect(daemon, "holder", RESTART_SLOTS);
    struct trials trials = {.plan = fault_plan};
    while (trial_next(&trials)) {
        struct holder *waiter = holder_connect(daemon, "waiter", 0);
        poold_pending *pendings[PENDINGS];
        for (size_t i = 0; i < PENDINGS; i++)
            assert_ok(poold_acquire_start(waiter->frames, 1, NULL, &pendings[i]));
        int error = resume(daemon, pendings[0], &trials);
        for (size_t i = 1; i < PENDINGS; i++)
            poold_pending_cancel(pendings[i]);
        if (error == POOLD_E_PENDING)
            assert_served(holder, waiter, pendings[0]);
        holder_disconnect(waiter);
    }
    restart_finish(daemon, RESTART_SLOTS);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_pending_acquire_is_served_or_told_why_not),
    };
    return RUN_TESTS(tests, argc, argv);
}
