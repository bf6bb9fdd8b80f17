/* `inspect` explains what became of a handle or a ticket. */
#include <inttypes.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/actor.h"
#include "client/ctl/reports/event.h"
#include "client/ctl/reports/holders.h"
#include "client/ctl/requests/daemon.h"

static const struct {
    const char *status;
    const char *of_handle;
    const char *of_ticket;
} meanings[] = {
    {"live", "live", "not on offer"},
    {"handed_on", "handed on", "not on offer"},
    {"released", "released", "not on offer"},
    {"stale", "stale: the slot has been issued again",
     "spent: it was claimed or withdrawn, or expired long ago"},
    {"revoked", "revoked", "expired: nobody claimed it within offer_ttl, or its keeper has gone"},
};

static const char *explain_status(const json_t *result)
{
    bool is_ticket = field_has(result, "ticket");
    if (is_ticket && field_is(result, "status", "handed_on") &&
        field_is(result, "state", "offered"))
        return "on offer";
    for (size_t i = 0; i < sizeof meanings / sizeof *meanings; i++) {
        if (field_is(result, "status", meanings[i].status))
            return is_ticket ? meanings[i].of_ticket : meanings[i].of_handle;
    }
    return field_text(result, "status");
}

/* Names the step that ended the handle. */
static const char *last_role(const json_t *result)
{
    if (field_is(result, "status", "handed_on"))
        return holder_last_step(result);
    return field_has(result, "ticket") && field_is(result, "status", "stale") ? "offered"
                                                                              : "released";
}

/* For a ticket, the daemon answers with the handle that was offered. */
static int gather(const struct invocation *call, poold_client *client, json_t **result)
{
    int status = invocation_ask(call, client, result);
    struct strbuf asked = strbuf_of("%" PRIu64, invocation_value(call, "HANDLE")->handle);
    if (status == STATUS_OK && !field_is(*result, "handle", asked.text))
        json_object_set_new(*result, "ticket", json_string(asked.text));
    return status;
}

static struct strbuf describe_slot(const json_t *result)
{
    struct strbuf line = strbuf_of("%s", field_text(result, "state"));
    if (field_has(result, "channel"))
        strbuf_add(&line, " ", "in channel \"%s\"", field_text(result, "channel"));
    if (field_has(result, "age_ms"))
        strbuf_add(&line, " ", "(for %s)", field_age(result, "age_ms").text);
    const json_t *keeper = json_object_get(result, "keeper");
    if (field_has(keeper, "pid"))
        strbuf_add(&line, ", ", "tied to pid %" PRId64, field_int(keeper, "pid"));
    else if (keeper)
        strbuf_add(&line, ", ", "tied to client %" PRId64, field_int(keeper, "client_id"));
    if (field_true(result, "kept"))
        strbuf_add(&line, ", ", "marked long-lived");
    if (field_true(result, "overdue"))
        strbuf_add(&line, ", ", "past leak_after");
    strbuf_add(&line, ", and ", "has been issued %s", field_count(result, "issued", "time").text);
    return line;
}

static void show(const struct invocation *call, const json_t *result)
{
    (void)call;
    print_line(stdout, "%s %s is %s.", field_has(result, "ticket") ? "Ticket" : "Handle",
               field_text_or(result, "ticket", field_text(result, "handle")),
               explain_status(result));
    print_line(stdout, "%s %" PRId64 " of pool \"%s\" is %s.",
               field_true(result, "reference") ? "A reader's reference to slot" : "Slot",
               field_int(result, "slot"), field_text(result, "pool"), describe_slot(result).text);

    struct table *table = actor_table_new(stdout);
    actor_provenance_rows(table, result);
    /* A spent ticket's offer is normally overwritten by the claimer's release, so that is left
     * out. */
    if (!field_has(result, "ticket") || !field_has(json_object_get(result, "released"), "missing"))
        actor_row_of(table, last_role(result), result, "released");
    if (!field_is(result, "status", "live") || !field_has(result, "acquired"))
        actor_row_of(table, "now held", result, "holder");
    table_finish(table);

    if (field_length(result, "events") == 0)
        return;
    print_newline(stdout);
    print_line(stdout, "Events on this slot:");
    field_for_each(event, result, "events")
        event_print(stdout, event, true);
}

const struct command inspect_command = {
    .name = "inspect",
    .summary = "Show the state and history of a handle's or a ticket's slot",
    .parameters = {{"HANDLE", VALUE_HANDLE, .key = "handle", .required = true,
                    .help = "or a ticket; in decimal, or in hex after 0x"}},
    .examples = {{"inspect 0x1004d2c0ffee11", "what became of this handle?"},
                 {"inspect $ticket", "has it been claimed?"}},
    .method = "inspect",
    .gather = gather,
    .show = show,
};
