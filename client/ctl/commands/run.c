/* `run` and `local` start a private daemon, and report its findings at the end. One serves a
 * command that it runs, and the other the program that ran it. */
#include <unistd.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/output/field.h"
#include "client/ctl/requests/daemon.h"
#include "client/ctl/run/findings.h"
#include "client/ctl/run/process_tree.h"
#include "proto/base/clock.h"

#define CLIENTS_WAIT_MS 5000
#define CLIENTS_POLL_MS 5

/* Counts the slots that disconnected clients still hold. */
static int64_t left_to_reclaim(const json_t *result)
{
    int64_t slots = 0;
    field_for_each(client, result, "clients")
        slots += field_is(client, "state", "connected") ? 0 : field_int(client, "held");
    return slots;
}

/* With no command, nothing says that the clients which are still connected are about to end. */
static bool has_client_to_await(const struct process_tree *tree, const json_t *result)
{
    field_for_each(client, result, "clients")
        if (!tree->parent || !field_is(client, "state", "connected"))
            return true;
    return false;
}

/* The daemon counts a client's leaks a moment after its process has ended. The wait is bounded,
 * because a process outside the tree may have connected, but starts afresh while slots come back.
 */
static int await_no_clients(struct process_tree *tree, poold_client *client)
{
    int64_t deadline = 0;
    for (int64_t fewest = INT64_MAX;;) {
        json_auto_t *result = NULL;
        int status = daemon_ask(client, poold_request_new("clients"), CLIENTS_WAIT_MS, &result);
        if (left_to_reclaim(result) < fewest) {
            fewest = left_to_reclaim(result);
            deadline = clock_ms() + CLIENTS_WAIT_MS;
        }
        if (!has_client_to_await(tree, result) || clock_ms() > deadline)
            return status;
        process_tree_poll(tree, CLIENTS_POLL_MS);
    }
}

static int gather(struct process_tree *tree, json_t *report)
{
    if (tree->daemon_failed)
        return STATUS_NO_DAEMON;
    DAEMON_CONNECTION client = NULL;
    int status = daemon_connect(tree->daemon.socket, 0, &client);
    if (status == STATUS_OK)
        status = await_no_clients(tree, client);
    if (status == STATUS_OK)
        status = findings_gather(client, report);
    return status;
}

/* Returns the status that the findings call for. */
static int report_findings(const struct invocation *call, struct process_tree *tree)
{
    json_auto_t *report =
        allocated(json_pack("{s:b, s:i}", "ok", false, "command_status", tree->command_status));
    int status = gather(tree, report);
    if (status != STATUS_OK) {
        if (!tree->parent)
            print_error("no report could be made; the command's status was %d",
                        tree->command_status);
        return status;
    }
    if (call->json) {
        print_json(stderr, report, 0, "\n");
    } else {
        findings_print(stderr, report);
    }
    return field_true(report, "ok") ? STATUS_OK : STATUS_FINDINGS;
}

static int run_and_report(const struct invocation *call, struct process_tree *tree)
{
    int64_t grace_ms = invocation_value(call, "--grace")->number;
    if (!process_tree_run(tree, invocation_value(call, "COMMAND")->words, grace_ms))
        return tree->command_status;
    int status = report_findings(call, tree);
    if (status == STATUS_OK || invocation_has(call, "--report-only"))
        return tree->command_status;
    return status;
}

static int run(const struct invocation *call)
{
    /* Write whole lines, because the command's descendants may be writing to stderr too. */
    setvbuf(stderr, NULL, _IOLBF, 0);
    if (call->socket)
        print_error("run has a daemon of its own, so --socket has no effect");
    struct process_tree tree;
    int status = process_tree_start(&tree, invocation_value(call, "--config")->text);
    if (status == STATUS_OK)
        status = run_and_report(call, &tree);
    process_tree_finish(&tree);
    return status;
}

const struct command run_command = {
    .name = "run",
    .summary = "Run a command against a private daemon, and report leaks and misuse",
    .details = "The command finds the daemon through POOLD_SOCKET. Once the command and all its\n"
               "descendants have ended, the report goes to stderr, as text or JSON.\n"
               "\n"
               "Exits 1 on any leak or misuse, 3 if the daemon fails, and otherwise with the\n"
               "command's status: 128 plus the signal that ended it, or 127 or 126 if it could\n"
               "not be started. A ticket that is never claimed, or a slot that is left in a\n"
               "channel, is a leak.",
    .parameters = {{"--config", VALUE_TEXT, "FILE", .help = "the private daemon's config file"},
                   {"--report-only", VALUE_FLAG,
                    .help = "exit with the command's status, whatever is found"},
                   {"--grace", VALUE_DURATION, "DURATION", .preset = "10s",
                    .help = "end descendants that outlive the command by this long; default 10s"},
                   {"COMMAND", VALUE_COMMAND, .required = true,
                    .help = "the program to run, and its arguments"}},
    .examples = {{"run -- ./my_tests", "fail the build on a leak"},
                 {"run --config pools.conf -- make check", "with your own pools"},
                 {"run --report-only -- ./server", "as a container's entry point"}},
    .run = run,
};

static int local(const struct invocation *call)
{
    pid_t parent = getppid();
    struct process_tree tree;
    int status = process_tree_start(&tree, invocation_value(call, "--config")->text);
    if (status == STATUS_OK && !private_daemon_hide(&tree.daemon))
        status = STATUS_NO_DAEMON;
    if (status == STATUS_OK && call->json) {
        json_auto_t *ready = allocated(json_pack("{s:s}", "socket", tree.daemon.socket));
        print_json(stdout, ready, 0, "\n");
    } else if (status == STATUS_OK) {
        print_line(stdout, "%s", tree.daemon.socket);
    }
    /* If the parent had ended before getppid(), nobody reads the output, and this fails. */
    if (status == STATUS_OK && fflush(stdout) == 0)
        process_tree_serve(&tree, parent);
    if (tree.daemon_failed)
        status = STATUS_NO_DAEMON;
    else if (status == STATUS_OK && tree.stop_signal && invocation_has(call, "--report"))
        status = report_findings(call, &tree);
    process_tree_finish(&tree);
    return status;
}

const struct command local_command = {
    .name = "local",
    .summary = "Serve a private daemon until the calling program ends",
    .details = "Prints the daemon's socket once it answers. It ends on SIGTERM or SIGINT, or when\n"
               "its parent process has ended, and leaves no file behind however it ends. Python's\n"
               "poolclient.local() is built on it.",
    .parameters = {{"--config", VALUE_TEXT, "FILE", .help = "the private daemon's config file"},
                   {"--report", VALUE_FLAG,
                    .help = "on such a signal, report leaks and misuse, and exit as run does"}},
    .examples = {{"local --config built-in", "size classes for any size, for this shell"}},
    .run = local,
};
