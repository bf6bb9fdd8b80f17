#include "daemon/net/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/base/log.h"
#include "daemon/base/spare_fds.h"
#include "daemon/base/timer.h"
#include "daemon/net/connection.h"
#include "daemon/store/fd_store.h"

#define ACCEPTS_PER_TURN 64
#define PAUSE_MS 100
#define LOCK_TRIES 200

static struct sockaddr_un address;
static struct stat identity;
static int listening = -1;
static bool is_ours = true; /* false if it is a socket unit's */
static uv_poll_t watcher;
static uv_timer_t pause_timer;

static int check_unused(struct failure *failure)
{
    const char *path = address.sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return fail(failure, E_INVALID, "%s exists and is not a socket", path);

    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int error = probe < 0 || connect(probe, (void *)&address, sizeof address) < 0 ? errno : 0;
    if (probe >= 0)
        close(probe);
    if (error == 0 || error == EAGAIN)
        return fail(failure, E_BUSY, "another daemon is already listening on %s", path);
    if (error != ECONNREFUSED && error != ENOENT)
        return fail(failure, E_SYSTEM, "cannot tell whether %s is in use: %s", path,
                    strerror(error));
    return 0;
}

int listener_prepare(const char *path, struct failure *failure)
{
    struct stat status;
    int inherited = fd_store_take_listener(&is_ours);
    if (inherited >= 0) {
        if (getsockname(inherited, (void *)&address, &(socklen_t){sizeof address - 1}) < 0)
            return fail(failure, E_SYSTEM, "cannot examine the stored socket: %s", strerror(errno));
        if (!is_ours || (path && strcmp(path, address.sun_path) == 0 &&
                         (lstat(path, &status) == 0 || errno != ENOENT))) {
            listening = inherited;
            return 0;
        }
        close(inherited);
        fd_store_remove(STORED_FD_LISTENER);
    }
    is_ours = true;
    if (!path)
        return fail(failure, E_INVALID,
                    "$XDG_RUNTIME_DIR is not set; name a socket with --socket or $POOLD_SOCKET");
    if (socket_address(&address, path, failure))
        return failure->code;
    return check_unused(failure);
}

const char *listener_path(void)
{
    return address.sun_path;
}

/* Makes the socket's folder, and locks it so that two daemons cannot both find the path unused. */
static int lock_folder(int most_pauses)
{
    char folder[sizeof address.sun_path + 1] = ".";
    mode_t mask = umask(0); /* it is for socket_mode to say who may connect */
    for (const char *slash = address.sun_path; (slash = strchr(slash, '/')); slash++) {
        size_t length = (size_t)(slash - address.sun_path) + 1;
        memcpy(folder, address.sun_path, length);
        folder[length] = '\0';
        mkdir(folder, 0755);
    }
    umask(mask);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int pauses = 0; fd >= 0; pauses++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK || pauses == most_pauses)
            break;
        usleep(10000);
    }
    return fd;
}

static int bind_socket(mode_t mode, struct failure *failure)
{
    const char *path = address.sun_path;
    unlink(path);
    listening = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    mode_t mask = umask(~mode & 0777);
    bool bound = listening >= 0 && bind(listening, (void *)&address, sizeof address) == 0;
    umask(mask);
    if (!bound || listen(listening, SOMAXCONN) < 0 || lstat(path, &identity) < 0)
        return fail(failure, E_SYSTEM, "cannot listen on %s: %s", path, strerror(errno));
    return 0;
}

static void on_readable(uv_poll_t *handle, int status, int events);

static void resume(uv_timer_t *timer)
{
    (void)timer;
    spare_fds_keep();
    uv_poll_start(&watcher, UV_READABLE, on_readable);
}

/* Returns false if the daemon lacks what it takes to accept a client. */
static bool accept_with_free_fds(void)
{
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0)
            return errno == EAGAIN || errno == ECONNABORTED || errno == EINTR;
        if (!connection_accept(fd))
            break;
    }
    return true;
}

