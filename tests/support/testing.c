#include "tests/support/testing.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "client/include/poolclient.h"
#include "tests/support/procfs.h"

#define WATCHDOG_SECONDS 180

struct deferred {
    struct deferred *next;
    void (*destroy)(void *);
    void *object;
};

static struct deferred *deferred;
static size_t fds_at_setup;
static bool failed;

static void run_deferred_since(const void *mark)
{
    while (deferred != mark) {
        struct deferred *entry = deferred;
        deferred = entry->next;
        entry->destroy(entry->object);
        free(entry);
    }
}

static void run_deferred(void)
{
    run_deferred_since(NULL);
}

void *testing_mark(void)
{
    return deferred;
}

void testing_rewind(const void *mark)
{
    run_deferred_since(mark);
    alarm(WATCHDOG_SECONDS);
}

void *testing_defer(void (*destroy)(void *), void *object)
{
    static bool registered;
    if (!registered)
        registered = atexit(run_deferred) == 0;

    struct deferred *entry = malloc(sizeof *entry);
    require(entry);
    *entry = (struct deferred){deferred, destroy, object};
    deferred = entry;
    return object;
}

char *text_of(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    require(length >= 0);
    return testing_defer(free, text);
}

int testing_setup(void **state)
{
    (void)state;
    unsetenv("POOLD_SOCKET");
    unsetenv("POOLD_CLIENT_NAME");
    unsetenv("POOLD_ON_MISUSE");
    unsetenv("NOTIFY_SOCKET");
    unsetenv("WATCHDOG_USEC");
    alarm(WATCHDOG_SECONDS);
    failed = false;
    fds_at_setup = procfs_count_fds(getpid());
    return 0;
}

int testing_teardown(void **state)
{
    (void)state;
    run_deferred();
    alarm(0);
    size_t fds = procfs_count_fds(getpid());
    if (failed || fds == fds_at_setup)
        return 0;
    print_error("the test began with %zu descriptors and ended with %zu\n", fds_at_setup, fds);
    return -1;
}

void testing_select(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
}

void testing_need_fds(size_t count)
{
    struct rlimit limit;
    require(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    if (limit.rlim_max < count)
        skip();
    if (limit.rlim_cur < count)
        limit.rlim_cur = count;
    require(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

void testing_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    failed = true;
    _fail(file, line);
    abort();
}

void testing_fail_errno(const char *file, int line, const char *what)
{
    testing_fail(file, line, "failed: %s (errno: %s)", what, strerror(errno));
}

void testing_check_error(const char *file, int line, const char *call, int got, int expected)
{
    if (got != expected)
        testing_fail(file, line, "%s\n  returned %d (%s: %s)\n  expected %d (%s)", call, got,
                     poold_strerror(got), got ? poold_last_error() : "", expected,
                     poold_strerror(expected));
}

void testing_check_text(const char *file, int line, const char *text, const char *part, bool wanted)
{
    if (!text || (strstr(text, part) != NULL) != wanted)
        testing_fail(file, line, "expected %s\"%s\" in:\n%s", wanted ? "" : "no ", part,
                     text ? text : "(null)");
}
