/* The scene of the suite that kills the daemon in the middle of an errand.
 *
 * A trial has a new supervised daemon, two clients, and one site to kill it at (see ambush.h). The
 * errand's calls must succeed, and the daemon's reports must then be the same as after a run with
 * no kill. Then `check` must pass, the audit must be silent, and every slot must be free, once.
 *
 * With POOLD_TORTURE set, every site is tried, and otherwise a few. */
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
    void (*after_kill)(void); /* may be NULL; after the kill */
    int in_use;               /* in "frames", after `perform` */
    size_t delayed;           /* of those, the ones that do not come back */
    bool is_direct;           /* otherwise the pools are brokered */
    bool kills_successor;     /* its successor is killed too */
    const char *event;        /* one that the audit rightly has */
    const char *setting;      /* of "frames" */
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

/* Adds slots that have just been acquired to the player's, and marks their bytes. */
void client_mark(struct test_client *user, size_t count);
void client_acquire(struct test_client *user, size_t count);
/* Adds slots that have arrived, and requires the mark. */
void client_accept(struct test_client *user, size_t count);
/* Where those have to be put. */
poold_slot *client_next_slot(struct test_client *user);
/* Takes the newest off its list, and returns the first of them. */
poold_slot *client_give_up(struct test_client *user, size_t count);

/* Runs the tests for each errand. */
int daemon_harness_main(const struct scenario *scenarios, size_t count, int argc, char **argv);
