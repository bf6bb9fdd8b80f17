/* `why` explains why a pool has run out, and proposes the commands to run next. */
#include <inttypes.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/actor.h"
#include "client/ctl/reports/channel_holders.h"
#include "client/ctl/reports/holders.h"
#include "client/ctl/reports/pools.h"
#include "client/ctl/requests/daemon.h"

#define WAITERS_SHOWN 50
#define MEBIBYTE (INT64_C(1) << 20)

static void print_quota(const json_t *pool)
{
    int64_t refused = field_int(pool, "quota_failures");
    if (!field_has(pool, "per_client_max") || (!refused && field_length(pool, "at_quota") == 0))
        return;
    print_toned(stdout, refused ? TONE_BAD : TONE_WARNING,
                "Its per_client_max is %" PRId64 ", and has refused %s.",
                field_int(pool, "per_client_max"), units_count(refused, "acquire").text);
    field_for_each(client, pool, "at_quota")
        print_line(stdout, "At that limit: %s, with %s.", actor_who(client).text,
                   field_count(client, "count", "slot").text);
}

static bool is_exhausted(const json_t *pool)
{
    return field_true(pool, "exhausted") && !channel_holders_give_way(pool);
}

static void print_summary(const json_t *pool)
{
    const char *name = field_text(pool, "name");
    const char *cause = field_text_or(pool, "cause", field_text(pool, "limit"));
    struct strbuf idle = field_count(pool, "idle", "idle slot");
    if (is_exhausted(pool))
        print_toned(stdout, TONE_BAD, "Pool \"%s\" is exhausted: %s.", name, cause);
    else if (field_true(pool, "exhausted"))
        print_toned(stdout, TONE_WARNING,
                    "Pool \"%s\" has no idle slot, but an acquire can take one from a lossy queue.",
                    name);
    else if (field_has(pool, "limit"))
        print_toned(stdout, TONE_WARNING, "Pool \"%s\" has %s, and cannot grow: %s.", name,
                    idle.text, cause);
    else
        print_toned(stdout, TONE_GOOD, "Pool \"%s\" has %s, and can grow.", name, idle.text);
    print_quota(pool);
    if (field_has(pool, "last_exhausted_ms"))
        print_line(stdout, "An acquire last failed %s ago.",
                   field_age(pool, "last_exhausted_ms").text);
}

static void print_holders(const json_t *pool)
{
    if (field_length(pool, "holders") == 0)
        return;
    print_newline(stdout);
    print_line(stdout, "Where the slots are:");
    holders_print(stdout, json_object_get(pool, "holders"), HOLDERS_OF_POOL);
    int64_t unlisted = field_int(pool, "in_use");
    field_for_each(holder, pool, "holders")
        unlisted -= field_true(holder, "reference") ? 0 : field_int(holder, "count");
    if (unlisted > 0)
        print_line(stdout, "  and %s elsewhere", units_count(unlisted, "slot").text);
}

static void print_waiters(const json_t *pool)
{
    size_t count = field_length(pool, "waiting");
    print_newline(stdout);
    if (count == 0) {
        print_line(stdout, "Nobody is waiting.");
        return;
    }
    print_line(stdout, "Who is waiting:");
    struct table *table = table_new(stdout, 2, ">SLOTS|>WAITED|AT|CLIENT");
    for (size_t i = 0; i < count && i < WAITERS_SHOWN; i++) {
        const json_t *waiter = field_item(pool, "waiting", i);
        table_number(table, field_int(waiter, "count"));
        table_text(table, field_age(waiter, "waiting_ms").text);
        table_text(table, actor_where(waiter).text);
        table_text(table, actor_who(waiter).text);
    }
    if (count > WAITERS_SHOWN)
        table_note(table, "and %zu more", count - WAITERS_SHOWN);
    table_finish(table);
}

static void add_step(struct table *table, struct strbuf command, const char *purpose)
{
    table_text(table, command.text);
    table_cell(table, "# %s", purpose);
}

/* Returns a round age that the biggest holder's oldest slot has passed. */
static const char *round_age(const json_t *pool)
{
    static const struct {
        int64_t ms;
        const char *text;
    } ages[] = {{3600000, "1h"}, {600000, "10m"}, {60000, "1m"}, {10000, "10s"}, {1000, "1s"}};
    int64_t oldest = field_int(field_item(pool, "holders", 0), "oldest_ms");
    for (size_t i = 0; i < sizeof ages / sizeof *ages; i++) {
        if (oldest >= ages[i].ms)
            return ages[i].text;
    }
    return "0";
}

