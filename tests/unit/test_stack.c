/* Tests that a captured stack is the one that the system's unwinder finds, whatever the frames. */
#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/src/base/site_table.h"
#include "client/src/base/stack.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define FRAME __attribute__((noinline)) static void
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory") /* also prevents a tail call */
#define TIMES_4(code) code code code code
#define TIMES_1024(code) TIMES_4(TIMES_4(TIMES_4(TIMES_4(TIMES_4(code)))))

static int compared, differences, unwinder_calls;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-no-recursion)
int __real_backtrace(void **addresses, int most);
int __wrap_backtrace(void **addresses, int most);

int __wrap_backtrace(void **addresses, int most)
{
    unwinder_calls++;
    return __real_backtrace(addresses, most);
}

static bool frame_is(uint64_t frame, void *address)
{
    Dl_info info;
    struct link_map *module;
    char path[PATH_MAX];
    const poold_site *site = site_by_id((uint16_t)(frame >> FRAME_MODULE_SHIFT));
    return site && dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP) &&
           realpath(*module->l_name ? module->l_name : "/proc/self/exe", path) &&
           strcmp(site->file, path) == 0 &&
           frame << 16 >> 16 == (uintptr_t)address - module->l_addr;
}

FRAME compare(void)
{
    void *expected[SITE_FRAMES + 8], *from = __builtin_return_address(0);
    uint64_t frames[SITE_FRAMES];
    size_t found = (size_t)__real_backtrace(expected, SITE_FRAMES + 8), first = 0;
    while (first < found && expected[first] != from)
        first++;
    size_t count = stack_capture(frames, from);
    bool is_same =
        count > 0 && count == (found - first < SITE_FRAMES ? found - first : SITE_FRAMES);
    for (size_t i = 0; is_same && i < count; i++)
        is_same = frame_is(frames[i], expected[first + i]);
    compared++;
    differences += !is_same;
}

static void assert_all_same(int least, bool by_rules)
{
    assert_int_equal(differences, 0);
    assert_true(compared >= least);
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__)
    assert_int_equal(unwinder_calls, by_rules ? 0 : compared);
#endif
    (void)by_rules;
    compared = unwinder_calls = 0;
}

/* Each of these goes on to the kind of frame that the next digit of `path` names. */
static void descend(unsigned path);

FRAME plain(unsigned path)
{
    descend(path);
    KEEP(path);
}

FRAME large(unsigned path)
{
    char bytes[70000];
    KEEP(bytes);
    descend(path);
    KEEP(bytes);
}

FRAME varying(unsigned path)
{
    void *bytes = alloca(16 + (size_t)(compared % 13) * 48);
    KEEP(bytes);
    descend(path);
    KEEP(bytes);
}

FRAME aligned(unsigned path)
{
    _Alignas(256) char bytes[256];
    KEEP(bytes);
    descend(path);
    KEEP(bytes);
}

static void descend(unsigned path)
{
    static void (*const kinds[])(unsigned) = {plain, large, varying, aligned};
    if (path < 4)
        compare();
    else
        kinds[path % 4](path / 4);
    KEEP(path);
}

FRAME recurse(int depth)
{
    if (depth)
        recurse(depth - 1);
    else
        compare();
    KEEP(depth);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-no-recursion)

static void frames_of_every_shape_in_every_order(void **state)
{
    (void)state;
    for (unsigned path = 0; path < 1024; path++)
        descend(path);
    assert_all_same(1024, true);
}

static void a_deep_stack_keeps_its_inner_frames(void **state)
{
    (void)state;
    for (int depth = SITE_FRAMES - 16; depth < SITE_FRAMES + 16; depth++)
        recurse(depth);
    assert_all_same(32, true);
}

// NOLINTNEXTLINE(readability-function-size)
static void more_call_sites_than_a_thread_keeps(void **state)
{
    (void)state;
    TIMES_1024(compare(); compare(); compare();)
    assert_all_same(3072, true);
}

static int compare_while_sorting(const void *left, const void *right)
{
    compare();
    return *(const int *)left - *(const int *)right;
}

static void *sort(void *unused)
{
    int numbers[64];
    for (int i = 0; i < 64; i++)
        numbers[i] = i * 37 % 64;
    qsort(numbers, 64, sizeof *numbers, compare_while_sorting);
    return unused;
}

static void a_thread_inside_the_c_library(void **state)
{
    (void)state;
    pthread_t thread;
    require(pthread_create(&thread, NULL, sort, NULL) == 0 && pthread_join(thread, NULL) == 0);
    assert_all_same(64, true);
}

static void on_signal(int number)
{
    compare();
    KEEP(number);
}

static void a_signal_frame_is_left_to_the_unwinder(void **state)
{
    (void)state;
    require(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL) == 0);
    require(raise(SIGUSR1) == 0 && raise(SIGUSR1) == 0);
    assert_all_same(2, false);
}

static void copy_file(const char *from, const char *to)
{
    FILE *in = fopen(from, "re"), *out = fopen(to, "we");
    require(in && out);
    for (int byte; (byte = getc(in)) != EOF;)
        putc(byte, out);
    require(fclose(in) == 0 && fclose(out) == 0);
}

static void a_module_in_the_place_of_an_unloaded_one_has_its_own_name(void **state)
{
    (void)state;
    const char *folder = scratch_folder();
    void *last = NULL;
    int reuses = 0;
    for (int i = 0; i < 8; i++) {
        const char *path = text_of("%s/plugin%d.so", folder, i);
        copy_file(build_path("tests/programs/calling_plugin.so"), path);
        void *plugin = dlopen(path, RTLD_NOW);
        require(plugin);
        void *symbol = dlsym(plugin, "plugin_call");
        int (*call)(void (*)(void)) = symbol;
        call(compare);
        reuses += symbol == last;
        last = symbol;
        dlclose(plugin);
    }
    assert_true(reuses > 0);
    assert_all_same(8, true);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(frames_of_every_shape_in_every_order),
        TEST(a_deep_stack_keeps_its_inner_frames),
        TEST(more_call_sites_than_a_thread_keeps),
        TEST(a_thread_inside_the_c_library),
        TEST(a_signal_frame_is_left_to_the_unwinder),
        TEST(a_module_in_the_place_of_an_unloaded_one_has_its_own_name),
    };
    return RUN_TESTS(tests, argc, argv);
}
