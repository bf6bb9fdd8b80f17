/* Fetches the reports that `top` shows, and connects again whenever the daemon has gone. The last
 * figures stay meanwhile. */
#pragma once

#include <poolclient.h>

#include "client/ctl/output/print.h"

/* The daemon may refuse to give such a list, although it answers. */
struct watch_list {
    json_t *items;
    struct strbuf refusal;
};

/* Start with zeros, and set `socket`. */
struct watch {
    const char *socket;
    poold_client *client;
    struct strbuf failure; /* This says why the last update failed, if it did. */
    int64_t updated_ms;    /* The last good update was at this clock_ms(). */

    json_t *stats; /* Its pools gain `acquire_rate` and `failure_rate` at the second update. */
    json_t *pools; /* These are the pools of `stats`, fullest first. */
    json_t *
        channels; /* Those that need attention come first. They gain `send_rate` and `drop_rate`. */
    struct watch_list holders; /* The biggest comes first. */
    struct watch_list events;  /* The oldest comes first. */
    int64_t last_event;
};

/* Returns 0 or the library's error. */
int watch_update(struct watch *watch);
void watch_end(struct watch *watch);
/* Returns true if a subscriber is at its max_held, or a lossless receiver is full. */
bool watch_is_held_up(const json_t *channel);
/* Returns the slots in use, as a fraction of the pool's max_slots. */
double watch_fullness(const json_t *pool);
