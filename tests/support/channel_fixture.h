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
#define CHANNEL_OPTIONS(...) \
    (&(poold_channel_options){.size = sizeof(poold_channel_options), __VA_ARGS__})
#define SUBSCRIBER(its_depth, policy) \
    CHANNEL_OPTIONS(.mode = POOLD_BROADCAST, .depth = (its_depth), .when_full = (policy))

struct channel_fixture {
    struct daemon *daemon;
    const char *route;
};

/* A client of its own, with the pool and the channel open: a library's, or else a session. */
struct endpoint {
    struct user user;
    poold_channel *channel;
    struct session session;
    int64_t endpoint;
    unsigned char *base;
    int64_t dropped; /* as the session was last told */
};

const char *route_mode(const char *route);
struct channel_fixture channel_fixture_start(const char *route, size_t slots, const char *more);
/* The entry of "line" in `channels`, and one number from it. */
json_t *channel_report(struct channel_fixture fixture);
int64_t channel_stat(struct channel_fixture fixture, const char *path);
size_t count_channels(struct channel_fixture fixture);
int64_t channel_purge(struct channel_fixture fixture);
/* Requires that every slot comes back and that `check` passes, and stops the daemon. */
void channel_fixture_finish(struct channel_fixture fixture);

/* `how` may be NULL. The clients are called "sender" and "receiver". */
struct endpoint sender_open(struct channel_fixture fixture, const poold_channel_options *options);
struct endpoint receiver_open(struct channel_fixture fixture, const poold_channel_options *options);
void endpoint_close(struct endpoint *end);

void number_write(poold_slot *slot, uint64_t number);
/* Requires that the slot's length and bytes agree with its tag, and returns that. */
uint64_t number_read(const poold_slot *slot);

/* Sends a numbered slot. After a failure it requires the slot to be held still, and releases it. */
int endpoint_send(struct endpoint *end, uint64_t number, int timeout_ms);
int endpoint_recv(struct endpoint *end, poold_slot *slot, int timeout_ms);
void endpoint_release(struct endpoint *end, const poold_slot *slot);
int64_t endpoint_dropped(const struct endpoint *end);
/* These are for `count` numbers from `first` on, and do not wait. */
void endpoint_send_run(struct endpoint *end, uint64_t first, uint64_t count);
void endpoint_expect_run(struct endpoint *end, uint64_t first, uint64_t count);
#define assert_empty(end) assert_error(endpoint_recv(end, &(poold_slot){0}, 0), POOLD_E_TIMEOUT)
/* Arguments that name a session's endpoint, added to `more`, which may be NULL. */
json_t *endpoint_named(const struct endpoint *end, json_t *more);
