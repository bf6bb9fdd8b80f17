/* Size classes, for acquiring by size. */
#pragma once

#include "client/src/model/client.h"

/* Asks the daemon only for a size that it has not placed since the pools last changed. */
int pool_for_size(poold_client *client, size_t size, poold_pool **out);
