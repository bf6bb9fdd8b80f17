/* `leaks` lists leaked and overdue slots, or clears the history of leaks. */

#include "client/ctl/cli/command.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/holders.h"

static bool any_leaks(const json_t *result)
{
    return field_length(result, "leaks") > 0 || field_int(result, "forgotten") > 0;
}

static void show(const struct invocation *call, const json_t *result)
{
    const struct value *age = invocation_value(call, "--older-than");
    if (invocation_has(call, "--clear"))
        print_line(stdout, "Cleared the record of %s.",
                   field_count(result, "cleared", "leaked slot").text);
    else if (any_leaks(result))
        leaks_print(stdout, result);
    else if (age->given)
        print_toned(stdout, TONE_GOOD, "No leaks, and no slot held for %s or longer.", age->text);
    else
        print_toned(stdout, TONE_GOOD, "No leaks.");
}

static bool has_findings(const struct invocation *call, const json_t *result)
{
    return invocation_has(call, "--fail") && any_leaks(result);
}

const struct command leaks_command = {
    .name = "leaks",
    .summary = "List leaked slots by client and source line, biggest first",
    .details = "The reasons:\n"
               "  died, disconnected  held at the client's end; the slots are free again\n"
               "  abandoned           lost by its program, as to Python's collector; free again\n"
               "  unclaimed           offered, and not claimed within offer_ttl; free again\n"
               "  overdue             held by a living client for longer than leak_after\n"
               "  held                held for at least the time given to --older-than",
    .parameters = {{"POOL", VALUE_TEXT, .key = "pool", .help = "only this pool"},
                   {"--older-than", VALUE_DURATION, "DURATION", .key = "older_than_ms",
                    .help = "list any slot that has been held this long"},
                   {"--fail", VALUE_FLAG, .help = "exit 1 if anything is listed"},
                   {"--clear", VALUE_FLAG, .method = "clear_leaks", .alone = true,
                    .help = "forget the leaks of departed clients, in all pools"}},
    .examples = {{"leaks --older-than 30s", "who has held slots for half a minute?"},
                 {"leaks frames --fail", "fail a script if this pool has leaked"},
                 {"leaks --clear", "start afresh after a fix"}},
    .method = "leaks",
    .show = show,
    .has_findings = has_findings,
};
