/* Tests cold starts, where there is no stored state, and starts with a state that cannot be
 * adopted. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/store/fd_store.h"
#include "proto/base/hash.h"
#include "tests/support/restart_fixture.h"
#include "tests/support/scratch.h"

#define VERSION_AT 8
#define LAYOUT_AT 12
#define MOST_FILES 64

static struct daemon *start(const char *mode)
{
    return daemon_start_supervised("%s", restart_config(mode, "reserve = 16"));
}

static void start_cold(struct daemon *daemon)
{
    daemon_stop(daemon);
    daemon_launch(daemon, NULL, NULL);
    assert_int_equal(report_stat(daemon, "frames", "in_use"), 0);
}

static void with_no_fd_store_nobody_waits(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start("%s", restart_config("brokered", ""));
    struct holder *old = holder_connect(daemon, "old", 1);
    child_kill(daemon->program->child);
    int64_t start = now_ms();
    assert_error(poold_acquire(old->frames, &old->slots[1], -1), POOLD_E_DISCONNECTED);
    assert_true(now_ms() - start < AWAIT_MS); /* which is its request timeout */
    daemon_launch(daemon, NULL, NULL);
    assert_error(poold_acquire(old->frames, &old->slots[1], -1), POOLD_E_RESTARTED);
    assert_string_equal(old->slots[0].data, "old");
    daemon_stop(daemon);
}

static void a_call_reports_the_cold_start_and_the_client_can_then_only_finish(void **state)
{
    (void)state;
    struct daemon *daemon = start("direct");
    struct holder *old = holder_connect(daemon, "old", 2);
    poold_channel *out = holder_channel(old, "line", POOLD_SEND),
                  *in = holder_channel(old, "line", POOLD_RECV);
    poold_slot slot;
    poold_handle ticket = 0;
    assert_ok(poold_send(out, old->slots[0].handle, 4, 0));
    start_cold(daemon);
    holder_connect(daemon, "new", RESTART_SLOTS);

    for (int i = 0; i < 100; i++) {
        assert_ok(poold_acquire(old->frames, &slot, 0));
        assert_ok(poold_release(old->client, slot.handle));
    }
    assert_error(report_try(old->client, "ping", NULL, NULL), POOLD_E_RESTARTED);
    assert_error(poold_acquire(old->frames, &slot, 0), POOLD_E_RESTARTED);
    assert_error(poold_send(out, old->slots[1].handle, 4, 0), POOLD_E_RESTARTED);
    assert_error(poold_offer_slot(old->client, &old->slots[1], &ticket), POOLD_E_RESTARTED);
    assert_error(poold_share(old->client, &old->slots[1], &ticket, 1), POOLD_E_RESTARTED);
    assert_ok(poold_recv(in, &slot, 0));
    assert_string_equal(slot.data, "old");
    assert_ok(poold_release(old->client, slot.handle));
    assert_ok(poold_release(old->client, old->slots[1].handle));
    assert_error(poold_recv(in, &slot, 0), POOLD_E_RESTARTED);
    assert_int_equal(report_stat(daemon, "frames", "in_use"), RESTART_SLOTS);
    daemon_stop(daemon);
}

static void waiters_learn_of_a_cold_start(void **state)
{
    struct daemon *daemon = start(*state);
    struct holder *holder = holder_connect(daemon, "holder", RESTART_SLOTS),
                  *idler = holder_connect(daemon, "idler", 0);
    struct blocked *acquirer = blocked_acquire(holder->frames);
    struct blocked *receiver = blocked_receive(holder_channel(idler, "line", POOLD_RECV));
    start_cold(daemon);
    assert_error(blocked_finish(acquirer), POOLD_E_RESTARTED);
    assert_error(blocked_finish(receiver), POOLD_E_RESTARTED);
    daemon_stop(daemon);
}

static void event_loops_learn_of_a_cold_start(void **state)
{
    struct daemon *daemon = start(*state);
    struct holder *holder = holder_connect(daemon, "holder", RESTART_SLOTS),
                  *idler = holder_connect(daemon, "idler", 0);
    poold_channel *in = holder_channel(idler, "line", POOLD_RECV);
    poold_pending *pending = NULL;
    poold_slot slot;
    int fd = poold_channel_fd(in), error = 0;
    assert_ok(poold_acquire_start(holder->frames, 1, NULL, &pending));
    start_cold(daemon);
    AWAIT(is_readable(fd) && (error = poold_recv(in, &slot, 0)) != POOLD_E_TIMEOUT);
    assert_error(error, POOLD_E_RESTARTED);
    AWAIT(is_readable(poold_pending_fd(pending)) &&
          (error = poold_pending_finish(pending, &slot)) != POOLD_E_PENDING);
    assert_error(error, POOLD_E_RESTARTED);
    daemon_stop(daemon);
}