static void add_channel_steps(struct table *table, const struct invocation *call,
                              const json_t *pool)
{
    field_for_each(channel, pool, "channels") {
        if (channel_holder_backlog(channel) == 0)
            continue;
        struct strbuf name = shell_quote(field_text(channel, "name"));
        bool received = field_int(channel, "receivers") > 0;
        add_step(table, invocation_hint(call, "channels %s", name.text),
                 received ? "which receiver lags" : "who sends to it");
        if (!received)
            add_step(table, invocation_hint(call, "channels %s --purge", name.text),
                     "give up all that it holds");
    }
}

/* Only what a client holds can be overdue, or taken back. */
static bool clients_hold_any(const json_t *pool)
{
    field_for_each(holder, pool, "holders") {
        if (!field_is(holder, "state", "offered") && !field_is(holder, "state", "queued") &&
            !field_is(holder, "state", "shared"))
            return true;
    }
    return false;
}

static void add_holder_steps(struct table *table, const struct invocation *call, const json_t *pool,
                             bool starved)
{
    const char *name = field_text(pool, "name");
    const char *age = round_age(pool);
    bool held = clients_hold_any(pool);
    if (held)
        add_step(table, invocation_hint(call, "leaks %s --older-than %s", name, age),
                 "who has held slots that long");
    add_step(table, invocation_hint(call, "slots %s", name), "every slot, with its handle");
    if (starved && held)
        add_step(table, invocation_hint(call, "reclaim %s --older-than %s --dry-run", name, age),
                 "what could be taken back");
}

/* Returns how many more slots would double the pool or serve its waiters, up to `ceiling`. */
static int64_t more_slots(const json_t *pool, const char *ceiling)
{
    int64_t slots = field_int(pool, "slots");
    int64_t wanted = 0;
    field_for_each(waiter, pool, "waiting")
        wanted += field_int(waiter, "count");
    int64_t more = slots > wanted ? slots : wanted + !wanted;
    int64_t room = field_int(pool, ceiling) - slots;
    return more < room ? more : room;
}

static void raise_max_slots(struct table *table, const struct invocation *call, const json_t *pool)
{
    int64_t more = more_slots(pool, "reserve");
    add_step(table,
             invocation_hint(call, "set %s max_slots=%" PRId64, field_text(pool, "name"),
                             field_int(pool, "slots") + more),
             strbuf_of("allow %s more", units_size(more * field_int(pool, "slot_size")).text).text);
}

static void raise_reserve(struct table *table, const struct invocation *call, const json_t *pool)
{
    const char *name = field_text(pool, "name");
    add_step(table, invocation_hint(call, "settings %s", name), "how it is defined");
    add_step(table, invocation_hint(call, "destroy %s --drain", name),
             "end it once its slots are back");
    table_note(
        table,
        "The reserve is fixed for a pool's life. After the destroy, raise reserve and max_slots");
    table_note(table, "in the config file and reload, or create the pool again with them.");
}

static void raise_budget(struct table *table, const struct invocation *call, const json_t *pool)
{
    const json_t *daemon = json_object_get(pool, "daemon");
    int64_t budget = field_int(daemon, "memory_budget");
    int64_t committed = field_int(daemon, "committed_bytes") + field_int(daemon, "channel_bytes");
    int64_t slots = field_int(pool, "slots");
    int64_t stride =
        slots ? field_int(pool, "committed_bytes") / slots : field_int(pool, "slot_size");
    int64_t more = more_slots(pool, "max_slots");
    int64_t bytes = (committed > budget ? committed : budget) + more * stride;
    add_step(table, invocation_hint(call, "stats"), "which pools have the memory");
    add_step(table,
             invocation_hint(call, "set --daemon memory_budget=%" PRId64 "M",
                             (bytes + MEBIBYTE - 1) / MEBIBYTE),
             strbuf_of("room for %s", units_count(more, "more slot").text).text);
}

static void free_memory(struct table *table, const struct invocation *call, const json_t *pool)
{
    add_step(table, invocation_hint(call, "stats"), "which pools have the memory");
    if (field_has(pool, "most_idle"))
        add_step(table, invocation_hint(call, "shrink %s --to 0", field_text(pool, "most_idle")),
                 "give the most idle memory back");
    table_note(table, "Or free memory on the machine, or raise the daemon's cgroup limit.");
}

