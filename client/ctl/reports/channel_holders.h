/* Explains what channels and their subscribers hold of a pool, for `why`. */
#pragma once

#include "client/ctl/output/print.h"

/* Adds `channels` and `subscribers` to a result of `why`, given one of `channels`. */
void channel_holders_add(json_t *pool, const json_t *report);
/* These take the result of that. */
void channel_holders_print(const json_t *pool);
/* Returns true if some slots are in use only because they are queued for lossy receivers. */
bool channel_holders_give_way(const json_t *pool);
/* Returns how many of an entry of `channels` wait for a receiver that loses nothing. */
int64_t channel_holder_backlog(const json_t *entry);
