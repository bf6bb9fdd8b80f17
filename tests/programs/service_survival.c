/* Tests what survives for clients when systemd restarts the shipped service. test_service.sh runs
 * this. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/frames_fixture.h"
#include "tests/support/scratch.h"

#define SYSTEMCTL(...) assert_status(program_run(WORDS("systemctl", __VA_ARGS__), NULL), 0)
#define SHELL(command) assert_status(program_run(WORDS("sh", "-ec", command), NULL), 0)
#define DROP_INS "/run/systemd/system/poold.service.d"
#define SLOTS 8
#define MANY_CLIENTS 100
#define CHANNELS 8

static const struct daemon service = {.socket = "/run/poold/poold.sock"};

static long property(const char *name)
{
    struct program *show =
        program_run(WORDS("systemctl", "show", "--value", "-p", name, "poold.service"), NULL);
    assert_status(show, 0);
    return strtol(show->out, NULL, 10);
}

static void configure(const char *mode, const char *more)
{
    scratch_write("/etc/poold", "poold.conf", frames_config(mode, SLOTS, more));
}

static void start_afresh(const char *mode, const char *more)
{
    SYSTEMCTL("stop", "poold.socket", "poold.service");
    configure(mode, more);
    SYSTEMCTL("start", "poold.service");
}

/* Adds lines to the unit's [Service] section, in place of those of the last call. */
static void override(const char *lines)
{
    SHELL("mkdir -p " DROP_INS);
    scratch_write(DROP_INS, "test.conf", text_of("[Service]\n%s\n", lines));
    SYSTEMCTL("daemon-reload");
}

static pid_t main_pid(void)
{
    pid_t pid = 0;
    AWAIT((pid = (pid_t)property("MainPID")) > 0);
    return pid;
}

/* Sends the daemon a signal, and returns once it has gone. */
static void end_with(int signal)
{
    pid_t pid = main_pid();
    require(kill(pid, signal) == 0);
    AWAIT(kill(pid, 0) < 0);
}

/* Describes a client that holds one slot, and has offered another. */
struct holder {
    struct user user;
    poold_slot held;
    poold_handle ticket;
};

static struct holder holder_connect(void)
{
    struct holder holder = {.user = frames_open(&service, "holder")};
    poold_slot offered = frames_take(holder.user, 'o');
    assert_ok(poold_offer_slot(holder.user.client, &offered, &holder.ticket));
    holder.held = frames_take(holder.user, 'h');
    return holder;
}

static void holder_verify(struct holder holder)
{
    poold_slot claimed;
    struct user newcomer = frames_open(&service, "newcomer");
    assert_int_equal(frames_stat(&service, "in_use"), 2);
    assert_ok(poold_claim(newcomer.client, holder.ticket, &claimed));
    assert_filled(&claimed, 'o');
    assert_filled(&holder.held, 'h');
    assert_ok(poold_release(newcomer.client, claimed.handle));
    assert_ok(poold_release(holder.user.client, holder.held.handle));
    poold_disconnect(newcomer.client);
    poold_disconnect(holder.user.client);
    assert_frames_drain(&service, SLOTS);
}

static void an_acquire_succeeds_as_soon_as_it_is_ready(void **state)
{
    (void)state;
    poold_pool *pool;
    poold_slot slots[64];
    start_afresh("direct", "[pool big]\nslot_size = 1M\nslots = 64\n");
    poold_client *client = daemon_connect(&service, "eager");
    assert_ok(poold_open(client, "big", &pool));
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        assert_ok(poold_try_acquire(pool, &slots[i]));
    poold_disconnect(client);
}

static void slots_survive_signals(void **mode)
{
    start_afresh(*mode, "");
    struct holder holder = holder_connect();
    /* Six is more than the default start limit would allow. */
    for (int i = strcmp(*mode, "brokered") == 0 ? 6 : 2; i > 0; i--) {
        end_with(i % 2 ? SIGTERM : SIGKILL);
        assert_int_equal(frames_stat(&service, "in_use"), 2);
    }
    holder_verify(holder);
}

