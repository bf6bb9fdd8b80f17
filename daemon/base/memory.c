#include "daemon/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/machine.h"
#include "proto/base/text.h"

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 0x0008U
#endif

static int fail_for_fd(struct failure *failure, const char *action)
{
    if (errno == EMFILE || errno == ENFILE)
        return fail(failure, E_SYSTEM,
                    "the daemon has run out of file descriptors; raise its RLIMIT_NOFILE");
    return fail(failure, E_SYSTEM, "cannot %s: %s", action, strerror(errno));
}

int memory_open_file(const char *name, unsigned flags, struct failure *failure)
{
    flags |= MFD_CLOEXEC | MFD_ALLOW_SEALING;
    int fd = memfd_create(name, flags | MFD_NOEXEC_SEAL);
    if (fd < 0 && errno == EINVAL) /* before Linux 6.3 */
        fd = memfd_create(name, flags);
    if (fd < 0)
        return fail_for_fd(failure, flags & MFD_HUGETLB ? "use huge pages" : "create a memfd");
    if (fchmod(fd, 0600) == 0)
        return fd;
    fail_for_fd(failure, "close a memfd to other users");
    close(fd);
    return failure->code;
}

static void set_size(struct memory *memory, size_t size)
{
    struct stat status;
    bool huge = memory->huge && fstat(memory->fd, &status) == 0;
    memory->page = huge ? (size_t)status.st_blksize : (size_t)sysconf(_SC_PAGESIZE);
    memory->size = (size + memory->page - 1) / memory->page * memory->page;
}

