/* Limits a number to a bound. */
#pragma once

#include <stdint.h>

static inline uint64_t at_most(uint64_t value, uint64_t limit)
{
    return value < limit ? value : limit;
}
