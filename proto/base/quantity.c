#include "proto/base/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proto/base/text.h"

#define DIGITS "0123456789"
#define NS_PER_MS 1000000
/* Arithmetic stops here. UINT64_MAX is left for callers, to mean unlimited. */
#define SATURATED (UINT64_MAX - 1)

/* A table runs from the largest unit down to 1. The first name is the one that is written. */
struct unit {
    uint64_t factor;
    const char *names[6];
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

struct number {
    uint64_t whole;
    const char *decimals; /* These are the digits after the point, and all that follows them. */
    size_t precision;     /* This counts the decimals, leaving out trailing zeros. */
    const char *unit;     /* This is the rest of the text, after any blanks. */
};

/* Returns 0 for an unknown unit. */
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
    return isdigit((unsigned char)c);
}

static uint64_t multiply_add(uint64_t value, uint64_t factor, uint64_t addend)
{
    return value > (SATURATED - addend) / factor ? SATURATED : value * factor + addend;
}

/* The result is rounded up. */
static uint64_t number_times(const struct number *number, uint64_t factor)
{
    uint64_t part = 0;
    for (size_t i = number->precision; i-- > 0;)
        part = ((uint64_t)(number->decimals[i] - '0') * factor + part + 9) / 10;
    return multiply_add(number->whole, factor, part);
}

static bool scan_number(const char *text, const char *expected, struct number *number,
                        struct cause *cause)
{
    const char *at = text + (*text == '+' || *text == '-');
    *number = (struct number){.decimals = "", .unit = ""};
    if (!is_digit(at[0]) && !(at[0] == '.' && is_digit(at[1])))
        return refuse_with(cause, "is not %s", expected);
    if (*text == '-')
        return refuse_with(cause, "is negative");
    if (strncasecmp(at, "0x", 2) == 0)
        return refuse_with(cause, "is hexadecimal; write it in decimal");

    for (; is_digit(*at) || (*at == '_' && is_digit(at[1])); at++)
        if (*at != '_')
            number->whole = multiply_add(number->whole, 10, (uint64_t)(*at - '0'));
    if (at[0] == '.' && is_digit(at[1])) {
        number->decimals = ++at;
        for (; is_digit(*at); at++)
            if (*at != '0')
                number->precision = (size_t)(at + 1 - number->decimals);
    }
    at += text_blanks_length(at);
    number->unit = at;
    if (at[0] == ',' && is_digit(at[1]))
        return refuse_with(cause, "has an ambiguous comma; write thousands as 1000 or 1_000, "
                                  "and fractions as 1.5");
    if (is_digit(at[0]) || ((at[0] == '.' || at[0] == '\'') && is_digit(at[1])))
        return refuse_with(cause, "is not one number; write thousands as 1000 or 1_000");
    return true;
}

static bool check_precision(const struct number *number, struct cause *cause)
{
    return number->precision <= 6 || refuse_with(cause, "has more than six decimals");
}

/* In much of the world 4.096 is four thousand and ninety-six. */
static bool check_whole(const struct number *number, const char *expected, struct cause *cause)
{
    if (strspn(number->decimals, DIGITS) == 3 && number->whole > 0)
        return refuse_with(cause, "has an ambiguous point; write thousands as 1000 or 1_000");
    return number->precision == 0 || refuse_with(cause, "is not %s", expected);
}

static bool refuse_count_unit(const struct number *number, struct cause *cause)
{
    uint64_t binary = unit_factor(size_units, number->unit);
    if (binary <= 1 || number->unit[1] != '\0' || number_times(number, binary) == SATURATED)
        return refuse_with(cause, "is not a plain number; a count takes no unit");
    uint64_t decimal = 1;
    for (uint64_t rest = binary; rest > 1; rest /= 1024)
        decimal *= 1000;
    return refuse_with(cause, "is ambiguous as a count; write %" PRIu64 " or %" PRIu64,
                       number_times(number, decimal), number_times(number, binary));
}

bool quantity_parse_count(const char *text, uint64_t *count, struct cause *cause)
{
    struct number number;
    if (!scan_number(text, "a number", &number, cause) || !check_precision(&number, cause))
        return false;
    if (*number.unit)
        return refuse_count_unit(&number, cause);
    *count = number.whole;
    return check_whole(&number, "a whole number", cause);
}

bool quantity_parse_size(const char *text, uint64_t *bytes, struct cause *cause)
{
    struct number number;
    if (!scan_number(text, "a size such as 4096, 64K or 1.5G", &number, cause) ||
        !check_precision(&number, cause))
        return false;
    uint64_t factor = unit_factor(size_units, number.unit);
    if (factor == 0)
        return refuse_with(cause, "has the unknown unit %s; use B, K, M, G or T",
                           short_text_quote(number.unit).text);
    *bytes = number_times(&number, factor);
    return factor > 1 ||
           check_whole(&number, "a whole number of bytes; add a unit such as K or M", cause);
}

bool quantity_parse_duration(const char *text, uint64_t *ms, struct cause *cause)
{
    uint64_t ns = 0;
    const char *part = text;
    do {
        struct number number;
        if (!scan_number(part, "a duration such as 250ms, 30s or 5min", &number, cause))
            return false;
        if (!*number.unit && part == text && number_times(&number, 1) == 0)
            break;
        if (!*number.unit)
            return refuse_with(cause, "needs a unit; write %.24sms, %.24ss or %.24smin", text, text,
                               text);
        size_t length = text_word_length(number.unit, DIGITS);
        uint64_t factor =
            unit_factor(duration_units, short_text_of("%.*s", (int)length, number.unit).text);
        part = number.unit + length + text_blanks_length(number.unit + length);
        if (factor == 0 || (*part && !is_digit(*part)))
            return refuse_with(cause, "has the unknown unit %s; use ms, s, min, h or d",
                               short_text_quote(number.unit).text);
        ns = multiply_add(number_times(&number, factor * NS_PER_MS), 1, ns);
    } while (*part);
    *ms = ns / NS_PER_MS + (ns % NS_PER_MS >= NS_PER_MS / 2);
    if (*ms == 0 && ns > 0)
        *ms = 1;
    return true;
}

bool quantity_parse_octal(const char *text, uint64_t *mode, struct cause *cause)
{
    const char *digits = text + (strncasecmp(text, "0o", 2) == 0 ? 2 : 0);
    size_t length = strspn(digits, "01234567");
    if (length < 3 || length > 5 || digits[length] != '\0')
        return refuse_with(cause, "is not an octal mode such as 0660");
    *mode = strtoull(digits, NULL, 8);
    return true;
}

static struct short_text format_in(const struct unit *unit, uint64_t value)
{
    while (unit->factor > 1 && (value == 0 || value % unit->factor != 0))
        unit++;
    return short_text_of("%" PRIu64 "%s", value / unit->factor, unit->names[0]);
}

struct short_text quantity_format_count(uint64_t count)
{
    return short_text_of("%" PRIu64, count);
}

struct short_text quantity_format_size(uint64_t bytes)
{
    return format_in(size_units, bytes);
}

struct short_text quantity_format_duration(uint64_t ms)
{
    return format_in(duration_units, ms);
}

struct short_text quantity_format_octal(uint64_t mode)
{
    return short_text_of("%04" PRIo64, mode);
}

struct short_text quantity_describe_size(uint64_t bytes)
{
    struct short_text out;
    text_size(out.text, sizeof out.text, bytes, SIZE_EXACT);
    return out;
}
