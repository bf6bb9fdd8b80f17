/* Manages a sealed memfd whose whole size is reserved and mapped, and is committed in parts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/wire/errors.h"

struct memory {
    int fd;
    void *base;
    size_t size;
    size_t page;
    bool huge;
};

/* A failure leaves `memory` as memory_destroy() does. */
int memory_create(struct memory *memory, const char *name, size_t size, bool huge,
                  struct failure *failure);
/* Maps a memfd that an earlier daemon made. Fails like memory_create(), also if `fd` is -1. */
int memory_adopt(struct memory *memory, int fd, size_t size, bool huge, struct failure *failure);
void memory_destroy(struct memory *memory);
/* Returns an empty memfd that only the daemon's user can reopen, or a negative error. */
int memory_open_file(const char *name, unsigned flags, struct failure *failure);

/* These take byte ranges, and any thread may call them. */
int memory_commit(const struct memory *memory, size_t from, size_t to, struct failure *failure);
int memory_lock(const struct memory *memory, size_t from, size_t to, struct failure *failure);
/* These fail unless this many more bytes could now be had in huge pages, or be locked. */
int memory_check_huge(uint64_t bytes, size_t page, struct failure *failure);
int memory_check_lock(uint64_t bytes, struct failure *failure);
void memory_unlock(const struct memory *memory, size_t from, size_t to);
/* Gives the whole pages of the range back to the kernel. */
void memory_give_back(const struct memory *memory, size_t from, size_t to);
/* Says whether anyone has touched a whole page of the range since it was last given back. */
bool memory_has_pages(const struct memory *memory, size_t from, size_t to);
/* Returns the committed bytes, as the kernel counts them. */
uint64_t memory_committed(const struct memory *memory);

/* Returns a new descriptor, or a negative error. */
int memory_reopen(const struct memory *memory, bool read_only, struct failure *failure);
/* The same, with a lease: a lock on the byte at offset
 * `holder`, which lasts as long as the descriptor is open or mapped anywhere. */
int memory_lease(const struct memory *memory, uint64_t holder, bool read_only,
                 struct failure *failure);
bool memory_is_leased(const struct memory *memory, uint64_t holder);
