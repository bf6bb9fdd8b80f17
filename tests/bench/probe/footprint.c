/* Measures what the daemon costs at rest, as the kernel counts it in /proc. */
#include <ctype.h>
#include <err.h>
#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/harness/clock.h"
#include "tests/bench/probe/probe.h"

#define SETTLE_MS 300
#define IDLE_MS 5000

/* These are the names of a pool's two memfds. Every other mapping counts as the daemon's own
 * memory. */
static const char *const pool_mappings[] = {"/memfd:poold-slots", "/memfd:poold-ledger"};

static bool is_pool_mapping(const char *line)
{
    for (size_t i = 0; i < sizeof(pool_mappings) / sizeof(*pool_mappings); i++) {
        if (strstr(line, pool_mappings[i]))
            return true;
    }
    return false;
}

double probe_memory(const struct params *params, pid_t daemon_pid)
{
    (void)params;
    clock_sleep_ms(SETTLE_MS);
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/smaps", daemon_pid);
    FILE *file = fopen(path, "re");
    if (!file)
        err(1, "cannot open %s", path);

    char *line = NULL;
    size_t room = 0;
    bool counted = false;
    double kib = 0;
    while (getline(&line, &room, file) > 0) {
        /* A mapping's line starts with its address, and its fields with a capital. */
        if (!isupper((unsigned char)line[0]))
            counted = !is_pool_mapping(line);
        else if (counted && strncmp(line, "Rss:", strlen("Rss:")) == 0)
            kib += strtod(line + strlen("Rss:"), NULL);
    }
    free(line);
    fclose(file);
    if (kib == 0)
        errx(1, "%s shows no resident memory", path);
    return kib * 1024;
}

static double thread_cpu_ns(const char *path)
{
    char line[128];
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, sizeof(line), file))
        err(1, "cannot read %s", path);
    fclose(file);
    return strtod(line, NULL);
}

static double process_cpu_ns(pid_t pid)
{
    char pattern[64];
    snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/schedstat", pid);
    glob_t threads;
    if (glob(pattern, 0, NULL, &threads) != 0)
        errx(1, "this kernel has no %s", pattern);
    double ns = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++)
        ns += thread_cpu_ns(threads.gl_pathv[i]);
    globfree(&threads);
    if (ns == 0)
        errx(1, "this kernel keeps no times in %s", pattern);
    return ns;
}

double probe_idle(const struct params *params, pid_t daemon_pid)
{
    (void)params;
    clock_sleep_ms(SETTLE_MS);
    int64_t start = clock_ns();
    double before = process_cpu_ns(daemon_pid);
    clock_sleep_ms(IDLE_MS);
    double used = process_cpu_ns(daemon_pid) - before;
    return 100 * used / (double)(clock_ns() - start);
}
