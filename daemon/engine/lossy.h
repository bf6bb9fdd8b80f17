/* Drops what is queued for lossy receivers when a pool runs out; see proto/channel/lossy.h. */
#pragma once

#include "daemon/model/pool.h"

/* Drops one message. Returns false if there is none whose dropping could free a slot. */
bool lossy_drop_one(struct pool *pool);
