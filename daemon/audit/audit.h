/* Sends events to the counters, the history, the audit log and the daemon's log.
 *
 * Counting is separate from emitting, so the counters stay exact whatever is coalesced or dropped.
 * The first of a run of equal events is emitted at once, and the rest as one event a second. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"

struct event_draft {
    enum event event;
    struct pool *pool;           /* or NULL */
    const struct client *client; /* or NULL */
    uint16_t site;
    uint32_t slot; /* or NO_SLOT */
    uint64_t count;
    uint64_t slot_size;     /* if set, the event has `bytes`: this for each of its count */
    uint64_t key;           /* equal for events that coalesce; 0: this one never does */
    const char *log_detail; /* optional, for the daemon's log */
};

/* Emits what is still coalesced, and flushes the audit log. */
void audit_finish(void);
/* Opens a file for audit_use_log(). Returns its descriptor, or a negative error. */
int audit_open_log(const char *path, struct failure *failure);
/* Sends later events to `fd`, or to no file if that is -1. */
void audit_use_log(int fd);
uint64_t audit_log_dropped(void);

void audit_count(enum event event, struct pool *pool, uint64_t count);

/* Returns true if the events were coalesced with an earlier one, and so must not be emitted. */
bool audit_coalesce(uint64_t key, uint64_t count);
void audit_flush_coalesced(void);
/* Starts `keys` with the event's actor and slot. The caller adds its own, and emits the event. */
void audit_begin(const struct event_draft *draft, struct writer *keys);
/* Emits the event, and frees `keys`. */
void audit_emit(const struct event_draft *draft, struct writer *keys);

/* Counts and emits an administrative action. `client` is NULL for the daemon's own. */
void audit_admin(struct client *client, struct pool *pool, const char *action, const char *format,
                 ...) __attribute__((format(printf, 4, 5)));
