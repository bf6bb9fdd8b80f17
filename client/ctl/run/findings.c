#include "client/ctl/run/findings.h"

#include <inttypes.h>

#include "client/ctl/output/units.h"
#include "client/ctl/reports/event.h"
#include "client/ctl/reports/holders.h"
#include "client/ctl/reports/pools.h"
#include "client/ctl/requests/daemon.h"

#define EVENTS_SHOWN 100
/* Sweeping big strict pools takes a while. */
#define CHECK_WAIT_MS 60000

/* Copies keys of a request's result into the report. */
static int gather_keys(poold_client *client, const char *method, const char *const *keys,
                       json_t *report)
{
    json_auto_t *result = NULL;
    int status = daemon_ask(client, poold_request_new(method), CHECK_WAIT_MS, &result);
    for (; *keys && status == STATUS_OK; keys++)
        json_object_set(report, *keys, json_object_get(result, *keys));
    return status;
}

/* No client holds an offered or a queued slot, so the daemon has not counted it as leaked. */
static bool is_undelivered(const json_t *holder)
{
    return field_is(holder, "state", "offered") || field_is(holder, "state", "queued");
}

/* This goes slot by slot, since the counts by state leave out the readers' references. */
static int count_undelivered(poold_client *client, const char *pool, json_t *counts)
{
    for (int64_t start = 0;;) {
        poold_request *request = poold_request_new("slots");
        poold_request_set_text(request, "pool", pool);
        poold_request_set_int(request, "start", start);
        json_auto_t *page = NULL;
        int status = daemon_ask(client, request, 0, &page);
        field_for_each(slot, page, "slots") {
            const char *state = field_text(slot, "state");
            if (is_undelivered(slot))
                json_object_set_new(counts, state, json_integer(field_int(counts, state) + 1));
        }
        if (field_int(page, "next") <= start)
            return status;
        start = field_int(page, "next");
    }
}

static int list_undelivered(poold_client *client, const char *pool, json_t *undelivered)
{
    json_auto_t *why = NULL;
    int status = daemon_ask_about(client, "why", pool, &why);
    field_for_each(holder, why, "holders") {
        if (!is_undelivered(holder))
            continue;
        json_object_set(holder, "reason", json_object_get(holder, "state"));
        json_array_append(undelivered, holder);
    }
    return status;
}

static int gather_undelivered(poold_client *client, json_t *report, json_t *counts)
{
    json_t *undelivered = allocated(json_array());
    json_object_set_new(counts, "offered", json_integer(0));
    json_object_set_new(counts, "queued", json_integer(0));
    json_auto_t *stats = NULL;
    int status = daemon_ask_about(client, "stats", NULL, &stats);
    field_for_each(pool, stats, "pools") {
        const json_t *states = json_object_get(pool, "states");
        if (!field_int(states, "offered") && !field_int(states, "queued") &&
            !field_int(pool, "references"))
            continue;
        if (status == STATUS_OK)
            status = count_undelivered(client, field_text(pool, "name"), counts);
        if (status == STATUS_OK)
            status = list_undelivered(client, field_text(pool, "name"), undelivered);
    }
    json_object_set_new(report, "stranded", undelivered);
    return status;
}

static int gather_counts(poold_client *client, json_t *report)
{
    /* Undelivered slots come first: an offer that expires in between then counts as unclaimed. */
    json_auto_t *undelivered = allocated(json_object());
    json_auto_t *stats = NULL;
    int status = gather_undelivered(client, report, undelivered);
    if (status == STATUS_OK)
        status = daemon_ask(client, poold_request_new("stats"), 0, &stats);
    json_t *counts = allocated(json_object());
    bool ok = field_length(report, "problems") == 0 && field_int(undelivered, "offered") == 0 &&
              field_int(undelivered, "queued") == 0;
    for (size_t i = 0; event_name(i); i++) {
        const char *name = event_name(i);
        if (strcmp(name, "leak") != 0 && strcmp(name, "unclaimed") != 0 && !event_is_misuse(name))
            continue;
        int64_t count = field_int(json_object_get(stats, "events"), name);
        json_object_set_new(counts, name, json_integer(count));
        ok = ok && count == 0;
    }
    json_object_update(counts, undelivered);
    int64_t acquires = field_int(json_object_get(stats, "daemon"), "destroyed_acquires");
    field_for_each(pool, stats, "pools")
        acquires += field_int(pool, "acquires");
    json_object_set_new(report, "ok", json_boolean(ok));
    json_object_set_new(report, "counts", counts);
    json_object_set_new(report, "acquires", json_integer(acquires));
    return status;
}

