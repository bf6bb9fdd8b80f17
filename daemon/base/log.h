/* Writes the daemon's log to stderr, one line a message whatever text goes into it. If stderr leads
 * to journald, messages go there directly, with fields of their own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LOG_FIELDS_SIZE 2048

void log_start(void);
bool log_is_journald(void);
/* `fields` are journald's KEY=value pairs, in clean text with tabs between them. */
void log_with_fields(const char *fields, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
#define log_line(...) log_with_fields("PRIORITY=6", __VA_ARGS__)
/* Logs why the daemon is about to exit. This works even when there is no memory or thread. */
void log_fatal(const char *cause);
void log_flush(void);
uint64_t log_dropped(void);
