/* `metrics` turns the `stats` and `channels` reports into Prometheus's text format. A figure that
 * the daemon does not give is left out. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/ctl/command.h"
#include "client/ctl/daemon.h"
#include "client/ctl/field.h"
#include "client/ctl/stream.h"

/* One whose name ends in "_total" is a counter, and a key that ends in "_ms" becomes seconds. */
struct metric {
    const char *name;
    const char *key;
    const char *help;
    const char *spread; /* the key holds a map, whose keys become this label */
};

static const struct metric daemon_metrics[] = {
    {"uptime_seconds", "uptime_ms", .help = "How long the daemon has been up"},
    {"restarts_total", "restarts", .help = "Restarts that kept the pools"},
    {"clients", "clients", .help = "Clients of the daemon"},
    {"committed_bytes", "committed_bytes", .help = "Slot memory of all pools"},
    {"memory_budget_bytes", "memory_budget", .help = "The limit on slot memory"},
    {"audit_log_dropped_total", "audit_log_dropped", .help = "Events that missed the audit log"},
    {"log_dropped_total", "log_dropped", .help = "Lines that missed the daemon's log"},
    {"events_total", "events", "Audit events of the whole daemon", "event"},
    {0},
};

static const struct metric pool_metrics[] = {
    {"slot_size_bytes", "slot_size", .help = "Usable bytes in a slot"},
    {"slots", "slots", .help = "Slots that have memory"},
    {"max_slots", "max_slots", .help = "Slots that the pool may grow to"},
    {"in_use_slots", "in_use", .help = "Slots that are not idle"},
    {"peak_slots", "peak", .help = "The most slots that were in use at once"},
    {"state_slots", "states", "Slots by state", "state"},
    {"committed_bytes", "committed_bytes", .help = "Slot memory"},
    {"ledger_bytes", "ledger_bytes", .help = "Memory for bookkeeping"},
    {"clients", "clients", .help = "Clients that have the pool open"},
    {"waiters", "waiters", .help = "Acquires that are waiting now"},
    {"waits_total", "waits", .help = "Waits for a slot that have ended"},
    {"wait_seconds_total", "waited_ms", .help = "Time taken by the waits that have ended"},
    {"oldest_hold_seconds", "oldest_hold_ms", .help = "Age of the longest-held slot"},
    {"acquires_total", "acquires", .help = "Slots issued"},
    {"failures_total", "failures", .help = "Acquires that got no slot"},
    {"growths_total", "growths", .help = "Times that the pool grew on demand"},
    {"events_total", "events", "Audit events of the pool", "event"},
    {0},
};

static const struct metric template_metrics[] = {
    {"in_use_slots", "in_use", .help = "Slots in use that came from the template"},
    {"acquires_total", "acquires", .help = "Slots issued from the template"},
    {"failures_total", "failures", .help = "Acquires of the template that got no slot"},
    {0},
};

static const struct metric channel_metrics[] = {
    {"depth_slots", "depth", .help = "Slots that may be queued"},
    {"queued_slots", "queued", .help = "Slots that are queued"},
    {"senders", "senders", .help = "Senders that have the channel open"},
    {"receivers", "receivers", .help = "Receivers that have the channel open"},
    {"sent_total", "sent", .help = "Slots sent"},
    {"received_total", "received", .help = "Slots received"},
    {"dropped_total", "dropped", .help = "Slots dropped to make room"},
    {0},
};

static const struct family {
    const char *subjects; /* an array in the report */
    const char *label;    /* for a subject's name; also part of the metrics' names */
    const struct metric *metrics;
} families[] = {
    {"daemons", NULL, daemon_metrics},
    {"pools", "pool", pool_metrics},
    {"templates", "template", template_metrics},
    {"channels", "channel", channel_metrics},
};

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static void add_label(struct phrase *labels, const char *name, const char *value)
{
    char *safe = text_escape(value);
    phrase_add(labels, ",", "%s=\"", name);
    for (const char *c = safe; *c; c++)
        phrase_add(labels, *c == '"' || *c == '\\' ? "\\" : "", "%c", *c);
    phrase_add(labels, "", "\"");
    free(safe);
}

static void print_header(FILE *out, const char *name, const char *help)
{
    fprintf(out, "# HELP %s %s.\n# TYPE %s %s\n", name, help, name,
            ends_with(name, "_total") ? "counter" : "gauge");
}

