/* These repeat an operation, each time with a fault at a later call, until no call is left to fail.
 * In the first round one call fails. In the second, all allocations fail from one of them on. */
#pragma once

#include "tests/faults/fault.h"
#include "tests/support/daemon.h"

struct trials {
    struct fault_plan *plan;
    long stride;        /* between points, unless $POOLD_TORTURE is set */
    bool is_persistent; /* set in the second round */
    long point;
    unsigned failures, tolerated;
};

/* Returns a daemon that is not launched yet, and whose calls can be made to fail through *plan. */
struct daemon *faulty_daemon_new(struct fault_plan **plan);
/* Pass this to daemon_launch() or daemon_spawn(), with the daemon as the context. */
void faulty_daemon_prepare(struct child *parent, void *daemon);

/* Returns false once both rounds are over. Put each operation between trial_arm() and
 * trial_disarm(). */
bool trial_next(struct trials *trials);
void trial_arm(struct trials *trials);
void trial_disarm(struct trials *trials);
/* `error_text` is NULL if the operation succeeded, and must otherwise name the fault's cause. */
void trial_check_result(struct trials *trials, const char *error_text);
