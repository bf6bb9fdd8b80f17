#include "tests/faults/fault.h"

#include <errno.h>
#include <fcntl.h>
#include <msgpack.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/base/systemd.h"

#define MOCK(result, name)                         \
    __typeof__(name) __real_##name, __wrap_##name; \
    result __wrap_##name

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments bring their own
/* Defines a mock that returns `failed` and sets errno when the plan says that it should fail. */
#define FALLIBLE(result, name, parameters, arguments, error, failed)           \
    MOCK(result, name) parameters                                              \
    {                                                                          \
        return should_fail(#name, error) ? (failed) : __real_##name arguments; \
    }
#define ALLOCATION(result, name, parameters, arguments, failed) \
    FALLIBLE(result, name, parameters, arguments, HEAP, failed)
#define SYSTEM_CALL(name, parameters, arguments, error) \
    FALLIBLE(int, name, parameters, arguments, error, -1)
// NOLINTEND(bugprone-macro-parentheses)

#define HEAP (-ENOMEM) /* ENOMEM, from an allocation */

static struct fault_plan own_plan;
struct fault_plan *fault_plan = &own_plan;
static bool is_supervisor;
static _Thread_local bool is_exempt;

static bool should_fail(const char *call, int error)
{
    struct fault_plan *plan = fault_plan;
    if (!plan->is_armed || is_exempt || plan->for_supervisor != is_supervisor ||
        (plan->is_persistent && error != HEAP))
        return false;
    long left = --plan->countdown;
    if (left > 0 || (left < 0 && !plan->is_persistent))
        return false;
    if (left == 0) {
        snprintf(plan->call, sizeof plan->call, "%s", call);
        plan->error = abs(error);
    }
    errno = abs(error);
    return true;
}

// clang-format off
ALLOCATION(void *, malloc, (size_t size), (size), NULL)
ALLOCATION(void *, calloc, (size_t count, size_t size), (count, size), NULL)
ALLOCATION(void *, realloc, (void *old, size_t size), (old, size), NULL)
ALLOCATION(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size), NULL)
ALLOCATION(void *, aligned_alloc, (size_t align, size_t size), (align, size), NULL)
ALLOCATION(char *, strdup, (const char *text), (text), NULL)
ALLOCATION(FILE *, open_memstream, (char **text, size_t *size), (text, size), NULL)
ALLOCATION(int, setenv, (const char *name, const char *value, int force), (name, value, force), -1)
ALLOCATION(msgpack_zone *, msgpack_zone_new, (size_t size), (size), NULL)
ALLOCATION(msgpack_unpack_return, msgpack_unpack,
           (const char *bytes, size_t size, size_t *at, msgpack_zone *zone, msgpack_object *out),
           (bytes, size, at, zone, out), MSGPACK_UNPACK_NOMEM_ERROR)
ALLOCATION(msgpack_unpack_return, msgpack_unpack_next,
           (msgpack_unpacked *out, const char *bytes, size_t size, size_t *at),
           (out, bytes, size, at), MSGPACK_UNPACK_NOMEM_ERROR)

SYSTEM_CALL(socket, (int domain, int type, int protocol), (domain, type, protocol), EMFILE)
SYSTEM_CALL(accept4, (int fd, __SOCKADDR_ARG from, socklen_t *size, int flags),
            (fd, from, size, flags), EMFILE)
SYSTEM_CALL(memfd_create, (const char *name, unsigned flags), (name, flags), EMFILE)
SYSTEM_CALL(eventfd, (unsigned count, int flags), (count, flags), EMFILE)
SYSTEM_CALL(signalfd, (int fd, const sigset_t *set, int flags), (fd, set, flags), EMFILE)
SYSTEM_CALL(epoll_create1, (int flags), (flags), EMFILE)
SYSTEM_CALL(timerfd_create, (clockid_t clock, int flags), (clock, flags), EMFILE)
SYSTEM_CALL(dup2, (int from, int to), (from, to), EMFILE)
SYSTEM_CALL(bind, (int fd, __CONST_SOCKADDR_ARG to, socklen_t size), (fd, to, size), ENOSPC)
SYSTEM_CALL(connect, (int fd, __CONST_SOCKADDR_ARG to, socklen_t size), (fd, to, size), ENOBUFS)
SYSTEM_CALL(listen, (int fd, int backlog), (fd, backlog), ENOBUFS)
SYSTEM_CALL(getsockname, (int fd, __SOCKADDR_ARG out, socklen_t *size), (fd, out, size), ENOBUFS)
SYSTEM_CALL(getsockopt, (int fd, int level, int name, void *out, socklen_t *size),
            (fd, level, name, out, size), ENOBUFS)
SYSTEM_CALL(setsockopt, (int fd, int level, int name, const void *value, socklen_t size),
            (fd, level, name, value, size), ENOBUFS)
SYSTEM_CALL(epoll_ctl, (int set, int action, int fd, struct epoll_event *event),
            (set, action, fd, event), ENOSPC)
