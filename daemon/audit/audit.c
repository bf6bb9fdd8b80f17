#include "daemon/audit/audit.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <uv.h>

#include "daemon/audit/actor.h"
#include "daemon/audit/history.h"
#include "daemon/base/log.h"
#include "daemon/base/sink.h"
#include "daemon/base/timer.h"
#include "proto/base/text.h"
#include "proto/wire/json.h"

#define RUNS_MOST 256
#define COALESCE_MS 1000

struct event_run {
    uint64_t key;
    uint64_t unemitted;
    bool recent; /* it has been emitted since the timer last ran */
    struct event_body *body;
};

static struct event_run runs[RUNS_MOST];
static uv_timer_t coalesce_timer;
static struct sink log_file = SINK_INIT(-1);
static bool has_log_file;

void audit_count(enum event event, struct pool *pool, uint64_t count)
{
    totals->events[event] += count;
    if (pool)
        pool->totals->events[event] += count;
}

int audit_open_log(const char *path, struct failure *failure)
{
    /* A FIFO is opened for reading too, so that one with no reader yet is merely slow. */
    struct stat status;
    int access = stat(path, &status) == 0 && S_ISFIFO(status.st_mode) ? O_RDWR : O_WRONLY;
    int fd = open(path, access | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0640);
    if (fd < 0)
        return fail(failure, E_SYSTEM, "cannot open the audit log %s: %s", path, strerror(errno));
    return fd;
}

void audit_use_log(int fd)
{
    has_log_file = fd >= 0;
    if (has_log_file)
        sink_switch(&log_file, fd);
}

uint64_t audit_log_dropped(void)
{
    return log_file.dropped;
}

static void write_to_log_file(const struct event_entry *entry)
{
    struct writer writer;
    msgpack_unpacked unpacked;
    writer_init(&writer);
    msgpack_unpacked_init(&unpacked);
    put_event(&writer, entry);
    char *line = NULL;
    if (!writer.failed &&
        msgpack_unpack_next(&unpacked, writer.bytes, writer.size, NULL) == MSGPACK_UNPACK_SUCCESS)
        line = json_from_msgpack(&unpacked.data);
    if (line)
        sink_put(&log_file, line);
    else
        log_file.dropped++;
    free(line);
    msgpack_unpacked_destroy(&unpacked);
    writer_free(&writer);
}

static void publish(struct event_body *body, uint64_t count)
{
    const struct event_entry *entry = history_add(body, count);
    char fields[LOG_FIELDS_SIZE];
    snprintf(fields, sizeof fields,
             "PRIORITY=%d\tPOOLD_EVENT=%s\tPOOLD_SEQ=%" PRIu64 "\tPOOLD_COUNT=%" PRIu64 "%s",
             body->event == EVENT_ADMIN ? LOG_NOTICE : LOG_WARNING, event_name(body->event),
             entry->seq, count, body->log_fields ? body->log_fields : "");
    log_with_fields(fields, "%s count=%" PRIu64 "%s", event_name(body->event), count,
                    body->summary);
    if (has_log_file)
        write_to_log_file(entry);
}

static void flush(struct event_run *run)
{
    uint64_t unemitted = run->unemitted;
    run->unemitted = 0;
    if (unemitted) {
        run->recent = true;
        publish(run->body, unemitted);
    }
}

void audit_flush_coalesced(void)
{
    for (size_t i = 0; i < RUNS_MOST; i++)
        flush(&runs[i]);
}

static void stop_coalescing(struct event_run *run)
{
    flush(run);
    event_body_unref(run->body);
    *run = (struct event_run){0};
}

static void on_coalesce_timer(uv_timer_t *timer)
{
    bool any_open = false;
    for (size_t i = 0; i < RUNS_MOST; i++) {
        flush(&runs[i]);
        if (!runs[i].recent)
            stop_coalescing(&runs[i]);
        any_open |= runs[i].recent;
        runs[i].recent = false;
    }
    if (!any_open)
        uv_timer_stop(timer);
}

bool audit_coalesce(uint64_t key, uint64_t count)
{
    struct event_run *run = &runs[key % RUNS_MOST];
    if (!run->body || run->key != key)
        return false;
    run->unemitted += count;
    return true;
}

static void start_coalescing(uint64_t key, struct event_body *body)
{
    struct event_run *run = &runs[key % RUNS_MOST];
    stop_coalescing(run);
    *run = (struct event_run){.key = key, .recent = true, .body = body};
    body->refs++;
    timer_repeat(&coalesce_timer, on_coalesce_timer, COALESCE_MS);
}

