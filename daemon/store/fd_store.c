#include "daemon/store/fd_store.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/base/failure.h"
#include "daemon/base/log.h"
#include "daemon/base/systemd.h"

#define BARRIER_MS 2000
#define BASE 62
#define NAME_SIZE 4

/* Names are short because all of them go into one environment variable, of at most 128 KiB. */
static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
static_assert(STORED_FD_NUMBERS <= BASE * BASE * BASE, "three digits");
static_assert(2 * POOL_IDS + 2 * LIMIT_CHANNELS + LIMIT_TEMPLATES + LIMIT_CLIENTS + 8 <=
                  FD_STORE_MAX,
              "room for all");

static bool is_present;
static bool is_ready;
static bool is_unread; /* descriptors were passed, but could not be collected */
static int *inherited; /* by number; 0: none */
static int listener = -1;
static bool listener_is_ours;

static const char *name_of(unsigned number, char out[NAME_SIZE])
{
    char *at = out + NAME_SIZE - 1;
    *at = '\0';
    do
        *--at = digits[number % BASE];
    while (number /= BASE);
    return at;
}

/* Returns STORED_FD_NUMBERS for a name that name_of() did not make. */
static unsigned number_of(const char *name)
{
    size_t length = strlen(name);
    unsigned number = 0;
    if (!length || length >= NAME_SIZE || strspn(name, digits) != length)
        return STORED_FD_NUMBERS;
    for (; *name; name++)
        number = number * BASE + (unsigned)(strchr(digits, *name) - digits);
    return number < STORED_FD_NUMBERS ? number : STORED_FD_NUMBERS;
}

/* Returns 1 or 0, or -1 if it cannot tell. */
static int is_unix_listener(int fd)
{
    static const int wanted[][2] = {
        {SO_DOMAIN, AF_UNIX}, {SO_TYPE, SOCK_STREAM}, {SO_ACCEPTCONN, 1}};
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        int value = 0;
        if (getsockopt(fd, SOL_SOCKET, wanted[i][0], &value, &(socklen_t){sizeof value}) < 0)
            return errno == ENOTSOCK ? 0 : -1;
        if (value != wanted[i][1])
            return 0;
    }
    return 1;
}

static int inherit(int fd, const char *name, struct failure *failure)
{
    unsigned number = number_of(name);
    bool is_stored = strcmp(name, FD_STORE_LISTENER) == 0;
    int listens = is_unix_listener(fd);
    if (listens < 0)
        return fail(failure, E_SYSTEM, "cannot examine descriptor %d: %s", fd, strerror(errno));
    if (listens) {
        if (listener < 0 || listener_is_ours) { /* a socket unit's listener is preferred */
            listener = fd;
            listener_is_ours = is_stored;
        }
        return 0;
    }
    if (number == STORED_FD_NUMBERS) {
        /* log_line() would start its thread before signals are blocked. */
        fprintf(stderr, "poold: descriptor %d is neither a Unix stream socket nor the daemon's\n",
                fd);
        return 0;
    }
    if (!inherited && !(inherited = calloc(STORED_FD_NUMBERS, sizeof *inherited)))
        return fail_no_memory(failure);
    inherited[number] = fd;
    return 0;
}

int fd_store_start(struct failure *failure)
{
    const char *names;
    is_unread = getenv("LISTEN_FDS");
    int count = systemd_take_fds(&names);
    if (count < 0)
        return fail(failure, E_SYSTEM, "cannot read $LISTEN_FDS: %s", strerror(-count));
    is_present = getenv("NOTIFY_SOCKET");
    for (int i = 0; i < count; i++) {
        char name[sizeof FD_STORE_LISTENER + 1]; /* any longer name is unknown */
        size_t length = strcspn(names, ":");
        snprintf(name, sizeof name, "%.*s", (int)length, names);
        names += length + (names[length] == ':');
        inherit(SYSTEMD_FIRST_FD + i, name, failure);
    }
    is_unread = failure->code;
    return failure->code;
}

bool fd_store_is_present(void)
{
    return is_present;
}

void fd_store_disable(void)
{
    is_present = false;
}

/* Returns 0 or an errno. */
static int add_as(const char *name, int fd)
{
    char state[64];
    snprintf(state, sizeof state, "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);
    return is_present ? systemd_notify(state, fd) : 0;
}

int fd_store_add(unsigned number, int fd, struct failure *failure)
{
    char name[NAME_SIZE];
    int error = add_as(name_of(number, name), fd);
    if (error)
        return fail(failure, E_SYSTEM, "cannot put a descriptor in the fd store: %s",
                    strerror(error));
    return 0;
}

void fd_store_add_listener(int fd)
{
    add_as(FD_STORE_LISTENER, fd); /* without it, the next daemon binds anew */
}

void fd_store_remove(unsigned number)
{
    char name[NAME_SIZE], state[64];
    snprintf(state, sizeof state, "FDSTOREREMOVE=1\nFDNAME=%s", name_of(number, name));
    if (is_present)
        fd_store_notify(state);
}

void fd_store_wait(void)
{
    /* Until the daemon is ready, no client sees anything, and READY=1 follows the descriptors. */
    int error = is_present && is_ready ? systemd_barrier(BARRIER_MS) : 0;
    if (error)
        log_line("the fd store has not confirmed what it was sent: %s", strerror(error));
}

int fd_store_take(unsigned number)
{
    int fd = inherited && number < STORED_FD_NUMBERS ? inherited[number] : 0;
    if (fd)
        inherited[number] = 0;
    return fd ? fd : -1;
}

int fd_store_take_listener(bool *is_ours)
{
    *is_ours = listener_is_ours;
    return listener;
}

bool fd_store_had_state(void)
{
    return inherited || is_unread;
}

void fd_store_remove_untaken(void)
{
    for (unsigned number = 0; inherited && number < STORED_FD_NUMBERS; number++) {
        int fd = fd_store_take(number);
        if (fd < 0)
            continue;
        close(fd);
        fd_store_remove(number);
    }
}

void fd_store_notify(const char *state)
{
    systemd_notify(state, -1);
}

static void on_watchdog(uv_timer_t *timer)
{
    (void)timer;
    fd_store_notify("WATCHDOG=1");
}

void fd_store_notify_ready(const char *status)
{
    static uv_timer_t watchdog;
    uint64_t limit_us = systemd_watchdog_us();
    char state[320];
    is_ready = true;
    snprintf(state, sizeof state, "READY=1\nSTATUS=%s", status);
    fd_store_notify(state);
    if (!limit_us)
        return;
    uv_timer_init(uv_default_loop(), &watchdog);
    uv_timer_start(&watchdog, on_watchdog, 0, limit_us / 4000 + 1);
}
