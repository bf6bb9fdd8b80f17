/* The daemon's log, on stderr: one line a message, whatever text goes into it. Where stderr is
 * systemd's journal, messages go there directly, with fields of their own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LOG_FIELDS_SIZE 2048

void log_start(void);
bool log_is_journald(void);
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* `fields` are KEY=value in clean text, with tabs between them. */
void log_with_fields(const char *fields, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Why the daemon is about to end. It gets out even with no memory or thread to be had. */
void log_fatal(const char *cause);
void log_flush(void);
uint64_t log_dropped(void);
