#include <inttypes.h>

#include "client/ctl/actor.h"
#include "client/ctl/command.h"
#include "client/ctl/event.h"
#include "client/ctl/field.h"
#include "client/ctl/units.h"

static const char *explain_status(const json_t *result)
{
    if (field_is(result, "status", "stale"))
        return "stale: the slot has been issued again";
    return field_text(result, "status");
}

static struct phrase describe_slot(const json_t *result)
{
    struct phrase line = phrase_of("%s", field_text(result, "state"));
    if (field_has(result, "age_ms"))
        phrase_add(&line, " ", "(for %s)", units_age(field_int(result, "age_ms")).text);
    if (field_true(result, "kept"))
        phrase_add(&line, ", ", "marked long-lived");
    if (field_true(result, "overdue"))
        phrase_add(&line, ", ", "past leak_after");
    phrase_add(&line, ", and ", "has been issued %s",
               units_count(field_int(result, "issued"), "time").text);
    return line;
}

static void show(const struct invocation *call, const json_t *result)
{
    (void)call;
    text_line(stdout, "Handle %s is %s.", field_text(result, "handle"), explain_status(result));
    text_line(stdout, "Slot %" PRId64 " of pool \"%s\" is %s.", field_int(result, "slot"),
              field_text(result, "pool"), describe_slot(result).text);

    struct table *table = actor_table_new(stdout);
    actor_row_of(table, "acquired", result, "acquired");
    actor_row_of(table, "released", result, "released");
    if (!field_is(result, "status", "live") || !field_has(result, "acquired"))
        actor_row_of(table, "now held", result, "holder");
    table_finish(table);

    if (field_length(result, "events") == 0)
        return;
    text_gap(stdout);
    text_line(stdout, "Events on this slot:");
    for (size_t i = 0; i < field_length(result, "events"); i++)
        event_print(stdout, field_item(result, "events", i), true);
}

const struct command inspect_command = {
    .name = "inspect",
    .summary = "Show the state and history of a handle's slot",
    .parameters = {{"HANDLE", VALUE_HANDLE, .key = "handle", .required = true,
                    .help = "in decimal, or in hex after 0x"}},
    .examples = {{"inspect 0x1004d2c0ffee11", "what became of this handle?"}},
    .method = "inspect",
    .show = show,
};
