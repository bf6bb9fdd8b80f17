#include "daemon/store/fd_store.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/base/bitmap.h"
#include "daemon/base/failure.h"
#include "daemon/base/systemd.h"
#include "daemon/store/manager.h"

#define BASE 62
#define NAME_SIZE 4

/* Names are short because all of them go into one environment variable, of at most 128 KiB. */
static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
static_assert(STORED_FD_NUMBERS <= BASE * BASE * BASE, "three digits");
static_assert(2 * POOL_IDS + 2 * LIMIT_CHANNELS + LIMIT_TEMPLATES + LIMIT_CLIENTS + 8 <=
                  FD_STORE_MAX,
              "room for all");

static bool is_present;
static bool is_unread; /* descriptors were passed, but could not be collected */
static int *inherited; /* by number; 0: none */
static int listener = -1;
static bool listener_is_ours;
/* By number: those that the fd store has been sent, and those of them that it is yet to be told to
 * remove. */
static uint64_t stored[STORED_FD_LISTENER / 64 + 1], unwanted[STORED_FD_LISTENER / 64 + 1];
static int *unsent; /* by number, the descriptors that it is yet to be sent; 0: none */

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
        if (is_stored)
            bit_set(stored, STORED_FD_LISTENER);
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
    bit_set(stored, number);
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
static int send_about(unsigned number, const char *action, int fd)
{
    char name[NAME_SIZE], state[64];
    snprintf(state, sizeof state, "%s\nFDNAME=%s", action,
             number == STORED_FD_LISTENER ? FD_STORE_LISTENER : name_of(number, name));
    return manager_send(state, fd);
}

/* Sends what is owed for this number, and returns 0 or an errno. A removal that fails for another
 * reason than EAGAIN is left to the next daemon. */
static int settle(unsigned number)
{
    if (bit_is_set(unwanted, number)) {
        if (send_about(number, "FDSTOREREMOVE=1", -1) == EAGAIN)
            return EAGAIN;
        bit_clear(unwanted, number);
        bit_clear(stored, number);
    }
    if (!unsent || !unsent[number])
        return 0;
    int error = send_about(number, "FDSTORE=1\nFDPOLL=0", unsent[number]);
    if (error != EAGAIN)
        unsent[number] = 0;
    if (!error)
        bit_set(stored, number);
    return error;
}

static void settle_all(struct manager_waiter *waiter)
{
    list_remove(&waiter->link);
    for (unsigned number = 0; number <= STORED_FD_LISTENER; number++) {
        if (settle(number) == EAGAIN) {
            manager_await(waiter);
            return;
        }
    }
}

static struct manager_waiter settler = {LIST_INIT(settler.link), settle_all};

static void settle_later(void)
{
    if (list_is_empty(&settler.link))
        manager_await(&settler);
}

static int refuse(int error, struct failure *failure)
{
    if (error != EAGAIN)
        return fail(failure, E_SYSTEM, "cannot put a descriptor in the fd store: %s",
                    strerror(error));
    if (!manager_is_silent_for(MANAGER_STUCK_MS))
        return fail(failure, E_LATER, "the fd store is busy");
    return fail(failure, E_BUSY,
                "the fd store (systemd, or the supervisor) has read nothing for %d s",
                MANAGER_STUCK_MS / 1000);
}

int fd_store_add(unsigned number, int fd, struct failure *failure)
{
    if (!is_present)
        return 0;
    int error = settle(number);
    if (!error && !(error = send_about(number, "FDSTORE=1\nFDPOLL=0", fd))) {
        bit_set(stored, number);
        return 0;
    }
    /* A client must be able to connect, and the next daemon can do without its journal. */
    bool is_journal = number >= STORED_FD_JOURNALS && number <= STORED_FD_JOURNALS + UINT16_MAX;
    if (error != EAGAIN || !(is_journal || number == STORED_FD_LISTENER) ||
        !manager_is_silent_for(MANAGER_SLOW_MS))
        return refuse(error, failure);
    if (!unsent && !(unsent = calloc(STORED_FD_LISTENER + 1, sizeof *unsent)))
        return fail_no_memory(failure);
    unsent[number] = fd;
    settle_later();
    return 0;
}

int fd_store_remove_now(unsigned number, struct failure *failure)
{
    fd_store_remove(number);
    return bit_is_set(unwanted, number) ? refuse(EAGAIN, failure) : 0;
}

void fd_store_remove(unsigned number)
{
    if (unsent)
        unsent[number] = 0;
    if (!is_present || !bit_is_set(stored, number))
        return;
    bit_set(unwanted, number);
    if (settle(number) == EAGAIN)
        settle_later();
}

void fd_store_finish(void)
{
    manager_set_patience(MANAGER_SLOW_MS);
    if (!list_is_empty(&settler.link))
        settle_all(&settler);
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
