/* What `top` knows of a daemon: its latest reports, from a connection that is made again whenever
 * the daemon has gone. The last figures stay meanwhile. */
#pragma once

#include <poolclient.h>

#include "client/ctl/output/print.h"

/* A list that the daemon may refuse to give, although it answers. */
struct watch_list {
    json_t *items;
    struct strbuf refusal;
};

/* Starts as zeros, but for `socket`. */
struct watch {
    const char *socket;
    poold_client *client;
    struct strbuf failure; /* why the last update failed, or empty */
    int64_t updated_ms;    /* of the last that succeeded, on the monotonic clock */

    json_t *stats; /* its pools have `acquire_rate` and `failure_rate`, from the second update */
    json_t *pools; /* those of `stats`, fullest first */
    struct watch_list holders; /* biggest first */
    struct watch_list events;  /* oldest first */
    int64_t last_event;
};

/* Returns 0 or the library's error. */
int watch_update(struct watch *watch);
void watch_end(struct watch *watch);
/* Slots in use, as a part of the most that the pool may have. */
double watch_fullness(const json_t *pool);