static void add_limit_step(struct table *table, const struct invocation *call, const json_t *pool)
{
    if (field_is(pool, "limit", "memory_budget"))
        raise_budget(table, call, pool);
    else if (field_is(pool, "limit", "memory"))
        free_memory(table, call, pool);
    else if (field_has(pool, "limit") && field_int(pool, "slots") < field_int(pool, "reserve"))
        raise_max_slots(table, call, pool);
    else if (field_has(pool, "limit"))
        raise_reserve(table, call, pool);
}

static void raise_quota(struct table *table, const struct invocation *call, const json_t *pool)
{
    int64_t limit = field_int(pool, "per_client_max");
    struct strbuf value = 2 * limit < field_int(pool, "max_slots")
                              ? strbuf_of("%" PRId64, 2 * limit)
                              : strbuf_of("unlimited");
    add_step(
        table,
        invocation_hint(call, "set %s per_client_max=%s", field_text(pool, "name"), value.text),
        "let one client hold more");
}

static void print_steps(const struct invocation *call, const json_t *pool)
{
    bool starved = is_exhausted(pool) || field_length(pool, "waiting") > 0;
    bool failed = field_has(pool, "last_exhausted_ms");
    if (!starved && !failed && field_int(pool, "in_use") == 0)
        return;
    print_newline(stdout);
    print_line(stdout, "What to run next:");
    struct table *table = table_new(stdout, 2, "|");
    add_channel_steps(table, call, pool);
    if (field_int(pool, "in_use") > 0)
        add_holder_steps(table, call, pool, starved);
    if (failed && !starved)
        add_step(
            table,
            invocation_hint(call, "audit --pool %s --event exhausted", field_text(pool, "name")),
            "who held the slots then");
    if (field_has(pool, "per_client_max") && field_int(pool, "quota_failures") > 0)
        raise_quota(table, call, pool);
    if (starved || field_int(pool, "failures") > field_int(pool, "quota_failures"))
        add_limit_step(table, call, pool);
    table_finish(table);
}

/* Returns the name of the other pool with the most idle bytes, or NULL. */
static json_t *most_idle(const json_t *stats, const char *except)
{
    json_t *name = NULL;
    int64_t most = 0;
    field_for_each(pool, stats, "pools") {
        int64_t bytes = field_int(pool, "idle") * field_int(pool, "slot_size");
        if (bytes > most && field_int(pool, "pins") == 0 && !field_is(pool, "name", except)) {
            most = bytes;
            name = json_object_get(pool, "name");
        }
    }
    return name;
}

static int gather_channels(poold_client *client, json_t *pool)
{
    bool is_involved = false;
    field_for_each(holder, pool, "holders")
        is_involved |= field_is(holder, "state", "queued") || field_true(holder, "reference");
    if (!is_involved)
        return STATUS_OK;
    json_auto_t *report = NULL;
    int status = daemon_ask_about(client, "channels", NULL, &report);
    channel_holders_add(pool, report);
    return status;
}

/* All pools draw on the same memory, so advice about it needs the other pools' figures. */
static int gather(const struct invocation *call, poold_client *client, json_t **result)
{
    int status = invocation_ask(call, client, result);
    if (status == STATUS_OK)
        status = gather_channels(client, *result);
    if (status != STATUS_OK ||
        (!field_is(*result, "limit", "memory_budget") && !field_is(*result, "limit", "memory")))
        return status;
    json_auto_t *stats = NULL;
    status = daemon_ask_about(client, "stats", NULL, &stats);
    json_object_set(*result, "daemon", json_object_get(stats, "daemon"));
    json_object_set(*result, "most_idle", most_idle(stats, field_text(*result, "name")));
    return status;
}

static void show(const struct invocation *call, const json_t *pool)
{
    print_summary(pool);
    stats_describe_pool(pool);
    print_holders(pool);
    channel_holders_print(pool);
    print_waiters(pool);
    print_steps(call, pool);
}

const struct command why_command = {
    .name = "why",
    .summary = "Explain why a pool has run out of slots",
    .details = "Shows which limit was hit, where every slot is, who is waiting, and what to run\n"
               "next.",
    .parameters = {{"POOL", VALUE_TEXT, .key = "pool", .required = true,
                    .help = "a pool's name, as in \"poolctl stats\""}},
    .examples = {{"why frames", "acquires fail or hang: who has the slots?"}},
    .method = "why",
    .gather = gather,
    .show = show,
};
