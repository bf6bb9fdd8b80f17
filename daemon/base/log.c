#include "daemon/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/sink.h"
#include "daemon/base/systemd.h"
#include "proto/base/text.h"

#define MESSAGE_SIZE 2048

static struct sink sink = SINK_INIT(STDERR_FILENO);

void log_start(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    char ours[48];
    struct stat status;
    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return;
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    if (strcmp(stream, ours) == 0)
        sink.deliver = systemd_journal_send; /* on the sink's thread: journald may be slow */
}

bool log_is_journald(void)
{
    return sink.deliver;
}

void log_with_fields(const char *fields, const char *format, ...)
{
    char text[MESSAGE_SIZE];
    char line[LOG_FIELDS_SIZE + TEXT_CLEAN_SIZE(MESSAGE_SIZE) + 16] = "poold: ";
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (log_is_journald())
        snprintf(line, sizeof line, "%s\tMESSAGE=", fields);
    size_t length = strlen(line);
    text_clean(line + length, sizeof line - length, text);
    sink_put(&sink, line);
}

void log_fatal(const char *cause)
{
    char clean[TEXT_CLEAN_SIZE(MESSAGE_SIZE)];
    uint64_t dropped = sink.dropped;
    log_with_fields("PRIORITY=3", "%s", cause);
    if (sink.dropped != dropped || !sink.started)
        fprintf(stderr, "poold: %s\n", text_clean(clean, sizeof clean, cause));
}

void log_flush(void)
{
    sink_flush(&sink);
}

uint64_t log_dropped(void)
{
    return sink.dropped;
}
