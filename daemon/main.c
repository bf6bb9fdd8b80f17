/* poold: reads its arguments and config, commits the pools, and runs the loop until told to stop.
 */
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/audit/audit.h"
#include "daemon/audit/findings.h"
#include "daemon/channel/channel.h"
#include "daemon/clients/reaper.h"
#include "daemon/job.h"
#include "daemon/log.h"
#include "daemon/net/connection.h"
#include "daemon/net/listener.h"
#include "daemon/pool/service.h"
#include "daemon/setup.h"
#include "daemon/tick.h"
#include "proto/text.h"

enum {
    EXIT_USAGE = 2
};

struct options {
    const char *config;
    const char *socket;
    bool check_only;
};

static const char usage[] =
    "Usage: poold [--config FILE] [--socket PATH] [--check-config]\n"
    "\n"
    "Serves pools of shared-memory slots, in the foreground, and logs to stderr.\n"
    "\n"
    "  -c, --config FILE   default: ~/.config/poold/poold.conf, or /etc/poold/poold.conf for\n"
    "                      root, or without that file a small set of growing size classes\n"
    "  -s, --socket PATH   default: $POOLD_SOCKET, else $XDG_RUNTIME_DIR/poold/poold.sock, or\n"
    "                      " SOCKET_SYSTEM_PATH " for root\n"
    "      --check-config  check the config, and exit\n"
    "  -h, --help          show this\n"
    "      --version       show the version\n"
    "\n"
    "SIGHUP reloads the config and reopens the audit log. Watch the daemon with poolctl.\n";

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"config", required_argument, NULL, 'c'}, {"socket", required_argument, NULL, 's'},
        {"check-config", no_argument, NULL, 'k'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},      {0}};
    struct options options = {0};
    int option;
    while ((option = getopt_long(argc, argv, "c:s:h", known, NULL)) != -1 && option != '?') {
        if (option == 'c')
            options.config = optarg;
        else if (option == 's')
            options.socket = optarg;
        else if (option == 'k')
            options.check_only = true;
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
    exit(EXIT_USAGE);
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
        if (signal.ssi_signo != SIGHUP) {
            uv_stop(uv_default_loop());
            continue;
        }
        struct failure failure = {0};
        struct client *sender = client_new_visitor((pid_t)signal.ssi_pid, signal.ssi_uid);
        setup_reload(sender, &failure);
        client_unref(sender);
    }
}

/* Before any thread starts, so that all inherit the mask. A signalfd says who sent a signal. */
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

static int serve(const struct options *options, struct config *config, struct failure *failure)
{
    char buffer[SOCKET_PATH_SIZE];
    const char *path = choose_socket(options->socket, buffer);
    setup_adopt(config, options->config);
    if (!path)
        return fail(failure, E_INVALID,
                    "$XDG_RUNTIME_DIR is not set; name a socket with --socket or $POOLD_SOCKET");
    raise_fd_limit();
    if (watch_signals(failure) || listener_check(path, failure))
        return failure->code;

    jobs_start();
    pools_start_service();
    channels_start_service();
    reaper_start();
    audit_start();
    connections_start();
    tick_start();
    if (setup_start(failure) || listener_start(path, (mode_t)config->socket_mode, failure))
        return failure->code;
    log_line("ready: %zu %s on %s", config->pool_count, config->pool_count == 1 ? "pool" : "pools",
             path);

    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    listener_stop();
    findings_collect_all();
    audit_finish();
    log_line("stopped");
    return 0;
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    struct config_error error;
    struct config *config =
        options.config ? config_load(options.config, &error) : config_load_default(&error);
    if (!config) {
        fprintf(stderr, "%s\n", error.text);
        return EXIT_FAILURE;
    }
    if (options.check_only) {
        char clean[1024];
        printf("%s: ok, %zu %s\n",
               text_clean(clean, sizeof clean, config->path ? config->path : "built-in pools"),
               config->pool_count, config->pool_count == 1 ? "pool" : "pools");
        config_free(config);
        return EXIT_SUCCESS;
    }

    struct failure failure = {0};
    if (serve(&options, config, &failure))
        log_line("%s", failure.message);
    log_flush();
    return failure.code ? EXIT_FAILURE : EXIT_SUCCESS;
}
