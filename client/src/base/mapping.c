#include "client/src/base/mapping.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/src/base/error.h"
#include "proto/base/text.h"

WEAK void __lsan_register_root_region(const void *memory, size_t size);
WEAK void __lsan_unregister_root_region(const void *memory, size_t size);

/* Sets the last error from errno, and unmaps `reserved` unless it is NULL. */
static void *fail_to_map(void *reserved, size_t size)
{
    char text[TEXT_BYTES_SIZE];
    const char *cause = strerror(errno);
    error_format(E_SYSTEM, "cannot map %s of address space: %s", text_bytes(text, size), cause);
    if (reserved)
        munmap(reserved, size);
    return NULL;
}

/* Reserves inaccessible address space that starts at a multiple of `align`. */
static char *reserve_aligned(size_t size, size_t align)
{
    char *room =
        mmap(NULL, size + align, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return MAP_FAILED;
    size_t before = -(uintptr_t)room & (align - 1);
    if (before)
        munmap(room, before);
    munmap(room + before + size, align - before);
    return room + before;
}

void *mapping_of_file(int fd, size_t size, size_t align, enum access access)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_to_map(NULL, size);
    if ((size_t)status.st_size < size) {
        error_set(E_PROTOCOL, "the daemon passed less memory than it said");
        return NULL;
    }
    char *at = NULL;
    if (align > (size_t)sysconf(_SC_PAGESIZE) && (at = reserve_aligned(size, align)) == MAP_FAILED)
        return fail_to_map(NULL, size);

    int flags = (access == ACCESS_SEALED ? MAP_PRIVATE : MAP_SHARED) | (at ? MAP_FIXED : 0);
    int protection = access == ACCESS_WRITE ? PROT_READ | PROT_WRITE : PROT_READ;
    void *memory = mmap(at, size, protection, flags | MAP_NORESERVE, fd, 0);
    if (memory == MAP_FAILED)
        return fail_to_map(at, size);
    if (madvise(memory, size, MADV_DONTFORK) < 0) /* or a child would prolong the lease */
        return fail_to_map(memory, size);
    madvise(memory, size, MADV_DONTDUMP);
    return memory;
}

void *mapping_of_zeroes(size_t size, size_t wipe_from, size_t wipe_to)
{
    char *memory = reserve_aligned(size, ANY_PAGE);
    if (memory == MAP_FAILED)
        return fail_to_map(NULL, size);
    if (mprotect(memory, size, PROT_READ | PROT_WRITE) < 0 ||
        madvise(memory + wipe_from, wipe_to - wipe_from, MADV_WIPEONFORK) < 0)
        return fail_to_map(memory, size);
    madvise(memory, size, MADV_NOHUGEPAGE); /* little of it is ever touched */
    if (__lsan_register_root_region)        /* it points to the heap */
        __lsan_register_root_region(memory, size);
    return memory;
}

void mapping_free_zeroes(void *memory, size_t size)
{
    if (__lsan_unregister_root_region)
        __lsan_unregister_root_region(memory, size);
    munmap(memory, size);
}
