/* `reclaim` takes slots back from living clients. */
#include "client/ctl/cli/help.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/holders.h"
#include "client/ctl/requests/daemon.h"

static void show(const struct invocation *call, const json_t *result)
{
    (void)call;
    bool forced = field_true(result, "forced");
    bool dry_run = field_true(result, "dry_run");
    if (field_int(result, "count") == 0) {
        print_line(stdout, "No held slot matches.%s",
                   forced ? "" : " Slots that are revoked already count only with --force.");
        return;
    }
    static const char *const verbs[2][2] = {{"Revoked", "Took back"},
                                            {"Would revoke", "Would take back"}};
    print_line(stdout, "%s %s:", verbs[dry_run][forced], field_count(result, "count", "slot").text);
    holders_print(stdout, json_object_get(result, "holders"), HOLDERS_RECLAIMED);
    int64_t unlisted = field_int(result, "count");
    field_for_each(holder, result, "holders")
        unlisted -= field_int(holder, "count");
    if (unlisted > 0)
        print_line(stdout, "  and %s elsewhere", units_count(unlisted, "slot").text);
    if (!forced)
        print_line(
            stdout,
            "A revoked slot comes back once its holder notices or dies; --force does not wait.");
    if (dry_run)
        print_line(stdout, "This was a dry run: nothing changed.");
}

static int gather(const struct invocation *call, poold_client *client, json_t **result)
{
    if (invocation_has(call, "--force")) {
        print_error("--force reissues slots that their holders still have mapped. A holder that");
        print_line(stderr,
                   "goes on using one will read or overwrite the next holder's data, undetected.");
    }
    return invocation_ask(call, client, result);
}

static int run(const struct invocation *call)
{
    if (invocation_has(call, "POOL") || invocation_has(call, "--client"))
        return command_report(call, 0);
    print_error("reclaim needs POOL, --client or both");
    help_hint(call->command);
    return STATUS_USAGE;
}

const struct command reclaim_command = {
    .name = "reclaim",
    .summary = "Take slots back from living clients",
    .details =
        "The handles are revoked, and each slot comes back once its holder notices or dies.\n"
        "--force reissues them at once: a holder that goes on using one then reads or\n"
        "overwrites the next holder's data. A dead client's slots come back by themselves.",
    .parameters = {{"POOL", VALUE_TEXT, .key = "pool", .help = "only in this pool"},
                   {"--client", VALUE_TEXT, "CLIENT", .key = "client",
                    .help = "only this client's, by name or id"},
                   {"--older-than", VALUE_DURATION, "DURATION", .key = "older_than_ms",
                    .help = "only slots that have been held this long"},
                   {"--dry-run", VALUE_FLAG, .key = "dry_run", .help = "only list them"},
                   {"--force", VALUE_FLAG, .key = "force",
                    .help = "reissue them without waiting for their holders"}},
    .examples = {{"reclaim frames --older-than 1m --dry-run", "what could be taken back?"},
                 {"reclaim --client encoder", "all that one program holds"},
                 {"reclaim frames --client 7 --force", "from a client that is hung for good"}},
    .method = "reclaim",
    .slow = true,
    .gather = gather,
    .show = show,
    .run = run,
};
