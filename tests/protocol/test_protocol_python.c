/* Tests that a client can be written from the protocol's page alone: protocol_client.py shares a
 * pool with the library. */
#include <unistd.h>

#include "tests/support/frames_fixture.h"

#define SLOTS 8

static void a_python_client_shares_a_pool_with_the_library(void **mode)
{
    struct daemon *daemon = frames_start(*mode, SLOTS, "");
    struct user user = frames_open(daemon, "library");
    poold_slot slots[SLOTS];
    for (int i = 0; i < SLOTS; i++)
        slots[i] = frames_take(user, 'L');
    assert_ok(poold_release_many(user.client, slots + 1, SLOTS - 1));

    struct program *python = program_start(&(struct program_options){
        .argv = WORDS("/usr/bin/python3", "-I", "tests/protocol/protocol_client.py"),
        .env = WORDS(text_of("POOLD_SOCKET=%s", daemon->socket)),
        .piped = true,
    });
    char ready;
    await_readable(python->child->in);
    if (read(python->child->in, &ready, 1) != 1)
        FAIL("the Python client failed:\n%s", program_finish(python)->err);
    assert_error(poold_try_acquire(user.pool, &slots[1]), POOLD_E_EXHAUSTED);
    child_send(python->child, "\n", 1);
    assert_status(program_finish(python), 0);

    assert_ok(poold_acquire_many(user.pool, slots + 1, SLOTS - 1, AWAIT_MS));
    assert_filled(&slots[0], 'L');
    for (int i = 1; i < SLOTS; i++)
        assert_filled(&slots[i], 'P');
    assert_text_at(value_only(report_events(daemon, "double_release")), "client", "python");
    json_t *leak = value_only(report_events(daemon, "leak"));
    assert_actor(leak, "", "python", "job.py:12");
    assert_text_at(leak, "reason", "disconnected");
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_python_client_shares_a_pool_with_the_library),
    };
    return RUN_TESTS(tests, argc, argv);
}
