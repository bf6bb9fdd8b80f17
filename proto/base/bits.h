/* Loops over the positions of the set bits of a 64-bit word. */
#pragma once

#include <stdint.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define for_each_bit(position, word)                                                             \
    for (uint64_t left_ = (word), position = 0; left_ && (position = __builtin_ctzll(left_), 1); \
         left_ &= left_ - 1)
// NOLINTEND(bugprone-macro-parentheses)
