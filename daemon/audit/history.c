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
static size_t length, bytes;
static size_t length_by_kind[EVENT_COUNT], bytes_by_kind[EVENT_COUNT];
static uint64_t last;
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

static void drop_oldest_of_largest_kind(const size_t by_kind[EVENT_COUNT])
{
    enum event kind = 0;
    for (enum event other = 1; other < EVENT_COUNT; other++)
        kind = by_kind[other] > by_kind[kind] ? other : kind;
    struct event_entry *oldest = entries;
    while (oldest->body->event != kind)
        oldest++;
    length--;
    length_by_kind[kind]--;
    bytes -= size_of(oldest->body);
    bytes_by_kind[kind] -= size_of(oldest->body);
    event_body_unref(oldest->body);
    store_free(oldest->block);
    memmove(oldest, oldest + 1, (size_t)(entries + length - oldest) * sizeof *oldest);
}

/* Takes over the entry's reference to its body. */
static struct event_entry *append(struct event_entry entry)
{
    size_t size = size_of(entry.body);
    while (length && bytes + size > HISTORY_BYTES)
        drop_oldest_of_largest_kind(bytes_by_kind);
    if (length == HISTORY_EVENTS)
        drop_oldest_of_largest_kind(length_by_kind);
    length_by_kind[entry.body->event]++;
    bytes += size;
    bytes_by_kind[entry.body->event] += size;
    last = entry.seq;
    entries[length] = entry;
    return &entries[length++];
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
    put_text(&writer, "event", event_name(body->event));
    put_text(&writer, "pool", body->pool);
    put_uint(&writer, "pool_serial", body->pool_serial);
    put_uint(&writer, "slot", body->slot);
    put_uint(&writer, "slot_size", body->slot_size);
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
    while (body->event < EVENT_COUNT && !(event && object_is_text(event, event_name(body->event))))
        body->event++;
    get_text(reader, "pool", body->pool, sizeof body->pool);
    body->pool_serial = get_uint(reader, "pool_serial", 0, UINT64_MAX, 0);
    body->slot = (uint32_t)get_uint(reader, "slot", 0, UINT32_MAX, UINT32_MAX);
    body->slot_size = get_uint(reader, "slot_size", 0, LIMIT_SLOT_SIZE, 0);
    body->client_id = get_uint(reader, "client_id", 0, UINT64_MAX, 0);
    body->client_uid = (uint32_t)get_uint(reader, "client_uid", 0, UINT32_MAX, UINT32_MAX);
    body->client_name = get_text(reader, "client", name, sizeof name) ? strdup(name) : NULL;
    struct event_entry entry = {get_uint(reader, "seq", 1, INT64_MAX, 1),
                                get_int(reader, "time_ms", 0, INT64_MAX, 0),
                                get_uint(reader, "count", 0, UINT64_MAX, 0), body, block};
    body->fields = get_stored_fields(reader);
    if (body->fields && body->event < EVENT_COUNT && entry.seq > last)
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

uint64_t history_last(void)
{
    return last;
}

size_t history_length(void)
{
    return length;
}

const struct event_entry *history_at(size_t position)
{
    assert(position < length);
    return &entries[position];
}

size_t history_position_after(uint64_t seq)
{
    size_t position = length;
    while (position && entries[position - 1].seq > seq)
        position--;
    return position;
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
    size_t used = strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    snprintf(text + used, sizeof text - used, ".%03dZ", (int)(entry->time_ms % 1000));

    put_map(writer, NULL);
    put_uint(writer, "seq", entry->seq);
    put_text(writer, "time", text);
    put_text(writer, "event", event_name(body->event));
    put_text(writer, "pool", *body->pool ? body->pool : NULL);
    put_uint(writer, "count", entry->count);
    put_fields(writer, body->fields);
    if (body->slot_size)
        put_uint(writer, "bytes", entry->count * body->slot_size);
    put_end(writer);
}
