#include "client/ctl/requests/daemon.h"

#include <stdlib.h>

#include "client/ctl/output/print.h"
#include "client/ctl/symbols/symbols.h"

bool daemon_is_gone(int error)
{
    return error == POOLD_E_DISCONNECTED || error == POOLD_E_RESTARTED || error == POOLD_E_TIMEOUT;
}

int daemon_report_error(int error)
{
    if (error == 0)
        return STATUS_OK;
    const char *cause = poold_last_error();
    print_error("%s", cause && *cause ? cause : poold_strerror(error));
    if (error == POOLD_E_UNKNOWN_METHOD)
        print_line(stderr, "The daemon may be older than poolctl %s; \"poolctl ping\" shows which.",
                   poold_version());
    return daemon_is_gone(error) ? STATUS_NO_DAEMON : STATUS_FINDINGS;
}

static void explain_starting(const char *socket)
{
    if (!socket)
        socket = getenv("POOLD_SOCKET");
    if (socket && *socket) {
        print_line(stderr, "Start one with: poold --socket %s", shell_quote(socket).text);
        return;
    }
    print_line(stderr, "Start one with \"poold\", or as a service with \"systemctl start poold\".");
    print_line(stderr, "If it listens elsewhere, pass --socket PATH or set POOLD_SOCKET.");
}

int daemon_try_connect(const char *socket, int wait_ms, int timeout_ms, poold_client **client)
{
    poold_connect_options options = {.size = sizeof options,
                                     .socket_path = socket,
                                     .name = "poolctl",
                                     .wait_ms = wait_ms,
                                     .request_timeout_ms = timeout_ms};
    return poold_connect_with(&options, client);
}

int daemon_connect(const char *socket, int wait_ms, poold_client **client)
{
    int error = daemon_try_connect(socket, wait_ms, 0, client);
    int status = daemon_report_error(error);
    if (error == POOLD_E_DISCONNECTED)
        explain_starting(socket);
    return status;
}

int daemon_parse_reply(int error, char *text, json_t **result)
{
    if (error != 0)
        return daemon_report_error(error);
    json_error_t problem;
    *result = json_loads(text, 0, &problem);
    free(text);
    if (!*result) {
        print_error("cannot read the daemon's answer: %s", problem.text);
        return STATUS_FINDINGS;
    }
    symbols_annotate(*result);
    return STATUS_OK;
}

int daemon_ask(poold_client *client, poold_request *request, int wait_ms, json_t **result)
{
    char *text = NULL;
    int error = poold_request_run(client, request, wait_ms, &text);
    return daemon_parse_reply(error, text, result);
}

int daemon_ask_about(poold_client *client, const char *method, const char *pool, json_t **result)
{
    poold_request *request = poold_request_new(method);
    if (pool)
        poold_request_set_text(request, "pool", pool);
    return daemon_ask(client, request, 0, result);
}

int daemon_try_ask(poold_client *client, poold_request *request, json_t **result)
{
    char *text = NULL;
    int error = poold_request_run(client, request, 0, &text);
    if (error)
        return error;
    *result = json_loads(text, 0, NULL);
    free(text);
    return *result ? 0 : POOLD_E_PROTOCOL;
}
