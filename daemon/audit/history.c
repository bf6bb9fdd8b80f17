#include "daemon/audit/history.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/failure.h"
#include "daemon/base/machine.h"
#include "daemon/store/store.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"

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
    free(body->log_fields);
    free(body->fields);
    free(body);
}

static size_t size_of(const struct event_body *body)
{
    return sizeof *body + body->fields->size + (body->summary ? strlen(body->summary) : 0);
}

static void drop_oldest(void)
{
    struct event_entry *oldest = &entries[first++ % HISTORY_EVENTS];
    bytes -= size_of(oldest->body);
    event_body_unref(oldest->body);
    store_free(oldest->block);
    *oldest = (struct event_entry){0};
}

/* Takes over the entry's reference to its body. */
static struct event_entry *append(struct event_entry entry)
{
    bytes += size_of(entry.body);
    while (first <= last &&
           (entry.seq != last + 1 || last - first + 1 == HISTORY_EVENTS || bytes > HISTORY_BYTES))
        drop_oldest();
    if (first > last)
        first = entry.seq;
    last = entry.seq;
    entries[last % HISTORY_EVENTS] = entry;
    return &entries[last % HISTORY_EVENTS];
}

static void save(struct event_entry *entry)
{
    const struct event_body *body = entry->body;
    struct writer writer;
    if (!store_begin(&writer))
        return;
    put_uint(&writer, "seq", entry->seq);
    put_int(&writer, "time_ms", entry->time_ms);
    put_uint(&writer, "count", entry->count);
    put_text(&writer, "event", body->event);
    put_text(&writer, "pool", body->pool);
    put_uint(&writer, "pool_serial", body->pool_serial);
    put_uint(&writer, "slot", body->slot);
    put_uint(&writer, "client_id", body->client_id);
    put_uint(&writer, "client_uid", body->client_uid);
    put_text(&writer, "client", body->client_name);
    put_stored_fields(&writer, body->fields);
    store_save(&entry->block, STORED_EVENT, &writer, NULL);
}

int history_restore(void *block, struct reader reader)
{
    char name[TEXT_CLEAN_SIZE(MACHINE_TEXT_SIZE)];
    struct event_body *body = calloc(1, sizeof *body);
    if (!body)
        return fail_no_memory(reader.failure);
    const msgpack_object *event = get_object(reader, "event");
    body->refs = 1;
    for (enum event known = 0; event && known < EVENT_COUNT; known++)
        if (object_is_text(event, event_name(known)))
            body->event = event_name(known);
    get_text(reader, "pool", body->pool, sizeof body->pool);
    body->pool_serial = get_uint(reader, "pool_serial", 0, UINT64_MAX, 0);
    body->slot = (uint32_t)get_uint(reader, "slot", 0, UINT32_MAX, UINT32_MAX);
    body->client_id = get_uint(reader, "client_id", 0, UINT64_MAX, 0);
    body->client_uid = (uint32_t)get_uint(reader, "client_uid", 0, UINT32_MAX, UINT32_MAX);
    body->client_name = get_text(reader, "client", name, sizeof name) ? strdup(name) : NULL;
    struct event_entry entry = {get_uint(reader, "seq", 1, INT64_MAX, 1),
                                get_int(reader, "time_ms", 0, INT64_MAX, 0),
                                get_uint(reader, "count", 0, UINT64_MAX, 0), body, block};
    body->fields = get_stored_fields(reader);
    if (body->fields && body->event)
        append(entry);
    else
        event_body_unref(body);
    return reader.failure->code;
}

const struct event_entry *history_add(struct event_body *body, uint64_t count)
{
    body->refs++;
    struct event_entry *entry = append(
        (struct event_entry){last + 1, clock_ns(CLOCK_REALTIME) / 1000000, count, body, NULL});
    save(entry);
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
    assert(seq >= first && seq <= last);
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
