/* Names the keepers of tied tickets (proto/ledger/keeper.h), and tells whether one is still there.
 * A keeper's number says all about it, so nothing is stored. */
#pragma once

#include "daemon/model/client.h"

/* Gives the keeper that stands for the client's process, or for that one's parent. */
int keeper_for_process(const struct client *client, bool of_parent, uint64_t *keeper,
                       struct failure *failure);
bool keeper_has_gone(uint64_t keeper);
