/* What `stats` and `why` both say about one pool. */
#pragma once

#include "client/ctl/output/print.h"

/* Prints a line each for its slots by state, its memory, its use and its events. */
void stats_describe_pool(const json_t *pool);
/* One line on the daemon, from the whole result of `stats`. */
struct phrase stats_describe_daemon(const json_t *result);