SYSTEM_CALL(poll, (struct pollfd *fds, nfds_t count, int timeout), (fds, count, timeout), ENOMEM)
SYSTEM_CALL(fstat, (int fd, struct stat *out), (fd, out), ENOMEM)
SYSTEM_CALL(lstat, (const char *path, struct stat *out), (path, out), ENOMEM)
SYSTEM_CALL(fchmod, (int fd, mode_t mode), (fd, mode), ENOMEM)
SYSTEM_CALL(chmod, (const char *path, mode_t mode), (path, mode), ENOMEM)
SYSTEM_CALL(flock, (int fd, int action), (fd, action), ENOLCK)
SYSTEM_CALL(ftruncate, (int fd, off_t size), (fd, size), EFBIG)
SYSTEM_CALL(fallocate, (int fd, int mode, off_t from, off_t size), (fd, mode, from, size), ENOSPC)
SYSTEM_CALL(mprotect, (void *at, size_t size, int protection), (at, size, protection), ENOMEM)
SYSTEM_CALL(madvise, (void *at, size_t size, int advice), (at, size, advice), ENOMEM)
SYSTEM_CALL(mlock, (const void *at, size_t size), (at, size), ENOMEM)
SYSTEM_CALL(fork, (void), (), EAGAIN)
SYSTEM_CALL(execv, (const char *path, char *const argv[]), (path, argv), ENOMEM)
FALLIBLE(ssize_t, read, (int fd, void *out, size_t size), (fd, out, size), EIO, -1)
FALLIBLE(ssize_t, readlink, (const char *path, char *out, size_t size), (path, out, size), ENOMEM, -1)
FALLIBLE(ssize_t, getrandom, (void *out, size_t size, unsigned flags), (out, size, flags), EAGAIN, -1)
FALLIBLE(ssize_t, send, (int fd, const void *bytes, size_t size, int flags),
         (fd, bytes, size, flags), ENOBUFS, -1)
FALLIBLE(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags),
         (fd, message, flags), ENOBUFS, -1)
FALLIBLE(ssize_t, recvmsg, (int fd, struct msghdr *message, int flags),
         (fd, message, flags), ENOMEM, -1)
FALLIBLE(int, posix_fallocate, (int fd, off_t from, off_t size), (fd, from, size), ENOMEM, ENOMEM)
FALLIBLE(int, pthread_create,
         (pthread_t *out, const pthread_attr_t *how, void *(*run)(void *), void *context),
         (out, how, run, context), EAGAIN, EAGAIN)
FALLIBLE(int, uv_poll_init, (uv_loop_t *loop, uv_poll_t *out, int fd), (loop, out, fd),
         ENOMEM, UV_ENOMEM)
// clang-format on

/* A message with no descriptor, such as READY=1, is not failed: its loss cannot be made up for.
 * The suites that have no daemon in them have no such function. */
__attribute__((weak)) int __real_systemd_notify(const char *state, int fd);
MOCK(int, systemd_notify)(const char *state, int fd)
{
    is_exempt = fd < 0;
    int error = __real_systemd_notify(state, fd);
    is_exempt = false;
    return error;
}

MOCK(int, open)(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return should_fail("open", EMFILE) ? -1 : __real_open(path, flags, mode);
}

MOCK(int, fcntl)(int fd, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    return should_fail("fcntl", ENOLCK) ? -1 : __real_fcntl(fd, command, argument);
}

MOCK(__attribute__((format(printf, 2, 3))) int, asprintf)(char **out, const char *format, ...)
{
    va_list rest;
    va_start(rest, format);
    int length = should_fail("asprintf", HEAP) ? -1 : vasprintf(out, format, rest);
    va_end(rest);
    return length;
}

/* Only the first call creates the loop, so only that one can fail. */
MOCK(uv_loop_t *, uv_default_loop)(void)
{
    static uv_loop_t *loop;
    if (!loop && !should_fail("uv_default_loop", EMFILE))
        loop = __real_uv_default_loop();
    return loop;
}

static int64_t pages_of(size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (int64_t)((size + page - 1) / page);
}

MOCK(void *, mmap)(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *memory = should_fail("mmap", ENOMEM)
                       ? MAP_FAILED
                       : __real_mmap(at, size, protection, flags, fd, offset);
    if (memory != MAP_FAILED && !(flags & MAP_FIXED))
        fault_plan->mapped_pages += pages_of(size);
    return memory;
}

MOCK(int, munmap)(void *at, size_t size)
{
    fault_plan->mapped_pages -= pages_of(size);
    return __real_munmap(at, size);
}

MOCK(int, uv_run)(uv_loop_t *loop, uv_run_mode mode)
{
    if (fault_plan->ends_at_ready)
        fault_plan->is_armed = false;
    return __real_uv_run(loop, mode);
}

/* A daemon that could not adopt its state sleeps before it exits. This skips the sleep, and ends
 * the fault. */
MOCK(unsigned, sleep)(unsigned seconds)
{
    (void)seconds;
    fault_plan->is_armed = false;
    return 0;
}

struct fault_plan *fault_plan_map(const char *path)
{
    int fd = __real_open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    void *plan =
        fd < 0 || __real_ftruncate(fd, sizeof *fault_plan) < 0
            ? MAP_FAILED
            : __real_mmap(NULL, sizeof *fault_plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return plan == MAP_FAILED ? NULL : plan;
}

__attribute__((constructor)) static void map_shared_plan(int argc, char **argv)
{
    const char *path = getenv("POOLD_FAULT_PLAN");
    if (path && !(fault_plan = fault_plan_map(path)))
        abort();
    for (int i = 1; i < argc; i++)
        is_supervisor |= strcmp(argv[i], "--supervise") == 0;
}
