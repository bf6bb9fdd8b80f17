#include "client/ctl/requests/progress.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/ctl/output/units.h"
#include "client/ctl/requests/daemon.h"

#define PERIOD_MS 250
#define BAR_CELLS 20
#define NAME_COLUMNS 16

struct progress {
    const char *socket;
    const char *pool;
    int64_t started_ms;
    int stop_fd;
    bool shown;
};

/* `pool` is NULL if the daemon did not answer. */
static struct strbuf describe(const struct progress *progress, const json_t *pool)
{
    struct strbuf line =
        strbuf_of("Committing \"%s\"", display_cut(progress->pool, NAME_COLUMNS).text);
    int64_t whole = field_int(pool, "committed_bytes");
    int64_t done = whole - field_int(pool, "pending_bytes");
    if (done < whole)
        strbuf_add(&line, " ", "%s %s of", units_bar(done, 0, whole, BAR_CELLS).text,
                   units_size(done).text);
    if (whole > 0)
        strbuf_add(&line, " ", "%s", units_size(whole).text);
    strbuf_add(&line, ", ", "%s", units_age(clock_ms() - progress->started_ms).text);
    return line;
}

/* The line is cut, since a wrapped one cannot be overwritten. A background job shows nothing. */
static void show(struct progress *progress, const char *line)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (foreground > 0 && foreground != getpgrp())
        return;
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    fprintf(stderr, "\r%s\033[K", display_cut(line, (size.ws_col ? size.ws_col : 80) - 1U).text);
    progress->shown = true;
}

static void *follow(void *context)
{
    struct progress *progress = context;
    DAEMON_CONNECTION client = NULL;
    while (poll(&(struct pollfd){.fd = progress->stop_fd, .events = POLLIN}, 1, PERIOD_MS) <= 0) {
        json_auto_t *stats = NULL;
        if (client || daemon_try_connect(progress->socket, 0, DAEMON_TRY_MS, &client) == 0) {
            poold_request *request = poold_request_new("stats");
            poold_request_set_text(request, "pool", progress->pool);
            daemon_try_ask(client, request, &stats);
        }
        show(progress, describe(progress, field_item(stats, "pools", 0)).text);
    }
    return NULL;
}

int progress_request(poold_client *client, poold_request *request, const char *socket,
                     const char *pool, char **reply)
{
    struct progress progress = {socket, pool, clock_ms(), .stop_fd = eventfd(0, EFD_CLOEXEC)};
    pthread_t thread;
    bool following = progress.stop_fd >= 0 && pthread_create(&thread, NULL, follow, &progress) == 0;
    int error = poold_request_run(client, request, -1, reply);
    if (following) {
        eventfd_write(progress.stop_fd, 1);
        pthread_join(thread, NULL);
    }
    if (progress.shown)
        fputs("\r\033[K", stderr);
    if (progress.stop_fd >= 0)
        close(progress.stop_fd);
    return error;
}
