/* These wait for a condition. The deadline is generous: it turns a hang into a failure, and is
 * never a target for speed. */
#pragma once

#include "tests/support/testing.h"

#define AWAIT_MS 30000

/* Evaluates the condition until it holds, and fails the test at the deadline. */
#define AWAIT(condition)                                     \
    for (struct await await_ = await_begin(); !(condition);) \
    await_pause(&await_, __FILE__, __LINE__, #condition)

struct await {
    int64_t deadline_ms;
    unsigned pause_us;
};

struct await await_begin(void);
void await_pause(struct await *await, const char *file, int line, const char *condition);
/* Waits until `fd` has data or has ended, and fails the test at the deadline. */
void await_readable(int fd);
/* Returns whether `fd` has data or has ended, without waiting. */
bool is_readable(int fd);
/* Reads the monotonic clock. */
int64_t now_ms(void);
