/* Sizes, durations and times as people write and read them. */
#pragma once

#include "client/ctl/output/field.h"
#include "client/ctl/output/print.h"
#include "proto/base/clock.h"

struct strbuf units_size(int64_t bytes);
/* Up to two units, rounded down: "300ms", "4.2s", "5m03s", "2d04h". */
struct strbuf units_age(int64_t ms);
/* "0.5", "12345", "123.4k", "4.0M": at most six columns. */
struct strbuf units_compact(double number);
/* "[###--   ]", with `width` cells: '#' for `used` and '-' up to `ready`, out of `whole`. Only all
 * of it fills the bar, and only none leaves it empty. */
struct strbuf units_bar(int64_t used, int64_t ready, int64_t whole, size_t width);
/* "1 slot", "2 slots". */
struct strbuf units_count(int64_t count, const char *noun);
/* An RFC 3339 time as local time, to the second. */
struct strbuf units_local_time(const char *time);

/* A date, a time of day or both; local unless a zone follows. A time alone is the latest such. */
bool units_parse_time(const char *text, int64_t *unix_ms);

int64_t units_unix_ms(void);

/* These write the number that an object has under `key`. */
#define field_size(object, key) units_size(field_int(object, key))
#define field_age(object, key) units_age(field_int(object, key))
#define field_count(object, key, noun) units_count(field_int(object, key), noun)
