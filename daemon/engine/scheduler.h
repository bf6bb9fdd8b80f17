/* Runs the work that the model has scheduled, just before the loop sleeps and at each tick. The
 * tick also publishes the time, and makes up for clients' notifications that never came. */
#pragma once

void scheduler_start(void);
