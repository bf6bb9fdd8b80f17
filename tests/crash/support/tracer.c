#include "tests/crash/support/tracer.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "tests/support/testing.h"

// NOLINTBEGIN(performance-no-int-to-ptr): ptrace takes numbers as pointers

char *tracer_describe(struct breakpoint point)
{
    Dl_info info;
    if (!dladdr((void *)point.address, &info))
        return text_of("the end");
    return text_of("%s+%#zx, pass %u", info.dli_fname,
                   (size_t)(point.address - (uintptr_t)info.dli_fbase), point.passes + 1);
}

void tracer_finish(struct tracee *tracee)
{
    if (!tracee->is_at_end)
        tracer_run_to(tracee, (struct breakpoint){0});
}

#ifdef __x86_64__

#define OPCODE_TRAP 0xcc
#define OPCODE_LOCK 0xf0
#define OPCODE_EXCHANGE 0x86
#define OPCODE_SYSCALL 0x050f
#define STOP_AT_SYSCALL (SIGTRAP | 0x80)
#define MOST_REGIONS 32

typedef struct user_regs_struct registers;

/* Lists the child's shared mappings. */
struct regions {
    size_t count;
    struct region {
        uintptr_t start, end;
        int protection;
    } list[MOST_REGIONS];
};

/* The parent points the child at this instruction to have it make a system call. */
extern const char tracer_syscall[] __attribute__((visibility("hidden")));
__asm__(".pushsection .text\ntracer_syscall: syscall\nud2\n.popsection");

void tracer_run_traced(struct child *parent, void (*body)(void))
{
    bool is_traced = ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0;
    child_post(parent, is_traced);
    if (!is_traced)
        child_linger();
    __asm__ volatile("int3" ::: "memory");
    body();
    __asm__ volatile("int3" ::: "memory");
}

static void control(const struct tracee *tracee, int request, uintptr_t address, uintptr_t data)
{
    require(ptrace(request, tracee->child->pid, (void *)address, (void *)data) == 0);
}

static registers get_registers(const struct tracee *tracee)
{
    registers values = {0};
    control(tracee, PTRACE_GETREGS, 0, (uintptr_t)&values);
    return values;
}

static void set_registers(const struct tracee *tracee, const registers *values)
{
    control(tracee, PTRACE_SETREGS, 0, (uintptr_t)values);
}

static uint64_t code_at(const struct tracee *tracee, uintptr_t address)
{
    errno = 0;
    long code = ptrace(PTRACE_PEEKTEXT, tracee->child->pid, (void *)address, NULL);
    require(errno == 0);
    return (uint64_t)code;
}

/* Waits for a stop and returns its signal, which must be SIGTRAP or `other`. */
static int await_stop(const struct tracee *tracee, int other)
{
    int status = 0;
    require(waitpid(tracee->child->pid, &status, 0) == tracee->child->pid);
    if (!WIFSTOPPED(status) || (WSTOPSIG(status) != SIGTRAP && WSTOPSIG(status) != other))
        FAIL("the traced child has failed, with status %#x", status);
    return WSTOPSIG(status);
}

static int step(const struct tracee *tracee, int other)
{
    control(tracee, PTRACE_SINGLESTEP, 0, 0);
    return await_stop(tracee, other);
}

static void notice_call(const struct tracee *tracee, uint64_t number, const registers *values)
{
    if (tracee->on_sleep && number == SYS_futex && values->rsi == FUTEX_WAIT)
        tracee->on_sleep();
}

static void step_with_notice(const struct tracee *tracee, const registers *values, uint64_t code)
{
    if ((uint16_t)code == OPCODE_SYSCALL)
        notice_call(tracee, values->rax, values);
    step(tracee, SIGTRAP);
}

static registers run_to_trap(const struct tracee *tracee)
{
    for (;;) {
        control(tracee, tracee->on_sleep ? PTRACE_SYSCALL : PTRACE_CONT, 0, 0);
        int signal = await_stop(tracee, STOP_AT_SYSCALL);
        registers values = get_registers(tracee);
        if (signal == SIGTRAP)
            return values;
        if ((int64_t)values.rax == -ENOSYS) /* it is entering the system call */
            notice_call(tracee, values.orig_rax, &values);
    }
}

void tracer_attach(struct tracee *tracee)
{
    if (!child_take(tracee->child))
        skip();
    await_stop(tracee, SIGTRAP);
    control(tracee, PTRACE_SETOPTIONS, 0, PTRACE_O_TRACESYSGOOD);
}

static void find_regions(const struct tracee *tracee, struct regions *regions)
{
    FILE *maps = fopen(text_of("/proc/%d/maps", tracee->child->pid), "re");
    char *line = NULL, *rest = NULL;
    require(maps);
    regions->count = 0;
    for (size_t size = 0; getline(&line, &size, maps) > 0;) {
        struct region region = {.start = strtoull(line, &rest, 16)};
        region.end = strtoull(rest + 1, &rest, 16);
        region.protection = rest[2] == 'w' ? PROT_READ | PROT_WRITE : PROT_READ;
        if (rest[1] != 'r' || rest[4] != 's')
            continue;
        require(regions->count < MOST_REGIONS);
        regions->list[regions->count++] = region;
    }
    free(line);
    fclose(maps);
}

