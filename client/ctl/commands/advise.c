/* `advise` proposes a size for each pool from the daemon's counters.
 *
 * `slots` should cover the peak, with a quarter to spare, and `max_slots` twice the peak. The
 * latter is never lowered, since it costs nothing until it is used. A pool that ran out has hidden
 * its true peak, and one that was never used has none. */
#include <inttypes.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/output/units.h"
#include "client/ctl/requests/daemon.h"

#define BRIEF_UPTIME_MS 600000

struct advice {
    const char *basis; /* This is "unused", "exhausted", "full" or "measured". */
    int64_t slots;
    int64_t max_slots;
    json_t *reasons;
};

#define add_reason(advice, ...) \
    json_array_append_new((advice)->reasons, json_string(strbuf_of(__VA_ARGS__).text))

static const char *basis_of(const json_t *pool)
{
    if (field_int(pool, "failures") > 0 || field_int(pool, "waiters") > 0)
        return "exhausted";
    if (field_int(pool, "peak") == 0)
        return "unused";
    return field_int(pool, "peak") >= field_int(pool, "max_slots") ? "full" : "measured";
}

static void explain_peak(struct advice *advice, const json_t *pool)
{
    int64_t peak = field_int(pool, "peak");
    if (strcmp(advice->basis, "exhausted") == 0) {
        add_reason(advice,
                   "It ran out (%s, %" PRId64
                   " waiting), so its true peak is unknown: at least %" PRId64 ".",
                   field_count(pool, "failures", "failed acquire").text, field_int(pool, "waiters"),
                   peak);
        if (peak < field_int(pool, "max_slots"))
            add_reason(advice, "The peak is below max_slots: \"poolctl audit --event exhausted\" "
                               "shows what the limit was.");
        else
            add_reason(advice, "Any figure is a guess. Rule out a leak with \"poolctl why\", and "
                               "ask again later.");
    } else if (strcmp(advice->basis, "full") == 0) {
        add_reason(advice,
                   "Its peak of %" PRId64
                   " reached max_slots. No acquire failed, but some may have waited.",
                   peak);
    } else {
        add_reason(advice, "Its peak was %" PRId64 " in %s, and none failed.", peak,
                   field_count(pool, "acquires", "acquire").text);
    }
}

static void choose_max_slots(struct advice *advice, const json_t *pool)
{
    int64_t wanted = 2 * field_int(pool, "peak");
    int64_t reserve = field_int(pool, "reserve");
    if (wanted > reserve) {
        add_reason(advice,
                   "Twice the peak is %" PRId64 ", above its fixed reserve of %" PRId64
                   ": for more, make it again with a larger reserve.",
                   wanted, reserve);
        advice->max_slots = reserve;
    } else if (wanted > advice->max_slots) {
        add_reason(advice, "max_slots of twice the peak leaves room for a burst.");
        advice->max_slots = wanted;
    }
}

static void choose_slots(struct advice *advice, const json_t *pool)
{
    int64_t peak = field_int(pool, "peak");
    int64_t now = advice->slots;
    int64_t wanted = peak + (peak + 3) / 4;
    if (wanted > advice->max_slots)
        wanted = advice->max_slots;
    if (peak > now && wanted > now) {
        advice->slots = wanted;
        add_reason(advice,
                   "The peak is above slots (%s so far); starting with %" PRId64 " spares it that.",
                   field_count(pool, "growths", "growth").text, wanted);
    } else if (wanted < now && strcmp(advice->basis, "measured") == 0) {
        advice->slots = wanted;
        add_reason(advice, "The peak and a quarter is %" PRId64 ", which saves at least %s.",
                   wanted, units_size((now - wanted) * field_int(pool, "slot_size")).text);
    }
}

static void check_budget(struct advice *advice, const json_t *pool, const json_t *stats)
{
    int64_t budget = field_int(json_object_get(stats, "daemon"), "memory_budget");
    int64_t bytes =
        (advice->max_slots - field_int(pool, "min_slots")) * field_int(pool, "slot_size");
    field_for_each(other, stats, "pools")
        bytes += field_int(other, "min_slots") * field_int(other, "slot_size");
    bool raised = advice->max_slots > field_int(pool, "max_slots") ||
                  advice->slots > field_int(pool, "min_slots");
    if (raised && budget > 0 && bytes > budget)
        add_reason(advice, "The memory_budget of %s would stop it before max_slots does.",
                   units_size(budget).text);
}

