/* A stage receives a numbered slot (channel_fixture.h), releases it, acquires one and sends that
 * on, and never waits. Two stages that send to each other, on the queues "line" and "back", get a
 * two-way circuit. Each step has one call site, and one thread can play any number of stages. */
#pragma once

#include "tests/support/channel_fixture.h"

#define STAGE_DEPTH 128
#define STAGE_SENDS_BEFORE_OPENING 2048 /* a new queue's first circuit, if they are quick */

enum stage_step {
    STAGE_RECEIVE,
    STAGE_RELEASE,
    STAGE_ACQUIRE,
    STAGE_SEND,
    STAGE_STEPS
};

struct stage {
    struct user user;
    poold_channel *in, *out;
    uint64_t received, sent;
    poold_slot slot; /* of its last step */
};

poold_channel *stage_open_queue(struct user user, const char *name, int role);
/* Either name may be NULL. A queue lasts until both of its ends have closed it. */
struct stage stage_open(struct user user, const char *in, const char *out);

/* Makes the step's call and nothing else, and returns its result. */
int stage_call(struct stage *stage, enum stage_step step);
/* Returns the site of that call, which this process must have made. */
const char *stage_site(enum stage_step step);
/* Requires that the step succeeds. It numbers what it acquires, and verifies what it receives. */
void stage_step(struct stage *stage, enum stage_step step);
/* With slots to spare, a pair that has lost its circuit early can settle on two one-way circuits.
 * Call this after a receive, to end such a circuit before it has lasted. */
void stage_refuse_one_way(const struct stage *stage);
/* Takes the steps from `first` to `last`, `times` times over. */
void stage_repeat(struct stage *stage, enum stage_step first, enum stage_step last, size_t times);
/* Takes all four steps, `times` times over. */
void stage_pass_on(struct stage *stage, size_t times);
