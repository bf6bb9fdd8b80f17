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

bool ambush_sites_are_equal(struct ambush_site a, struct ambush_site b)
{
    return a.kind == b.kind && a.place == b.place && a.passes == b.passes;
}

char *ambush_describe(struct ambush_site site)
{
    if (site.kind == SITE_END)
        return text_of("the end");
    if (site.kind == SITE_CALL)
        return text_of("system call %zu, pass %u", (size_t)site.place, site.passes + 1);
    return text_of("%s+%#zx, pass %u", site.kind == SITE_WRITE ? "poold" : "a library's page",
                   (size_t)site.place, site.passes + 1);
}

#ifdef __x86_64__

#define STOP_AT_SYSCALL (SIGTRAP | 0x80)
#define OPTIONS (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE)
#define MOST_THREADS 32
#define MOST_REGIONS 128
#define BINARY_BYTES (64 << 20)
#define PAGE_BYTES 4096

typedef struct user_regs_struct registers;

/* One daemon. Only the tracing thread uses it, and that thread must not assert. */
struct quarry {
    pid_t pid;
    pid_t thread; /* whose stop is being handled */
    size_t stop_count;
    struct stop {
        pid_t thread;
        int status;
    } stops[MOST_THREADS]; /* that have yet to be */
    struct trail *trail;
    bool is_dead;
    uintptr_t gate; /* a syscall instruction */
    uintptr_t base; /* of its binary */
    size_t region_count;
    struct region {
        uintptr_t start, end;
    } regions[MOST_REGIONS];
};

struct ambush {
    struct daemon *daemon;
    struct trail *trails[2];
    pthread_t thread;
    bool is_joined;
    _Atomic pid_t idle; /* the daemon, while it waits for events */
    pid_t last;
    _Atomic bool is_laid, is_over;
};

static bool control(pid_t pid, int request, uintptr_t data)
{
    return ptrace(request, pid, NULL, (void *)data) == 0;
}

static void collect_stop(struct quarry *quarry)
{
    struct stop stop = {0};
    stop.thread = waitpid(-1, &stop.status, __WALL | __WNOTHREAD);
    if (stop.thread > 0 && WIFSTOPPED(stop.status) && quarry->stop_count < MOST_THREADS)
        quarry->stops[quarry->stop_count++] = stop;
    else if (stop.thread < 0 || stop.thread == quarry->pid)
        quarry->is_dead = true;
}

/* Returns the status of the next stop of `thread`, or if that is 0, of any. */
static int await_stop(struct quarry *quarry, pid_t thread)
{
    for (; !quarry->is_dead; collect_stop(quarry)) {
        for (size_t i = 0; i < quarry->stop_count; i++) {
            struct stop stop = quarry->stops[i];
            if (thread && stop.thread != thread)
                continue;
            quarry->stops[i] = quarry->stops[--quarry->stop_count];
            quarry->thread = stop.thread;
            return stop.status;
        }
    }
    return 0;
}

static void proceed(struct quarry *quarry, int request)
{
    control(quarry->thread, request, 0);
    await_stop(quarry, quarry->thread);
}

static registers get_registers(const struct quarry *quarry)
{
    registers values = {0};
    control(quarry->thread, PTRACE_GETREGS, (uintptr_t)&values);
    return values;
}

static void protect(struct quarry *quarry, struct region region, int protection)
{
    registers saved = get_registers(quarry), call = saved;
    call.rip = quarry->gate;
    call.rax = SYS_mprotect;
    call.rdi = region.start;
    call.rsi = region.end - region.start;
    call.rdx = (unsigned)protection;
    control(quarry->thread, PTRACE_SETREGS, (uintptr_t)&call);
    proceed(quarry, PTRACE_SYSCALL);
    proceed(quarry, PTRACE_SYSCALL);
    control(quarry->thread, PTRACE_SETREGS, (uintptr_t)&saved);
}

static void add_region(struct quarry *quarry, struct region region)
{
    if (quarry->region_count == MOST_REGIONS)
        abort();
    quarry->regions[quarry->region_count++] = region;
    protect(quarry, region, PROT_READ);
}

