/* `prewarm` and `shrink` change how many slots a pool has now, and none of its settings. */
#include <inttypes.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/output/units.h"
#include "client/ctl/requests/daemon.h"

static void print_size(const json_t *result, const char *verb)
{
    struct strbuf size = strbuf_of("%s (%s)", field_count(result, "slots", "slot").text,
                                   field_size(result, "committed_bytes").text);
    if (field_int(result, "changed") > 0)
        print_line(stdout, "Pool \"%s\" %s %s, and has %s.", field_text(result, "pool"), verb,
                   field_count(result, "changed", "slot").text, size.text);
    else
        print_line(stdout, "Pool \"%s\" stays at %s.", field_text(result, "pool"), size.text);
}

static void show_prewarm(const struct invocation *call, const json_t *result)
{
    (void)call;
    print_size(result, "gained");
}

static int64_t slots_asked(const struct invocation *call, const json_t *result, const json_t *pool)
{
    const struct value *by = invocation_value(call, "--by");
    const struct value *to = invocation_value(call, "--to");
    int64_t surplus = field_int(result, "slots") + field_int(result, "changed") -
                      (to->given ? to->number : field_int(pool, "min_slots"));
    if (by->given)
        return by->number;
    return surplus > 0 ? surplus : 0;
}

static struct strbuf shortfall(const json_t *result, const json_t *pool)
{
    if (field_int(result, "slots") == 0)
        return strbuf_of("it had no more");
    if (field_int(pool, "idle") == 0)
        return strbuf_of("the rest are in use");
    return strbuf_of("the rest were in use at the time; %" PRId64 " are idle now",
                     field_int(pool, "idle"));
}

static int gather_shrink(const struct invocation *call, poold_client *client, json_t **result)
{
    json_auto_t *stats = NULL;
    int status = invocation_ask(call, client, result);
    if (status == STATUS_OK)
        status = daemon_ask_about(client, "stats", field_text(*result, "pool"), &stats);
    if (status != STATUS_OK)
        return status;
    const json_t *pool = field_item(stats, "pools", 0);
    int64_t asked = slots_asked(call, *result, pool);
    json_object_set_new(*result, "asked", json_integer(asked));
    if (field_int(*result, "changed") < asked)
        json_object_set_new(*result, "shortfall", json_string(shortfall(*result, pool).text));
    return STATUS_OK;
}

static void show_shrink(const struct invocation *call, const json_t *result)
{
    print_size(result, "gave up");
    bool plain = !invocation_has(call, "--by") && !invocation_has(call, "--to");
    if (field_has(result, "shortfall"))
        print_line(stdout, "It gave up %" PRId64 " of the %" PRId64 " asked for: %s.",
                   field_int(result, "changed"), field_int(result, "asked"),
                   field_text(result, "shortfall"));
    else if (plain && field_int(result, "asked") == 0 && field_int(result, "slots") > 0)
        print_line(stdout,
                   "It has no more than its \"slots\" setting; --to or --by goes below that.");
}

const struct command prewarm_command = {
    .name = "prewarm",
    .summary = "Grow a pool now, ahead of need",
    .details =
        "Returns once the memory is committed. No hook runs, and nothing counts as an acquire.\n"
        "max_idle and idle_timeout may trim the slots again; \"set POOL slots=N\" keeps them.",
    .parameters = {{"POOL", VALUE_TEXT, .key = "pool", .required = true,
                    .help = "the pool to grow"},
                   {"SLOTS", VALUE_COUNT, .key = "slots", .required = true,
                    .help = "how many it should have in all, at least"}},
    .examples = {{"prewarm frames 32", "commit the memory before the rush"}},
    .method = "prewarm",
    .slow = true,
    .commits = true,
    .show = show_prewarm,
};

const struct command shrink_command = {
    .name = "shrink",
    .summary = "Give a pool's idle slots back to the kernel",
    .details = "Slots in use are untouched. If it gives up fewer than asked, it says why, and "
               "still\nexits 0.",
    .parameters = {{"POOL", VALUE_TEXT, .key = "pool", .required = true,
                    .help = "the pool to shrink, by default to its \"slots\" setting"},
                   {"--by", VALUE_COUNT, "N", .key = "by", .excludes = "--to",
                    .help = "give up this many"},
                   {"--to", VALUE_COUNT, "N", .key = "to",
                    .help = "leave this many, even below \"slots\""}},
    .examples = {{"shrink frames", "back to its configured size"},
                 {"shrink frames --by 8", "eight fewer"},
                 {"shrink frames --to 0", "every idle slot"}},
    .method = "shrink",
    .slow = true,
    .gather = gather_shrink,
    .show = show_shrink,
};
