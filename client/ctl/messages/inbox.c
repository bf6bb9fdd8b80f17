#include "client/ctl/messages/inbox.h"

#include <limits.h>
#include <signal.h>
#include <sys/param.h>

#include "client/ctl/messages/heartbeat.h"
#include "client/ctl/output/units.h"
#include "client/ctl/requests/daemon.h"

static volatile sig_atomic_t stopped;

static void note_stop(int number)
{
    (void)number;
    stopped = 1;
}

static int ends_wait(void *client)
{
    return stopped || heartbeat_is_lost(client);
}

static void catch_stop_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction old, action = {.sa_handler = note_stop};
    action.sa_flags = (int)(SA_RESTART | SA_RESETHAND);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
}

static const char *name_of(const struct inbox *inbox)
{
    return invocation_value(inbox->call, "CHANNEL")->text;
}

static int64_t time_after(int64_t ms)
{
    return ms == INBOX_UNLIMITED ? INT64_MAX : clock_ms() + ms;
}

int64_t inbox_limit(const struct invocation *call, const char *option)
{
    return invocation_has(call, option) ? invocation_value(call, option)->number : INBOX_UNLIMITED;
}

int inbox_open(struct inbox *inbox, poold_channel_options options)
{
    options.size = sizeof options;
    options.read_only = 1;
    catch_stop_signals();
    poold_on_wait(inbox->client, ends_wait, inbox->client);
    int error = poold_channel_open_with(inbox->client, name_of(inbox), POOLD_RECV, &options,
                                        &inbox->channel);
    inbox->ends_at = time_after(inbox->duration_ms);
    return daemon_report_error(error);
}

int inbox_subscribe(struct inbox *inbox, const json_t *channel, poold_channel_options options)
{
    if (!channel && !invocation_has(inbox->call, "--create")) {
        print_error("there is no channel \"%s\"", name_of(inbox));
        print_line(stderr, "To start before its sender, make it a broadcast with --create.");
        return STATUS_FINDINGS;
    }
    bool is_undecided = field_true(channel, "undecided");
    if (is_undecided && field_int(channel, "queued") && !invocation_has(inbox->call, "--create")) {
        print_error(
            "channel \"%s\" has no mode yet, and %s would take the messages that wait in it",
            name_of(inbox), inbox->call->command->name);
        print_line(stderr, "To take them and make it a broadcast, use --create.");
        return STATUS_FINDINGS;
    }
    if (channel && !is_undecided && !field_is(channel, "mode", "broadcast")) {
        print_error("channel \"%s\" is a queue, so %s would take messages from its receivers",
                    name_of(inbox), inbox->call->command->name);
        print_line(stderr, "To take them, use \"poolctl recv\" or \"poolctl record --take\".");
        return STATUS_FINDINGS;
    }
    options.mode = POOLD_BROADCAST;
    inbox->backlog = options.depth;
    return inbox_open(inbox, options);
}

/* Gives POOLD_E_PENDING if nothing has come by `until`. */
static int wait_for_message(struct inbox *inbox, poold_message *arrived, int64_t until)
{
    for (int64_t left; (left = until - clock_ms()) > 0 && !stopped;) {
        int timeout_ms = (int)MIN(left, INT_MAX);
        int64_t due = clock_ms() + timeout_ms;
        int error = poold_recv_message(inbox->channel, arrived, timeout_ms);
        /* A timeout that comes early is the daemon's. */
        bool has_elapsed = error == POOLD_E_TIMEOUT && clock_ms() + 1 >= due;
        if (!has_elapsed && (error != POOLD_E_INTERRUPTED || !stopped))
            return error;
    }
    return POOLD_E_PENDING;
}

static bool has_ended(const struct inbox *inbox)
{
    return stopped || clock_ms() >= inbox->ends_at;
}

static int take_queued(struct inbox *inbox, poold_message *arrived)
{
    int error = poold_recv_message(inbox->channel, arrived, 0);
    return error == POOLD_E_TIMEOUT ? POOLD_E_PENDING : error;
}

static int receive(struct inbox *inbox, poold_message *arrived)
{
    int64_t gives_up_at = time_after(inbox->timeout_ms);
    int error = has_ended(inbox) ? POOLD_E_PENDING : take_queued(inbox, arrived);
    if (error != POOLD_E_PENDING)
        return error;
    if (inbox->buffered && fflush(inbox->buffered) != 0)
        inbox->ends_at = 0; /* The caller finds the error in the stream. */
    error = wait_for_message(inbox, arrived, MIN(gives_up_at, inbox->ends_at));
    if (error != POOLD_E_PENDING || !has_ended(inbox) || inbox->backlog == 0)
        return error;
    inbox->backlog--;
    return take_queued(inbox, arrived);
}

uint64_t inbox_take_dropped(struct inbox *inbox)
{
    uint64_t before = inbox->dropped;
    inbox->dropped = poold_channel_dropped(inbox->channel);
    return inbox->dropped - before;
}

bool inbox_next(struct inbox *inbox, struct message *message, int *status)
{
    if (*status != STATUS_OK || inbox->received == inbox->count)
        return false;
    poold_message arrived;
    int error = receive(inbox, &arrived);
    if (error == POOLD_E_PENDING && !has_ended(inbox)) {
        print_error("nothing arrived on channel \"%s\" within %s", name_of(inbox),
                    units_age(inbox->timeout_ms).text);
        *status = STATUS_FINDINGS;
    }
    if (error == POOLD_E_PENDING || (*status = heartbeat_report_error(error)) != STATUS_OK)
        return false;
    message->dropped = inbox_take_dropped(inbox);
    *status = message_take(message, inbox->client, &arrived, inbox->bytes);
    inbox->received += *status == STATUS_OK;
    return *status == STATUS_OK;
}
