/* Text that is safe to show, whoever wrote it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Room for the clean form of `length` bytes. */
#define TEXT_CLEAN_SIZE(length) (4 * (length) + 1)
#define TEXT_BYTES_SIZE 24

/* Copies valid, printable UTF-8, and spells every other byte as \xNN: control characters, and those
 * that break lines or reorder text. Stops at a whole character when `out` is full. Returns `out`.
 */
char *text_clean(char *out, size_t size, const char *text);
/* "4 MiB", "1.5 GiB", "100 B". Returns `out`. */
char *text_bytes(char out[TEXT_BYTES_SIZE], uint64_t bytes);
