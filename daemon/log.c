#include "daemon/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/sink.h"
#include "proto/text.h"

static struct sink sink = SINK_INIT(STDERR_FILENO);

void log_line(const char *format, ...)
{
    char text[2048] = "poold: ";
    char clean[TEXT_CLEAN_SIZE(sizeof text)];
    size_t prefix = sizeof "poold: " - 1;
    va_list args;
    va_start(args, format);
    vsnprintf(text + prefix, sizeof text - prefix, format, args);
    va_end(args);
    sink_put(&sink, text_clean(clean, sizeof clean, text));
}

void log_flush(void)
{
    sink_flush(&sink);
}

uint64_t log_dropped(void)
{
    return sink.dropped;
}
