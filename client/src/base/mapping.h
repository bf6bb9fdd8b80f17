/* Memory mappings, and what fork() and LeakSanitizer do with them. On failure these calls return
 * NULL, and set the thread's last error. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* No machine has larger pages, so a multiple of this is a multiple of the page size. */
#define ANY_PAGE 65536
#define WHOLE_PAGES(size) (((size) + ANY_PAGE - 1) / ANY_PAGE * ANY_PAGE)

/* Declares a sanitizer's function, which is NULL unless the program has that sanitizer. */
#define WEAK __attribute__((weak, visibility("default")))

enum access {
    ACCESS_WRITE,
    ACCESS_READ,
    ACCESS_SEALED, /* for a write-sealed file, which Linux before 6.7 maps only privately */
};

/* Maps shared memory, which forked children and core dumps do not get. `align` may be 0. */
void *mapping_of_file(int fd, size_t size, size_t align, enum access access);
/* Maps private memory, of which a forked child sees [wipe_from, wipe_to) as zeroes. All three
 * numbers are multiples of ANY_PAGE. */
void *mapping_of_zeroes(size_t size, size_t wipe_from, size_t wipe_to);
void mapping_free_zeroes(void *memory, size_t size);
