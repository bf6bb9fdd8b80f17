/* This harness kills the daemon in the middle of a scenario, which is a few calls by a client.
 *
 * Each trial has a new supervised daemon, two clients, and one crash point (see crash_injector.h).
 * The scenario's calls must succeed, and the daemon's reports must then be the same as after a run
 * with no kill. Then `check` must pass, the audit must be silent, and every slot must be free,
 * once.
 *
 * With POOLD_TORTURE set, every point is tried. Otherwise a few are. */
#pragma once

#include "tests/support/await.h"
#include "tests/support/report.h"

#define SCENARIO_SLOTS                                                        \
    8 /* in each of the pools "frames" and "parts"; "spare" has 2, of up to 8 \
       */
#define SCENARIO_BYTES 256

struct scenario {
    const char *name;
    void (*set_up)(void); /* may be NULL */
    void (*run)(void);
    void (*after_kill)(void); /* may be NULL */
    int in_use;               /* in "frames" after `run`, besides the peer's one slot */
    size_t delayed;           /* how many of those are still delayed at the end */
    bool is_direct;           /* otherwise the pools are brokered */
    bool kills_successor;     /* adds a test that also kills the recovering daemon */
    const char *event;        /* an event that the audit is expected to record */
    const char *setting;      /* more config text for "frames" */
};

struct test_client {
    poold_client *client;
    poold_pool *frames, *parts;
    size_t count;
    poold_slot slots[2 * SCENARIO_SLOTS]; /* these are verified and released at the end */
};

extern struct fixture {
    struct daemon *daemon;
    struct test_client subject, peer;
} fixture;

/* Adds slots that have just been acquired to the client's list, and marks their bytes. */
void client_mark(struct test_client *user, size_t count);
void client_acquire(struct test_client *user, size_t count);
/* Adds slots that have been claimed or received to the list, and requires that they are marked. */
void client_accept(struct test_client *user, size_t count);
/* Returns the place in the list where the next slot has to be put. */
poold_slot *client_next_slot(struct test_client *user);
/* Takes the newest `count` slots off the list, and returns the first of them. */
poold_slot *client_give_up(struct test_client *user, size_t count);

/* Runs the tests for each scenario. */
int daemon_harness_main(const struct scenario *scenarios, size_t count, int argc, char **argv);
