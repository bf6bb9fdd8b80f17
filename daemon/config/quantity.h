/* Counts, sizes and durations, read exactly (no floating point) and written back.
 *
 * A parser's cause continues a sentence whose subject is the value: "is negative". A number too
 * big for 64 bits reads as QUANTITY_HUGE, which is outside every key's range. */
#pragma once

#include <stdint.h>

#include "daemon/config/refusal.h"

#define SETTING_TEXT_MAX 256
#define QUANTITY_HUGE (UINT64_MAX - 1)

struct quantity_text {
    char text[SETTING_TEXT_MAX];
};

bool quantity_parse_count(const char *text, uint64_t *count, struct cause *cause);
bool quantity_parse_size(const char *text, uint64_t *bytes, struct cause *cause);
bool quantity_parse_duration(const char *text, uint64_t *ms, struct cause *cause);
bool quantity_parse_octal(const char *text, uint64_t *mode, struct cause *cause);

/* These read back as the same value. */
struct quantity_text quantity_format_count(uint64_t count);
struct quantity_text quantity_format_size(uint64_t bytes);
struct quantity_text quantity_format_duration(uint64_t ms);
struct quantity_text quantity_format_octal(uint64_t mode);

/* For messages: "100 bytes", "4M", or "1.5G (1610612736 bytes)" between whole units. */
struct size_phrase {
    char text[64];
};

struct size_phrase quantity_describe_size(uint64_t bytes);
