#include "client/ctl/output/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>

#define SECOND INT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

struct strbuf units_size(int64_t bytes)
{
    char text[TEXT_BYTES_SIZE];
    return strbuf_of("%s", text_size(text, sizeof text, (uint64_t)bytes, SIZE_ROUNDED));
}

struct strbuf units_age(int64_t ms)
{
    if (ms < SECOND)
        return strbuf_of("%" PRId64 "ms", ms);
    if (ms < 10 * SECOND && ms % SECOND >= 100)
        return strbuf_of("%" PRId64 ".%" PRId64 "s", ms / SECOND, ms % SECOND / 100);
    if (ms < MINUTE)
        return strbuf_of("%" PRId64 "s", ms / SECOND);
    if (ms < HOUR)
        return strbuf_of("%" PRId64 "m%02" PRId64 "s", ms / MINUTE, ms % MINUTE / SECOND);
    if (ms < DAY)
        return strbuf_of("%" PRId64 "h%02" PRId64 "m", ms / HOUR, ms % HOUR / MINUTE);
    return strbuf_of("%" PRId64 "d%02" PRId64 "h", ms / DAY, ms % DAY / HOUR);
}

struct strbuf units_compact(double number)
{
    if (number < 99999.5)
        return strbuf_of(number > 0 && number < 9.95 && number != (int)number ? "%.1f" : "%.0f",
                         number);
    const char *prefix = "kMGTPE";
    for (number /= 1000; number >= 999.95 && prefix[1]; prefix++)
        number /= 1000;
    return strbuf_of("%.1f%c", number, *prefix);
}

static size_t cells_of(int64_t part, int64_t whole, size_t width)
{
    if (part <= 0)
        return 0;
    if (part >= whole)
        return width;
    size_t cells = (size_t)((double)part / (double)whole * (double)width);
    return cells > 0 ? cells : 1;
}

struct strbuf units_bar(int64_t used, int64_t ready, int64_t whole, size_t width)
{
    struct strbuf bar = strbuf_of("[%*s]", (int)width, "");
    memset(bar.text + 1, '-', cells_of(ready, whole, width));
    memset(bar.text + 1, '#', cells_of(used, whole, width));
    return bar;
}

struct strbuf units_count(int64_t count, const char *noun)
{
    return strbuf_of("%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

struct strbuf units_local_time(const char *time)
{
    int64_t unix_ms;
    struct tm local;
    struct strbuf strbuf = strbuf_of("%s", time);
    if (units_parse_time(time, &unix_ms) && localtime_r(&(time_t){unix_ms / SECOND}, &local))
        strftime(strbuf.text, sizeof strbuf.text, "%Y-%m-%d %H:%M:%S", &local);
    return strbuf;
}

/* Moves *cursor past a fraction of a second, such as ".25", and returns it in milliseconds. */
static int take_fraction(const char **cursor)
{
    int ms = 0;
    if (**cursor == '.' && isdigit((unsigned char)(*cursor)[1]))
        for (int weight = 100; isdigit((unsigned char)*++*cursor); weight /= 10)
            ms += weight * (**cursor - '0');
    return ms;
}

/* Parses the first form that fits, with today as the default date. Returns the rest, or NULL. */
static const char *take_calendar(const char *text, struct tm *out, bool *dated)
{
    static const char *const forms[] = {
        "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M",
        "%Y-%m-%d",          "%H:%M:%S",          "%H:%M",
    };
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        localtime_r(&(time_t){time(NULL)}, out);
        out->tm_hour = out->tm_min = out->tm_sec = 0;
        const char *rest = strptime(text, forms[i], out);
        if (rest) {
            *dated = forms[i][1] == 'Y';
            return rest;
        }
    }
    return NULL;
}

static bool is_real_date(struct tm calendar)
{
    int day = calendar.tm_mday;
    timegm(&calendar);
    return calendar.tm_mday == day;
}

static time_t local_seconds(struct tm calendar, int days_back)
{
    calendar.tm_mday -= days_back;
    calendar.tm_isdst = -1;
    return mktime(&calendar);
}

bool units_parse_time(const char *text, int64_t *unix_ms)
{
    struct tm calendar;
    bool dated = false;
    const char *rest = take_calendar(text, &calendar, &dated);
    if (!rest || !is_real_date(calendar))
        return false;
    int ms = take_fraction(&rest);

    time_t seconds = local_seconds(calendar, 0);
    if (*rest) {
        struct tm zone = {0};
        rest = strptime(rest, "%z", &zone);
        if (!rest || *rest || !dated)
            return false;
        seconds = timegm(&calendar) - zone.tm_gmtoff;
    } else if (!dated && seconds * SECOND > units_unix_ms()) {
        seconds = local_seconds(calendar, 1);
    }
    *unix_ms = seconds * SECOND + ms;
    return true;
}

int64_t units_unix_ms(void)
{
    return clock_ns(CLOCK_REALTIME) / 1000000;
}
