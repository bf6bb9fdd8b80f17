/* `check` has the daemon verify every pool's ledger, and prints what is wrong. */

#include "client/ctl/cli/command.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/pools.h"

static bool has_findings(const struct invocation *call, const json_t *result)
{
    (void)call;
    return !field_true(result, "ok");
}

static void show(const struct invocation *call, const json_t *result)
{
    struct strbuf checked = strbuf_of("%s in %s", field_count(result, "slots", "slot").text,
                                      field_count(result, "pools", "pool").text);
    if (field_int(result, "stray_bytes"))
        print_line(stdout, "Clients have touched %s outside the slots; the daemon will free it.",
                   field_size(result, "stray_bytes").text);
    if (!has_findings(call, result)) {
        print_toned(stdout, TONE_GOOD, "Checked %s: no problems.", checked.text);
        return;
    }
    check_print_problems(stdout, result);
    print_newline(stdout);
    print_toned(stdout, TONE_BAD, "Checked %s: %s%s.", checked.text,
                field_count(result, "problem_count", "problem").text,
                field_int(result, "problem_count") > (int64_t)field_length(result, "problems")
                    ? ", not all listed"
                    : "");
    print_line(stdout, "A client may have written over a ledger; mode = brokered rules that out.");
    print_line(stdout, "To replace a pool, stop its clients, and then: %s",
               invocation_hint(call, "destroy POOL --force").text);
}

const struct command check_command = {
    .name = "check",
    .summary = "Verify every pool's ledger",
    .details = "Exits 1 on a broken invariant. It also sweeps strict pools for writes after\n"
               "release, which appear in the audit.",
    .examples = {{"check", "is the bookkeeping sound?"}},
    .method = "check",
    .slow = true,
    .show = show,
    .has_findings = has_findings,
};