static void add_present_regions(struct quarry *quarry)
{
    char path[64], *line = NULL, *rest = NULL;
    snprintf(path, sizeof path, "/proc/%d/maps", quarry->pid);
    FILE *maps = fopen(path, "re");
    for (size_t size = 0; maps && getline(&line, &size, maps) > 0;) {
        struct region region = {.start = strtoull(line, &rest, 16)};
        region.end = strtoull(rest + 1, &rest, 16);
        if (!quarry->base && strstr(rest, "/poold\n"))
            quarry->base = region.start;
        if (rest[2] == 'w' && rest[4] == 's')
            add_region(quarry, region);
    }
    free(line);
    if (maps)
        fclose(maps);
}

/* Notes a site, and kills the daemon if it is the target. */
static void arrive(struct quarry *quarry, struct ambush_site site)
{
    struct trail *trail = quarry->trail;
    for (size_t i = 0; i < trail->count; i++)
        site.passes += trail->sites[i].kind == site.kind && trail->sites[i].place == site.place;
    if (trail->count < AMBUSH_SITES)
        trail->sites[trail->count++] = site;
    if (quarry->is_dead || !ambush_sites_are_equal(site, trail->target))
        return;
    trail->is_hit = true;
    kill(quarry->pid, SIGKILL);
    while (!quarry->is_dead)
        collect_stop(quarry);
}

static bool is_exchange(uint64_t code)
{
    bool has_rex = (code & 0xf0) == 0x40;
    return (uint8_t)code == 0xf0 || ((has_rex ? code >> 8 : code) & 0xfe) == 0x86;
}

/* False if the fault is the daemon's own. */
static bool pass_write(struct quarry *quarry)
{
    siginfo_t fault = {0};
    control(quarry->thread, PTRACE_GETSIGINFO, (uintptr_t)&fault);
    uintptr_t address = (uintptr_t)fault.si_addr, at = get_registers(quarry).rip;
    size_t i = quarry->region_count; /* the newest first, since the others may have been unmapped */
    while (i && (address < quarry->regions[i - 1].start || address >= quarry->regions[i - 1].end))
        i--;
    if (!i || fault.si_code != SEGV_ACCERR)
        return false;
    bool is_own = at - quarry->base < BINARY_BYTES;
    arrive(quarry, (struct ambush_site){
                       .kind = is_own ? SITE_WRITE : SITE_LIBRARY_WRITE,
                       .place = is_own ? at - quarry->base : at % PAGE_BYTES,
                       .is_exchange = is_exchange(
                           (uint64_t)ptrace(PTRACE_PEEKTEXT, quarry->thread, (void *)at, NULL)),
                   });
    protect(quarry, quarry->regions[i - 1], PROT_READ | PROT_WRITE);
    proceed(quarry, PTRACE_SINGLESTEP);
    protect(quarry, quarry->regions[i - 1], PROT_READ);
    return true;
}

static void pass_call(struct ambush *ambush, struct quarry *quarry)
{
    registers call = get_registers(quarry);
    bool is_entry = (int64_t)call.rax == -ENOSYS;
    bool waits = call.orig_rax == SYS_epoll_wait || call.orig_rax == SYS_epoll_pwait;
    bool has_mapped = !is_entry && call.orig_rax == SYS_mmap && call.r10 & MAP_SHARED &&
                      call.rdx & PROT_WRITE && (int64_t)call.rax > 0;
    bool is_private = call.orig_rax == SYS_futex && call.rsi & FUTEX_PRIVATE_FLAG;
    quarry->gate = call.rip - 2;
    if (is_entry && quarry->base && !is_private)
        arrive(quarry, (struct ambush_site){.kind = SITE_CALL, .place = call.orig_rax});
    else if (!quarry->base && !is_entry && (waits || has_mapped))
        add_present_regions(quarry);
    else if (has_mapped)
        add_region(quarry, (struct region){call.rax, call.rax + call.rsi});
    if (quarry->thread == quarry->pid)
        ambush->idle = !quarry->is_dead && is_entry && waits && (int)call.r10 ? quarry->pid : 0;
    if (is_entry && waits)
        ambush->is_laid = true;
}

