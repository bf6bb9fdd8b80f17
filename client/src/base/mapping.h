/* Memory mappings, and what fork(), mlockall() and LeakSanitizer do with them. On failure the
 * mapping_of calls return NULL, and set the thread's last error. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No machine has larger pages, so a multiple of this is a multiple of the page size. */
#define ANY_PAGE 65536
#define WHOLE_PAGES(size) (((size) + ANY_PAGE - 1) / ANY_PAGE * ANY_PAGE)

/* Declares a sanitizer's function, which is NULL unless the program has that sanitizer. */
#define WEAK __attribute__((weak, visibility("default")))

enum access {
    ACCESS_WRITE,
    ACCESS_SEALED, /* for a write-sealed file, which Linux before 6.7 maps only privately */
};

/* Finding out whether the program locks its memory takes three system calls. Until the end of the
 * block, the calls below do that only once. The block must not run the program's code. */
#define MAPPING_GROUP() \
    __attribute__((cleanup(mapping_group_end), unused)) bool is_outermost_ = mapping_group_begin()
bool mapping_group_begin(void);
void mapping_group_end(const bool *is_outermost);

/* Maps shared memory, which forked children and core dumps do not get. `align` may be 0. */
void *mapping_of_file(int fd, size_t size, size_t align, enum access access);
/* Does the same, but the mapping is inaccessible and not locked. Returns NULL with errno. */
void *mapping_reserve_file(int fd, uint64_t size, size_t align);
/* Locks a range if the program has asked for its future mappings to be. Returns false with errno.
 */
bool mapping_lock(const void *start, size_t size);
/* Sets the last error from errno, naming the limit that a mapping of `size` has hit. */
int mapping_fail(uint64_t size);
/* Maps private memory, of which a forked child sees [wipe_from, wipe_to) as zeroes. All three
 * numbers are multiples of ANY_PAGE. */
void *mapping_of_zeroes(size_t size, size_t wipe_from, size_t wipe_to);
void mapping_free_zeroes(void *memory, size_t size);
