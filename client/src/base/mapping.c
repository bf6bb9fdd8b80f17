#include "client/src/base/mapping.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/src/base/error.h"
#include "proto/base/text.h"

/* Weak: they are found in the program, if it has them. */
#define WEAK __attribute__((weak, visibility("default")))
WEAK void __asan_poison_memory_region(const volatile void *memory, size_t size);
WEAK void __asan_unpoison_memory_region(const volatile void *memory, size_t size);
WEAK void __lsan_register_root_region(const void *memory, size_t size);
WEAK void __lsan_unregister_root_region(const void *memory, size_t size);

static void *fail_to_map(size_t size)
{
    char text[TEXT_BYTES_SIZE];
    const char *cause = strerror(errno);
    error_format(E_SYSTEM, "cannot map %s of address space: %s", text_bytes(text, size), cause);
    return NULL;
}

/* Inaccessible address space that starts at a multiple of `align`. */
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
        return fail_to_map(size);
    if ((size_t)status.st_size < size) {
        error_set(E_PROTOCOL, "the daemon passed less memory than it said");
        return NULL;
    }
    char *at = align > (size_t)sysconf(_SC_PAGESIZE) ? reserve_aligned(size, align) : NULL;
    if (at == MAP_FAILED)
        return fail_to_map(size);

    void *memory = mmap(at, size, access == ACCESS_WRITE ? PROT_READ | PROT_WRITE : PROT_READ,
                        (access == ACCESS_SEALED ? MAP_PRIVATE : MAP_SHARED) | MAP_NORESERVE |
                            (at ? MAP_FIXED : 0),
                        fd, 0);
    if (memory == MAP_FAILED) {
        fail_to_map(size);
        if (at)
            munmap(at, size);
        return NULL;
    }
    if (madvise(memory, size, MADV_DONTFORK) < 0) { /* a child would keep the lease */
        fail_to_map(size);
        munmap(memory, size);
        return NULL;
    }
    madvise(memory, size, MADV_DONTDUMP);
    return memory;
}

void *mapping_of_zeroes(size_t size, size_t wipe_from, size_t wipe_to)
{
    char *memory = reserve_aligned(size, ANY_PAGE);
    if (memory == MAP_FAILED)
        return fail_to_map(size);
    if (mprotect(memory, size, PROT_READ | PROT_WRITE) < 0 ||
        madvise(memory + wipe_from, wipe_to - wipe_from, MADV_WIPEONFORK) < 0) {
        fail_to_map(size);
        munmap(memory, size);
        return NULL;
    }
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

bool asan_is_present(void)
{
    return __asan_poison_memory_region && __asan_unpoison_memory_region;
}

void asan_poison(const void *memory, size_t size)
{
    if (__asan_poison_memory_region)
        __asan_poison_memory_region(memory, size);
}

void asan_unpoison(const void *memory, size_t size)
{
    if (__asan_unpoison_memory_region)
        __asan_unpoison_memory_region(memory, size);
}
