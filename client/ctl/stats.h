/* What `stats` and `why` both say about one pool. */
#pragma once

#include <jansson.h>

/* Prints a line each for its slots by state, its memory, its use and its events. */
void stats_describe_pool(const json_t *pool);
