#include "daemon/store/fd_store.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/base/failure.h"
#include "daemon/base/log.h"

#define BARRIER_US 2000000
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

static bool inherit(int fd, const char *name)
{
    unsigned number = number_of(name);
    bool is_stored = strcmp(name, FD_STORE_LISTENER) == 0;
    if (sd_is_socket(fd, AF_UNIX, SOCK_STREAM, 1) > 0) {
        if (listener < 0 || listener_is_ours) { /* a socket unit's listener is preferred */
            listener = fd;
            listener_is_ours = is_stored;
        }
        return true;
    }
    if (number == STORED_FD_NUMBERS) {
        /* log_line() would start its thread before signals are blocked. */
        fprintf(stderr, "poold: descriptor %d is neither a Unix stream socket nor the daemon's\n",
                fd);
        return true;
    }
    if (!inherited && !(inherited = calloc(STORED_FD_NUMBERS, sizeof *inherited)))
        return false;
    inherited[number] = fd;
    return true;
}

int fd_store_start(struct failure *failure)
{
    char **names = NULL;
    is_unread = getenv("LISTEN_FDS");
    int count = sd_listen_fds_with_names(1, &names);
    if (count < 0)
        return fail(failure, E_SYSTEM, "cannot read $LISTEN_FDS: %s", strerror(-count));
    is_present = getenv("NOTIFY_SOCKET");
    for (int i = 0; i < count; i++) {
        if (!inherit(SD_LISTEN_FDS_START + i, names[i]))
            fail_no_memory(failure);
        free(names[i]);
    }
    free(names);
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
    if (!is_present)
        return 0;
    int result = sd_pid_notify_with_fds(0, 0, state, &fd, 1);
    return result < 0 ? -result : 0;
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
    char name[NAME_SIZE];
    if (is_present)
        sd_notifyf(0, "FDSTOREREMOVE=1\nFDNAME=%s", name_of(number, name));
}

void fd_store_wait(void)
{
    /* Until the daemon is ready, no client sees anything, and READY=1 follows the descriptors. */
    int result = is_present && is_ready ? sd_notify_barrier(0, BARRIER_US) : 0;
    if (result < 0)
        log_line("the fd store has not confirmed what it was sent: %s", strerror(-result));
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
    sd_notify(0, state);
}

static void on_watchdog(uv_timer_t *timer)
{
    (void)timer;
    fd_store_notify("WATCHDOG=1");
}

void fd_store_notify_ready(const char *status)
{
    static uv_timer_t watchdog;
    uint64_t limit_us = 0;
    is_ready = true;
    sd_notifyf(0, "READY=1\nSTATUS=%s", status);
    if (sd_watchdog_enabled(0, &limit_us) <= 0)
        return;
    uv_timer_init(uv_default_loop(), &watchdog);
    uv_timer_start(&watchdog, on_watchdog, 0, limit_us / 4000 + 1);
}
