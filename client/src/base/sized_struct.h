/* Public structs that begin with their size. */
#pragma once

#include <stddef.h>

/* Copies a caller's struct that begins with its size into ours, zeroing what it lacks. */
int copy_sized(void *ours, size_t our_size, const void *theirs);
