/* `channels` asks twice, a short interval apart. It shows the second answer, with rates from the
 * difference. */
#include <inttypes.h>
#include <time.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/actor.h"

static const char *const rate_keys[] = {"sent", "received", "dropped"};

/* A channel that was made between the samples, perhaps under an old name, counts from zero. */
static void add_rates(json_t *channel, const json_t *first_sample, int64_t paused_ms)
{
    const json_t *before =
        field_find(first_sample, "channels", "name", field_text(channel, "name"));
    int64_t ms = field_int(channel, "age_ms") - field_int(before, "age_ms");
    if (!before || ms < paused_ms / 2) {
        before = NULL;
        ms = paused_ms;
    }
    json_t *rates = allocated(json_object());
    for (size_t i = 0; i < sizeof rate_keys / sizeof *rate_keys; i++) {
        int64_t count = field_int(channel, rate_keys[i]) - field_int(before, rate_keys[i]);
        double rate = count > 0 && ms > 0 ? (double)count * 1000 / (double)ms : 0;
        json_object_set_new(rates, rate_keys[i], json_real(rate));
    }
    json_object_set_new(channel, "rates", rates);
}

static json_t *deep_pools(const json_t *result)
{
    json_auto_t *found = allocated(json_pack("{s:[]}", "pools"));
    json_t *pools = json_object_get(found, "pools");
    field_for_each(channel, result, "channels") {
        field_for_each(pool, channel, "pools") {
            if (field_int(pool, "depths") >= field_int(pool, "max_slots") &&
                !field_find(found, "pools", "name", field_text(pool, "name")))
                json_array_append(pools, pool);
        }
    }
    return json_incref(pools);
}

static int purge(const struct invocation *call, poold_client *client, json_t **result)
{
    int status = invocation_ask(call, client, result);
    json_object_set_new(*result, "channel", json_string(invocation_value(call, "NAME")->text));
    json_object_set_new(*result, "removed", json_boolean(invocation_has(call, "--remove")));
    return status;
}

static int gather(const struct invocation *call, poold_client *client, json_t **result)
{
    if (invocation_has(call, "--purge") || invocation_has(call, "--remove"))
        return purge(call, client, result);
    int64_t pause_ms = invocation_value(call, "--interval")->number;
    int status = invocation_ask(call, client, result);
    if (pause_ms > 0 && field_length(*result, "channels") > 0) {
        json_auto_t *first = *result;
        *result = NULL;
        nanosleep(&(struct timespec){pause_ms / 1000, pause_ms % 1000 * 1000000}, NULL);
        status = invocation_ask(call, client, result);
        field_for_each(channel, *result, "channels")
            add_rates(channel, first, pause_ms);
    }
    json_object_set_new(*result, "interval_ms", json_integer(pause_ms));
    json_object_set_new(*result, "deep_pools", deep_pools(*result));
    return status;
}

static void add_rate(struct table *table, const json_t *channel, const char *key)
{
    const json_t *rate = json_object_get(json_object_get(channel, "rates"), key);
    double value = json_number_value(rate);
    if (rate)
        table_cell(table, "%.*f", value > 0 && value < 10, value);
    else
        table_text(table, "-");
}

static void print_channels(const json_t *result)
{
    struct table *table = table_new(stdout, 0,
                                    "CHANNEL|MODE|>DEPTH|WHEN FULL|>QUEUED|>SENT|>DROPPED|>SENT/S|"
                                    ">RECV/S|>DROP/S|>SENDERS|>RECEIVERS");
    field_for_each(channel, result, "channels") {
        table_text(table, field_text(channel, "name"));
        table_cell(table, "%s%s", field_text(channel, "mode"),
                   field_true(channel, "ephemeral") ? ",ephemeral" : "");
        table_number(table, field_int(channel, "depth"));
        table_text(table, field_text(channel, "when_full"));
        table_numbers(table, channel, "queued", "sent", "dropped", NULL);
        for (size_t j = 0; j < sizeof rate_keys / sizeof *rate_keys; j++)
            add_rate(table, channel, rate_keys[j]);
        table_number(table, (int64_t)field_length(channel, "senders"));
        table_number(table, (int64_t)field_length(channel, "receivers"));
    }
    table_finish(table);
}

/* Most channels have none of these, so they have a table of their own. */
static void print_features(const json_t *result)
{
    struct table *table = NULL;
    field_for_each(channel, result, "channels") {
        bool has_cap = field_has(channel, "max_held");
        if (!has_cap && !field_has(channel, "type") && field_int(channel, "history") == 0)
            continue;
        if (!table) {
            print_newline(stdout);
            table = table_new(stdout, 0, "CHANNEL|>HISTORY|>KEPT|>MAX HELD|TYPE");
        }
        table_text(table, field_text(channel, "name"));
        table_numbers(table, channel, "history", "kept", NULL);
        if (has_cap)
            table_number(table, field_int(channel, "max_held"));
        else
            table_text(table, "-");
        table_text(table, field_text_or(channel, "type", "-"));
    }
    if (table)
        table_finish(table);
}

