#include "tests/bench/harness/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

int64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

void clock_sleep_ms(long ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * NS_PER_MS};
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

static int compare_values(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double median_of(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare_values);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}
