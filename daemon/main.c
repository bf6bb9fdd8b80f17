/* The daemon reads its arguments and config, starts each layer, and runs the loop until stopped. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sysexits.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/audit/audit.h"
#include "daemon/base/job.h"
#include "daemon/base/log.h"
#include "daemon/config/defaults.h"
#include "daemon/config/live.h"
#include "daemon/engine/journals.h"
#include "daemon/engine/reaper.h"
#include "daemon/engine/scheduler.h"
#include "daemon/methods/dispatch.h"
#include "daemon/net/connection.h"
#include "daemon/net/listener.h"
#include "daemon/startup/apply_config.h"
#include "daemon/startup/recover.h"
#include "daemon/startup/reload.h"
#include "daemon/store/manager.h"
#include "daemon/supervisor/supervise.h"
#include "proto/base/bounds.h"
#include "proto/base/streams.h"
#include "proto/base/text.h"

#define FD_TABLE 16384 /* two for each of the default max_clients */

enum {
    EXIT_USAGE = 2,
};

struct options {
    const char *config;
    const char *socket;
    bool check_only;
    bool supervises;
};

static const char usage[] =
    "Usage: poold [--config FILE] [--socket PATH] [--check-config] [--supervise]\n"
    "\n"
    "Serves pools of shared-memory slots, in the foreground, and logs to stderr.\n"
    "\n"
    "  -c, --config FILE   default: ~/.config/poold/poold.conf, or /etc/poold/poold.conf for\n"
    "                      root, or without that file \"built-in\": growing classes for any size\n"
    "  -s, --socket PATH   default: $POOLD_SOCKET, else $XDG_RUNTIME_DIR/poold/poold.sock, or\n"
    "                      " SOCKET_SYSTEM_PATH " for root\n"
    "      --check-config  check the config, and exit\n"
    "      --supervise     keep the pools in a parent process, which starts the daemon again\n"
    "                      whenever it ends; SIGUSR2 restarts it, perhaps into a new binary\n"
    "  -h, --help          show this\n"
    "      --version       show the version\n"
    "\n"
    "SIGHUP reloads the config and reopens the audit log. Watch the daemon with poolctl.\n";

/* Returns the exit status of a daemon that cannot start. It is `status` unless pools are stored. */
static int give_up(int status)
{
    log_flush();
    if (!fd_store_had_state()) {
        listener_turn_away();
        return status;
    }
    /* The service manager must go on trying, or it would drop the pools, but not at full speed. */
    sleep(1);
    return EX_TEMPFAIL;
}

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {{"config", required_argument, NULL, 'c'},
                                          {"socket", required_argument, NULL, 's'},
                                          {"check-config", no_argument, NULL, 'k'},
                                          {"supervise", no_argument, NULL, 'p'},
                                          {"help", no_argument, NULL, 'h'},
                                          {"version", no_argument, NULL, 'v'},
                                          {0}};
    struct options options = {0};
    int option;
    while ((option = getopt_long(argc, argv, "c:s:h", known, NULL)) != -1 && option != '?') {
        if (option == 'c')
            options.config = optarg;
        else if (option == 's')
            options.socket = optarg;
        else if (option == 'k')
            options.check_only = true;
        else if (option == 'p')
            options.supervises = true;
        else
            exit(fputs(option == 'h' ? usage : "poold " POOLD_VERSION "\n", stdout) < 0);
    }
    if (option != '?' && optind == argc)
        return options;
    char clean[256];
    if (option != '?')
        fprintf(stderr, "poold: unexpected argument \"%s\"\n",
                text_clean(clean, sizeof clean, argv[optind]));
    fputs("Try \"poold --help\".\n", stderr);
    exit(give_up(EXIT_USAGE));
}

static const char *choose_socket(const char *given, char buffer[SOCKET_PATH_SIZE])
{
    const char *path = given ? given : socket_path_from_environment();
    if (path)
        return path;
    return geteuid() == 0 ? SOCKET_SYSTEM_PATH : socket_user_path(buffer);
}

static void on_signal(uv_poll_t *watcher, int status, int events)
{
    (void)status;
    (void)events;
    struct signalfd_siginfo signal;
    while (read(*(int *)watcher->data, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGHUP)
            reload_for_signal((pid_t)signal.ssi_pid, signal.ssi_uid);
        else
            uv_stop(uv_default_loop());
    }
}