/* Returns false if the waiting client could not even be refused. */
static bool accept_with_spare_fd(void)
{
    if (!spare_fds_count())
        return false;
    spare_fds_lend(1);
    int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool drained = fd >= 0 || errno == EAGAIN;
    if (fd >= 0)
        connection_accept(fd);
    spare_fds_keep();
    return drained;
}

static void on_readable(uv_poll_t *handle, int status, int events)
{
    (void)status;
    (void)events;
    if ((spare_fds_are_aside() || !accept_with_free_fds()) && !accept_with_spare_fd()) {
        uv_poll_stop(handle);
        timer_start(&pause_timer, resume, PAUSE_MS);
    }
}

static int take_path(mode_t mode, struct failure *failure)
{
    int folder = lock_folder(LOCK_TRIES);
    int error = check_unused(failure);
    if (!error)
        error = bind_socket(mode, failure);
    if (folder >= 0)
        close(folder);
    if (!error) /* without it, the next daemon binds anew */
        fd_store_add(STORED_FD_LISTENER, listening, &(struct failure){0});
    return error;
}

int listener_start(mode_t mode, struct failure *failure)
{
    if (listening >= 0)
        listener_set_mode(mode);
    else if (take_path(mode, failure))
        return failure->code;
    int error = uv_poll_init(uv_default_loop(), &watcher, listening);
    if (error)
        return fail(failure, E_SYSTEM, "cannot watch %s: %s", address.sun_path, uv_strerror(error));
    resume(NULL);
    return 0;
}

/* The new socket takes the old one's number, which the watcher and the fd store's queue know. */
static int bind_anew(mode_t mode, struct failure *failure)
{
    int old = listening, folder = lock_folder(0);
    bool failed = check_unused(failure) || bind_socket(mode, failure);
    if (folder >= 0)
        close(folder);
    int bound = listening;
    listening = old;
    if (!failed) {
        on_readable(&watcher, 0, UV_READABLE);
        uv_poll_stop(&watcher);
        dup3(bound, listening, O_CLOEXEC);
        resume(NULL);
    }
    if (bound >= 0 && bound != old)
        close(bound);
    return failed ? failure->code : 0;
}

void listener_restore(mode_t mode, struct failure *shortfall)
{
    struct stat status;
    struct failure failure = {0};
    const char *path = address.sun_path;
    if (!*path || lstat(path, &status) == 0 || errno != ENOENT)
        return;
    /* The old socket leaves the fd store first, or the next daemon would take it for the new. */
    if (!is_ours) {
        fail(&failure, E_NOT_FOUND, "the socket %s has been deleted; restart its socket unit",
             path);
    } else if (!fd_store_remove_now(STORED_FD_LISTENER, &failure) && !bind_anew(mode, &failure)) {
        log_line("the socket %s had been deleted, and is back", path);
        fd_store_add(STORED_FD_LISTENER, listening, &failure);
        return;
    }
    log_line("%s", failure.message);
    *shortfall = failure;
}

void listener_set_mode(mode_t mode)
{
    if (is_ours && chmod(address.sun_path, mode) < 0 && errno != ENOENT)
        log_line("cannot change the mode of %s: %s", address.sun_path, strerror(errno));
}

void listener_turn_away(void)
{
    bool was_ours = false;
    int inherited = fd_store_take_listener(&was_ours);
    if (inherited < 0 || was_ours || fcntl(inherited, F_SETFL, O_NONBLOCK) < 0)
        return;
    for (int i = 0, fd; i < SOMAXCONN && (fd = accept(inherited, NULL, NULL)) >= 0; i++)
        close(fd);
}

void listener_stop(void)
{
    struct stat status;
    if (listening >= 0 && !fd_store_is_present() && lstat(address.sun_path, &status) == 0 &&
        status.st_ino == identity.st_ino && status.st_dev == identity.st_dev)
        unlink(address.sun_path);
}
