/* This header includes cmocka, and defines the entries for a suite's table of tests.
 *
 * Each entry runs its test under a watchdog, with none of the POOLD_* variables that affect a
 * client, and fails the test if it leaves a descriptor open. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

int testing_setup(void **state);
int testing_teardown(void **state);

/* clang-format off */
#define TEST(function) {#function, function, testing_setup, testing_teardown, NULL}
/* The test gets `text` as its *state. */
#define TEST_WITH(function, text) \
    {#function " (" text ")", function, testing_setup, testing_teardown, (void *)(text)}
/* clang-format on */
#define TEST_BOTH_MODES(function) TEST_WITH(function, "direct"), TEST_WITH(function, "brokered")

/* Runs the table. A pattern on the command line selects tests by name. */
#define RUN_TESTS(tests, argc, argv) \
    (testing_select(argc, argv), cmocka_run_group_tests(tests, NULL, NULL) != 0)
void testing_select(int argc, char **argv);

/* Says whether this build, and so its daemon, has ASan. Resident memory means little under ASan. */
#if defined(__SANITIZE_ADDRESS__)
#define TESTING_ASAN true
#elif defined(__has_feature)
#define TESTING_ASAN __has_feature(address_sanitizer)
#else
#define TESTING_ASAN false
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Fails the test with a message; unlike fail_msg(), it is known not to return. */
#define FAIL(...) testing_fail(__FILE__, __LINE__, __VA_ARGS__)
__attribute__((noreturn, format(printf, 3, 4))) void testing_fail(const char *file, int line,
                                                                  const char *format, ...);

/* Checks a system call or the like. A failure shows errno's text. */
#define require(condition) \
    ((condition) ? (void)0 : testing_fail_errno(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void testing_fail_errno(const char *file, int line, const char *what);

/* These check a library call. A failure shows both errors, and poold_last_error(). */
#define assert_ok(call) testing_check_error(__FILE__, __LINE__, #call, (call), 0)
#define assert_error(call, expected) \
    testing_check_error(__FILE__, __LINE__, #call, (call), (expected))
void testing_check_error(const char *file, int line, const char *call, int got, int expected);

#define assert_contains(text, part) testing_check_text(__FILE__, __LINE__, text, part, true)
#define assert_lacks(text, part) testing_check_text(__FILE__, __LINE__, text, part, false)
void testing_check_text(const char *file, int line, const char *text, const char *part,
                        bool wanted);

/* Raises this process's limit on descriptors to at least `count`, or skips the test. */
void testing_need_fds(size_t count);

/* Formats a string that lasts until the test ends. Like testing_defer(), it is not thread-safe. */
__attribute__((format(printf, 1, 2), returns_nonnull)) char *text_of(const char *format, ...);
/* Calls destroy(object) when the test ends, or else when the program does. Returns `object`. */
void *testing_defer(void (*destroy)(void *), void *object);
/* These are for a test of many rounds. A rewind destroys all that was deferred since the mark, and
 * resets the watchdog. */
void *testing_mark(void);
void testing_rewind(const void *mark);
