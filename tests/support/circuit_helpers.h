/* These look at a queue's circuit without disturbing it, as any report would. This process must
 * have the channel open. */
#pragma once

#include <poolclient.h>
#include <stdbool.h>
#include <stdint.h>

struct channel_header *circuit_channel(const char *channel);
/* Returns the word that names the circuit, or is 0. */
_Atomic uint64_t *circuit_word(const char *channel);
/* Says whether the queues "line" and "back" name the two ways of one circuit. */
bool circuit_goes_both_ways(void);
/* Says whether this thread is on a two-way circuit, as far as it knows. */
bool circuit_is_two_way(poold_pool *pool);
