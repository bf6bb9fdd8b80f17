/* /proc may belong to an outer pid namespace, as under `unshare --pid`, and then shows other pids
 * than ours. A process's NSpid line has its pid in each namespace from that one inwards. */
#include "client/ctl/run/children.h"

#include <ctype.h>
#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "client/ctl/output/print.h"

#define NAMESPACES_MAX 33

struct process_ids {
    long parent; /* This is in /proc's namespace. */
    long pids[NAMESPACES_MAX];
    size_t depth;
};

static size_t read_numbers(const char *line, const char *key, long *numbers, size_t room)
{
    if (strncmp(line, key, strlen(key)) != 0)
        return 0;
    size_t count = 0;
    for (line += strlen(key); count < room; count++) {
        char *end;
        long number = strtol(line, &end, 10);
        if (end == line)
            break;
        numbers[count] = number;
        line = end;
    }
    return count;
}

static bool read_process_ids(const char *process, struct process_ids *process_ids)
{
    *process_ids = (struct process_ids){0};
    FILE *status = fopen(strbuf_of("/proc/%s/status", process).text, "re");
    if (!status)
        return false;
    char line[512];
    while (fgets(line, sizeof line, status)) {
        read_numbers(line, "PPid:", &process_ids->parent, 1);
        size_t depth = read_numbers(line, "Pid:", process_ids->pids, 1) +
                       read_numbers(line, "NSpid:", process_ids->pids, NAMESPACES_MAX);
        if (depth > 0)
            process_ids->depth = depth;
    }
    fclose(status);
    return process_ids->depth > 0;
}

void children_list(struct pids *children)
{
    children->count = 0;
    struct process_ids self;
    if (!read_process_ids("self", &self))
        return;
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        struct process_ids other;
        if (isdigit((unsigned char)entry->d_name[0]) && read_process_ids(entry->d_name, &other) &&
            other.parent == self.pids[0] && other.pids[self.depth - 1] > 0)
            pids_add(children, (pid_t)other.pids[self.depth - 1]);
    }
    closedir(proc);
}

void pids_add(struct pids *pids, pid_t pid)
{
    pids->items = allocated(reallocarray(pids->items, pids->count + 1, sizeof pid));
    pids->items[pids->count++] = pid;
}

void pids_remove(struct pids *pids, pid_t pid)
{
    for (size_t i = 0; i < pids->count; i++) {
        if (pids->items[i] == pid) {
            pids->items[i] = pids->items[--pids->count];
            return;
        }
    }
}

bool pids_have(const struct pids *pids, pid_t pid)
{
    for (size_t i = 0; i < pids->count; i++) {
        if (pids->items[i] == pid)
            return true;
    }
    return false;
}