/* Returns for how long this daemon has been answering the watchdog. */
static long answered_for_us(void)
{
    long answered = property("WatchdogTimestampMonotonic");
    return answered - property("ActiveEnterTimestampMonotonic");
}

static void slots_survive_the_watchdog(void **state)
{
    (void)state;
    start_afresh("brokered", "");
    struct holder holder = holder_connect();
    override("WatchdogSec=500ms\nLimitCORE=0");
    SYSTEMCTL("restart", "poold");
    AWAIT(answered_for_us() > 500000);
    override("");
    end_with(SIGSTOP);
    holder_verify(holder);
    AWAIT(*program_run(WORDS("journalctl", "-q", "UNIT_RESULT=watchdog"), NULL)->out);
}

static void slots_survive_an_upgrade(void **state)
{
    (void)state;
    struct stat installed, running;
    start_afresh("brokered", "");
    struct holder holder = holder_connect();
    SHELL("cp /usr/bin/poold /usr/bin/poold.new; mv /usr/bin/poold.new /usr/bin/poold");
    SYSTEMCTL("daemon-reexec");
    SYSTEMCTL("restart", "poold");
    require(stat("/usr/bin/poold", &installed) == 0);
    require(stat(text_of("/proc/%d/exe", main_pid()), &running) == 0);
    assert_int_equal(running.st_ino, installed.st_ino);
    holder_verify(holder);
}

static void slots_survive_a_bad_start(void **fault)
{
    start_afresh("brokered", "");
    struct holder holder = holder_connect();
    bool is_config = strcmp(*fault, "config") == 0;
    if (is_config)
        configure("brokered", "nonsense\n");
    else
        override("ExecStart=\nExecStart=/usr/bin/poold --nonsense");
    assert_status(program_run(WORDS("systemctl", "restart", "poold"), NULL), 1);
    configure("brokered", "");
    if (!is_config)
        override("");
    holder_verify(holder);
}

/* systemd fails these starts by itself: at the exec, in the sandbox, and before either. */
static void slots_survive_starts_that_never_reach_the_daemon(void **lines)
{
    start_afresh("brokered", "");
    struct holder holder = holder_connect();
    override(*lines);
    int64_t began = now_ms();
    end_with(SIGKILL);
    AWAIT(property("NRestarts") >= 3);
    assert_true(now_ms() - began >= 1000); /* the third restart follows the second's pause */
    override("");
    holder_verify(holder);
}

static bool has_paused(void)
{
    return *program_run(WORDS("cat", "/run/paused"), NULL)->out;
}

static void only_a_failed_start_is_followed_by_a_pause(void **state)
{
    (void)state;
    start_afresh("brokered", "");
    SHELL("mkdir -p /usr/local/sbin; cd /usr/local/sbin; rm -f /run/paused\n"
          "printf '#!/bin/sh\\necho >/run/paused' >sleep; chmod +x sleep");
    for (int i = 0; i < 3; i++) {
        end_with(SIGKILL);
        assert_int_equal(frames_stat(&service, "in_use"), 0);
    }
    SYSTEMCTL("restart", "poold");
    assert_false(has_paused());
    override("ExecStart=\nExecStart=/nowhere");
    end_with(SIGKILL);
    AWAIT(has_paused());
    override("");
    SHELL("rm /usr/local/sbin/sleep");
}

static void a_stop_makes_the_next_start_cold(void **mode)
{
    poold_pool *pool;
    start_afresh(*mode, "[pool other]\nslot_size = 64\nslots = 1\n");
    struct holder holder = holder_connect();
    SYSTEMCTL("stop", "poold.service");
    SYSTEMCTL("start", "poold.service");
    assert_error(poold_open(holder.user.client, "other", &pool), POOLD_E_RESTARTED);
    assert_filled(&holder.held, 'h');
    poold_disconnect(holder.user.client);
    assert_frames_drain(&service, SLOTS);
}