/* An array stands for its length. */
static void print_sample(FILE *out, const char *name, const char *labels, const json_t *value,
                         bool is_ms)
{
    int64_t number =
        json_is_array(value) ? (int64_t)json_array_size(value) : json_integer_value(value);
    fprintf(out, *labels ? "%s{%s} " : "%s%s ", name, labels);
    if (is_ms)
        fprintf(out, "%.3f\n", (double)number / 1000);
    else
        fprintf(out, "%" PRId64 "\n", number);
}

static void print_spread(FILE *out, const char *name, const char *labels, const char *label,
                         json_t *map)
{
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at)) {
        struct phrase all = phrase_of("%s", labels);
        add_label(&all, label, json_object_iter_key(at));
        print_sample(out, name, all.text, json_object_iter_value(at), false);
    }
}

static void print_metric(FILE *out, const json_t *report, const struct family *family,
                         const struct metric *metric)
{
    struct phrase name = phrase_of("poold");
    if (family->label)
        phrase_add(&name, "_", "%s", family->label);
    phrase_add(&name, "_", "%s", metric->name);
    for (size_t i = 0, printed = 0; i < field_length(report, family->subjects); i++) {
        const json_t *subject = field_item(report, family->subjects, i);
        if (!field_has(subject, metric->key))
            continue;
        if (printed++ == 0)
            print_header(out, name.text, metric->help);
        struct phrase labels = {""};
        if (family->label)
            add_label(&labels, family->label, field_text(subject, "name"));
        json_t *value = json_object_get(subject, metric->key);
        if (metric->spread)
            print_spread(out, name.text, labels.text, metric->spread, value);
        else
            print_sample(out, name.text, labels.text, value, ends_with(metric->key, "_ms"));
    }
}

/* `report` is NULL if the daemon gave none. */
static void print_metrics(FILE *out, json_t *report)
{
    print_header(out, "poold_up", "Whether the daemon answered");
    fprintf(out, "poold_up %d\n", report != NULL);
    if (!report)
        return;
    json_t *daemon = json_object_get(report, "daemon");
    struct phrase version = {""};
    add_label(&version, "version", field_text(daemon, "version"));
    print_header(out, "poold_build_info", "The daemon's version");
    fprintf(out, "poold_build_info{%s} 1\n", version.text);

    /* So that the daemon is a subject like any other. */
    json_object_set(daemon, "events", json_object_get(report, "events"));
    json_object_set_new(report, "daemons", json_pack("[O]", daemon));
    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        for (const struct metric *metric = families[i].metrics; metric->name; metric++)
            print_metric(out, report, &families[i], metric);
    }
}

static int gather(const struct invocation *call, json_t **report)
{
    DAEMON_CONNECTION client = NULL;
    json_auto_t *stats = NULL;
    json_auto_t *channels = NULL;
    int status = daemon_connect(call->socket, 0, &client);
    if (status == STATUS_OK)
        status = daemon_ask_about(client, "stats", NULL, &stats);
    if (status == STATUS_OK)
        status = daemon_ask_about(client, "channels", NULL, &channels);
    if (status != STATUS_OK)
        return status;
    json_object_set(stats, "channels", json_object_get(channels, "channels"));
    *report = json_incref(stats);
    return STATUS_OK;
}

static bool write_file(const char *path, json_t *report)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = allocated(open_memstream(&text, &length));
    print_metrics(out, report);
    allocated(fclose(out) == 0 ? text : NULL);
    stream_survive_signals();
    bool written = stream_replace_file(path, text, length);
    free(text);
    return written;
}

static int run(const struct invocation *call)
{
    if (call->json) {
        text_complain("metrics has no JSON form; \"poolctl stats --json\" has its figures");
        return STATUS_USAGE;
    }
    json_auto_t *report = NULL;
    int status = gather(call, &report);
    const char *path = invocation_value(call, "--output")->text;
    if (path && strcmp(path, "-") != 0)
        return write_file(path, report) ? status : STATUS_FINDINGS;
    print_metrics(stdout, report);
    return status;
}

const struct command metrics_command = {
    .name = "metrics",
    .summary = "Print metrics in Prometheus's text format",
    .details = "If the daemon does not answer, the only metric is poold_up 0, and it exits 3.",
    .parameters = {{"--output", VALUE_TEXT, "FILE", .help = "replace this file, in one step"}},
    .examples = {{"metrics", "for a scraper"},
                 {"metrics --output poold.prom", "for node_exporter's textfile collector"}},
    .run = run,
};
