/* Writes sizes, ages and counts for reports, and reads and writes calendar times. */
#pragma once

#include "client/ctl/output/field.h"
#include "client/ctl/output/print.h"
#include "proto/base/clock.h"

struct strbuf units_size(int64_t bytes);
/* Writes up to two units, rounded down, as in "300ms", "4.2s", "5m03s" or "2d04h". */
struct strbuf units_age(int64_t ms);
/* Writes at most six columns, as in "0.5", "12345", "123.4k" or "4.0M". */
struct strbuf units_compact(double number);
/* Draws "[###--   ]" with `width` cells: '#' for `used` and '-' up to `ready`, out of `whole`. The
 * bar is full or empty only if the number is. */
struct strbuf units_bar(int64_t used, int64_t ready, int64_t whole, size_t width);
/* Writes "1 slot" or "2 slots". */
struct strbuf units_count(int64_t count, const char *noun);
/* Writes an RFC 3339 time as local time, to the second. */
struct strbuf units_local_time(const char *time);

/* Reads a date, a time or both, as local unless a zone follows. A time alone is the most recent. */
bool units_parse_time(const char *text, int64_t *unix_ms);

int64_t units_unix_ms(void);

/* These write the number that an object has under `key`. */
#define field_size(object, key) units_size(field_int(object, key))
#define field_age(object, key) units_age(field_int(object, key))
#define field_count(object, key, noun) units_count(field_int(object, key), noun)
