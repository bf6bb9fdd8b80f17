/* The scene of the suites that halt a client, the victim, in the middle of an act.
 *
 * A trial has a new pool "frames", a new victim, one point to halt it at (see tracer.h) and one
 * fate. A rival in the test's process must meanwhile get every slot that the act cannot have out,
 * and keep those intact. Afterwards `check` must pass, the audit must have found no misuse, and the
 * rival must get all slots, each once.
 *
 * With POOLD_TORTURE set, every point meets every fate. Otherwise a few do, on both sides of the
 * act's atomic exchanges and system calls; and under ASan, only in every fourth act. */
#pragma once

#include "tests/support/channel_fixture.h"

#define SCENARIO_SLOTS 8
#define SCENARIO_MOST_SLOTS 160
#define SCENARIO_BATCH 3

/* In all but the first, the rival overtakes the halted victim and takes every slot that it can. */
enum disruption {
    KILLED,
    OVERTAKEN_AND_KILLED,
    OVERTAKEN_AND_RESUMED, /* after the rival has given them back */
    STARVED_AND_RESUMED,   /* while it has them */
    EVICTED_AND_RESUMED,   /* the same, after a forced reclaim of the victim's slots */
    DISRUPTIONS
};

/* Only `perform` is required. It and `rehearse` run in the victim, and the rest in the test. */
struct scenario {
    const char *name;
    void (*prepare)(void);
    void (*run)(void);
    size_t most_in_use; /* how many slots it may have out at once */
    const char *setting, *other_setting;
    size_t slots;             /* 0: SCENARIO_SLOTS */
    bool makes_tickets;       /* which may die with the victim, and then have to expire */
    void (*set_up)(void);     /* before the victim starts */
    void (*before_run)(void); /* before it performs */
    void (*on_sleep)(void);   /* whenever it is about to sleep */
    void (*while_halted)(void);
    void (*after_run)(void); /* once a victim that is spared has performed, and before it leaves */
    void (*verify)(void);    /* once it has gone; gives back all that these have taken */
    const void *details;
};

struct test_client {
    struct user user;
    size_t count;
    poold_slot slots[SCENARIO_MOST_SLOTS]; /* those that it holds */
};

extern struct trial {
    const struct scenario *scenario;
    enum disruption disruption;
    size_t slots;
    struct daemon *daemon;
    struct test_client rival;
    struct test_client subject; /* in its process, which releases them if it gets that far */
} trial;

/* Whether one of the victim's calls worked. It may fail only as the trial's fate explains. */
bool subject_succeeds(int error);
/* Whether the victim gets to finish, and keeps what it has. */
bool subject_is_unharmed(void);
/* The rival waits for slots until it has `count`; takes those that are free; and verifies and
 * releases its own until it has `count`. */
void rival_take_up_to(size_t count);
void rival_take_the_rest(void);
void rival_release_down_to(size_t count);

/* Runs a test for each act. */
int client_harness_main(const struct scenario *scenarios, size_t count, int argc, char **argv);
