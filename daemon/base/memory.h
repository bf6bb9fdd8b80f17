/* A sealed memfd with its whole size reserved and mapped, of which parts are committed. */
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

/* On failure, `memory` is as after memory_destroy(). */
int memory_create(struct memory *memory, const char *name, size_t size, bool huge,
                  struct failure *failure);
/* The same for one that an earlier daemon made. `fd` may be -1, which fails. */
int memory_adopt(struct memory *memory, int fd, size_t size, bool huge, struct failure *failure);
void memory_destroy(struct memory *memory);
/* An empty memfd that only the daemon's user can reopen, or a negative error. */
int memory_open_file(const char *name, unsigned flags, struct failure *failure);

/* These take byte ranges, and any thread may call them. */
int memory_commit(const struct memory *memory, size_t from, size_t to, struct failure *failure);
int memory_lock(const struct memory *memory, size_t from, size_t to, struct failure *failure);
/* Could this many more bytes be had in huge pages, or be locked, as things are now? */
int memory_check_huge(uint64_t bytes, size_t page, struct failure *failure);
int memory_check_lock(uint64_t bytes, struct failure *failure);
void memory_unlock(const struct memory *memory, size_t from, size_t to);
/* Gives the whole pages of the range back to the kernel. */
void memory_give_back(const struct memory *memory, size_t from, size_t to);
/* As the kernel counts it. */
uint64_t memory_committed(const struct memory *memory);

/* A descriptor whose lock on the byte `holder` lasts as long as it is open or mapped anywhere; or a
 * negative error. */
int memory_lease(const struct memory *memory, uint64_t holder, bool read_only,
                 struct failure *failure);
bool memory_is_leased(const struct memory *memory, uint64_t holder);
