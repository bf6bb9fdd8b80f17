/* Times are counted in a histogram: a list of them would stream through the cache under test. */
#include "tests/bench/peers/tail.h"

#include <string.h>

#include "tests/bench/harness/clock.h"

#define BUCKETS (1 << 20) /* of a nanosecond each; the last has everything slower too */
#define LEAST_OPERATIONS 10000

static struct {
    uint32_t counts[BUCKETS];
    uint64_t total;
    int64_t maximum;
} histogram;

static void histogram_fill(tail_fn *time, void *context, size_t count, long ms)
{
    memset(&histogram, 0, sizeof(histogram));
    int64_t end = clock_ns() + ms * NS_PER_MS;
    do {
        for (int i = 0; i < LEAST_OPERATIONS; i++) {
            int64_t ns = time(context, count);
            histogram.counts[ns < BUCKETS ? ns : BUCKETS - 1]++;
            histogram.maximum = ns > histogram.maximum ? ns : histogram.maximum;
        }
        histogram.total += LEAST_OPERATIONS;
    } while (clock_ns() < end);
}

/* Returns the maximum for a quantile that lies beyond the buckets. */
static int64_t histogram_quantile(uint64_t thousandths)
{
    uint64_t seen = 0;
    for (int64_t ns = 0; ns < BUCKETS - 1; ns++) {
        seen += histogram.counts[ns];
        if (seen * 1000 >= histogram.total * thousandths)
            return ns;
    }
    return histogram.maximum;
}

struct tail tail_measure(tail_fn *time, void *context, long ms)
{
    histogram_fill(time, context, 1, ms);
    struct tail tail = {.median = histogram_quantile(500),
                        .p999 = histogram_quantile(999),
                        .maximum = histogram.maximum};
    histogram_fill(time, context, 0, 0);
    tail.timer = histogram_quantile(500);
    return tail;
}