static int gather_misuse(poold_client *client, json_t *report)
{
    json_t *events = allocated(json_array());
    int status = STATUS_OK;
    int64_t after = 0;
    int64_t missed = 0;
    for (bool more = true; more;) {
        poold_request *request = poold_request_new("audit");
        poold_request_set_int(request, "after", after);
        json_auto_t *page = NULL;
        status = daemon_ask(client, request, 0, &page);
        field_for_each(event, page, "events") {
            if (event_is_misuse(field_text(event, "event")))
                json_array_append(events, event);
        }
        missed += field_int(page, "missed");
        after = field_int(page, "next");
        more = field_true(page, "more");
    }
    json_object_set_new(report, "events", events);
    json_object_set_new(report, "missed", json_integer(missed));
    return status;
}

int findings_gather(poold_client *client, json_t *report)
{
    /* `check` comes first, because it finds the writes after release that the rest then counts. */
    int status = gather_keys(client, "check", (const char *[]){"problems", NULL}, report);
    if (status == STATUS_OK)
        status = gather_counts(client, report);
    if (status == STATUS_OK)
        status = gather_keys(client, "leaks", (const char *[]){"leaks", "forgotten", NULL}, report);
    if (status == STATUS_OK)
        status = gather_misuse(client, report);
    if (status == STATUS_OK)
        status = gather_keys(client, "clients", (const char *[]){"clients", NULL}, report);
    return status;
}

static void print_misuse(FILE *out, const json_t *report)
{
    size_t count = field_length(report, "events");
    for (size_t i = 0; i < count && i < EVENTS_SHOWN; i++) {
        event_print(out, field_item(report, "events", i), false);
        print_newline(out);
    }
    if (count > EVENTS_SHOWN)
        print_line(out, "Not shown: %s, which --json includes.",
                   units_count((int64_t)(count - EVENTS_SHOWN), "more event").text);
    if (field_int(report, "missed") > 0 && !field_true(report, "ok"))
        print_line(out, "The daemon's history has dropped %s; the counts below are exact.",
                   field_count(report, "missed", "earlier event").text);
}

static void print_remaining_clients(FILE *out, const json_t *report)
{
    field_for_each(client, report, "clients")
        print_line(out, "Not judged: %s (pid %" PRId64 ", id %" PRId64 ") is still there, with %s.",
                   field_text(client, "name"), field_int(client, "pid"), field_int(client, "id"),
                   field_count(client, "held", "slot").text);
}

static struct strbuf summarise(const json_t *report)
{
    if (field_true(report, "ok"))
        return strbuf_of("no leaks or misuse");
    struct strbuf found = event_counts(json_object_get(report, "counts"));
    if (field_length(report, "problems") > 0)
        strbuf_add(&found, ", ", "a damaged ledger");
    return strbuf_of("found %s", found.text);
}

void findings_print(FILE *out, const json_t *report)
{
    print_misuse(out, report);
    if (field_length(report, "leaks") > 0 || field_int(report, "forgotten") > 0) {
        print_line(out, "Leaks:");
        leaks_print(out, report);
        print_newline(out);
    }
    if (field_length(report, "stranded") > 0) {
        print_line(out, "Handed on, and never received:");
        holders_print(out, json_object_get(report, "stranded"), HOLDERS_OF_LEAKS);
        print_newline(out);
    }
    if (field_length(report, "problems") > 0) {
        check_print_problems(out, report);
        print_newline(out);
    }
    print_remaining_clients(out, report);

    struct strbuf line = summarise(report);
    strbuf_add(&line, " ", "in %s", field_count(report, "acquires", "acquire").text);
    if (field_int(report, "command_status") != 0)
        strbuf_add(&line, "; ", "the command's status was %" PRId64,
                   field_int(report, "command_status"));
    print_toned(out, field_true(report, "ok") ? TONE_GOOD : TONE_BAD, "poolctl: %s", line.text);
}