static void set_access(const struct tracee *tracee, const struct regions *regions, bool is_allowed)
{
    registers saved = get_registers(tracee), call = saved;
    for (size_t i = 0; i < regions->count; i++) {
        call.rip = (uintptr_t)tracer_syscall;
        call.rax = SYS_mprotect;
        call.rdi = regions->list[i].start;
        call.rsi = regions->list[i].end - regions->list[i].start;
        call.rdx = is_allowed ? regions->list[i].protection : PROT_NONE;
        set_registers(tracee, &call);
        step(tracee, SIGTRAP);
        assert_int_equal(get_registers(tracee).rax, 0);
    }
    set_registers(tracee, &saved);
}

static bool is_commit(uint64_t code)
{
    bool has_rex = (code & 0xf0) == 0x40;
    return (uint8_t)code == OPCODE_LOCK || (uint16_t)code == OPCODE_SYSCALL ||
           ((has_rex ? code >> 8 : code) & 0xfe) == OPCODE_EXCHANGE;
}

/* `path` holds the addresses of the instructions that have run so far. */
static void add_point(struct recording *out, const uintptr_t *path, uintptr_t address,
                      uint64_t code)
{
    struct breakpoint point = {.address = address, .is_commit = is_commit(code)};
    for (size_t i = 0; i < out->instructions; i++)
        point.passes += path[i] == address;
    require(out->count < TRACER_POINTS - 1);
    out->points[out->count++] = point;
}

static void record_steps(const struct tracee *tracee, struct recording *out)
{
    static uintptr_t path[1 << 20];
    struct regions regions;
    find_regions(tracee, &regions);
    set_access(tracee, &regions, false);
    for (out->instructions = out->count = 0;; out->instructions++) {
        registers values = get_registers(tracee);
        uint64_t code = code_at(tracee, values.rip);
        if ((uint8_t)code == OPCODE_TRAP)
            break;
        require(out->instructions < COUNT_OF(path));
        path[out->instructions] = values.rip;
        bool is_call = (uint16_t)code == OPCODE_SYSCALL;
        if (!is_call && step(tracee, SIGSEGV) == SIGTRAP)
            continue;
        add_point(out, path, values.rip, code);
        set_access(tracee, &regions, true);
        step_with_notice(tracee, &values, code);
        if (is_call)
            find_regions(tracee, &regions);
        set_access(tracee, &regions, false);
    }
    set_access(tracee, &regions, true);
}

/* Both processes are pinned to one processor. They take turns at each step, which is fastest
 * there. */
void tracer_record(struct tracee *tracee, struct recording *out)
{
    cpu_set_t before, one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    require(sched_getaffinity(0, sizeof before, &before) == 0);
    require(sched_setaffinity(0, sizeof one, &one) == 0);
    require(sched_setaffinity(tracee->child->pid, sizeof one, &one) == 0);
    record_steps(tracee, out);
    require(sched_setaffinity(0, sizeof before, &before) == 0);
    out->points[out->count++] = (struct breakpoint){0};
    tracer_finish(tracee);
}

bool tracer_run_to(struct tracee *tracee, struct breakpoint point)
{
    if (!point.address) {
        run_to_trap(tracee);
        tracee->is_at_end = true;
        return true;
    }
    uint64_t code = code_at(tracee, point.address);
    for (unsigned passes = 0;; passes++) {
        control(tracee, PTRACE_POKETEXT, point.address, code >> 8 << 8 | OPCODE_TRAP);
        registers values = run_to_trap(tracee);
        control(tracee, PTRACE_POKETEXT, point.address, code);
        tracee->is_at_end = --values.rip != point.address;
        if (tracee->is_at_end)
            return false;
        set_registers(tracee, &values);
        if (passes == point.passes)
            return true;
        step_with_notice(tracee, &values, code);
    }
}

void tracer_detach(struct tracee *tracee)
{
    control(tracee, PTRACE_DETACH, 0, 0);
}

#else

void tracer_run_traced(struct child *parent, void (*body)(void))
{
    (void)parent;
    (void)body;
    child_linger();
}

void tracer_attach(struct tracee *tracee)
{
    (void)tracee;
    skip();
}

void tracer_record(struct tracee *tracee, struct recording *out)
{
    (void)out;
    tracer_attach(tracee);
}

bool tracer_run_to(struct tracee *tracee, struct breakpoint point)
{
    (void)point;
    tracer_attach(tracee);
    return false;
}

void tracer_detach(struct tracee *tracee)
{
    tracer_attach(tracee);
}

#endif

// NOLINTEND(performance-no-int-to-ptr)
