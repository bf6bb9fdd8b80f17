#include "tests/support/users.h"

#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static bool change_to(struct account account)
{
    return setgroups(account.more != 0, &account.more) == 0 && setgid(account.gid) == 0 &&
           setuid(account.uid) == 0;
}

static void try_changing(struct child *parent, void *folder)
{
    child_post(parent, change_to(STRANGER) && access(folder, X_OK) == 0);
}

void need_other_users(void)
{
    char *folder = scratch_folder();
    require(chmod(folder, 0711) == 0);
    if (geteuid() == 0 && child_take(child_start(try_changing, folder)))
        return;
    print_message("this needs root, to run as other users, and a TMPDIR that they can enter\n");
    skip();
}

void account_become(struct account account)
{
    pid_t parent = getppid();
    require(change_to(account));
    /* Changing the user has cleared both of these. */
    require(prctl(PR_SET_DUMPABLE, 1) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    require(getppid() == parent);
}

struct daemon *users_daemon(const char *config)
{
    need_other_users();
    struct daemon *daemon = daemon_start("%s", config);
    require(chmod(daemon->folder, 0711) == 0);
    return daemon;
}

struct daemon *users_daemon_supervised(const char *config)
{
    need_other_users();
    struct daemon *daemon = daemon_start_supervised("%s", config);
    require(chmod(daemon->folder, 0711) == 0);
    return daemon;
}

struct task {
    struct account account;
    child_fn *body;
    const struct daemon *daemon;
    int socket;
};

static void run_task(struct child *parent, void *context)
{
    const struct task *task = context;
    account_become(task->account);
    if (task->body)
        task->body(parent, (void *)task->daemon);
}

struct child *account_start(struct account account, child_fn *body, const struct daemon *daemon)
{
    return child_start(run_task, &(struct task){account, body, daemon, -1});
}

static void connect_socket(struct child *parent, void *context)
{
    const struct task *task = context;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", task->daemon->socket);
    account_become(task->account);
    require(connect(task->socket, (struct sockaddr *)&address, sizeof address) == 0);
    child_post(parent, 0);
}

struct wire *account_connect(struct account account, const struct daemon *daemon)
{
    struct wire *wire = wire_connect(daemon->socket); /* its socket is replaced below */
    close(wire->socket);
    wire->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct child *child =
        child_start(connect_socket, &(struct task){account, NULL, daemon, wire->socket});
    child_take(child);
    child_join(child);
    return wire;
}

struct wire *account_hello(struct account account, const struct daemon *daemon, const char *name)
{
    struct wire *wire = account_connect(account, daemon);
    wire_call(wire, "hello", args("{'version':1,'name':'%s'}", name));
    return wire;
}

struct program *account_ctl(struct account account, const struct daemon *daemon,
                            const char *const *arguments)
{
    /* poolctl is run from a copy, since other users may not be able to enter the build folder. */
    const char *argv[16] = {text_of("%s/poolctl", daemon->folder), "--socket", daemon->socket};
    const char *library = text_of("%s/libpoolclient.so.1", daemon->folder);
    if (access(argv[0], F_OK) < 0) {
        assert_status(program_run(WORDS("cp", build_path("poolctl"),
                                        build_path("libpoolclient.so.1"), daemon->folder),
                                  NULL),
                      0);
        require(chmod(argv[0], 0755) == 0 && chmod(library, 0644) == 0);
    }
    for (size_t i = 0; arguments[i]; i++) {
        require(i + 4 < COUNT_OF(argv));
        argv[i + 3] = arguments[i];
    }
    return program_finish(program_start(&(struct program_options){
        .argv = argv, .prepare = run_task, .context = &(struct task){.account = account}}));
}

json_t *args(const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    require((size_t)length < sizeof text);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    return value_parse(text);
}

const char *refusal_of(struct wire *wire, const char *method, const json_t *arguments,
                       const char *code, const char *part)
{
    json_t *error = wire_refused(wire, method, arguments);
    assert_contains(value_text(error, "message"), part);
    assert_text_at(error, "code", code);
    return value_text(error, "message");
}
