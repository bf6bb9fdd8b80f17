/* Stray pages are pages of a pool's files that no committed slot needs. Reading is enough to commit
 * one, so a client's mlockall() or memory checker can make a whole reserve of them. They count
 * against no budget. The daemon looks for them every second while a pool is in use, and once more
 * after that, and gives them back. */
#pragma once

#include "daemon/model/pool.h"

/* Returns true if the pool needs further ticks for this. */
bool strays_check_if_due(struct pool *pool, int64_t now);
