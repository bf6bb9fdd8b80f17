/* `metrics` turns the `stats` and `channels` reports into a list of metrics, and prints that as
 * JSON or in Prometheus's text format. A figure that the daemon does not give is left out. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/output/field.h"
#include "client/ctl/output/stream.h"
#include "client/ctl/requests/daemon.h"

/* A name that ends in "_total" makes a counter. A key that ends in "_ms" is shown in seconds. */
struct metric {
    const char *name;
    const char *key;
    const char *help;
    const char *map_label; /* If this is set, the key holds a map whose keys fill this label. */
};

static const struct metric daemon_metrics[] = {
    {"uptime_seconds", "uptime_ms", .help = "How long the daemon has been up"},
    {"restarts_total", "restarts", .help = "Restarts that kept the pools"},
    {"clients", "clients", .help = "Clients of the daemon"},
    {"committed_bytes", "committed_bytes", .help = "Slot memory of all pools"},
    {"channels_bytes", "channel_bytes", .help = "Memory of all channels"},
    {"memory_budget_bytes", "memory_budget",
     .help = "The limit on the memory of slots and channels"},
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
    {"history_slots", "history", .help = "Messages that it may keep for later subscribers"},
    {"kept_slots", "kept", .help = "Messages that it keeps for later subscribers"},
    {"max_held_slots", "max_held", .help = "Messages that one subscriber may hold"},
    {"receivers_at_cap", "at_cap", .help = "Subscribers that were refused at their max_held"},
    {"sent_total", "sent", .help = "Slots sent"},
    {"received_total", "received", .help = "Slots received"},
    {"dropped_total", "dropped", .help = "Slots dropped to make room"},
    {0},
};

static const struct family {
    const char *subjects; /* This is the key of an array in the report. */
    const char *label;    /* This labels a subject's name, and is part of the metrics' names. */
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

/* Returns the new metric's samples. */
static json_t *add_metric(json_t *list, const char *name, const char *help)
{
    json_t *metric = allocated(json_pack("{s:s, s:s, s:s, s:[]}", "name", name, "type",
                                         ends_with(name, "_total") ? "counter" : "gauge", "help",
                                         help, "samples"));
    json_array_append_new(list, metric);
    return json_object_get(metric, "samples");
}

/* Takes over `labels` and `value`. */
static void add_sample(json_t *samples, json_t *labels, json_t *value)
{
    json_array_append_new(samples,
                          allocated(json_pack("{s:o, s:o}", "labels", labels, "value", value)));
}

/* An array stands for its length. */
static json_t *sample_value(const json_t *value, bool is_ms)
{
    json_int_t number =
        json_is_array(value) ? (json_int_t)json_array_size(value) : json_integer_value(value);
    return is_ms ? json_real((double)number / 1000) : json_integer(number);
}

static json_t *labels_of(const struct family *family, const json_t *subject)
{
    if (!family->label)
        return json_object();
    return json_pack("{s:s}", family->label, field_text(subject, "name"));
}

static void add_subject(json_t *samples, const json_t *subject, const struct family *family,
                        const struct metric *metric)
{
    json_t *value = json_object_get(subject, metric->key);
    if (!metric->map_label) {
        add_sample(samples, labels_of(family, subject),
                   sample_value(value, ends_with(metric->key, "_ms")));
        return;
    }
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        json_t *labels = labels_of(family, subject);
        json_object_set_new(labels, metric->map_label, json_string(json_object_iter_key(at)));
        add_sample(samples, labels, sample_value(json_object_iter_value(at), false));
    }
}

static void add_subjects(json_t *list, const json_t *report, const struct family *family,
                         const struct metric *metric)
{
    json_t *samples = NULL;
    struct strbuf name = strbuf_of("poold");
    if (family->label)
        strbuf_add(&name, "_", "%s", family->label);
    strbuf_add(&name, "_", "%s", metric->name);
    field_for_each(subject, report, family->subjects) {
        if (!field_has(subject, metric->key))
            continue;
        if (!samples)
            samples = add_metric(list, name.text, metric->help);
        add_subject(samples, subject, family, metric);
    }
}

