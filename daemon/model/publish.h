/* What a pool's ledger is told of its settings and size. */
#pragma once

#include "daemon/model/pool.h"

/* The most slots that it may have. */
uint32_t pool_ceiling(const struct pool *pool);
/* Tells the ledger what follows from the settings and the size. */
void pool_publish(struct pool *pool);
uint32_t pool_peak(struct pool *pool);
uint32_t pool_features(const struct pool *pool);
/* What pool_publish() says of prefaulting. */
uint64_t pool_prefault_word(const struct pool *pool);
/* Call when slots have been taken from a live client, whose count of them is then too high. */
void pool_note_taken_back(struct pool *pool);