/* max_slots is always spelled out, because by default it follows `slots`. */
static json_t *set_line(const struct invocation *call, const json_t *pool,
                        const struct advice *advice, bool unlimited)
{
    if (advice->slots == field_int(pool, "min_slots") &&
        advice->max_slots == field_int(pool, "max_slots"))
        return json_null();
    struct strbuf max_slots =
        unlimited ? strbuf_of("unlimited") : strbuf_of("%" PRId64, advice->max_slots);
    return json_string(invocation_hint(call, "set %s slots=%" PRId64 " max_slots=%s",
                                       field_text(pool, "name"), advice->slots, max_slots.text)
                           .text);
}

static json_t *advise(const struct invocation *call, const json_t *pool, const json_t *stats,
                      const json_t *settings)
{
    struct advice advice = {basis_of(pool), field_int(pool, "min_slots"),
                            field_int(pool, "max_slots"), allocated(json_array())};
    if (strcmp(advice.basis, "unused") == 0) {
        add_reason(&advice, "It has seen no use, so there is nothing to go by.");
    } else {
        explain_peak(&advice, pool);
        choose_max_slots(&advice, pool);
        choose_slots(&advice, pool);
        check_budget(&advice, pool, stats);
    }
    const json_t *own = field_find(settings, "pools", "name", field_text(pool, "name"));
    bool unlimited =
        field_is(field_find(own, "settings", "key", "max_slots"), "value", "unlimited");
    return allocated(json_pack(
        "{s:s, s:s, s:I, s:{s:I, s:I}, s:{s:I, s:I}, s:o, s:o?}", "pool", field_text(pool, "name"),
        "basis", advice.basis, "peak", (json_int_t)field_int(pool, "peak"), "current", "slots",
        (json_int_t)field_int(pool, "min_slots"), "max_slots",
        (json_int_t)field_int(pool, "max_slots"), "proposed", "slots", (json_int_t)advice.slots,
        "max_slots", (json_int_t)advice.max_slots, "reasons", advice.reasons, "command",
        set_line(call, pool, &advice, unlimited)));
}

static int gather(const struct invocation *call, poold_client *client, json_t **result)
{
    const char *only = invocation_value(call, "POOL")->text;
    json_auto_t *settings = NULL;
    json_auto_t *stats = NULL;
    int status = daemon_ask_about(client, "settings", only, &settings);
    if (status == STATUS_OK)
        status = daemon_ask_about(client, "stats", NULL, &stats);
    if (status != STATUS_OK)
        return status;
    json_t *all = allocated(json_array());
    field_for_each(pool, stats, "pools") {
        if (!only || field_is(pool, "name", only))
            json_array_append_new(all, advise(call, pool, stats, settings));
    }
    json_int_t uptime_ms = field_int(json_object_get(stats, "daemon"), "uptime_ms");
    *result = allocated(json_pack("{s:I, s:o}", "uptime_ms", uptime_ms, "advice", all));
    return STATUS_OK;
}

static struct strbuf describe_change(const json_t *advice, const char *key)
{
    int64_t current = field_int(json_object_get(advice, "current"), key);
    int64_t proposed = field_int(json_object_get(advice, "proposed"), key);
    if (current == proposed)
        return strbuf_of("keep %s %" PRId64, key, current);
    return strbuf_of("%s %" PRId64 " -> %" PRId64, key, current, proposed);
}

static void print_advice(const json_t *advice)
{
    if (field_is(advice, "basis", "unused"))
        print_line(stdout, "%s: no advice", field_text(advice, "pool"));
    else
        print_line(stdout, "%s: %s, %s", field_text(advice, "pool"),
                   describe_change(advice, "slots").text,
                   describe_change(advice, "max_slots").text);
    field_for_each(reason, advice, "reasons")
        print_line(stdout, "  %s", json_string_value(reason));
    if (field_has(advice, "command"))
        print_line(stdout, "  %s", field_text(advice, "command"));
    print_newline(stdout);
}

static void show(const struct invocation *call, const json_t *result)
{
    (void)call;
    field_for_each(advice, result, "advice")
        print_advice(advice);
    int64_t uptime_ms = field_int(result, "uptime_ms");
    if (field_length(result, "advice") == 0)
        print_line(stdout, "No pools.");
    else
        print_line(stdout, "Based on the daemon's %s of uptime%s.", units_age(uptime_ms).text,
                   uptime_ms < BRIEF_UPTIME_MS
                       ? ", which may be too short to have seen the real load"
                       : "");
}

const struct command advise_command = {
    .name = "advise",
    .summary = "Propose slots and max_slots from the use seen so far",
    .details =
        "It changes nothing. slots should cover the peak with a quarter to spare, and max_slots\n"
        "twice the peak; max_slots is never lowered. To keep a proposal, put it in the "
        "config\nfile.",
    .parameters = {{"POOL", VALUE_TEXT, .help = "only this pool"}},
    .examples = {{"advise", "are the pools the right size?"},
                 {"advise frames --json", "one pool, for a script"}},
    .gather = gather,
    .show = show,
};
