/* The scene of the suites on channels: the pool "frames", the channel "line", and its ends.
 *
 * A test's state is a route: the pool's mode, and which ends speak the plain protocol. A numbered
 * slot has its number as its tag, and a length and bytes that follow from the number. */
#pragma once

#include "tests/support/pool_helpers.h"

#define TEST_ALL_ROUTES(function)                                           \
    TEST_BOTH_MODES(function), TEST_WITH(function, "direct, plain sender"), \
        TEST_WITH(function, "direct, plain receiver"),                      \
        TEST_WITH(function, "brokered, plain sender, plain receiver")

/* Takes designated fields: HOW(.depth = 2). */
#define HOW(...) (&(poold_channel_options){.size = sizeof(poold_channel_options), __VA_ARGS__})
#define SUBSCRIBER(its_depth, policy) \
    HOW(.mode = POOLD_BROADCAST, .depth = (its_depth), .when_full = (policy))

struct line {
    struct daemon *daemon;
    const char *route;
};

/* A client of its own, with the pool and the channel open: a library's, or else a session. */
struct end {
    struct user user;
    poold_channel *channel;
    struct session session;
    int64_t endpoint;
    unsigned char *base;
    int64_t dropped; /* as the session was last told */
};

const char *route_mode(const char *route);
struct line line_start(const char *route, size_t slots, const char *more);
/* The entry of "line" in `channels`, and one number from it. */
json_t *line_report(struct line line);
int64_t line_stat(struct line line, const char *path);
size_t line_count_channels(struct line line);
int64_t line_purge(struct line line);
/* Requires that every slot comes back and that `check` passes, and stops the daemon. */
void line_finish(struct line line);

/* `how` may be NULL. The clients are called "sender" and "receiver". */
struct end line_sender(struct line line, const poold_channel_options *how);
struct end line_receiver(struct line line, const poold_channel_options *how);
void end_leave(struct end *end);

void number_write(poold_slot *slot, uint64_t number);
/* Requires that the slot's length and bytes agree with its tag, and returns that. */
uint64_t number_read(const poold_slot *slot);

/* Sends a numbered slot. After a failure it requires the slot to be held still, and releases it. */
int end_send(struct end *end, uint64_t number, int timeout_ms);
int end_recv(struct end *end, poold_slot *slot, int timeout_ms);
void end_release(struct end *end, const poold_slot *slot);
int64_t end_dropped(const struct end *end);
/* These are for `count` numbers from `first` on, and do not wait. */
void end_send_run(struct end *end, uint64_t first, uint64_t count);
void end_expect_run(struct end *end, uint64_t first, uint64_t count);
#define assert_empty(end) assert_error(end_recv(end, &(poold_slot){0}, 0), POOLD_E_TIMEOUT)
/* Arguments that name a session's endpoint, added to `more`, which may be NULL. */
json_t *end_named(const struct end *end, json_t *more);
