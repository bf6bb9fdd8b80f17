#include "daemon/base/machine.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "proto/base/clock.h"
#include "proto/base/hash.h"
#include "proto/base/text.h"

#define FILE_BYTES 8192
#define PATH_BYTES 1024

/* The two versions of cgroups spell the memory controller's files differently. */
static const struct controller {
    const char *line, *root, *limit, *usage, *shared, *cache[2];
} controllers[] = {
    {"0::",
     "/sys/fs/cgroup",
     "memory.max",
     "memory.current",
     "shmem ",
     {"active_file ", "inactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     "total_shmem ",
     {"total_active_file ", "total_inactive_file "}},
};

/* Returns `out`, which is empty if the file cannot be read. */
__attribute__((format(printf, 2, 3))) static char *read_file(char out[FILE_BYTES],
                                                             const char *format, ...)
{
    char path[2 * PATH_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, out, FILE_BYTES - 1);
    if (fd >= 0)
        close(fd);
    out[size > 0 ? size : 0] = '\0';
    return out;
}

/* Returns the number that follows `key` at the start of a line, or 0. */
static uint64_t figure(const char *text, const char *key)
{
    for (const char *at = text; (at = strstr(at, key)); at++)
        if (at == text || at[-1] == '\n')
            return strtoull(at + strlen(key), NULL, 10);
    return 0;
}

uint64_t machine_meminfo(const char *key)
{
    char text[FILE_BYTES];
    return figure(read_file(text, "/proc/meminfo"), key);
}

uint64_t machine_random(void)
{
    uint64_t bits = 0;
    if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) != sizeof bits)
        bits = hash_add(1, (uint64_t)clock_ns(CLOCK_REALTIME));
    return bits;
}

/* Copies the path from the line of a /proc/PID/cgroup that contains `marker`. */
static bool cgroup_path(const char *text, const char *marker, char out[PATH_BYTES])
{
    const char *at = strstr(text, marker);
    if (!at)
        return false;
    at += strlen(marker);
    snprintf(out, PATH_BYTES, "%.*s", (int)strcspn(at, "\n"), at);
    return true;
}

/* Makes `path` that of its parent cgroup. Returns false at the root. */
static bool go_up(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
    return slash;
}

static int check_cgroup(const struct controller *controller, const char *path, uint64_t bytes,
                        uint64_t held, const char *what, struct failure *failure)
{
    char text[FILE_BYTES], sizes[3][TEXT_BYTES_SIZE];
    const char *root = controller->root;
    uint64_t limit = strtoull(read_file(text, "%s%s/%s", root, path, controller->limit), NULL, 10);
    if (limit == 0 || limit >= UINT64_C(1) << 62)
        return 0;
    uint64_t used = strtoull(read_file(text, "%s%s/%s", root, path, controller->usage), NULL, 10);
    read_file(text, "%s%s/memory.stat", root, path);
    uint64_t cache = figure(text, controller->cache[0]) + figure(text, controller->cache[1]);
    used -= cache < used ? cache : used;
    /* Pages stay charged to the cgroup in which they were committed, and systemd makes a new one at
     * each restart. What this one does not show of them counts against its limit all the same. */
    uint64_t shown = figure(text, controller->shared);
    used += held > shown ? held - shown : 0;
    uint64_t room = used < limit ? limit - used : 0;
    if (bytes <= room)
        return 0;
    return fail(failure, E_SYSTEM, "%s needs %s, but the cgroup %s has %s left of its limit of %s",
                what, text_bytes(sizes[0], bytes), *path ? path : "/", text_bytes(sizes[1], room),
                text_bytes(sizes[2], limit));
}

int machine_check_memory(uint64_t bytes, uint64_t held, const char *what, struct failure *failure)
{
    char text[FILE_BYTES], path[PATH_BYTES], sizes[2][TEXT_BYTES_SIZE];
    uint64_t available = machine_meminfo("MemAvailable:") * 1024;
    if (available && bytes > available)
        return fail(failure, E_SYSTEM, "%s needs %s, but the machine has %s of memory available",
                    what, text_bytes(sizes[0], bytes), text_bytes(sizes[1], available));

    read_file(text, "/proc/self/cgroup");
    for (size_t i = 0; i < sizeof controllers / sizeof controllers[0]; i++) {
        for (bool more = cgroup_path(text, controllers[i].line, path); more; more = go_up(path)) {
            if (check_cgroup(&controllers[i], path, bytes, held, what, failure))
                return failure->code;
        }
    }
    return 0;
}

uint64_t machine_memory_limit(void)
{
    char groups[FILE_BYTES], text[FILE_BYTES], path[PATH_BYTES];
    uint64_t lowest = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    read_file(groups, "/proc/self/cgroup");
    for (size_t i = 0; i < sizeof controllers / sizeof controllers[0]; i++) {
        const struct controller *controller = &controllers[i];
        for (bool more = cgroup_path(groups, controller->line, path); more; more = go_up(path)) {
            read_file(text, "%s%s/%s", controller->root, path, controller->limit);
            uint64_t limit = strtoull(text, NULL, 10);
            if (limit && limit < lowest)
                lowest = limit;
        }
    }
    return lowest;
}

const char *machine_process_name(pid_t pid, char out[MACHINE_TEXT_SIZE])
{
    char text[FILE_BYTES];
    size_t length = strlen(read_file(text, "/proc/%d/comm", (int)pid));
    snprintf(out, MACHINE_TEXT_SIZE, "%.*s", (int)(length ? length - 1 : 0), text);
    return out;
}

static bool ends_with(const char *text, const char *end)
{
    size_t length = strlen(text);
    return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

const char *machine_process_unit(pid_t pid, char out[MACHINE_TEXT_SIZE])
{
    char text[FILE_BYTES], path[PATH_BYTES] = "";
    read_file(text, "/proc/%d/cgroup", (int)pid);
    if (!cgroup_path(text, "0::", path) || strcmp(path, "/") == 0)
        cgroup_path(text, ":name=systemd:", path);

    size_t length = strlen(path);
    size_t skipped = length < MACHINE_TEXT_SIZE ? 0 : length - (MACHINE_TEXT_SIZE - 1);
    snprintf(out, MACHINE_TEXT_SIZE, "%.127s", length > 1 ? path + skipped : "");
    char *rest = path;
    for (const char *part; (part = strsep(&rest, "/"));)
        if (ends_with(part, ".service") || ends_with(part, ".scope"))
            snprintf(out, MACHINE_TEXT_SIZE, "%.127s", part);
    return out;
}
