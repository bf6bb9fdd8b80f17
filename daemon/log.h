/* The daemon's log, on stderr: one line a message, whatever text goes into it. */
#pragma once

#include <stdint.h>

void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_flush(void);
uint64_t log_dropped(void);
