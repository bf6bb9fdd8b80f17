#include "tests/support/crash_injector.h"

#include <dirent.h>
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "tests/support/await.h"

// NOLINTBEGIN(performance-no-int-to-ptr): ptrace takes numbers as pointers

bool crash_points_are_equal(struct crash_point a, struct crash_point b)
{
    return a.kind == b.kind && a.location == b.location && a.passes == b.passes;
}

char *crash_point_describe(struct crash_point point)
{
    if (point.kind == POINT_END)
        return text_of("the end");
    if (point.kind == POINT_SYSCALL)
        return text_of("system call %zu, pass %u", (size_t)point.location, point.passes + 1);
    return text_of("%s+%#zx, pass %u", point.kind == POINT_WRITE ? "poold" : "a library's page",
                   (size_t)point.location, point.passes + 1);
}

#ifdef __x86_64__

#define STOP_AT_SYSCALL (SIGTRAP | 0x80)
#define OPTIONS (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE)
#define MOST_THREADS 32
#define MOST_REGIONS 128
#define BINARY_BYTES (64 << 20)
#define PAGE_BYTES 4096

typedef struct user_regs_struct registers;

/* Describes a traced daemon. Only the tracing thread uses it, and that thread must not assert. */
struct tracee {
    pid_t pid;
    pid_t thread; /* the one whose stop is being handled */
    size_t stop_count;
    struct stop {
        pid_t thread;
        int status;
    } stops[MOST_THREADS]; /* those that have not been handled yet */
    struct crash_path *path;
    bool is_dead;
    uintptr_t syscall_address; /* of a syscall instruction, to make it call mprotect() with */
    uintptr_t base;            /* the address at which its binary is loaded */
    size_t region_count;
    struct region {
        uintptr_t start, end;
    } regions[MOST_REGIONS];
};

struct crash_injector {
    struct daemon *daemon;
    struct crash_path *paths[2];
    pthread_t thread;
    bool is_joined;
    _Atomic pid_t idle; /* the daemon's pid while it waits for events, or else 0 */
    pid_t last;
    _Atomic bool is_attached, has_ended;
};

static bool control(pid_t pid, int request, uintptr_t data)
{
    return ptrace(request, pid, NULL, (void *)data) == 0;
}

static void collect_stop(struct tracee *tracee)
{
    struct stop stop = {0};
    stop.thread = waitpid(-1, &stop.status, __WALL | __WNOTHREAD);
    if (stop.thread > 0 && WIFSTOPPED(stop.status) && tracee->stop_count < MOST_THREADS)
        tracee->stops[tracee->stop_count++] = stop;
    else if (stop.thread < 0 || stop.thread == tracee->pid)
        tracee->is_dead = true;
}

/* Returns the status of the next stop of `thread`, or if that is 0, of any. */
static int await_stop(struct tracee *tracee, pid_t thread)
{
    for (; !tracee->is_dead; collect_stop(tracee)) {
        for (size_t i = 0; i < tracee->stop_count; i++) {
            struct stop stop = tracee->stops[i];
            if (thread && stop.thread != thread)
                continue;
            tracee->stops[i] = tracee->stops[--tracee->stop_count];
            tracee->thread = stop.thread;
            return stop.status;
        }
    }
    return 0;
}

static void resume_until_stop(struct tracee *tracee, int request)
{
    control(tracee->thread, request, 0);
    await_stop(tracee, tracee->thread);
}

static registers get_registers(const struct tracee *tracee)
{
    registers values = {0};
    control(tracee->thread, PTRACE_GETREGS, (uintptr_t)&values);
    return values;
}

static void protect(struct tracee *tracee, struct region region, int protection)
{
    registers saved = get_registers(tracee), call = saved;
    call.rip = tracee->syscall_address;
    call.rax = SYS_mprotect;
    call.rdi = region.start;
    call.rsi = region.end - region.start;
    call.rdx = (unsigned)protection;
    control(tracee->thread, PTRACE_SETREGS, (uintptr_t)&call);
    resume_until_stop(tracee, PTRACE_SYSCALL);
    resume_until_stop(tracee, PTRACE_SYSCALL);
    control(tracee->thread, PTRACE_SETREGS, (uintptr_t)&saved);
}

