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

#define STEP_SLOTS 8
#define STEP_MOST_SLOTS 160
#define STEP_BATCH 3

/* In all but the first, the rival overtakes the halted victim and takes every slot that it can. */
enum fate {
    KILLED,
    OVERTAKEN_AND_KILLED,
    OVERTAKEN_AND_RESUMED, /* after the rival has given them back */
    STARVED_AND_RESUMED,   /* while it has them */
    EVICTED_AND_RESUMED,   /* the same, after a forced reclaim of the victim's slots */
    FATES
};

/* Only `perform` is required. It and `rehearse` run in the victim, and the rest in the test. */
struct act {
    const char *name;
    void (*rehearse)(void);
    void (*perform)(void);
    size_t reach; /* how many slots it may have out at once */
    const char *setting, *other_setting;
    size_t slots;       /* 0: STEP_SLOTS */
    bool makes_tickets; /* which may die with the victim, and then have to expire */
    void (*set)(void);  /* before the victim starts */
    void (*cue)(void);  /* before it performs */
    void (*wake)(void); /* whenever it is about to sleep */
    void (*overtake)(void);
    void (*review)(void); /* once a victim that is spared has performed, and before it leaves */
    void (*judge)(void);  /* once it has gone; gives back all that these have taken */
    const void *details;
};

struct cast {
    struct user user;
    size_t count;
    poold_slot slots[STEP_MOST_SLOTS]; /* those that it holds */
};

extern struct trial {
    const struct act *act;
    enum fate fate;
    size_t slots;
    struct daemon *daemon;
    struct cast rival;
    struct cast victim; /* in its process, which releases them if it gets that far */
} trial;

/* Whether one of the victim's calls worked. It may fail only as the trial's fate explains. */
bool victim_succeeds(int error);
/* Whether the victim gets to finish, and keeps what it has. */
bool victim_is_spared(void);
/* The rival waits for slots until it has `count`; takes those that are free; and verifies and
 * releases its own until it has `count`. */
void rival_take_up_to(size_t count);
void rival_take_the_rest(void);
void rival_release_down_to(size_t count);

/* Runs a test for each act. */
int steps_main(const struct act *acts, size_t count, int argc, char **argv);
