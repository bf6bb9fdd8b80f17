/* Mocks systemd's fd store for the fuzzed daemon. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "daemon/base/systemd.h"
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

MOCK(int, systemd_notify)(const char *state, int fd)
{
    if (fd >= 0 && count == COUNT_OF(stored))
        return EMFILE;
    if (fd >= 0) {
        snprintf(stored[count].name, sizeof stored[count].name, "%s", name_in(state));
        stored[count++].fd = protect_fd(dup(fd));
    }
    for (int i = count; strncmp(state, "FDSTOREREMOVE=", 14) == 0 && i--;) {
        if (strcmp(stored[i].name, name_in(state)) == 0) {
            close(stored[i].fd);
            stored[i] = stored[--count];
        }
    }
    return 0;
}

MOCK(int, systemd_take_fds)(const char **names)
{
    static char list[COUNT_OF(stored) * (sizeof stored->name + 1)];
    char *end = list;
    for (int i = 0; i < count; i++)
        end = stpcpy(stpcpy(end, stored[i].name), ":");
    *names = list;
    return count;
}

void daemon_store_pass(void)
{
    for (int i = 0; i < count; i++)
        dup2(stored[i].fd, SYSTEMD_FIRST_FD + i);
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
