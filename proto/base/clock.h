/* Reads the clock. Deadlines are milliseconds of CLOCK_MONOTONIC, and ages are ticks of it. */
#pragma once

#include <stdint.h>
#include <time.h>

#define TICK_MS 100
#define NEVER INT64_MAX

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t clock_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC) / 1000000;
}

static inline uint32_t clock_tick(void)
{
    return (uint32_t)(clock_ms() / TICK_MS);
}

/* This rounds up, so that a wait is never short. A negative timeout is NEVER, and 0 has passed. */
static inline int64_t deadline_after(int64_t timeout_ms)
{
    if (timeout_ms <= 0)
        return timeout_ms < 0 ? NEVER : 0;
    return clock_ms() + timeout_ms + 1;
}

/* Returns what is left until `deadline` as a timeout, which is -1 for NEVER. */
static inline int deadline_left(int64_t deadline)
{
    if (deadline == NEVER)
        return -1;
    int64_t left = deadline - clock_ms();
    if (left > INT32_MAX)
        return INT32_MAX;
    return left < 0 ? 0 : (int)left;
}
