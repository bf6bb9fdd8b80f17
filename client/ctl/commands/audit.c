/* `audit` reads the history page by page, and follows it by asking the daemon to hold each request
 * until there is an event. */
#include <signal.h>
#include <unistd.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/event.h"
#include "client/ctl/requests/daemon.h"

/* Each wait is bounded, so that a daemon that has stopped answering is noticed. */
#define POLL_MS 10000

static volatile sig_atomic_t printing;
static volatile sig_atomic_t stopped;

/* Unless an event is being printed, all output is flushed and the handler exits at once. A flag
 * alone would be missed if the signal came just before a wait. */
static void stop_following(int signal)
{
    (void)signal;
    if (!printing)
        _exit(STATUS_OK);
    stopped = 1;
}

static void catch_stop_signals(void)
{
    /* A second signal ends poolctl even if its output is blocked. */
    struct sigaction action = {.sa_handler = stop_following, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static void print_event(const struct invocation *call, const json_t *event)
{
    if (call->json) {
        print_json(stdout, event, 0, "\n");
    } else {
        event_print(stdout, event, true);
    }
    fflush(stdout);
}

/* Returns false if the output has failed, or a signal asked for the end. */
static bool print_page(const struct invocation *call, const json_t *page, bool first)
{
    printing = 1;
    int64_t missed = field_int(page, "missed");
    if (missed > 0 && first)
        print_error("the daemon's history has dropped %s",
                    units_count(missed, "earlier event").text);
    else if (missed > 0)
        print_error("missed %s, which left the daemon's history before being read",
                    units_count(missed, "event").text);
    for (size_t i = 0; i < field_length(page, "events") && !stopped && !ferror(stdout); i++)
        print_event(call, field_item(page, "events", i));
    printing = 0;
    return !stopped && !ferror(stdout);
}

static int run(const struct invocation *call)
{
    bool follow = invocation_has(call, "--follow");
    if (follow)
        catch_stop_signals();
    DAEMON_CONNECTION client = NULL;
    int status = daemon_connect(call->socket, 0, &client);
    int wait_ms = follow ? POLL_MS : 0;
    size_t shown = 0;
    int64_t after = 0;
    for (bool first = true, more = true; more && status == STATUS_OK; first = false) {
        poold_request *request = invocation_request(call);
        poold_request_set_int(request, "after", after);
        poold_request_set_int(request, "wait_ms", wait_ms);
        json_auto_t *page = NULL;
        status = daemon_ask(client, request, wait_ms, &page);
        more = print_page(call, page, first) && (follow || field_true(page, "more"));
        shown += field_length(page, "events");
        after = field_int(page, "next");
    }
    if (status == STATUS_OK && shown == 0 && !follow && !call->json)
        print_line(stdout, "No events.");
    return status;
}

const struct command audit_command = {
    .name = "audit",
    .summary = "Show the history of leaks, misuse and exhaustion",
    .details = "Events come oldest first, in local time. With --json each is one line.",
    .parameters = {{"--pool", VALUE_TEXT, "POOL", .key = "pool", .help = "only this pool's events"},
                   {"--client", VALUE_TEXT, "CLIENT", .key = "client",
                    .help = "only this client's, by name or id"},
                   {"--event", VALUE_EVENT, "EVENT", .key = "event",
                    .help = "only this kind, such as leak or double_release"},
                   {"--since", VALUE_TIME, "WHEN", .key = "since_ms",
                    .help = "only since a time (14:30, 2025-01-31T14:30:00Z) or a while ago (10m)"},
                   {"--follow", VALUE_FLAG, .help = "then print new events, until Ctrl-C"}},
    .examples = {{"audit --since 10m", "what has gone wrong lately?"},
                 {"audit --event double_release --client encoder", "one program's double releases"},
                 {"audit --follow --since 0 --json", "new events, a line each"}},
    .method = "audit",
    .run = run,
};
