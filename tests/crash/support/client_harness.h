/* This harness halts a client process, the subject, in the middle of a scenario, which is a library
 * call or a few of them.
 *
 * Each trial has a new pool "frames", a new subject, one breakpoint (see tracer.h) and one
 * disruption. While the subject is halted, a rival client in the test's process must get every slot
 * that the scenario cannot be using, and those slots must stay intact. Afterwards `check` must
 * pass, the audit must have found no misuse, and the rival must get all slots, each once.
 *
 * With POOLD_TORTURE set, every disruption is tried at every breakpoint. Otherwise a few are tried,
 * on both sides of the scenario's atomic exchanges and system calls, or of any point if it has
 * none. Under ASan only every fourth scenario is run. */
#pragma once

#include "tests/support/channel_fixture.h"

#define SCENARIO_SLOTS 8
#define SCENARIO_MOST_SLOTS 160
#define SCENARIO_BATCH 3

/* Says what happens to the halted subject. To overtake it, the rival takes every slot that it can,
 * as it does in all but the first of these. */
enum disruption {
    KILLED,
    OVERTAKEN_AND_KILLED,
    OVERTAKEN_AND_RESUMED, /* after the rival has released those slots */
    STARVED_AND_RESUMED,   /* while the rival holds them */
    EVICTED_AND_RESUMED,   /* likewise, after a forced reclaim of the subject's slots */
    DISRUPTIONS
};

/* Only `run` is required. `prepare`, `run` and `took_its_path` are called in the subject's
 * process, and the other functions in the test's. */
struct scenario {
    const char *name;
    void (*prepare)(void);
    void (*run)(void);
    bool (*took_its_path)(
        void);          /* after the run that is recorded, which is repeated until it has */
    size_t most_in_use; /* how many slots `run` may have in use at once */
    const char *setting, *other_setting;
    size_t slots;             /* 0 means SCENARIO_SLOTS */
    unsigned most_passes;     /* of a loop that are tried; 0 means all */
    bool makes_tickets;       /* that must expire soon if the subject is killed */
    bool uses_caches;         /* or circuits, which a new pool's first sweep would evict */
    void (*set_up)(void);     /* before the subject starts */
    void (*meanwhile)(void);  /* during `prepare`, which it can talk to */
    void (*before_run)(void); /* after `prepare` */
    void (*on_sleep)(void);   /* whenever the subject is about to sleep */
    void (*while_halted)(void);
    void (*before_resume)(void); /* once the rival has overtaken, and released its slots */
    void (*after_run)(void);     /* before an unharmed subject disconnects */
    void (*verify)(void);        /* at the end; releases what these functions took */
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
    struct child *other; /* the subject's process to the test's, and the other way round */
    struct test_client rival;
    struct test_client subject; /* used in its own process, which releases the slots at its end */
} trial;

/* Returns whether a call by the subject succeeded. Fails the test on an error that the trial's
 * disruption does not explain. */
bool subject_succeeds(int error);
/* Returns whether the subject is neither killed nor evicted in this trial. */
bool subject_is_unharmed(void);
/* These make the rival wait for slots until it holds `count`, take all that are free, and verify
 * and release slots until it holds `count`. */
void rival_take_up_to(size_t count);
void rival_take_the_rest(void);
void rival_release_down_to(size_t count);

/* Runs a test for each scenario. */
int client_harness_main(const struct scenario *scenarios, size_t count, int argc, char **argv);
