/* Treats an array of 64-bit words as a bitmap. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline bool bit_is_set(const uint64_t *bits, size_t index)
{
    return bits[index / 64] >> index % 64 & 1;
}

static inline void bit_set(uint64_t *bits, size_t index)
{
    bits[index / 64] |= UINT64_C(1) << index % 64;
}

static inline void bit_clear(uint64_t *bits, size_t index)
{
    bits[index / 64] &= ~(UINT64_C(1) << index % 64);
}

/* Returns the first bit in [from, end) that has `value`, or `end` if there is none. */
static inline uint32_t bit_find(const uint64_t *bits, uint32_t from, uint32_t end, bool value)
{
    uint64_t word_without = value ? 0 : UINT64_MAX;
    while (from < end && bit_is_set(bits, from) != value)
        from += from % 64 == 0 && bits[from / 64] == word_without ? 64 : 1;
    return from < end ? from : end;
}
