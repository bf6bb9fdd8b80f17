/* "Did you mean": offer each known word in turn, and the nearest plausible one is kept. */
#pragma once

#include "client/ctl/output/print.h"

struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing is near */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *word);
/* `; did you mean "stats"?`, or nothing. */
struct strbuf suggestion_phrase(const struct suggestion *suggestion);
