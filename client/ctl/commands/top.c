/* `top` runs the live dashboard. This file handles the terminal, keys, signals and timing. */
#include <curses.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/output/units.h"
#include "client/ctl/requests/daemon.h"
#include "client/ctl/top/dashboard.h"

/* This comes last, since it makes macros of plain words such as `columns`. */
#include <term.h>

#define RETRY_MS 1000
#define INTERVAL_MIN_MS 100

static volatile sig_atomic_t stopped;

static void stop(int signal)
{
    (void)signal;
    stopped = 1;
}

/* Signals are unblocked only during the wait for a key, so that none is missed just before it. */
static void block_signals(sigset_t *original_mask)
{
    static const int stop_signals[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGWINCH);
    for (size_t i = 0; i < sizeof stop_signals / sizeof *stop_signals; i++) {
        sigaddset(&blocked, stop_signals[i]);
        sigaction(stop_signals[i], &(struct sigaction){.sa_handler = stop}, NULL);
    }
    sigprocmask(SIG_BLOCK, &blocked, original_mask);
}

static void handle_key(struct dashboard *dashboard, int key)
{
    if (key == 'q' || key == 'Q')
        stopped = 1;
    else if (key == KEY_UP || key == 'k')
        dashboard->first_pool -= dashboard->first_pool > 0;
    else if (key == KEY_DOWN || key == 'j')
        dashboard->first_pool++;
    else if (key == KEY_PPAGE)
        dashboard->first_pool -= dashboard->pool_rows;
    else if (key == KEY_NPAGE || key == ' ')
        dashboard->first_pool += dashboard->pool_rows;
    else if (key == KEY_RESIZE || key == '\f')
        clearok(curscr, TRUE);
}

static void await_keys(struct dashboard *dashboard, int64_t wait_ms, const sigset_t *original_mask)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    struct timespec wait = {0};
    if (wait_ms > 0)
        wait = (struct timespec){.tv_sec = wait_ms / 1000, .tv_nsec = wait_ms % 1000 * 1000000};
    if (ppoll(&input, 1, &wait, original_mask) > 0 &&
        input.revents & (POLLHUP | POLLERR | POLLNVAL))
        stopped = 1;
    for (int key; !stopped && (key = getch()) != ERR;)
        handle_key(dashboard, key);
}

static void show_until_stopped(struct watch *watch, int64_t interval_ms,
                               const sigset_t *original_mask)
{
    struct dashboard dashboard;
    dashboard_init(&dashboard);
    for (int64_t due = clock_ms() + interval_ms; !stopped;) {
        dashboard_draw(&dashboard, watch);
        await_keys(&dashboard, due - clock_ms(), original_mask);
        if (stopped || clock_ms() < due)
            continue;
        bool failed = watch_update(watch) != 0;
        due = clock_ms() + (failed && interval_ms > RETRY_MS ? RETRY_MS : interval_ms);
    }
}

static bool can_move_cursor(void)
{
    int problem;
    if (setupterm(NULL, STDOUT_FILENO, &problem) != OK)
        return false;
    bool can = tigetstr("cup") != NULL;
    del_curterm(cur_term);
    return can;
}

static int run_dashboard(struct watch *watch, int64_t interval_ms)
{
    sigset_t original_mask;
    block_signals(&original_mask);
    if (!can_move_cursor() || !newterm(NULL, stdout, stdin)) {
        print_error("the terminal type \"%s\" is unknown, or cannot move its cursor; set TERM",
                    getenv("TERM"));
        return STATUS_USAGE;
    }
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    show_until_stopped(watch, interval_ms, &original_mask);
    endwin();
    return STATUS_OK;
}

static bool can_run(const struct invocation *call, int64_t interval_ms)
{
    if (interval_ms < INTERVAL_MIN_MS)
        print_error("--interval is at least %dms", INTERVAL_MIN_MS);
    else if (call->json)
        print_error("top has no JSON form; \"poolctl stats --json\" has its figures");
    else if (!is_terminal(stdout) || !isatty(STDIN_FILENO))
        print_error("top needs a terminal, and TERM; \"poolctl stats\" prints the pools once");
    else
        return true;
    return false;
}

static int run(const struct invocation *call)
{
    int64_t interval_ms = invocation_value(call, "--interval")->number;
    if (!can_run(call, interval_ms))
        return STATUS_USAGE;
    struct watch watch = {.socket = call->socket};
    int error = watch_update(&watch);
    if (error)
        print_error("%s", watch.failure.text);
    int status = daemon_is_gone(error) ? STATUS_NO_DAEMON : STATUS_FINDINGS;
    if (!error)
        status = run_dashboard(&watch, interval_ms);
    watch_end(&watch);
    return status;
}

const struct command top_command = {
    .name = "top",
    .summary = "Watch pools, holders and events, live",
    .details = "The fullest pools come first. The arrow and page keys scroll them, and q quits.\n"
               "If the daemon goes away, top waits for the next one.",
    .parameters = {{"--interval", VALUE_DURATION, "DURATION", .preset = "1s",
                    .help = "the time between updates; 1s unless given"}},
    .examples = {{"top", "what is going on now?"}, {"top --interval 5s", "for steadier rates"}},
    .run = run,
};
