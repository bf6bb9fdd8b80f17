#include "daemon/startup/reload.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon/audit/audit.h"
#include "daemon/base/background.h"
#include "daemon/base/failure.h"
#include "daemon/base/log.h"
#include "daemon/base/spare_fds.h"
#include "daemon/config/defaults.h"
#include "daemon/config/live.h"
#include "daemon/net/listener.h"
#include "daemon/startup/apply_config.h"
#include "daemon/store/manager.h"

/* A file is applied in one piece, and may have more new descriptors than the manager's socket
 * holds. So it waits for a manager that keeps reading. If that pauses for this long, the reload is
 * tried again once it has caught up, and then waits twice as long. */
#define FIRST_PATIENCE_MS 20

static const char *given_path;
static struct list running = LIST_INIT(running);
static struct list queued = LIST_INIT(queued);
static int64_t patience_ms;

/* This belongs to the thread while it runs, during which the live config is not replaced. */
static struct {
    struct config *config;
    struct failure failure;
    int log_fd;
    int old_log_fd; /* the log of the config in force, for when the new one is refused */
} loaded;

static void load(struct background *work)
{
    (void)work;
    struct config_error error;
    struct failure ignored;
    const char *old_log = live_config_as_loaded()->audit_log;
    loaded.failure.code = 0;
    loaded.log_fd = -1;
    loaded.old_log_fd = old_log ? audit_open_log(old_log, &ignored) : -1;
    if (!(loaded.config = config_load_given(given_path, &error)))
        fail(&loaded.failure, E_INVALID, "%s", error.text);
    else if (loaded.config->audit_log)
        loaded.log_fd = audit_open_log(loaded.config->audit_log, &loaded.failure);
}

static void begin(struct manager_waiter *waiter);

static void begin_for_queued(void)
{
    if (!list_is_empty(&running) || list_is_empty(&queued))
        return;
    list_for_each(struct reload_request, request, &queued, link) {
        list_remove(&request->link);
        list_append(&running, &request->link);
    }
    patience_ms = FIRST_PATIENCE_MS;
    begin(NULL);
}

static void finish(const struct failure *failure, const struct failure *shortfall)
{
    const char *path = live_config_as_loaded()->path;
    if (failure->code)
        log_line("reload refused, and nothing changed: %s", failure->message);
    list_for_each(struct reload_request, request, &running, link) {
        if (failure->code)
            audit_admin(request->by, NULL, "reload", "refused: %s", failure->message);
        else
            audit_admin(request->by, NULL, "reload", "%s", path ? path : "built-in pools");
        list_remove(&request->link);
        request->done(request, failure, shortfall);
    }
}

static void on_loaded(struct background *work)
{
    (void)work;
    static struct manager_waiter waiter = {.retry = begin};
    struct failure failure = loaded.failure, shortfall = {0};
    manager_set_patience(patience_ms);
    bool is_applied = !failure.code && config_apply_anew(loaded.config, &shortfall, &failure) == 0;
    listener_restore((mode_t)live_config()->socket_mode, &shortfall);
    manager_set_patience(0);

    /* The same signal rotates the audit log, which must work even if the config is refused. */
    int unused_fd = is_applied ? loaded.old_log_fd : loaded.log_fd;
    if (is_applied || loaded.old_log_fd >= 0)
        audit_use_log(is_applied ? loaded.log_fd : loaded.old_log_fd);
    if (unused_fd >= 0)
        close(unused_fd);
    if (!is_applied)
        config_free(loaded.config);
    spare_fds_end_load();

    if (failure.code == E_LATER || shortfall.code == E_LATER) {
        patience_ms *= patience_ms < MANAGER_SLOW_MS ? 2 : 1;
        manager_await(&waiter);
        return;
    }
    finish(&failure, &shortfall);
    begin_for_queued();
}

static void begin(struct manager_waiter *waiter)
{
    (void)waiter;
    static struct background work = {.run = load, .done = on_loaded};
    struct failure failure;
    spare_fds_begin_load();
    if (background_start(&work, &failure) == 0)
        return;
    spare_fds_end_load();
    list_for_each(struct reload_request, request, &queued, link) {
        list_remove(&request->link);
        list_append(&running, &request->link);
    }
    finish(&failure, &(struct failure){0});
}

void reload_use_path(const char *path)
{
    given_path = path;
}

void reload_start(struct reload_request *request)
{
    list_append(&queued, &request->link);
    begin_for_queued();
}

static void end_signal(struct reload_request *request, const struct failure *failure,
                       const struct failure *shortfall)
{
    (void)failure;
    (void)shortfall;
    client_unref(request->by);
    free(request);
}

void reload_for_signal(pid_t sender, uid_t uid)
{
    list_for_each(struct reload_request, other, &queued, link)
        if (other->done == end_signal)
            return;
    struct reload_request *request = malloc(sizeof *request);
    if (!request) {
        log_line("reload refused, and nothing changed: " NO_MEMORY_TEXT);
        return;
    }
    request->by = client_new_for_process(sender, uid);
    request->done = end_signal;
    reload_start(request);
}
