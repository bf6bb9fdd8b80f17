/* Computes a small hash, for tables and for telling reports apart. It is not cryptographic. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_add(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    hash = (hash ^ (hash >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return hash ^ (hash >> 29);
}

static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += 8) {
        uint64_t chunk = 0;
        memcpy(&chunk, (const char *)bytes + at, size - at < 8 ? size - at : 8);
        hash = hash_add(hash, chunk);
    }
    return hash;
}