static void add_user(struct table *table, const json_t *channel, const json_t *user, bool receives)
{
    table_text(table, field_text(channel, "name"));
    if (field_is(channel, "mode", "service"))
        table_text(table, receives ? "server" : "caller");
    else
        table_text(table, receives ? "receiver" : "sender");
    static const char *const numbers[] = {"lag", "depth", "dropped"};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        table_text(table, receives ? strbuf_of("%" PRId64, field_int(user, numbers[i])).text : "");
    table_text(table, field_text(user, "when_full"));
    struct strbuf who = actor_who(user);
    if (field_has(user, "max_held"))
        strbuf_add(&who, ", ", "%s max_held of %" PRId64,
                   field_true(user, "at_cap") ? "at its" : "with a", field_int(user, "max_held"));
    table_text(table, who.text);
}

static void print_users(const json_t *result)
{
    struct table *table = NULL;
    field_for_each(channel, result, "channels") {
        if (!table && field_length(channel, "senders") + field_length(channel, "receivers") > 0) {
            print_newline(stdout);
            table = table_new(stdout, 0, "CHANNEL|ROLE|>LAG|>DEPTH|>DROPPED|WHEN FULL|CLIENT");
        }
        field_for_each(sender, channel, "senders")
            add_user(table, channel, sender, false);
        field_for_each(receiver, channel, "receivers")
            add_user(table, channel, receiver, true);
    }
    if (table)
        table_finish(table);
}

static void print_totals(const json_t *channel)
{
    struct strbuf pools = {""};
    field_for_each(pool, channel, "pools")
        strbuf_add(&pools, ", ", "\"%s\"", field_text(pool, "name"));
    print_newline(stdout);
    print_line(stdout,
               "Made %s ago, %s: %" PRId64 " sent, %" PRId64 " received, %" PRId64
               " dropped, %" PRId64 " purged.",
               field_age(channel, "age_ms").text,
               field_is(channel, "origin", "file") ? "from the config file" : "by a client",
               field_int(channel, "sent"), field_int(channel, "received"),
               field_int(channel, "dropped"), field_int(channel, "purged"));
    if (*pools.text)
        print_line(stdout, "It has carried slots of %s.", pools.text);
}

static void print_warnings(const struct invocation *call, const json_t *result)
{
    field_for_each(channel, result, "channels") {
        if (field_int(channel, "queued") == 0 || field_length(channel, "receivers") > 0)
            continue;
        const char *name = field_text(channel, "name");
        print_newline(stdout);
        print_line(stdout, "Channel \"%s\" has no receiver, and keeps %s for the next one.", name,
                   field_count(channel, "queued", "slot").text);
        print_line(stdout, "To empty it: %s",
                   invocation_hint(call, "channels %s --purge", shell_quote(name).text).text);
    }
    field_for_each(pool, result, "deep_pools") {
        print_newline(stdout);
        print_toned(stdout, TONE_WARNING,
                    "Warning: pool \"%s\" can have %s, and its channels' depths add up to %" PRId64
                    ".",
                    field_text(pool, "name"), field_count(pool, "max_slots", "slot").text,
                    field_int(pool, "depths"));
        print_line(stdout,
                   "Stalled receivers could hold them all. Lower the depths, or raise max_slots.");
    }
}

static void show(const struct invocation *call, const json_t *result)
{
    if (field_has(result, "removed")) {
        print_line(stdout, "Purged %s from channel \"%s\"%s.",
                   field_count(result, "purged", "slot").text, field_text(result, "channel"),
                   field_true(result, "removed") ? ", and removed it" : "");
    } else if (field_length(result, "channels") == 0) {
        print_line(stdout, "No channels.");
    } else {
        print_channels(result);
        print_features(result);
        print_users(result);
        if (invocation_has(call, "NAME"))
            print_totals(field_item(result, "channels", 0));
        print_warnings(call, result);
    }
}

static void explain_busy(const struct invocation *call)
{
    const char *name = invocation_value(call, "NAME")->text;
    if (name)
        print_line(stderr, "Nothing changed. To see who they are: %s",
                   invocation_hint(call, "channels %s", shell_quote(name).text).text);
}

const struct command channels_command = {
    .name = "channels",
    .summary = "Show each channel's depth, rates, drops and lag, or purge one",
    .details = "A receiver's lag is the number of slots that wait for it. A broadcast's queued,\n"
               "received and dropped slots are summed over its subscribers.",
    .parameters = {{"NAME", VALUE_TEXT, .key = "channel", .help = "only this channel"},
                   {"--interval", VALUE_DURATION, "DURATION", .preset = "250ms",
                    .help = "measure the rates over this long; default 250ms, 0 for none"},
                   {"--purge", VALUE_FLAG, .method = "purge", .needs = "NAME",
                    .excludes = "--interval", .help = "give up the slots that are queued in it"},
                   {"--remove", VALUE_FLAG, .method = "purge", .key = "remove", .needs = "NAME",
                    .excludes = "--interval",
                    .help = "purge it and remove it; refused while it has users"}},
    .examples = {{"channels", "which receiver is falling behind?"},
                 {"channels video --interval 5s", "steadier rates, for a slow channel"},
                 {"channels jobs --purge", "free the slots that nobody will receive"}},
    .method = "channels",
    .gather = gather,
    .show = show,
    .explain_busy = explain_busy,
};
