#include "daemon/model/keeper.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/ledger/keeper.h"

/* These are fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_THREADS = 20,
    STAT_START = 22,
};

struct process {
    uint64_t keeper;
    pid_t parent;
};

/* Returns 0, ESRCH if the process has ended, or another errno if that cannot be told. */
static int process_read(pid_t pid, struct process *out)
{
    char text[1024];
    snprintf(text, sizeof text, "/proc/%d/stat", (int)pid);
    FILE *file = fopen(text, "re");
    if (!file)
        return errno == ENOENT ? ESRCH : errno;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);

    const char *fields[STAT_START + 1];
    char *rest = strrchr(text, ')'); /* the name, which is field 2, may have anything in it */
    for (int i = 2; i <= STAT_START; i++)
        if (!(fields[i] = strsep(&rest, " ")))
            return ESRCH;
    /* A process whose first thread has ended reads as a zombie while the others run. */
    if (strchr("ZX", *fields[STAT_STATE]) && strtol(fields[STAT_THREADS], NULL, 10) <= 1)
        return ESRCH;
    out->keeper = keeper_of_process((uint32_t)pid, strtoull(fields[STAT_START], NULL, 10));
    out->parent = (pid_t)strtol(fields[STAT_PARENT], NULL, 10);
    return 0;
}

int keeper_for_process(const struct client *client, bool of_parent, uint64_t *keeper,
                       struct failure *failure)
{
    struct process process = {0};
    int error = process_read(client->pid, &process);
    if (!error && of_parent)
        error = process_read(process.parent, &process);
    if (error)
        return fail(failure, error == ESRCH ? E_NOT_FOUND : E_SYSTEM,
                    "the daemon cannot see the client's %sprocess: %s", of_parent ? "parent " : "",
                    error == ESRCH ? "it may be outside the daemon's pid namespace"
                                   : strerror(error));
    *keeper = process.keeper;
    return 0;
}

bool keeper_has_gone(uint64_t keeper)
{
    if (keeper & KEEPER_PROCESS) {
        struct process process = {0};
        int error = process_read((pid_t)keeper_number(keeper), &process);
        return error ? error == ESRCH : process.keeper != keeper;
    }
    list_for_each(struct client, client, &present_clients, link)
        if (keeper_of_client(client->id) == keeper)
            return client->state >= CLIENT_REAPING;
    return true;
}