/* Call this before any thread starts, so that all inherit the mask. A signalfd names the sender. */
static int watch_signals(struct failure *failure)
{
    static uv_poll_t watcher;
    static int fd;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0 || !uv_default_loop() || uv_poll_init(uv_default_loop(), &watcher, fd))
        return fail(failure, E_SYSTEM, "cannot start the event loop: %s", strerror(errno));
    watcher.data = &fd;
    uv_poll_start(&watcher, UV_READABLE, on_signal);
    return 0;
}

static void raise_fd_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* Once a process has threads, each doubling of its table of descriptors stops it for 10 to 20 ms.
 * So this runs before the first thread, and costs the kernel 8 bytes for each. */
static void grow_fd_table(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    int last = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, (int)at_most(limit.rlim_cur, FD_TABLE) - 1);
    if (last >= 0)
        close(last);
}

static int take_state(struct failure *failure)
{
    if (store_open(failure) == 0 && (!fd_store_had_state() || recover_state(failure) == 0))
        return 0;
    struct failure cause = *failure;
    if (!fd_store_had_state())
        return cause.code;
    return fail(failure, cause.code,
                "cannot adopt the stored state, which is left as it is: %s. Start a poold that "
                "can, or stop the service, which drops the state",
                cause.message);
}

static void announce(void)
{
    char status[256];
    size_t count = 0;
    list_for_each(struct pool, pool, &live_pools, link)
        count++;
    snprintf(status, sizeof status, "%zu %s on %s", count, count == 1 ? "pool" : "pools",
             listener_path());
    if (fd_store_had_state())
        log_line("restarted with the stored state, and %zu of its clients", client_count());
    log_line("ready: %s", status);
    manager_notify_ready(status);
}

static int serve(const struct options *options, struct failure *failure)
{
    char buffer[SOCKET_PATH_SIZE];
    if (listener_prepare(choose_socket(options->socket, buffer), failure))
        return failure->code;
    jobs_start();
    scheduler_start();
    connections_start((struct connection_callbacks){dispatch, reaper_connection_ended});
    if (take_state(failure) || config_apply_at_start(failure) ||
        listener_start((mode_t)live_config()->socket_mode, failure))
        return failure->code;
    recover_clients();
    announce();
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);

    listener_stop();
    fd_store_finish();
    journals_collect_all();
    audit_finish();
    log_line("stopped");
    return 0;
}

static struct config *load_config(const struct options *options)
{
    struct config_error error;
    struct config *config = config_load_given(options->config, &error);
    if (!config && log_is_journald())
        log_with_fields("PRIORITY=3", "%s", error.text);
    else if (!config)
        fprintf(stderr, "%s\n", error.text);
    return config;
}

static int check_config(const struct options *options)
{
    char clean[1024];
    struct config *config = load_config(options);
    if (!config)
        return EXIT_FAILURE;
    printf("%s: ok, %zu %s\n",
           text_clean(clean, sizeof clean, config->path ? config->path : "built-in pools"),
           config->pool_count, config->pool_count == 1 ? "pool" : "pools");
    config_free(config);
    return EXIT_SUCCESS;
}

/* `failure` may be filled already, by fd_store_start(). */
static int run(const struct options *options, struct failure *failure)
{
    struct config *config = NULL;
    grow_fd_table();
    log_start();
    if (!failure->code && !watch_signals(failure) && (config = load_config(options))) {
        live_config_replace(config);
        reload_use_path(options->config);
        serve(options, failure);
    }
    if (failure->code)
        log_fatal(failure->message);
    if (!config || failure->code)
        return give_up(EXIT_FAILURE);
    log_flush();
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct failure failure = {0};
    fd_store_start(&failure); /* first, since any failure must know whether pools are stored */
    if (!streams_reserve())
        return give_up(EXIT_FAILURE);
    struct options options = parse_options(argc, argv);
    if (options.check_only)
        return check_config(&options);
    raise_fd_limit();
    if (options.supervises)
        return supervise(options.config, options.socket);
    return run(&options, &failure);
}
