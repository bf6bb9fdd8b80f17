#include "daemon/audit/history.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/clock.h"

#define HISTORY_EVENTS 2048
#define HISTORY_BYTES (UINT32_C(1) << 20)

static struct event_entry entries[HISTORY_EVENTS];
static uint64_t first = 1, last;
static size_t bytes;
static struct list followers = LIST_INIT(followers);

void event_body_unref(struct event_body *body)
{
    if (!body || --body->refs)
        return;
    free(body->client_name);
    free(body->summary);
    free(body->fields);
    free(body);
}

static size_t size_of(const struct event_body *body)
{
    return sizeof *body + body->fields->size + strlen(body->summary);
}

const struct event_entry *history_add(struct event_body *body, uint64_t count)
{
    bytes += size_of(body);
    body->refs++;
    while (first <= last && (last - first + 1 == HISTORY_EVENTS || bytes > HISTORY_BYTES)) {
        struct event_entry *oldest = &entries[first++ % HISTORY_EVENTS];
        bytes -= size_of(oldest->body);
        event_body_unref(oldest->body);
        oldest->body = NULL;
    }
    struct event_entry *entry = &entries[++last % HISTORY_EVENTS];
    *entry = (struct event_entry){last, clock_ns(CLOCK_REALTIME) / 1000000, count, body};
    list_for_each(struct follower, follower, &followers, link)
        follower->notify(follower, entry);
    return entry;
}

uint64_t history_first(void)
{
    return first;
}

uint64_t history_last(void)
{
    return last;
}

const struct event_entry *history_at(uint64_t seq)
{
    return &entries[seq % HISTORY_EVENTS];
}

void history_follow(struct follower *follower)
{
    list_append(&followers, &follower->link);
}

void put_event(struct writer *writer, const struct event_entry *entry)
{
    const struct event_body *body = entry->body;
    char text[48];
    struct tm parts;
    time_t seconds = entry->time_ms / 1000;
    size_t length = strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    snprintf(text + length, sizeof text - length, ".%03dZ", (int)(entry->time_ms % 1000));

    put_map(writer, NULL);
    put_uint(writer, "seq", entry->seq);
    put_text(writer, "time", text);
    put_text(writer, "event", body->event);
    put_text(writer, "pool", *body->pool ? body->pool : NULL);
    put_uint(writer, "count", entry->count);
    put_fields(writer, body->fields);
    put_end(writer);
}
