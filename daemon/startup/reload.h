/* Reloads the config. Reading it, looking its names up and opening the audit log may take for ever,
 * so a thread does those. One reload runs at a time. It answers only the requests that came before
 * it began, since the file may have changed for the others. */
#pragma once

#include "daemon/model/client.h"

struct reload_request {
    struct list link;
    struct client *by; /* for the audit; it may be NULL */
    /* `failure` has a code if nothing has changed, and `shortfall` if a part was not applied. */
    void (*done)(struct reload_request *request, const struct failure *failure,
                 const struct failure *shortfall);
};

/* `path` is what --config said, or NULL. */
void reload_use_path(const char *path);
void reload_start(struct reload_request *request);
/* Starts a reload for a signal. Signals that come before it has begun count as one. */
void reload_for_signal(pid_t sender, uid_t uid);