static void add_region(struct tracee *tracee, struct region region)
{
    if (tracee->region_count == MOST_REGIONS)
        abort();
    tracee->regions[tracee->region_count++] = region;
    protect(tracee, region, PROT_READ);
}

static void add_present_regions(struct tracee *tracee)
{
    char proc_path[64], *line = NULL, *rest = NULL;
    snprintf(proc_path, sizeof proc_path, "/proc/%d/maps", tracee->pid);
    FILE *maps = fopen(proc_path, "re");
    for (size_t size = 0; maps && getline(&line, &size, maps) > 0;) {
        struct region region = {.start = strtoull(line, &rest, 16)};
        region.end = strtoull(rest + 1, &rest, 16);
        if (!tracee->base && strstr(rest, "/poold\n"))
            tracee->base = region.start;
        if (rest[2] == 'w' && rest[4] == 's')
            add_region(tracee, region);
    }
    free(line);
    if (maps)
        fclose(maps);
}

/* Adds a point to the path, and kills the daemon if that point is the target. */
static void reach_point(struct tracee *tracee, struct crash_point point)
{
    struct crash_path *path = tracee->path;
    for (size_t i = 0; i < path->count; i++)
        point.passes +=
            path->points[i].kind == point.kind && path->points[i].location == point.location;
    if (path->count < CRASH_PATH_POINTS)
        path->points[path->count++] = point;
    if (tracee->is_dead || !crash_points_are_equal(point, path->target))
        return;
    path->is_hit = true;
    kill(tracee->pid, SIGKILL);
    while (!tracee->is_dead)
        collect_stop(tracee);
}

static bool is_exchange(uint64_t code)
{
    bool has_rex = (code & 0xf0) == 0x40;
    return (uint8_t)code == 0xf0 || ((has_rex ? code >> 8 : code) & 0xfe) == 0x86;
}

/* Lets the daemon make the write that has faulted. Returns false if the fault is a real one. */
static bool handle_write(struct tracee *tracee)
{
    siginfo_t fault = {0};
    control(tracee->thread, PTRACE_GETSIGINFO, (uintptr_t)&fault);
    uintptr_t address = (uintptr_t)fault.si_addr, at = get_registers(tracee).rip;
    /* The search starts with the newest region, since older ones may have been unmapped. */
    size_t i = tracee->region_count;
    while (i && (address < tracee->regions[i - 1].start || address >= tracee->regions[i - 1].end))
        i--;
    if (!i || fault.si_code != SEGV_ACCERR)
        return false;
    bool is_own = at - tracee->base < BINARY_BYTES;
    reach_point(tracee, (struct crash_point){
                            .kind = is_own ? POINT_WRITE : POINT_LIBRARY_WRITE,
                            .location = is_own ? at - tracee->base : at % PAGE_BYTES,
                            .is_exchange = is_exchange((uint64_t)ptrace(
                                PTRACE_PEEKTEXT, tracee->thread, (void *)at, NULL)),
                        });
    protect(tracee, tracee->regions[i - 1], PROT_READ | PROT_WRITE);
    resume_until_stop(tracee, PTRACE_SINGLESTEP);
    protect(tracee, tracee->regions[i - 1], PROT_READ);
    return true;
}

static void handle_syscall(struct crash_injector *injector, struct tracee *tracee)
{
    registers call = get_registers(tracee);
    bool is_entry = (int64_t)call.rax == -ENOSYS;
    bool waits = call.orig_rax == SYS_epoll_wait || call.orig_rax == SYS_epoll_pwait;
    bool has_mapped = !is_entry && call.orig_rax == SYS_mmap && call.r10 & MAP_SHARED &&
                      call.rdx & PROT_WRITE && (int64_t)call.rax > 0;
    bool is_private = call.orig_rax == SYS_futex && call.rsi & FUTEX_PRIVATE_FLAG;
    tracee->syscall_address = call.rip - 2;
    if (is_entry && tracee->base && !is_private)
        reach_point(tracee, (struct crash_point){.kind = POINT_SYSCALL, .location = call.orig_rax});
    else if (!tracee->base && !is_entry && (waits || has_mapped))
        add_present_regions(tracee);
    else if (has_mapped)
        add_region(tracee, (struct region){call.rax, call.rax + call.rsi});
    if (tracee->thread == tracee->pid)
        injector->idle = !tracee->is_dead && is_entry && waits && (int)call.r10 ? tracee->pid : 0;
    if (is_entry && waits)
        injector->is_attached = true;
}

