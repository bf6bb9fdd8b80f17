/* Serves `audit`. Following is a long poll, so a slow follower costs the daemon nothing: it is told
 * how many events it missed. */
#include <stdio.h>
#include <string.h>
#include <uv.h>

#include "daemon/audit/audit.h"
#include "daemon/audit/history.h"
#include "daemon/base/job.h"
#include "daemon/base/timer.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"

#define REPLY_BYTES (UINT32_C(256) << 10)

struct filter {
    char pool[NAME_ARGUMENT_SIZE]; /* each is empty to match any */
    char event[NAME_ARGUMENT_SIZE];
    char client[NAME_ARGUMENT_SIZE];
    int64_t since_ms;
    uint64_t after;
    bool has_after;
    /* Only this user's events match, or all if it is NO_USER. If the others were merely dropped
     * from the reply, its timing and paging would reveal the names of other users' clients. */
    uid_t uid;
};

struct reading {
    struct pending pending;
    struct job turn; /* queued behind the scans that events are waiting for */
    struct follower follower;
    uv_timer_t timer;
    struct filter filter;
    int64_t wait_ms;
    bool following;
};

static bool matches(const struct filter *filter, const struct event_entry *entry)
{
    const struct event_body *body = entry->body;
    return entry->seq > filter->after && entry->time_ms >= filter->since_ms &&
           (filter->uid == NO_USER || (body->client_name && body->client_uid == filter->uid)) &&
           (!*filter->pool || strcmp(filter->pool, body->pool) == 0) &&
           (!*filter->event || strcmp(filter->event, event_name(body->event)) == 0) &&
           (!*filter->client ||
            (body->client_name &&
             client_matches(body->client_id, body->client_name, filter->client)));
}

static void reading_free(struct reading *reading)
{
    if (reading->following)
        list_remove(&reading->follower.link);
    timer_free_with(&reading->timer, reading);
}

static void answer(struct reading *reading)
{
    const struct filter *filter = &reading->filter;
    size_t first = history_position_after(filter->after), at = first;
    struct writer reply;
    pending_begin_reply(&reading->pending, &reply);
    put_array(&reply, "events");
    for (; at < history_length() && reply.size < REPLY_BYTES; at++)
        if (matches(filter, history_at(at)))
            put_event(&reply, history_at(at));
    put_end(&reply);
    uint64_t next = at > first ? history_at(at - 1)->seq : filter->after;
    put_uint(&reply, "missed", filter->has_after ? next - filter->after - (at - first) : 0);
    put_uint(&reply, "next", next);
    put_bool(&reply, "more", at < history_length());
    pending_reply(&reading->pending, &reply, NULL);
    reading_free(reading);
}

static void interrupt(struct reading *reading)
{
    struct failure failure;
    fail(&failure, E_INTERRUPTED, "the request was cancelled");
    pending_fail(&reading->pending, &failure);
    reading_free(reading);
}

static void on_timer(uv_timer_t *timer)
{
    answer(container_of(timer, struct reading, timer));
}

static void on_event(struct follower *follower, const struct event_entry *entry)
{
    struct reading *reading = container_of(follower, struct reading, follower);
    if (matches(&reading->filter, entry))
        timer_start(&reading->timer, on_timer, 0); /* batches this turn's events */
    else if (entry->seq == reading->filter.after + 1)
        reading->filter.after++; /* so that a filtered event never counts as missed */
}

static void abandon(struct pending *pending)
{
    struct reading *reading = container_of(pending, struct reading, pending);
    if (reading->following)
        interrupt(reading);
}

static bool no_work(struct job *job)
{
    (void)job;
    return true;
}

static bool has_matches(const struct filter *filter)
{
    size_t at = history_position_after(filter->after);
    bool found = filter->has_after && filter->after + (history_length() - at) < history_last();
    for (; !found && at < history_length(); at++)
        found = matches(filter, history_at(at));
    return found;
}

static void take_turn(struct job *job)
{
    struct reading *reading = container_of(job, struct reading, turn);
    if (!reading->wait_ms)
        audit_flush_coalesced();
    if (!reading->wait_ms || has_matches(&reading->filter) ||
        !reading->pending.client->connection) {
        answer(reading);
        return;
    }
    if (reading->pending.is_cancelled) {
        interrupt(reading);
        return;
    }
    if (reading->filter.after < history_last())
        reading->filter.after = history_last();
    reading->following = true;
    reading->follower.notify = on_event;
    history_follow(&reading->follower);
    if (reading->wait_ms > 0)
        timer_start(&reading->timer, on_timer, (uint64_t)reading->wait_ms + 1);
}

static int check_event(const char *name, struct failure *failure)
{
    char known[256] = "";
    for (enum event event = 0; event < EVENT_COUNT; event++) {
        if (event == EVENT_OVERDUE)
            continue; /* it is shown as a kind of leak */
        if (!*name || strcmp(name, event_name(event)) == 0)
            return 0;
        size_t length = strlen(known);
        snprintf(known + length, sizeof known - length, "%s%s", length ? ", " : "",
                 event_name(event));
    }
    return fail(failure, E_INVALID, "there is no event \"%s\"; the events are %s", name, known);
}

int method_audit(struct call *call)
{
    struct filter filter = {.has_after = get_object(call->args, "after"),
                            .uid = client_is_admin(call->client) ? NO_USER : call->client->uid};
    get_text(call->args, "pool", filter.pool, sizeof filter.pool);
    get_text(call->args, "event", filter.event, sizeof filter.event);
    get_text(call->args, "client", filter.client, sizeof filter.client);
    filter.since_ms = get_int(call->args, "since_ms", INT64_MIN, INT64_MAX, 0);
    filter.after = get_uint(call->args, "after", 0, INT64_MAX, 0);
    int64_t wait_ms = get_int(call->args, "wait_ms", -1, LIMIT_DURATION_MS, 0);
    if (call->failure->code || check_event(filter.event, call->failure))
        return call->failure->code;
    struct reading *reading = pending_new(call, sizeof *reading, abandon);
    if (!reading)
        return call->failure->code;
    reading->filter = filter;
    reading->wait_ms = wait_ms;
    reading->turn = (struct job){.step = no_work, .done = take_turn};
    job_submit(&reading->turn, JOBS_ORDINARY);
    return DEFERRED;
}
