/* The library's mappings, and what a fork and the sanitizers are told of them. Each returns NULL
 * and sets the thread's last error on failure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* No machine's pages are larger, so memory that starts at a multiple of this starts a page. */
#define ANY_PAGE 65536
#define WHOLE_PAGES(size) (((size) + ANY_PAGE - 1) / ANY_PAGE * ANY_PAGE)

/* Declares a sanitizer's function, which is NULL unless the program has that sanitizer. */
#define WEAK __attribute__((weak, visibility("default")))

enum access {
    ACCESS_WRITE,
    ACCESS_READ,
    ACCESS_SEALED, /* of a file that nobody can write, which Linux before 6.7 maps only privately */
};

/* Shared; left out of children and of core dumps. `align` may be 0. */
void *mapping_of_file(int fd, size_t size, size_t align, enum access access);
/* Private. A forked child sees zeroes in [wipe_from, wipe_to). All are multiples of ANY_PAGE. */
void *mapping_of_zeroes(size_t size, size_t wipe_from, size_t wipe_to);
void mapping_free_zeroes(void *memory, size_t size);
