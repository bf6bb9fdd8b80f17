#include "client/src/base/retirement.h"

#include "client/src/base/thread.h"

/* A longer gap between two looks counts as this long. */
#define LONGEST_STEP_MS 1000

void retirement_begin(struct retired *retired, struct list *list, struct retirement *thing)
{
    thing->since = retired->clock_ms + LONGEST_STEP_MS; /* the clock may be one step behind */
    list_append(list, &thing->node);
    retired->has_any = true;
}

void retired_advance_clock(struct retired *retired, int64_t now)
{
    int64_t step = now - atomic_exchange(&retired->looked_at, now);
    retired->clock_ms += step < LONGEST_STEP_MS ? step : LONGEST_STEP_MS;
}

bool retirement_is_over(const struct retired *retired, struct retirement *thing)
{
    if (thing->pins) { /* the call goes on for a moment after it unpins */
        thing->since = retired->clock_ms + LONGEST_STEP_MS;
        return false;
    }
    return retired->clock_ms - thing->since >= RETIREMENT_MS || thread_is_alone();
}
