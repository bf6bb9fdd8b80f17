/* Publishes a pool's settings and size in its ledger's header, where direct clients read them. */
#pragma once

#include "daemon/model/pool.h"

/* Returns the most slots that the pool may have. */
uint32_t pool_ceiling(const struct pool *pool);
/* Writes the header. Call it whenever the settings or the size have changed. */
void pool_publish(struct pool *pool);
uint32_t pool_peak(struct pool *pool);
uint32_t pool_features(const struct pool *pool);
/* Returns the value of the header's `prefault`. */
uint64_t pool_prefault_word(const struct pool *pool);
/* Call this after taking slots from a live client, whose count of them is then too high. */
void pool_note_taken_back(struct pool *pool);