static int reserve(const struct memory *memory, struct failure *failure)
{
    char sizes[2][TEXT_BYTES_SIZE];
    struct rlimit limit;
    text_bytes(sizes[0], memory->size);

    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && memory->size > limit.rlim_cur)
        return fail(failure, E_SYSTEM,
                    "reserving %s exceeds the daemon's file size limit (RLIMIT_FSIZE) of %s",
                    sizes[0], text_bytes(sizes[1], limit.rlim_cur));
    if (ftruncate(memory->fd, (off_t)memory->size) < 0 ||
        fcntl(memory->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return fail(failure, E_SYSTEM, "cannot reserve %s: %s", sizes[0], strerror(errno));
    return 0;
}

static int fail_to_map(size_t size, int error, struct failure *failure)
{
    char sizes[2][TEXT_BYTES_SIZE];
    struct rlimit limit;
    text_bytes(sizes[0], size);
    if (error == ENOMEM && getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        return fail(failure, E_SYSTEM,
                    "cannot map %s within the daemon's address space limit (RLIMIT_AS) of %s; "
                    "raise that, or give the pools a smaller reserve",
                    sizes[0], text_bytes(sizes[1], limit.rlim_cur));
    return fail(failure, E_SYSTEM, "cannot map %s of address space: %s", sizes[0], strerror(error));
}

static int map(struct memory *memory, struct failure *failure)
{
    void *base =
        mmap(NULL, memory->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, memory->fd, 0);
    if (base == MAP_FAILED)
        return fail_to_map(memory->size, errno, failure);
    madvise(base, memory->size, MADV_DONTDUMP);
    memory->base = base;
    return 0;
}

int memory_create(struct memory *memory, const char *name, size_t size, bool huge,
                  struct failure *failure)
{
    *memory = (struct memory){.fd = memory_open_file(name, huge ? MFD_HUGETLB : 0, failure),
                              .huge = huge};
    set_size(memory, size);
    if (memory->fd >= 0 && reserve(memory, failure) == 0 && map(memory, failure) == 0)
        return 0;
    memory_destroy(memory);
    return failure->code;
}

int memory_adopt(struct memory *memory, int fd, size_t size, bool huge, struct failure *failure)
{
    struct stat status;
    *memory = (struct memory){.fd = fd, .huge = huge};
    set_size(memory, size);
    if (fd < 0)
        fail(failure, E_NOT_FOUND,
             "the fd store lacks its memory; is FileDescriptorStoreMax too low?");
    else if (fstat(fd, &status) < 0)
        fail_for_fd(failure, "examine its memory in the fd store");
    else if ((size_t)status.st_size != memory->size)
        fail(failure, E_PROTOCOL, "its memory in the fd store has another size");
    else if (map(memory, failure) == 0)
        return 0;
    memory_destroy(memory);
    return failure->code;
}

void memory_destroy(struct memory *memory)
{
    if (memory->base)
        munmap(memory->base, memory->size);
    if (memory->fd >= 0)
        close(memory->fd);
    *memory = (struct memory){.fd = -1};
}

int memory_commit(const struct memory *memory, size_t from, size_t to, struct failure *failure)
{
    char sizes[2][TEXT_BYTES_SIZE];
    if (TEMP_FAILURE_RETRY(
            fallocate(memory->fd, FALLOC_FL_KEEP_SIZE, (off_t)from, (off_t)(to - from))) == 0)
        return 0;
    int error = errno;
    text_bytes(sizes[0], to - from);
    if (memory->huge && (error == ENOSPC || error == ENOMEM))
        return fail(failure, E_SYSTEM,
                    "%s needs %zu huge pages of %s, and the machine ran out (it has %" PRIu64
                    " in all); raise vm.nr_hugepages, or set huge_pages = no",
                    sizes[0], (to - from + memory->page - 1) / memory->page,
                    text_bytes(sizes[1], memory->page), machine_meminfo("HugePages_Total:"));
    return fail(failure, E_SYSTEM, "cannot commit %s: %s", sizes[0], strerror(error));
}

static int fail_to_lock(uint64_t bytes, int error, struct failure *failure)
{
    char sizes[2][TEXT_BYTES_SIZE];
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return fail(failure, E_SYSTEM,
                "cannot lock %s in memory: %s; the daemon's RLIMIT_MEMLOCK is %s",
                text_bytes(sizes[0], bytes), strerror(error), text_bytes(sizes[1], limit.rlim_cur));
}

int memory_lock(const struct memory *memory, size_t from, size_t to, struct failure *failure)
{
    if (mlock((char *)memory->base + from, to - from) < 0)
        return fail_to_lock(to - from, errno, failure);
    return 0;
}

int memory_check_huge(uint64_t bytes, size_t page, struct failure *failure)
{
    char size[TEXT_BYTES_SIZE];
    size_t pages = (bytes + page - 1) / page;
    /* Mapping huge pages reserves them, and touches none. */
    void *trial = mmap(NULL, pages * page, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
    if (trial != MAP_FAILED) {
        munmap(trial, pages * page);
        return 0;
    }
    return fail(failure, E_SYSTEM,
                "%zu more huge pages of %s are needed, and the machine has %" PRIu64
                " free; raise vm.nr_hugepages, or set huge_pages = no",
                pages, text_bytes(size, page), machine_meminfo("HugePages_Free:"));
}

int memory_check_lock(uint64_t bytes, struct failure *failure)
{
    void *trial = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (trial == MAP_FAILED)
        return fail_to_lock(bytes, errno, failure);
    /* This is charged like a lock, and touches nothing. */
    int error = mlock2(trial, bytes, MLOCK_ONFAULT) ? errno : 0;
    munmap(trial, bytes);
    return error == ENOMEM || error == EPERM ? fail_to_lock(bytes, error, failure) : 0;
}

void memory_unlock(const struct memory *memory, size_t from, size_t to)
{
    munlock((char *)memory->base + from, to - from);
}

void memory_give_back(const struct memory *memory, size_t from, size_t to)
{
    from = (from + memory->page - 1) / memory->page * memory->page;
    to = to / memory->page * memory->page;
    if (from >= to || memory->huge) /* touching a punched huge page could raise SIGBUS */
        return;
    memory_unlock(memory, from, to);
    fallocate(memory->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)from,
              (off_t)(to - from));
}

bool memory_has_pages(const struct memory *memory, size_t from, size_t to)
{
    from = (from + memory->page - 1) / memory->page * memory->page;
    to = to / memory->page * memory->page;
    off_t data = from < to ? lseek(memory->fd, (off_t)from, SEEK_DATA) : -1;
    return data >= 0 && (size_t)data < to;
}

uint64_t memory_committed(const struct memory *memory)
{
    struct stat status;
    return fstat(memory->fd, &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
}

int memory_reopen(const struct memory *memory, bool read_only, struct failure *failure)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", memory->fd);
    int fd = open(path, (read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? fail_for_fd(failure, "reopen the pool through /proc/self/fd") : fd;
}

int memory_lease(const struct memory *memory, uint64_t holder, bool read_only,
                 struct failure *failure)
{
    int fd = memory_reopen(memory, read_only, failure);
    if (fd < 0)
        return fd;
    struct flock lock = {.l_type = F_RDLCK, .l_start = (off_t)holder, .l_len = 1};
    if (fcntl(fd, F_OFD_SETLK, &lock) == 0)
        return fd;
    fail_for_fd(failure, "take a lease on the pool");
    close(fd);
    return failure->code;
}

bool memory_is_leased(const struct memory *memory, uint64_t holder)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = (off_t)holder, .l_len = 1};
    return fcntl(memory->fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}
