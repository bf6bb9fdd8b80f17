#include "client/ctl/run/undelivered.h"

#include "client/ctl/output/field.h"
#include "client/ctl/output/print.h"
#include "client/ctl/requests/daemon.h"

static bool is_undelivered(const json_t *holder)
{
    return field_is(holder, "state", "offered") || field_is(holder, "state", "queued");
}

/* Slot by slot, since the counts by state leave out the readers' references. */
static int count_pool(poold_client *client, const char *pool, json_t *counts)
{
    for (int64_t start = 0;;) {
        poold_request *request = poold_request_new("slots");
        poold_request_set_text(request, "pool", pool);
        poold_request_set_int(request, "start", start);
        json_auto_t *page = NULL;
        int status = daemon_ask(client, request, 0, &page);
        for (size_t i = 0; i < field_length(page, "slots"); i++) {
            const json_t *slot = field_item(page, "slots", i);
            const char *state = field_text(slot, "state");
            if (is_undelivered(slot))
                json_object_set_new(counts, state, json_integer(field_int(counts, state) + 1));
        }
        if (field_int(page, "next") <= start)
            return status;
        start = field_int(page, "next");
    }
}

static int list_pool(poold_client *client, const char *pool, json_t *undelivered)
{
    json_auto_t *why = NULL;
    int status = daemon_ask_about(client, "why", pool, &why);
    for (size_t i = 0; i < field_length(why, "holders"); i++) {
        json_t *holder = field_item(why, "holders", i);
        if (!is_undelivered(holder))
            continue;
        json_object_set(holder, "reason", json_object_get(holder, "state"));
        json_array_append(undelivered, holder);
    }
    return status;
}

int undelivered_gather(poold_client *client, json_t *report, json_t *counts)
{
    json_t *undelivered = allocated(json_array());
    json_object_set_new(counts, "offered", json_integer(0));
    json_object_set_new(counts, "queued", json_integer(0));
    json_auto_t *stats = NULL;
    int status = daemon_ask_about(client, "stats", NULL, &stats);
    for (size_t i = 0; i < field_length(stats, "pools") && status == STATUS_OK; i++) {
        const json_t *pool = field_item(stats, "pools", i);
        const json_t *states = json_object_get(pool, "states");
        if (!field_int(states, "offered") && !field_int(states, "queued") &&
            !field_int(pool, "references"))
            continue;
        status = count_pool(client, field_text(pool, "name"), counts);
        if (status == STATUS_OK)
            status = list_pool(client, field_text(pool, "name"), undelivered);
    }
    json_object_set_new(report, "stranded", undelivered);
    return status;
}
