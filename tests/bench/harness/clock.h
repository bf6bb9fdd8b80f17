/* Every measurement uses this clock, and repeated ones are summed up by their median. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NS_PER_MS INT64_C(1000000)

int64_t clock_ns(void);
void clock_sleep_ms(long ms);
/* Sorts `values`, of which there is at least one. */
double median_of(double *values, size_t count);
