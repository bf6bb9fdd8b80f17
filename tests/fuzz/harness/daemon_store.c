/* Mocks systemd's fd store for the fuzzed daemon. */
#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "tests/fuzz/harness/daemon.h"

static struct {
    char name[16];
    int fd;
} stored[DAEMON_FDS / 4];
static int count;
static struct iovec mappings[8];
static size_t mapping_count;

static const char *name_in(const char *state)
{
    return strrchr(state, '=') + 1;
}

MOCK(int, sd_pid_notify_with_fds)
(pid_t pid, int unset, const char *state, const int *fds, unsigned fd_count)
{
    if (count == COUNT_OF(stored))
        return -EMFILE;
    snprintf(stored[count].name, sizeof stored[count].name, "%s", name_in(state));
    stored[count++].fd = protect_fd(dup(fds[0]));
    return 1;
}

MOCK(int, sd_notify)(int unset, const char *state)
{
    for (int i = count; strncmp(state, "FDSTOREREMOVE=", 14) == 0 && i--;) {
        if (strcmp(stored[i].name, name_in(state)) == 0) {
            close(stored[i].fd);
            stored[i] = stored[--count];
        }
    }
    return 1;
}

MOCK(__attribute__((format(printf, 2, 3))) int, sd_notifyf)(int unset, const char *format, ...)
{
    char state[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(state, sizeof state, format, arguments);
    va_end(arguments);
    return __wrap_sd_notify(unset, state);
}

MOCK(int, sd_notify_barrier)(int unset, uint64_t timeout)
{
    return 1;
}

MOCK(int, sd_listen_fds_with_names)(int unset, char ***names)
{
    *names = calloc((size_t)count + 1, sizeof **names);
    for (int i = 0; i < count; i++)
        (*names)[i] = strdup(stored[i].name);
    return count;
}

void daemon_store_pass(void)
{
    for (int i = 0; i < count; i++)
        dup2(stored[i].fd, SD_LISTEN_FDS_START + i);
}

void daemon_store_drop(void)
{
    while (count)
        close(stored[--count].fd);
    for (; mapping_count; mapping_count--)
        munmap(mappings[mapping_count - 1].iov_base, mappings[mapping_count - 1].iov_len);
}

static bool has_name(int fd, const char *name)
{
    char path[32], wanted[96], found[96] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    snprintf(wanted, sizeof wanted, "/memfd:%s (deleted)", name);
    return readlink(path, found, sizeof found - 1) > 0 && strcmp(found, wanted) == 0;
}

void *daemon_map_stored(const char *name)
{
    int at = 0;
    while (at < count && !has_name(stored[at].fd, name))
        at++;
    expect(at < count && mapping_count < COUNT_OF(mappings), "cannot map %s", name);
    size_t size = (size_t)lseek(stored[at].fd, 0, SEEK_END);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, stored[at].fd, 0);
    mappings[mapping_count++] = (struct iovec){memory, size};
    return memory;
}
