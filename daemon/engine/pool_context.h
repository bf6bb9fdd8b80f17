/* The daemon's own hand on a pool: the party that it acts as, and looking at a pool when something
 * may have changed. A poke is served before the loop next sleeps, never from inside the caller. */
#pragma once

#include "daemon/model/pool.h"
#include "proto/ledger/acquire.h"

void pools_start_service(void);
/* For whoever else pokes pools just before the loop sleeps. */
void pools_serve_poked(void);
void pool_poke(struct pool *pool);
/* Pokes it at `time`, or earlier. */
void pool_poke_at(struct pool *pool, int64_t time);
/* For the tick: makes up for rings that never came. True if the pool needs further ticks. */
bool pool_poke_if_wanted(struct pool *pool, int64_t now);

/* The daemon acting for `client`, or for itself if that is NULL. */
struct party pool_party(struct pool *pool, const struct client *client, uint16_t site);
struct pool *party_pool(const struct party *party);
/* slots_take(), in the pool's order. */
bool pool_take(const struct party *party, struct handle_array handles);
/* Puts a free slot last in the order of a brokered `fifo` pool. */
void pool_queue_free_slot(struct pool *pool, uint32_t index);
uint32_t pool_count_free(struct pool *pool, uint64_t enough);
/* Mends what a process killed in mid-step may have left: a free slot unmarked, a deadline
 * unannounced, a count too high. Call the first for each used record, and then the second. */
void pool_repair_slot(struct pool *pool, uint32_t index, uint64_t word);
void pool_finish_repair(struct pool *pool, bool has_shared);
/* Call when slots have been taken from a live client, whose count of them is then too high. */
void pool_note_taken_back(struct pool *pool);