static int send_one(const struct holder *holder, poold_channel *channel)
{
    poold_slot slot;
    int error = poold_acquire(holder->frames, &slot, 0);
    return error ? error : poold_send_slot(channel, &slot, 0);
}

static int offer_and_withdraw(struct holder *holder)
{
    poold_handle ticket = 0;
    int error = poold_offer_slot(holder->client, holder->slots, &ticket);
    return error ? error : poold_withdraw(holder->client, ticket, holder->slots);
}

static void making_a_ticket_reports_a_cold_start_and_keeps_the_slot(void **state)
{
    (void)state;
    struct daemon *daemon = start("direct");
    struct holder *offerer = holder_connect(daemon, "offerer", 1),
                  *sharer = holder_connect(daemon, "sharer", 1);
    int error = 0;
    start_cold(daemon);
    AWAIT((error = offer_and_withdraw(offerer)));
    assert_error(error, POOLD_E_RESTARTED);
    assert_ok(poold_release(offerer->client, offerer->slots[0].handle));
    AWAIT((error = poold_share(sharer->client, sharer->slots, NULL, 0)));
    assert_error(error, POOLD_E_RESTARTED);
    assert_ok(poold_release(sharer->client, sharer->slots[0].handle));
    daemon_stop(daemon);
}

static void polling_or_sending_to_nobody_reports_a_cold_start(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start_supervised(
        "%s", restart_config("direct", "[channel all]\nmode = broadcast\n[channel lossy]\ndepth = "
                                       "1\nwhen_full = drop_oldest"));
    struct holder *poller = holder_connect(daemon, "poller", 0),
                  *announcer = holder_connect(daemon, "announcer", 0),
                  *dropper = holder_connect(daemon, "dropper", 0);
    poold_channel *in = holder_channel(poller, "line", POOLD_RECV),
                  *all = holder_channel(announcer, "all", POOLD_SEND),
                  *lossy = holder_channel(dropper, "lossy", POOLD_SEND);
    int error = 0;
    start_cold(daemon);
    AWAIT((error = poold_recv(in, poller->slots, 0)) != POOLD_E_TIMEOUT);
    assert_error(error, POOLD_E_RESTARTED);
    AWAIT((error = send_one(announcer, all)));
    assert_error(error, POOLD_E_RESTARTED);
    AWAIT((error = send_one(dropper, lossy)));
    assert_error(error, POOLD_E_RESTARTED);
    daemon_stop(daemon);
}

/* Describes a daemon that has been taken down, with something of every kind in its stored state. */
struct stored_state {
    struct daemon *daemon;
    struct holder *holder;
    int store;
    size_t count;
    int files[MOST_FILES]; /* all the supervisor's memfds */
};

static void open_files(struct stored_state *stored)
{
    pid_t supervisor = stored->daemon->program->child->pid;
    for (size_t fd = 0; fd < MOST_FILES; fd++) {
        char target[64] = "", *path = text_of("/proc/%d/fd/%zu", supervisor, fd);
        if (readlink(path, target, sizeof target - 1) < 0 || !strstr(target, "memfd:"))
            continue;
        bool is_store = strstr(target, "poold-state");
        int file = open(path, (is_store ? O_RDWR : O_RDONLY) | O_CLOEXEC);
        require(file >= 0);
        stored->files[stored->count++] = file;
        stored->store = is_store ? file : stored->store;
    }
    require(stored->store);
}

static uint64_t digest_of(const struct stored_state *stored)
{
    char bytes[65536];
    uint64_t digest = 0;
    for (size_t i = 0; i < stored->count; i++)
        for (ssize_t at = 0, size; (size = pread(stored->files[i], bytes, sizeof bytes, at)) > 0;
             at += size)
            digest = hash_bytes(digest, bytes, (size_t)size);
    return digest;
}

static struct stored_state store_and_take_down(void)
{
    struct stored_state stored = {
        .daemon = daemon_start_installed(restart_config("direct", "reserve = 16"))};
    struct holder *holder = stored.holder = holder_connect(stored.daemon, "holder", 2);
    poold_template_definition form = {
        .size = sizeof form, .pool_name = "frames", .bytes = "x", .length = 1};
    assert_ok(poold_template_define(holder->client, "form", &form));
    assert_ok(poold_send_slot(holder_channel(holder, "line", POOLD_SEND), &holder->slots[1], 0));
    holder_disconnect(holder_connect(stored.daemon, "leaker", 1));
    AWAIT(report_count(stored.daemon, "leak") == 1);
    daemon_take_down(stored.daemon);
    open_files(&stored);
    return stored;
}

/* Leaves the supervisor paused. */
static void assert_refused(struct stored_state *stored, const char *cause)
{
    uint64_t digest = digest_of(stored);
    child_resume(stored->daemon->program->child);
    AWAIT(strstr(daemon_log(stored->daemon), cause));
    child_pause(stored->daemon->program->child);
    pid_t refuser = daemon_find_child(stored->daemon);
    if (refuser > 0) /* it would otherwise pause before it exits */
        require(kill(refuser, SIGKILL) == 0);
    assert_int_equal(digest_of(stored), digest);
}

