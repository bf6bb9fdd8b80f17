#include "client/src/base/mapping.h"

#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "client/src/base/error.h"
#include "client/src/base/thread.h"
#include "proto/base/text.h"

WEAK void __lsan_register_root_region(const void *memory, size_t size);
WEAK void __lsan_unregister_root_region(const void *memory, size_t size);

/* In a program that locks its memory, this much of a mapping is locked at once. The rest of a large
 * one is mostly unused, so it is locked as it is touched. The kernel charges even that in whole, so
 * it is done only if it takes no more than this share of the program's allowance. */
#define LOCKED_AT_ONCE ((size_t)256 << 10)
#define ALLOWANCE_SHARE 16

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static _Thread_local struct {
    bool is_open;
    bool program_locks_memory;
} group THREAD_MODEL;

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static rlim_t limit_of(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

int mapping_fail(uint64_t size)
{
    static const struct {
        int error, resource;
        const char *name;
    } limits[] = {
        {EAGAIN, RLIMIT_MEMLOCK, "memlock limit (RLIMIT_MEMLOCK, ulimit -l)"},
        {ENOMEM, RLIMIT_AS, "address space limit (RLIMIT_AS, ulimit -v)"},
        {ENOMEM, RLIMIT_DATA, "data limit (RLIMIT_DATA, ulimit -d)"},
    };
    char sizes[2][TEXT_BYTES_SIZE];
    int error = errno;
    text_bytes(sizes[0], size);
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        if (error == limits[i].error && limit_of(limits[i].resource) != RLIM_INFINITY)
            return error_format(E_SYSTEM, "cannot map %s within this process's %s of %s", sizes[0],
                                limits[i].name, text_bytes(sizes[1], limit_of(limits[i].resource)));
    return error_format(E_SYSTEM, "cannot map %s of address space: %s%s", sizes[0], strerror(error),
                        error == ENOMEM ? "; no free range is that large, or the process is at "
                                          "vm.max_map_count"
                                        : "");
}

/* Unmaps `memory` unless it is NULL, and leaves errno as it is. */
static void *undo(void *memory, size_t size)
{
    int error = errno;
    if (memory)
        munmap(memory, size);
    errno = error;
    return NULL;
}

/* Sets the last error from errno, and unmaps `reserved` unless it is NULL. */
static void *fail_to_map(void *reserved, size_t size)
{
    mapping_fail(size);
    return undo(reserved, size);
}

/* Says whether mlockall(MCL_FUTURE) is in force, under which a new page cannot be discarded. */
static bool new_pages_are_locked(void)
{
    void *probe = mmap(NULL, page_size(), PROT_NONE, ANONYMOUS, -1, 0);
    if (probe == MAP_FAILED)
        return errno == EAGAIN;
    bool is_locked = madvise(probe, page_size(), MADV_DONTNEED) < 0 && errno == EINVAL;
    munmap(probe, page_size());
    return is_locked;
}

bool mapping_group_begin(void)
{
    if (group.is_open)
        return false;
    group.program_locks_memory = new_pages_are_locked();
    return group.is_open = true;
}

void mapping_group_end(const bool *is_outermost)
{
    group.is_open &= !*is_outermost;
}

static bool lock(const void *start, size_t size)
{
    if (mlock(start, size) == 0)
        return true;
    errno = EAGAIN; /* as mmap() says it */
    return false;
}

bool mapping_lock(const void *start, size_t size)
{
    MAPPING_GROUP();
    return !group.program_locks_memory || lock(start, size);
}

static bool lock_as_used(char *start, size_t size)
{
    if (!group.program_locks_memory)
        return true;
    if (size > LOCKED_AT_ONCE && size <= limit_of(RLIMIT_MEMLOCK) / ALLOWANCE_SHARE)
        mlock2(start + LOCKED_AT_ONCE, size - LOCKED_AT_ONCE, MLOCK_ONFAULT);
    return lock(start, size < LOCKED_AT_ONCE ? size : LOCKED_AT_ONCE);
}

static bool can_grow(int fd)
{
    struct statfs system;
    return fd < 0 || (fstatfs(fd, &system) == 0 && (uint32_t)system.f_type != HUGETLBFS_MAGIC);
}

/* Maps a range that is not locked, at `at` unless that is NULL. Under MCL_FUTURE mmap() would
 * charge all of it to the memlock limit, but a mapping that grows keeps its flags. */
static char *map_unlocked(char *at, size_t size, int protection, int flags, int fd)
{
    void *memory;
    flags |= MAP_NORESERVE;
    if (!group.program_locks_memory || !can_grow(fd)) {
        memory = mmap(at, size, protection, flags | (at ? MAP_FIXED : 0), fd, 0);
        return memory == MAP_FAILED ? NULL : memory;
    }
    void *first = mmap(NULL, page_size(), PROT_NONE, flags, fd, 0);
    if (first == MAP_FAILED)
        return NULL;
    munlock(first, page_size());
    memory = mremap(first, page_size(), size, MREMAP_MAYMOVE | (at ? MREMAP_FIXED : 0), at);
    if (memory == MAP_FAILED)
        return undo(first, page_size());
    return mprotect(memory, size, protection) < 0 ? undo(at ? NULL : memory, size) : memory;
}

/* Maps private memory that starts at a multiple of `align`. */
static char *map_aligned(size_t size, size_t align, int protection)
{
    char *room = map_unlocked(NULL, size + align, protection, ANONYMOUS, -1);
    if (!room)
        return NULL;
    size_t before = -(uintptr_t)room & (align - 1);
    if (before)
        munmap(room, before);
    munmap(room + before + size, align - before);
    return room + before;
}

static void *map_file(int fd, size_t size, size_t align, int protection, int flags)
{
    char *at = NULL;
    if (align > page_size() && !(at = map_aligned(size, align, PROT_NONE)))
        return NULL;
    void *memory = map_unlocked(at, size, protection, flags, fd);
    if (!memory)
        return undo(at, size);
    if (madvise(memory, size, MADV_DONTFORK) < 0) /* or a child would prolong the lease */
        return undo(memory, size);
    madvise(memory, size, MADV_DONTDUMP);
    return memory;
}

void *mapping_reserve_file(int fd, uint64_t size, size_t align)
{
    MAPPING_GROUP();
    errno = ENOMEM;
    return size <= SIZE_MAX / 2 ? map_file(fd, (size_t)size, align, PROT_NONE, MAP_SHARED) : NULL;
}

void *mapping_of_file(int fd, size_t size, size_t align, enum access access)
{
    MAPPING_GROUP();
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_to_map(NULL, size);
    if ((size_t)status.st_size < size) {
        error_set(E_PROTOCOL, "the daemon passed less memory than it said");
        return NULL;
    }
    bool is_sealed = access == ACCESS_SEALED;
    char *memory = is_sealed ? map_file(fd, size, align, PROT_READ, MAP_PRIVATE)
                             : map_file(fd, size, align, PROT_READ | PROT_WRITE, MAP_SHARED);
    if (!memory || !(is_sealed ? mapping_lock(memory, size) : lock_as_used(memory, size)))
        return fail_to_map(memory, size);
    return memory;
}

void *mapping_of_zeroes(size_t size, size_t wipe_from, size_t wipe_to)
{
    MAPPING_GROUP();
    char *memory = map_aligned(size, ANY_PAGE, PROT_READ | PROT_WRITE);
    if (!memory || !lock_as_used(memory, size))
        return fail_to_map(memory, size);
    if (wipe_from < wipe_to)
        madvise(memory + wipe_from, wipe_to - wipe_from, MADV_WIPEONFORK); /* gVisor lacks it */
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
