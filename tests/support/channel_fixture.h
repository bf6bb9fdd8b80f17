/* The fixture for tests of channels has the pool "frames", the channel "line", and its endpoints.
 *
 * A test's state is a route: text that gives the pool's mode, and says which endpoints speak the
 * plain protocol instead of using the library. A numbered slot has its number as its tag, and its
 * length and bytes are computed from that number. */
#pragma once

#include "tests/support/pool_helpers.h"

#define TEST_ALL_ROUTES(function)                                           \
    TEST_BOTH_MODES(function), TEST_WITH(function, "direct, plain sender"), \
        TEST_WITH(function, "direct, plain receiver"),                      \
        TEST_WITH(function, "brokered, plain sender, plain receiver")

/* This takes designated fields, as in CHANNEL_OPTIONS(.depth = 2). */
#define CHANNEL_OPTIONS(...) \
    (&(poold_channel_options){.size = sizeof(poold_channel_options), __VA_ARGS__})
#define SUBSCRIBER(its_depth, policy) \
    CHANNEL_OPTIONS(.mode = POOLD_BROADCAST, .depth = (its_depth), .when_full = (policy))

struct channel_fixture {
    struct daemon *daemon;
    const char *route;
};

/* Each endpoint is a client of its own, with the pool and the channel open. A library client uses
 * `user` and `channel`, and a protocol client uses the other fields. */
struct endpoint {
    struct user user;
    poold_channel *channel;
    struct session session;
    int64_t endpoint;
    unsigned char *base;
    int64_t dropped; /* as the daemon last reported it */
};

const char *route_mode(const char *route);
struct channel_fixture channel_fixture_start(const char *route, size_t slots, const char *more);
/* These return the channel's entry in `channels`, and one number from it. */
json_t *channel_report(struct channel_fixture fixture);
int64_t channel_stat(struct channel_fixture fixture, const char *path);
size_t count_channels(struct channel_fixture fixture);
int64_t channel_purge(struct channel_fixture fixture);
/* Requires that every slot comes back and that `check` passes, and stops the daemon. */
void channel_fixture_finish(struct channel_fixture fixture);

/* `options` may be NULL. The clients are called "sender" and "receiver". */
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
/* These send, and expect to receive, `count` numbers from `first` on. They do not wait. */
void endpoint_send_run(struct endpoint *end, uint64_t first, uint64_t count);
void endpoint_expect_run(struct endpoint *end, uint64_t first, uint64_t count);
#define assert_empty(end) assert_error(endpoint_recv(end, &(poold_slot){0}, 0), POOLD_E_TIMEOUT)
/* Returns arguments that name a protocol client's endpoint, added to `more`, which may be NULL. */
json_t *endpoint_named(const struct endpoint *end, json_t *more);
