/* These reach into this thread's own cache, to put it where only a race would. */
#pragma once

#include "tests/support/cache_helpers.h"

/* Returns a held slot, whose release will open the cache. */
poold_slot cache_earn(struct user user);
/* Does what an evictor does first, as if it were stopped right after. */
void cache_close_gate(struct user user);
