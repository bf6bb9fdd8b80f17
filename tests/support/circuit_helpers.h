/* This looks at a queue's circuit without disturbing it, as any report would. */
#pragma once

#include <stdint.h>

/* Returns the word that names the circuit, or is 0, in a channel that this process has open. */
_Atomic uint64_t *circuit_word(const char *channel);