/* Pins the tracer and the daemon to one processor. They take turns at each stop, which is fastest
 * there. */
static void share_processor(pid_t pid)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    sched_setaffinity(pid, sizeof one, &one);
}

static void trace_daemon(struct crash_injector *injector, pid_t pid, struct crash_path *path)
{
    struct tracee tracee = {.pid = pid, .path = path};
    path->count = 0;
    path->is_hit = path->target.kind == POINT_END;
    injector->last = pid;
    share_processor(pid);
    for (int status; (status = await_stop(&tracee, 0));) {
        int signal = status >> 16 ? 0 : WSTOPSIG(status); /* a ptrace event carries no signal */
        if (signal == STOP_AT_SYSCALL)
            handle_syscall(injector, &tracee);
        if (signal == STOP_AT_SYSCALL || (signal == SIGSEGV && handle_write(&tracee)))
            signal = 0;
        control(tracee.thread, PTRACE_SYSCALL, (uintptr_t)signal);
    }
    injector->idle = 0;
}

/* Returns the supervisor's next child, which is traced from the fork on, or 0 if there is none. */
static pid_t await_fork(pid_t supervisor)
{
    unsigned long child = 0;
    if (waitpid(supervisor, NULL, __WALL) == supervisor)
        control(supervisor, PTRACE_GETEVENTMSG, (uintptr_t)&child);
    control(supervisor, PTRACE_DETACH, 0);
    return (pid_t)child;
}

/* Attaches to every thread. One that a traced thread has started meanwhile is traced already. */
static bool seize_threads(pid_t pid)
{
    char proc_path[64];
    bool is_seized = false;
    snprintf(proc_path, sizeof proc_path, "/proc/%d/task", pid);
    DIR *folder = opendir(proc_path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        is_seized |= thread && control(thread, PTRACE_SEIZE, OPTIONS) &&
                     control(thread, PTRACE_INTERRUPT, 0);
    }
    if (folder)
        closedir(folder);
    return is_seized;
}

static void *run_tracer(void *object)
{
    struct crash_injector *injector = object;
    pid_t pid = injector->daemon->pid, supervisor = injector->daemon->program->child->pid;
    if ((!injector->paths[1] || control(supervisor, PTRACE_SEIZE, OPTIONS | PTRACE_O_TRACEFORK)) &&
        seize_threads(pid)) {
        trace_daemon(injector, pid, injector->paths[0]);
        if (injector->paths[1] && (pid = await_fork(supervisor)))
            trace_daemon(injector, pid, injector->paths[1]);
    }
    injector->has_ended = true;
    return NULL;
}

static void destroy(void *object)
{
    struct crash_injector *injector = object;
    if (!injector->is_joined) {
        kill(injector->daemon->program->child->pid, SIGKILL);
        pthread_join(injector->thread, NULL);
    }
    free(injector);
}

struct crash_injector *crash_injector_start(struct daemon *daemon, struct crash_path *first,
                                            struct crash_path *second)
{
    struct crash_injector *injector = calloc(1, sizeof *injector);
    require(injector);
    injector->daemon = daemon;
    injector->paths[0] = first;
    injector->paths[1] = second;
    require(pthread_create(&injector->thread, NULL, run_tracer, injector) == 0);
    testing_defer(destroy, injector);
    AWAIT(injector->is_attached || injector->has_ended);
    if (!injector->is_attached)
        skip();
    return injector;
}

static bool end_if_idle(struct crash_injector *injector)
{
    pid_t idle = atomic_exchange(&injector->idle, 0);
    if (idle)
        kill(idle, SIGKILL);
    return injector->has_ended;
}

void crash_injector_finish(struct crash_injector *injector)
{
    AWAIT(end_if_idle(injector));
    injector->is_joined = pthread_join(injector->thread, NULL) == 0;
    injector->daemon->pid = injector->last;
    daemon_await_successor(injector->daemon);
}

#else

struct crash_injector *crash_injector_start(struct daemon *daemon, struct crash_path *first,
                                            struct crash_path *second)
{
    (void)daemon;
    (void)first;
    (void)second;
    skip();
    return NULL;
}

void crash_injector_finish(struct crash_injector *injector)
{
    (void)injector;
}

#endif

// NOLINTEND(performance-no-int-to-ptr)
