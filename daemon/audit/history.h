/* Holds the latest audit events, bounded in number and in bytes, and saves them in the store.
 *
 * When it is full, the oldest event of the kind that takes the most room goes, so a flood pushes
 * out only its own kind. The sequence numbers of what is kept therefore have gaps. */
#pragma once

#include "daemon/model/client.h"
#include "proto/wire/writer.h"

/* Holds all of an event but its place in the history. Coalesced events share one body. */
struct event_body {
    unsigned refs;
    enum event event;
    char pool[LIMIT_NAME + 1]; /* empty: none */
    uint64_t pool_serial;
    uint32_t slot;      /* or NO_SLOT */
    uint64_t slot_size; /* if set, the event has `bytes`: this for each of its count */
    uint64_t client_id;
    uint32_t client_uid;
    char *client_name; /* NULL: none */
    char *summary;     /* for the daemon's log */
    char *log_fields;  /* for journald; or NULL */
    struct fields *fields;
};

struct event_entry {
    uint64_t seq;
    int64_t time_ms; /* Unix time */
    uint64_t count;
    struct event_body *body;
    void *block; /* in the store */
};

/* A follower waits for the next event. */
struct follower {
    struct list link;
    /* This is called for each new event, until the follower is removed from its list. */
    void (*notify)(struct follower *follower, const struct event_entry *entry);
};

const struct event_entry *history_add(struct event_body *body, uint64_t count);
/* Returns the newest entry's sequence number, or 0. */
uint64_t history_last(void);
/* Entries have positions from 0 to history_length() - 1, oldest first, until the next is added. */
size_t history_length(void);
const struct event_entry *history_at(size_t position);
/* Returns the position of the first entry with a greater sequence number, or the length. */
size_t history_position_after(uint64_t seq);
void history_follow(struct follower *follower);

/* Writes the event as a map. */
void put_event(struct writer *writer, const struct event_entry *entry);
int history_restore(void *block, struct reader reader);
void event_body_unref(struct event_body *body);
