/* Finds out what a channel is without opening it, since an open may create it or fix its mode. */
#pragma once

#include "client/ctl/cli/command.h"

/* Gives the entry of the CHANNEL operand in the `channels` report, or NULL if there is none.
 * Returns the exit status. */
int channel_look_up(const struct invocation *call, poold_client *client, json_t **channel);
/* Does the same, but refuses a service. */
int channel_look_up_one_way(const struct invocation *call, poold_client *client, json_t **channel);