/* Adds key="value", escaped so that no quote can end the value. */
static void add_quoted(FILE *out, const char *key, const char *value)
{
    fprintf(out, " %s=\"", key);
    for (; *value; value++)
        fprintf(out, *value == '"' || *value == '\\' ? "\\%c" : "%c", *value);
    fputc('"', out);
}

static void write_summary(FILE *out, const struct event_draft *draft)
{
    char site[SITE_TEXT_SIZE];
    if (draft->pool)
        add_quoted(out, "pool", draft->pool->name);
    if (draft->client) {
        add_quoted(out, "client", client_name(draft->client));
        fprintf(out, " pid=%d", (int)draft->client->pid);
    }
    if (draft->site)
        add_quoted(out, "site", site_text(draft->client, draft->site, site));
    if (draft->log_detail)
        add_quoted(out, "detail", draft->log_detail);
}

static void write_journald_fields(FILE *out, const struct event_draft *draft)
{
    char site[SITE_TEXT_SIZE];
    if (draft->pool)
        fprintf(out, "\tPOOLD_POOL=%s", draft->pool->name);
    if (draft->client)
        fprintf(out, "\tPOOLD_CLIENT=%s\tPOOLD_CLIENT_PID=%d\tPOOLD_CLIENT_UID=%u",
                client_name(draft->client), (int)draft->client->pid, draft->client->uid);
    if (draft->site)
        fprintf(out, "\tPOOLD_SITE=%s", site_text(draft->client, draft->site, site));
}

/* Returns what `describe` writes, for the caller to free(), or NULL if memory ran out. */
static char *text_of(const struct event_draft *draft,
                     void (*describe)(FILE *out, const struct event_draft *draft))
{
    /* One stream serves all events. Closing one leaves its text at the start of an 8 KiB hole that
     * is too small for the next, so the history would spread over ever more of the heap. */
    static FILE *out;
    static char *text;
    static size_t size;
    if (!out && !(out = open_memstream(&text, &size)))
        return NULL;
    rewind(out);
    describe(out, draft);
    char *copy = fflush(out) == 0 ? malloc(size + 1) : NULL;
    if (copy) {
        memcpy(copy, text, size);
        copy[size] = '\0';
    }
    return copy;
}

void audit_begin(const struct event_draft *draft, struct writer *keys)
{
    writer_init(keys);
    put_actor(keys, draft->client, draft->site);
    if (draft->slot != NO_SLOT)
        put_uint(keys, "slot", draft->slot);
}

void audit_emit(const struct event_draft *draft, struct writer *keys)
{
    struct event_body *body = calloc(1, sizeof *body);
    if (!body) {
        writer_free(keys);
        return;
    }
    body->refs = 1;
    body->event = draft->event == EVENT_OVERDUE ? EVENT_LEAK : draft->event;
    body->slot_size = draft->slot_size;
    body->slot = draft->slot;
    body->fields = writer_take_fields(keys);
    body->summary = text_of(draft, write_summary);
    if (log_is_journald())
        body->log_fields = text_of(draft, write_journald_fields);
    if (draft->pool) {
        memcpy(body->pool, draft->pool->name, sizeof body->pool);
        body->pool_serial = draft->pool->serial;
    }
    if (draft->client) {
        body->client_id = draft->client->id;
        body->client_uid = draft->client->uid;
        body->client_name = strdup(client_name(draft->client));
    }
    if (body->fields && body->summary) {
        if (draft->key)
            start_coalescing(draft->key, body);
        publish(body, draft->count);
    }
    event_body_unref(body);
}

void audit_admin(struct client *client, struct pool *pool, const char *action, const char *format,
                 ...)
{
    char text[1024], detail[sizeof text], log_detail[sizeof text + 32];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    text_clean(detail, sizeof detail, text);
    snprintf(log_detail, sizeof log_detail, "%s: %s", action, detail);
    if (client)
        client_identify(client, NULL);

    struct event_draft draft = {EVENT_ADMIN,     pool,       client,
                                .slot = NO_SLOT, .count = 1, .log_detail = log_detail};
    struct writer keys;
    audit_count(EVENT_ADMIN, pool, 1);
    audit_begin(&draft, &keys);
    put_text(&keys, "action", action);
    put_text(&keys, "detail", detail);
    audit_emit(&draft, &keys);
}

void audit_finish(void)
{
    audit_flush_coalesced();
    sink_flush(&log_file);
}
