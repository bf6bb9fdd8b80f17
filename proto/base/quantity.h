/* Reads counts, sizes, durations and file modes exactly, without floating point, and writes them.
 *
 * A parser's cause continues a sentence whose subject is the value, as in "is negative". A value
 * that is too big to hold reads as one that is outside every caller's range. */
#pragma once

#include <stdint.h>

#include "proto/base/refusal.h"

/* `text` has no blanks around it. */
bool quantity_parse_count(const char *text, uint64_t *count, struct cause *cause);
/* Reads "4096", "64K" or "1.5 GiB". Units are powers of 1024, and the result is rounded up. */
bool quantity_parse_size(const char *text, uint64_t *bytes, struct cause *cause);
/* Reads "250ms", "2 hours", "1h30m" or "0". The result is rounded to the nearest millisecond, but
 * never down to 0, which in a config file means never. */
bool quantity_parse_duration(const char *text, uint64_t *ms, struct cause *cause);
bool quantity_parse_octal(const char *text, uint64_t *mode, struct cause *cause);

/* What these write reads back as the same value. */
struct short_text quantity_format_count(uint64_t count);
struct short_text quantity_format_size(uint64_t bytes);
struct short_text quantity_format_duration(uint64_t ms);
struct short_text quantity_format_octal(uint64_t mode);

/* Writes a size for a message, in the style SIZE_EXACT. */
struct short_text quantity_describe_size(uint64_t bytes);
