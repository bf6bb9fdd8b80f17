/* Trials, each with a fault at the next point, until there is none left to fail. */
#pragma once

#include "tests/faults/fault.h"
#include "tests/support/daemon.h"

struct trials {
    struct fault_plan *plan;
    long stride;        /* between points, unless $POOLD_TORTURE is set */
    bool is_persistent; /* the second round: see struct fault_plan */
    long point;
    unsigned failures, tolerated;
};

/* A daemon that is not launched yet, and whose calls can be made to fail through *plan. */
struct daemon *faulty_daemon_new(struct fault_plan **plan);
/* For daemon_launch() and daemon_spawn(), with the daemon as the context. */
void faulty_daemon_prepare(struct child *parent, void *daemon);

/* False once both rounds are over. Call trial_arm() and trial_disarm() in between. */
bool trial_next(struct trials *trials);
void trial_arm(struct trials *trials);
void trial_disarm(struct trials *trials);
/* `complaint` is NULL if the operation succeeded, and must otherwise name the fault's cause. */
void trial_check_result(struct trials *trials, const char *error_text);
