#include "tests/support/procfs.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/scratch.h"
#include "tests/support/testing.h"

size_t procfs_count_fds(pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    require(folder);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return pid == getpid() ? count - 1 : count;
}

static char *read_entry(pid_t pid, const char *name)
{
    return scratch_read(text_of("/proc/%d/%s", pid, name));
}

size_t procfs_count_mappings(pid_t pid, const char *name)
{
    char *rest = read_entry(pid, "maps");
    size_t count = 0;
    for (const char *line; (line = strsep(&rest, "\n")) && *line;)
        count += strstr(line, name) != NULL;
    return count;
}

struct mapping procfs_find_mapping(const char *name)
{
    char *rest = scratch_read("/proc/self/maps");
    for (const char *line; (line = strsep(&rest, "\n"));) {
        void *start, *end;
        char access[5];
        if (strstr(line, name) && sscanf(line, "%p-%p %4s", &start, &end, access) == 3)
            return (struct mapping){start, (uintptr_t)end - (uintptr_t)start, access[1] == 'w'};
    }
    return (struct mapping){0};
}

static const char *status_value(pid_t pid, const char *key)
{
    const char *label = text_of("\n%s:\t", key);
    const char *found = strstr(read_entry(pid, "status"), label);
    if (!found)
        FAIL("no %s in the status of process %d", key, pid);
    return found + strlen(label);
}

long procfs_status(pid_t pid, const char *key)
{
    return strtol(status_value(pid, key), NULL, 10);
}

char procfs_state(pid_t pid)
{
    return *status_value(pid, "State");
}