static void add_channel_info(json_t *list, const json_t *report)
{
    if (field_length(report, "channels") == 0)
        return;
    json_t *samples = add_metric(list, "poold_channel_info", "The channel's mode and type");
    field_for_each(channel, report, "channels")
        add_sample(samples,
                   json_pack("{s:s, s:s, s:s}", "channel", field_text(channel, "name"), "mode",
                             field_text(channel, "mode"), "type", field_text(channel, "type")),
                   json_integer(1));
}

/* `report` is NULL if the daemon gave none. */
static json_t *list_metrics(json_t *report)
{
    json_t *list = allocated(json_array());
    add_sample(add_metric(list, "poold_up", "Whether the daemon answered"), json_object(),
               json_integer(report != NULL));
    if (!report)
        return list;
    json_t *daemon = json_object_get(report, "daemon");
    add_sample(add_metric(list, "poold_build_info", "The daemon's version"),
               json_pack("{s:s}", "version", field_text(daemon, "version")), json_integer(1));

    /* Reshape the report so that the daemon is a subject like any other. */
    json_object_set(daemon, "events", json_object_get(report, "events"));
    json_object_set_new(report, "daemons", json_pack("[O]", daemon));
    field_for_each(channel, report, "channels")
        json_object_set_new(channel, "at_cap",
                            json_integer(field_count_true(channel, "receivers", "at_cap")));
    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        for (const struct metric *metric = families[i].metrics; metric->name; metric++)
            add_subjects(list, report, &families[i], metric);
    }
    add_channel_info(list, report);
    return list;
}

static void add_label(struct strbuf *labels, const char *name, const char *value)
{
    char *safe = escaped_copy(value, TEXT_VISIBLE);
    strbuf_add(labels, ",", "%s=\"", name);
    for (const char *c = safe; *c; c++)
        strbuf_add(labels, *c == '"' || *c == '\\' ? "\\" : "", "%c", *c);
    strbuf_add(labels, "", "\"");
    free(safe);
}

static void print_sample(FILE *out, const char *name, const json_t *sample)
{
    json_t *map = json_object_get(sample, "labels"), *value = json_object_get(sample, "value");
    struct strbuf labels = {""};
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at))
        add_label(&labels, json_object_iter_key(at), json_string_value(json_object_iter_value(at)));
    fprintf(out, *labels.text ? "%s{%s} " : "%s%s ", name, labels.text);
    if (json_is_real(value))
        fprintf(out, "%.3f\n", json_real_value(value));
    else
        fprintf(out, "%" PRId64 "\n", field_int(sample, "value"));
}

static void print_metrics(FILE *out, json_t *report, bool as_json)
{
    json_auto_t *all = allocated(json_pack("{s:o}", "metrics", list_metrics(report)));
    if (as_json) {
        print_json(out, all, JSON_INDENT(2) | JSON_REAL_PRECISION(15), "\n");
        return;
    }
    field_for_each(metric, all, "metrics") {
        const char *name = field_text(metric, "name");
        fprintf(out, "# HELP %s %s.\n# TYPE %s %s\n", name, field_text(metric, "help"), name,
                field_text(metric, "type"));
        field_for_each(sample, metric, "samples")
            print_sample(out, name, sample);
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

static bool write_file(const char *path, json_t *report, bool as_json)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = allocated(open_memstream(&text, &length));
    print_metrics(out, report, as_json);
    bool closed = fclose(out) == 0;
    allocated(closed ? text : NULL);
    stream_catch_signals();
    bool written = stream_replace_file(path, text, length);
    free(text);
    return written;
}

static int run(const struct invocation *call)
{
    json_auto_t *report = NULL;
    int status = gather(call, &report);
    const char *path = invocation_value(call, "--output")->text;
    if (!path || strcmp(path, "-") == 0)
        print_metrics(stdout, report, call->json);
    else if (!write_file(path, report, call->json))
        status = STATUS_FINDINGS;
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
