/* `channels` asks twice, a short interval apart. It shows the second answer, with rates from the
 * difference. */
#include <errno.h>
#include <inttypes.h>
#include <time.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/output/field.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/actor.h"
#include "client/ctl/requests/daemon.h"

#define DEFAULT_INTERVAL_MS 250

static const char *const rate_keys[] = {"sent", "received", "dropped"};

static void pause_for(int64_t ms)
{
    struct timespec rest = {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
    while (nanosleep(&rest, &rest) != 0 && errno == EINTR)
        continue;
}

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
    for (size_t i = 0; i < field_length(result, "channels"); i++) {
        const json_t *channel = field_item(result, "channels", i);
        for (size_t j = 0; j < field_length(channel, "pools"); j++) {
            json_t *pool = field_item(channel, "pools", j);
            if (field_int(pool, "depths") >= field_int(pool, "max_slots") &&
                !field_find(found, "pools", "name", field_text(pool, "name")))
                json_array_append(pools, pool);
        }
    }
    return json_incref(pools);
}

static int gather(const struct invocation *call, poold_client *client, json_t **result)
{
    const struct value *interval = invocation_value(call, "--interval");
    int64_t pause_ms = interval->given ? interval->number : DEFAULT_INTERVAL_MS;
    int status = invocation_ask(call, client, result);
    if (pause_ms > 0 && field_length(*result, "channels") > 0) {
        json_auto_t *first = *result;
        *result = NULL;
        pause_for(pause_ms);
        status = invocation_ask(call, client, result);
        for (size_t i = 0; i < field_length(*result, "channels"); i++)
            add_rates(field_item(*result, "channels", i), first, pause_ms);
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
    for (size_t i = 0; i < field_length(result, "channels"); i++) {
        const json_t *channel = field_item(result, "channels", i);
        table_text(table, field_text(channel, "name"));
        table_cell(table, "%s%s", field_text(channel, "mode"),
                   field_true(channel, "ephemeral") ? ",ephemeral" : "");
        table_number(table, field_int(channel, "depth"));
        table_text(table, field_text(channel, "when_full"));
        table_number(table, field_int(channel, "queued"));
        table_number(table, field_int(channel, "sent"));
        table_number(table, field_int(channel, "dropped"));
        for (size_t j = 0; j < sizeof rate_keys / sizeof *rate_keys; j++)
            add_rate(table, channel, rate_keys[j]);
        table_number(table, (int64_t)field_length(channel, "senders"));
        table_number(table, (int64_t)field_length(channel, "receivers"));
    }
    table_finish(table);
}

static void add_user(struct table *table, const json_t *channel, const json_t *user, bool receives)
{
    table_text(table, field_text(channel, "name"));
    table_text(table, receives ? "receiver" : "sender");
    static const char *const numbers[] = {"lag", "depth", "dropped"};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        table_text(table, receives ? strbuf_of("%" PRId64, field_int(user, numbers[i])).text : "");
    table_text(table, field_text(user, "when_full"));
    table_text(table, actor_who(user).text);
}

static void print_users(const json_t *result)
{
    struct table *table = NULL;
    for (size_t i = 0; i < field_length(result, "channels"); i++) {
        const json_t *channel = field_item(result, "channels", i);
        if (!table && field_length(channel, "senders") + field_length(channel, "receivers") > 0) {
            print_newline(stdout);
            table = table_new(stdout, 0, "CHANNEL|ROLE|>LAG|>DEPTH|>DROPPED|WHEN FULL|CLIENT");
        }
        for (size_t j = 0; j < field_length(channel, "senders"); j++)
            add_user(table, channel, field_item(channel, "senders", j), false);
        for (size_t j = 0; j < field_length(channel, "receivers"); j++)
            add_user(table, channel, field_item(channel, "receivers", j), true);
    }
    if (table)
        table_finish(table);
}

static void print_totals(const json_t *channel)
{
    struct strbuf pools = {""};
    for (size_t i = 0; i < field_length(channel, "pools"); i++)
        strbuf_add(&pools, ", ", "\"%s\"", field_text(field_item(channel, "pools", i), "name"));
    print_newline(stdout);
    print_line(stdout,
               "Made %s ago, %s: %" PRId64 " sent, %" PRId64 " received, %" PRId64
               " dropped, %" PRId64 " purged.",
               units_age(field_int(channel, "age_ms")).text,
               field_is(channel, "origin", "file") ? "from the config file" : "by a client",
               field_int(channel, "sent"), field_int(channel, "received"),
               field_int(channel, "dropped"), field_int(channel, "purged"));
    if (*pools.text)
        print_line(stdout, "It has carried slots of %s.", pools.text);
}

static void print_warnings(const struct invocation *call, const json_t *result)
{
    for (size_t i = 0; i < field_length(result, "channels"); i++) {
        const json_t *channel = field_item(result, "channels", i);
        if (field_int(channel, "queued") == 0 || field_length(channel, "receivers") > 0)
            continue;
        const char *name = field_text(channel, "name");
        print_newline(stdout);
        print_line(stdout, "Channel \"%s\" has no receiver, and keeps %s for the next one.", name,
                   units_count(field_int(channel, "queued"), "slot").text);
        print_line(stdout, "To empty it: %s",
                   invocation_hint(call, "channels %s --purge", shell_quote(name).text).text);
    }
    for (size_t i = 0; i < field_length(result, "deep_pools"); i++) {
        const json_t *pool = field_item(result, "deep_pools", i);
        print_newline(stdout);
        print_toned(
            stdout, TONE_WARNING,
            "Warning: pool \"%s\" can have %s, and its channels' depths add up to %" PRId64 ".",
            field_text(pool, "name"), units_count(field_int(pool, "max_slots"), "slot").text,
            field_int(pool, "depths"));
        print_line(stdout,
                   "Stalled receivers could hold them all. Lower the depths, or raise max_slots.");
    }
}

static void show(const struct invocation *call, const json_t *result)
{
    if (field_length(result, "channels") == 0) {
        print_line(stdout, "No channels.");
        return;
    }
    print_channels(result);
    print_users(result);
    if (invocation_value(call, "NAME")->given)
        print_totals(field_item(result, "channels", 0));
    print_warnings(call, result);
}

static int purge(const struct invocation *call, poold_client *client, json_t **result)
{
    const char *name = invocation_value(call, "NAME")->text;
    char *text = NULL;
    int error = poold_request_run(client, invocation_request(call), 0, &text);
    int status = daemon_parse_reply(error, text, result);
    if (error == POOLD_E_BUSY)
        print_line(stderr, "Nothing changed. To see who they are: %s",
                   invocation_hint(call, "channels %s", shell_quote(name).text).text);
    json_object_set_new(*result, "channel", json_string(name));
    json_object_set_new(*result, "removed",
                        json_boolean(invocation_value(call, "--remove")->given));
    return status;
}

static void show_purged(const struct invocation *call, const json_t *result)
{
    (void)call;
    print_line(stdout, "Purged %s from channel \"%s\"%s.",
               units_count(field_int(result, "purged"), "slot").text, field_text(result, "channel"),
               field_true(result, "removed") ? ", and removed it" : "");
}

static int run(const struct invocation *call)
{
    struct command command = *call->command;
    struct invocation chosen = *call;
    chosen.command = &command;
    if (invocation_value(call, "--purge")->given || invocation_value(call, "--remove")->given) {
        command.method = "purge";
        command.gather = purge;
        command.show = show_purged;
    }
    return command_report(&chosen);
}

const struct command channels_command = {
    .name = "channels",
    .summary = "Show each channel's depth, rates, drops and lag, or purge one",
    .details = "A receiver's lag is the number of slots that wait for it. A broadcast's queued,\n"
               "received and dropped slots are summed over its subscribers.",
    .parameters = {{"NAME", VALUE_TEXT, .key = "channel", .help = "only this channel"},
                   {"--interval", VALUE_DURATION, "DURATION",
                    .help = "measure the rates over this long; default 250ms, 0 for none"},
                   {"--purge", VALUE_FLAG, .needs = "NAME", .excludes = "--interval",
                    .help = "give up the slots that are queued in it"},
                   {"--remove", VALUE_FLAG, .key = "remove", .needs = "NAME",
                    .excludes = "--interval",
                    .help = "purge it and remove it; refused while it has users"}},
    .examples = {{"channels", "which receiver is falling behind?"},
                 {"channels video --interval 5s", "steadier rates, for a slow channel"},
                 {"channels jobs --purge", "free the slots that nobody will receive"}},
    .method = "channels",
    .gather = gather,
    .show = show,
    .run = run,
};