/* All eventfds have one inode, so a store could take them for duplicates. */
static void every_channel_keeps_its_own_doorbell(void **state)
{
    (void)state;
    poold_channel *receivers[CHANNELS], *sender;
    poold_slot slot;
    start_afresh("direct", "");
    struct user listener = frames_open(&service, "listener");
    for (int i = 0; i < CHANNELS; i++) {
        assert_ok(
            poold_channel_open(listener.client, text_of("c%d", i), POOLD_RECV, &receivers[i]));
        require(poold_channel_fd(receivers[i]) >= 0);
    }
    end_with(SIGKILL);
    struct user talker = frames_open(&service, "talker");
    for (int i = 0; i < CHANNELS; i++) {
        assert_error(poold_recv(receivers[i], &slot, 0), POOLD_E_TIMEOUT);
        slot = frames_take(talker, i);
        assert_ok(poold_channel_open(talker.client, text_of("c%d", i), POOLD_SEND, &sender));
        assert_ok(poold_send_slot(sender, &slot, 0));
        await_readable(poold_channel_fd(receivers[i]));
        assert_ok(poold_recv(receivers[i], &slot, 0));
        assert_filled(&slot, i);
    }
    long kept = property("NFileDescriptorStore");
    assert_true(kept >= 2L * CHANNELS);
    poold_disconnect(talker.client);
    poold_disconnect(listener.client);
}

static void the_store_holds_many_clients_and_shrinks_when_they_leave(void **state)
{
    (void)state;
    poold_client *clients[MANY_CLIENTS];
    poold_slot slots[MANY_CLIENTS];
    const char *pools = "";
    for (int i = 0; i < MANY_CLIENTS; i++)
        pools = text_of("%s[pool p%d]\nslot_size = 64\nslots = 1\n", pools, i);
    start_afresh("direct", pools);
    long at_rest = property("NFileDescriptorStore");
    assert_int_equal(at_rest, 1 + 2 * (MANY_CLIENTS + 1));
    for (int i = 0; i < MANY_CLIENTS; i++) {
        poold_pool *pool;
        clients[i] = daemon_connect(&service, "one of many");
        assert_ok(poold_open(clients[i], text_of("p%d", i), &pool));
        assert_ok(poold_acquire(pool, &slots[i], 0));
    }
    AWAIT(property("NFileDescriptorStore") == at_rest + MANY_CLIENTS);
    end_with(SIGKILL);
    for (int i = 0; i < MANY_CLIENTS; i++) {
        assert_text_at(report_inspect(&service, slots[i].handle), "state", "held");
        assert_ok(poold_release(clients[i], slots[i].handle));
        poold_disconnect(clients[i]);
    }
    assert_int_equal(report_count(&service, "leak"), 0);
    AWAIT(property("NFileDescriptorStore") == at_rest);
}

int main(int argc, char **argv)
{
    if (access("/run/with-systemd", F_OK) < 0) {
        fputs("This changes the system's poold, and so runs only under with-systemd.sh.\n", stderr);
        return 2;
    }
    const struct CMUnitTest tests[] = {
        TEST(an_acquire_succeeds_as_soon_as_it_is_ready),
        TEST_BOTH_MODES(slots_survive_signals),
        TEST(slots_survive_the_watchdog),
        TEST(slots_survive_an_upgrade),
        TEST_WITH(slots_survive_a_bad_start, "config"),
        TEST_WITH(slots_survive_a_bad_start, "option"),
        TEST_WITH(slots_survive_starts_that_never_reach_the_daemon, "NoExecPaths=/usr/bin/poold"),
        TEST_WITH(slots_survive_starts_that_never_reach_the_daemon, "BindPaths=/nowhere"),
        TEST_WITH(slots_survive_starts_that_never_reach_the_daemon, "User=nobody-at-all"),
        TEST(only_a_failed_start_is_followed_by_a_pause),
        TEST_BOTH_MODES(a_stop_makes_the_next_start_cold),
        TEST(every_channel_keeps_its_own_doorbell),
        TEST(the_store_holds_many_clients_and_shrinks_when_they_leave),
    };
    return RUN_TESTS(tests, argc, argv);
}