/* The two take turns at each stop, which costs least on one processor. */
static void share_processor(pid_t pid)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    sched_setaffinity(pid, sizeof one, &one);
}

static void follow(struct ambush *ambush, pid_t pid, struct trail *trail)
{
    struct quarry quarry = {.pid = pid, .trail = trail};
    trail->count = 0;
    trail->is_hit = trail->target.kind == SITE_END;
    ambush->last = pid;
    share_processor(pid);
    for (int status; (status = await_stop(&quarry, 0));) {
        int signal = status >> 16 ? 0 : WSTOPSIG(status); /* an event is no signal */
        if (signal == STOP_AT_SYSCALL)
            pass_call(ambush, &quarry);
        if (signal == STOP_AT_SYSCALL || (signal == SIGSEGV && pass_write(&quarry)))
            signal = 0;
        control(quarry.thread, PTRACE_SYSCALL, (uintptr_t)signal);
    }
    ambush->idle = 0;
}

/* Returns the supervisor's next child, which is traced from its birth; or 0. */
static pid_t await_fork(pid_t supervisor)
{
    unsigned long child = 0;
    if (waitpid(supervisor, NULL, __WALL) == supervisor)
        control(supervisor, PTRACE_GETEVENTMSG, (uintptr_t)&child);
    control(supervisor, PTRACE_DETACH, 0);
    return (pid_t)child;
}

/* A thread that an earlier one has started meanwhile is traced already. */
static bool seize_threads(pid_t pid)
{
    char path[64];
    bool is_seized = false;
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        is_seized |= thread && control(thread, PTRACE_SEIZE, OPTIONS) &&
                     control(thread, PTRACE_INTERRUPT, 0);
    }
    if (folder)
        closedir(folder);
    return is_seized;
}

static void *trace(void *object)
{
    struct ambush *ambush = object;
    pid_t pid = ambush->daemon->pid, supervisor = ambush->daemon->program->child->pid;
    if ((!ambush->trails[1] || control(supervisor, PTRACE_SEIZE, OPTIONS | PTRACE_O_TRACEFORK)) &&
        seize_threads(pid)) {
        follow(ambush, pid, ambush->trails[0]);
        if (ambush->trails[1] && (pid = await_fork(supervisor)))
            follow(ambush, pid, ambush->trails[1]);
    }
    ambush->is_over = true;
    return NULL;
}

static void destroy(void *object)
{
    struct ambush *ambush = object;
    if (!ambush->is_joined) {
        kill(ambush->daemon->program->child->pid, SIGKILL);
        pthread_join(ambush->thread, NULL);
    }
    free(ambush);
}

struct ambush *ambush_lay(struct daemon *daemon, struct trail *first, struct trail *second)
{
    struct ambush *ambush = calloc(1, sizeof *ambush);
    require(ambush);
    ambush->daemon = daemon;
    ambush->trails[0] = first;
    ambush->trails[1] = second;
    require(pthread_create(&ambush->thread, NULL, trace, ambush) == 0);
    testing_defer(destroy, ambush);
    AWAIT(ambush->is_laid || ambush->is_over);
    if (!ambush->is_laid)
        skip();
    return ambush;
}

static bool end_if_idle(struct ambush *ambush)
{
    pid_t idle = atomic_exchange(&ambush->idle, 0);
    if (idle)
        kill(idle, SIGKILL);
    return ambush->is_over;
}

void ambush_finish(struct ambush *ambush)
{
    AWAIT(end_if_idle(ambush));
    ambush->is_joined = pthread_join(ambush->thread, NULL) == 0;
    ambush->daemon->pid = ambush->last;
    daemon_await_successor(ambush->daemon);
}

#else

struct ambush *ambush_lay(struct daemon *daemon, struct trail *first, struct trail *second)
{
    (void)daemon;
    (void)first;
    (void)second;
    skip();
    return NULL;
}

void ambush_finish(struct ambush *ambush)
{
    (void)ambush;
}

#endif

// NOLINTEND(performance-no-int-to-ptr)
