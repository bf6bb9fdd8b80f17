/* Decodes UTF-8 with the C library, whatever the process's locale is. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Stores the character that starts `text` in *code, and returns its length in bytes. A byte that
 * starts no valid character stands for itself, as in Latin-1, and has length 1. Any thread may call
 * this, also in a forked child. */
size_t utf8_decode(const char *text, uint32_t *code);
