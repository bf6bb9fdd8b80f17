#include "daemon/config/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "daemon/config/text.h"

/* With six decimals, a fraction times the largest unit still fits 64 bits. */
#define SCALE_MAX 1000000

/* Tables run from the largest unit down to 1. The first name is the one that is written. */
struct unit {
    uint64_t factor;
    const char *names[7];
};

static const struct unit size_units[] = {
    {UINT64_C(1) << 40, {"T", "TB", "TiB", "Ti"}},
    {UINT64_C(1) << 30, {"G", "GB", "GiB", "Gi"}},
    {UINT64_C(1) << 20, {"M", "MB", "MiB", "Mi"}},
    {UINT64_C(1) << 10, {"K", "KB", "KiB", "Ki"}},
    {1, {"", "B", "byte", "bytes"}},
};

static const struct unit duration_units[] = {
    {86400000, {"d", "day", "days"}},
    {3600000, {"h", "hr", "hrs", "hour", "hours"}},
    {60000, {"min", "m", "mins", "minute", "minutes"}},
    {1000, {"s", "sec", "secs", "second", "seconds"}},
    {1, {"ms", "msec", "msecs", "millisecond", "milliseconds"}},
};

/* whole + fraction / scale, then a unit. */
struct number {
    uint64_t whole;
    uint64_t fraction;
    uint64_t scale;
    unsigned decimals; /* as written */
    const char *unit;
};