static void assert_adopted(struct stored_state *stored)
{
    struct holder *holder = stored->holder;
    while (stored->count)
        close(stored->files[--stored->count]);
    daemon_bring_back(stored->daemon);
    assert_ok(poold_recv(holder_channel(holder, "line", POOLD_RECV), &holder->slots[1], 0));
    assert_string_equal(holder->slots[1].data, "holder");
    assert_ok(poold_release_many(holder->client, holder->slots, 2));
    assert_int_equal(report_count(stored->daemon, "leak"), 1);
    assert_ledgers_sound(stored->daemon);
    daemon_stop(stored->daemon);
}

static void flip_bit(struct stored_state *stored, off_t offset)
{
    unsigned char byte = 0;
    require(pread(stored->store, &byte, 1, offset) == 1);
    byte ^= 0x40;
    require(pwrite(stored->store, &byte, 1, offset) == 1);
}

static void state_of_another_version_is_left_as_it_is(void **state)
{
    struct stored_state stored = store_and_take_down();
    off_t offset = strcmp(*state, "layout") == 0 ? LAYOUT_AT : VERSION_AT;
    flip_bit(&stored, offset);
    assert_refused(&stored, "reads format");
    flip_bit(&stored, offset);
    assert_adopted(&stored);
}

static const char *stored_name(unsigned number)
{
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const char *name = "";
    do
        name = text_of("%c%s", digits[number % 62], name);
    while (number /= 62);
    return name;
}

/* Has the daemon started through a script that changes the descriptor's name. */
static void hide_descriptor(const struct stored_state *stored, unsigned number)
{
    const char *binary = testing_defer(free, realpath(build_path("poold"), NULL));
    const char *edit = text_of("s/:%s:/:hidden:/; s/^://; s/:$//", stored_name(number));
    require(binary);
    daemon_install_script(stored->daemon,
                          text_of("#!/bin/sh\n"
                                  "LISTEN_FDNAMES=$(echo \":$LISTEN_FDNAMES:\" | sed '%s')\n"
                                  "exec '%s' \"$@\"\n",
                                  edit, binary));
}

static unsigned stored_number_of(const char *kind)
{
    if (strcmp(kind, "store") == 0)
        return STORED_FD_STATE;
    if (strcmp(kind, "ledger") == 0)
        return STORED_FD_POOLS + 3;
    if (strcmp(kind, "channel") == 0)
        return STORED_FD_CHANNELS + 2;
    return STORED_FD_TEMPLATES + 2;
}

static void state_that_lacks_a_descriptor_is_left_as_it_is(void **state)
{
    struct stored_state stored = store_and_take_down();
    hide_descriptor(&stored, stored_number_of(*state));
    assert_refused(&stored, "cannot adopt the stored state");
    daemon_install(stored.daemon, POOLD_VERSION);
    assert_adopted(&stored);
}

static void a_missing_journal_costs_no_slot(void **state)
{
    (void)state;
    struct stored_state stored = store_and_take_down();
    hide_descriptor(&stored, STORED_FD_JOURNALS + 1);
    assert_adopted(&stored);
    assert_contains(stored.daemon->program->err, "lacks the journal of client");
}

static void a_bad_config_does_not_cost_the_state(void **state)
{
    (void)state;
    struct stored_state stored = store_and_take_down();
    const char *config = scratch_read(stored.daemon->config_path);
    scratch_write(stored.daemon->folder, "poold.conf", "[pool frames]\nslotsize = 1\n");
    assert_refused(&stored, "unknown key");
    scratch_write(stored.daemon->folder, "poold.conf", config);
    assert_adopted(&stored);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(with_no_fd_store_nobody_waits),
        TEST(a_call_reports_the_cold_start_and_the_client_can_then_only_finish),
        TEST_BOTH_MODES(waiters_learn_of_a_cold_start),
        TEST_BOTH_MODES(event_loops_learn_of_a_cold_start),
        TEST(making_a_ticket_reports_a_cold_start_and_keeps_the_slot),
        TEST(polling_or_sending_to_nobody_reports_a_cold_start),
        TEST_WITH(state_of_another_version_is_left_as_it_is, "format"),
        TEST_WITH(state_of_another_version_is_left_as_it_is, "layout"),
        TEST_WITH(state_that_lacks_a_descriptor_is_left_as_it_is, "store"),
        TEST_WITH(state_that_lacks_a_descriptor_is_left_as_it_is, "ledger"),
        TEST_WITH(state_that_lacks_a_descriptor_is_left_as_it_is, "channel"),
        TEST_WITH(state_that_lacks_a_descriptor_is_left_as_it_is, "template"),
        TEST(a_missing_journal_costs_no_slot),
        TEST(a_bad_config_does_not_cost_the_state),
    };
    return RUN_TESTS(tests, argc, argv);
}