/* 0 for an unknown unit. */
static uint64_t unit_factor(const struct unit *unit, const char *name)
{
    for (;; unit++) {
        for (const char *const *known = unit->names; *known; known++)
            if (strcasecmp(*known, name) == 0)
                return unit->factor;
        if (unit->factor == 1)
            return 0;
    }
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static uint64_t multiply_add(uint64_t value, uint64_t factor, uint64_t addend)
{
    return value > (QUANTITY_HUGE - addend) / factor ? QUANTITY_HUGE : value * factor + addend;
}

static const char *scan_whole(const char *at, struct number *number)
{
    for (; is_digit(*at) || (*at == '_' && is_digit(at[1])); at++)
        if (*at != '_')
            number->whole = multiply_add(number->whole, 10, (uint64_t)(*at - '0'));
    return at;
}

/* NULL if there are more decimals than can be kept. */
static const char *scan_fraction(const char *at, struct number *number)
{
    for (; is_digit(*at); at++, number->decimals++) {
        if (number->scale < SCALE_MAX) {
            number->fraction = number->fraction * 10 + (uint64_t)(*at - '0');
            number->scale *= 10;
        } else if (*at != '0') {
            return NULL;
        }
    }
    return at;
}

static bool check_separators(const char *rest, struct cause *cause)
{
    if (rest[0] == ',' && is_digit(rest[1]))
        return config_refuse(cause, "has an ambiguous comma; write thousands as 1000 or 1_000, "
                                    "and fractions as 1.5");
    if (is_digit(rest[0]) || ((rest[0] == '.' || rest[0] == '\'') && is_digit(rest[1])))
        return config_refuse(cause, "is not one number; write thousands as 1000 or 1_000");
    return true;
}

static bool scan_number(const char *text, const char *expected, struct number *number,
                        struct cause *cause)
{
    const char *at = text + (*text == '+' || *text == '-');

    *number = (struct number){.scale = 1, .unit = ""};
    if (!is_digit(at[0]) && !(at[0] == '.' && is_digit(at[1])))
        return config_refuse(cause, "is not %s", expected);
    if (*text == '-')
        return config_refuse(cause, "is negative");
    if (strncasecmp(at, "0x", 2) == 0)
        return config_refuse(cause, "is hexadecimal; write it in decimal");
    at = scan_whole(at, number);
    if (at[0] == '.' && is_digit(at[1]))
        at = scan_fraction(at + 1, number);
    if (!at)
        return config_refuse(cause, "has more than six decimals");
    number->unit = at + config_text_leading_blanks(at);
    return check_separators(number->unit, cause);
}

/* Rounds up. */
static uint64_t number_times(const struct number *number, uint64_t factor)
{
    uint64_t part = (number->fraction * factor + number->scale - 1) / number->scale;

    return multiply_add(number->whole, factor, part);
}

/* In much of the world 4.096 is four thousand and ninety-six. */
static bool check_whole(const struct number *number, const char *expected, struct cause *cause)
{
    if (number->decimals == 3 && number->whole > 0)
        return config_refuse(cause, "has an ambiguous point; write thousands as 1000 or 1_000");
    if (number->fraction != 0)
        return config_refuse(cause, "is not %s", expected);
    return true;
}

static bool refuse_count_unit(const struct number *number, struct cause *cause)
{
    uint64_t binary = unit_factor(size_units, number->unit);
    uint64_t decimal = 1;

    if (binary <= 1 || number->unit[1] != '\0' || number_times(number, binary) == QUANTITY_HUGE)
        return config_refuse(cause, "is not a plain number; a count takes no unit");
    for (uint64_t rest = binary; rest > 1; rest /= 1024)
        decimal *= 1000;
    return config_refuse(cause, "is ambiguous as a count; write %" PRIu64 " or %" PRIu64,
                         number_times(number, decimal), number_times(number, binary));
}

bool quantity_parse_count(const char *text, uint64_t *count, struct cause *cause)
{
    struct number number;

    if (!scan_number(text, "a number", &number, cause))
        return false;
    if (*number.unit)
        return refuse_count_unit(&number, cause);
    *count = number.whole;
    return check_whole(&number, "a whole number", cause);
}

bool quantity_parse_size(const char *text, uint64_t *bytes, struct cause *cause)
{
    struct number number;

    if (!scan_number(text, "a size such as 4096, 64K or 1.5G", &number, cause))
        return false;
    uint64_t factor = unit_factor(size_units, number.unit);
    if (factor == 0)
        return config_refuse(cause, "has the unknown unit %s; use B, K, M, G or T",
                             config_quote(number.unit).text);
    *bytes = number_times(&number, factor);
    return factor > 1 ||
           check_whole(&number, "a whole number of bytes; add a unit such as K or M", cause);
}

bool quantity_parse_duration(const char *text, uint64_t *ms, struct cause *cause)
{
    struct number number;

    if (!scan_number(text, "a duration such as 250ms, 30s or 5min", &number, cause))
        return false;
    if (!*number.unit) {
        *ms = 0;
        return number_times(&number, 1) == 0 ||
               config_refuse(cause, "needs a unit; write %.24sms, %.24ss or %.24smin", text, text,
                             text);
    }
    uint64_t factor = unit_factor(duration_units, number.unit);
    if (factor == 0 && isalpha((unsigned char)*number.unit) && strpbrk(number.unit, "0123456789"))
        return config_refuse(cause, "has several parts; use one unit, as in 90s");
    if (factor == 0)
        return config_refuse(cause, "has the unknown unit %s; use ms, s, min, h or d",
                             config_quote(number.unit).text);
    if (number.fraction * factor % number.scale != 0)
        return config_refuse(cause, "is not a whole number of milliseconds");
    *ms = number_times(&number, factor);
    return true;
}

bool quantity_parse_octal(const char *text, uint64_t *mode, struct cause *cause)
{
    const char *digits = text + (strncasecmp(text, "0o", 2) == 0 ? 2 : 0);
    size_t length = strspn(digits, "01234567");

    if (length < 3 || length > 5 || digits[length] != '\0')
        return config_refuse(cause, "is not an octal mode such as 0660");
    *mode = strtoull(digits, NULL, 8);
    return true;
}

static struct quantity_text format_in(const struct unit *unit, uint64_t value)
{
    struct quantity_text out;

    while (unit->factor > 1 && (value == 0 || value % unit->factor != 0))
        unit++;
    snprintf(out.text, sizeof out.text, "%" PRIu64 "%s", value / unit->factor, unit->names[0]);
    return out;
}

struct quantity_text quantity_format_count(uint64_t count)
{
    static const struct unit plain = {1, {""}};

    return format_in(&plain, count);
}

struct quantity_text quantity_format_size(uint64_t bytes)
{
    return format_in(size_units, bytes);
}

struct quantity_text quantity_format_duration(uint64_t ms)
{
    return format_in(duration_units, ms);
}

struct quantity_text quantity_format_octal(uint64_t mode)
{
    struct quantity_text out;

    snprintf(out.text, sizeof out.text, "%04" PRIo64, mode);
    return out;
}

struct size_phrase quantity_describe_size(uint64_t bytes)
{
    const struct unit *unit = size_units;
    struct size_phrase out;

    while (unit->factor > 1 && bytes < unit->factor)
        unit++;
    uint64_t whole = bytes / unit->factor;
    uint64_t rest = bytes % unit->factor;
    if (unit->factor == 1)
        snprintf(out.text, sizeof out.text, "%" PRIu64 " byte%s", bytes, bytes == 1 ? "" : "s");
    else if (rest == 0)
        snprintf(out.text, sizeof out.text, "%" PRIu64 "%s", whole, unit->names[0]);
    else
        snprintf(out.text, sizeof out.text, "%" PRIu64 ".%u%s (%" PRIu64 " bytes)", whole,
                 (unsigned)(rest * 10 / unit->factor), unit->names[0], bytes);
    return out;
}
