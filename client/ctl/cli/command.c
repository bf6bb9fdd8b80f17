#include "client/ctl/cli/command.h"

#include <stdlib.h>
#include <string.h>

#include "client/ctl/requests/daemon.h"
#include "client/ctl/requests/progress.h"

const struct parameter global_options[GLOBAL_COUNT] = {
    [GLOBAL_SOCKET] = {"--socket", VALUE_TEXT, "PATH",
                       .help = "default: $POOLD_SOCKET, else the user's, then the system's"},
    [GLOBAL_JSON] = {"--json", VALUE_FLAG, .help = "print JSON"},
    [GLOBAL_HELP] = {"--help", VALUE_FLAG, .help = "show help for poolctl, or for a command"},
    [GLOBAL_VERSION] = {"--version", VALUE_FLAG, .help = "show the version"},
};

size_t command_parameter_count(const struct command *command)
{
    size_t count = 0;
    while (command && count < PARAMETERS_MAX && command->parameters[count].name)
        count++;
    return count;
}

bool parameter_is_option(const struct parameter *parameter)
{
    return parameter->name[0] == '-';
}

const struct value *invocation_value(const struct invocation *call, const char *name)
{
    for (size_t i = 0; i < command_parameter_count(call->command); i++) {
        if (strcmp(call->command->parameters[i].name, name) == 0)
            return &call->values[i];
    }
    print_error("internal error: the command has no parameter %s", name);
    abort();
}

bool invocation_has(const struct invocation *call, const char *name)
{
    return name && invocation_value(call, name)->given;
}

poold_request *invocation_request(const struct invocation *call)
{
    const char *method = call->command->method;
    for (size_t i = 0; i < command_parameter_count(call->command); i++) {
        if (call->values[i].given && call->command->parameters[i].method)
            method = call->command->parameters[i].method;
    }
    poold_request *request = poold_request_new(method);
    for (size_t i = 0; i < command_parameter_count(call->command); i++) {
        if (call->values[i].given && call->command->parameters[i].key)
            value_send(&call->command->parameters[i], &call->values[i], request);
    }
    return request;
}

const char *invocation_pool(const struct invocation *call)
{
    const char *first = call->command->parameters[0].name;
    return first && strcmp(first, "POOL") == 0 ? call->values[0].text : NULL;
}

int invocation_ask(const struct invocation *call, poold_client *client, json_t **result)
{
    char *text = NULL;
    poold_request *request = invocation_request(call);
    int error;
    if (call->command->commits && invocation_pool(call) && is_terminal(stderr))
        error = progress_request(client, request, call->socket, invocation_pool(call), &text);
    else
        error = poold_request_run(client, request, call->command->slow ? -1 : 0, &text);
    int status = daemon_parse_reply(error, text, result);
    if (error == POOLD_E_BUSY && call->command->explain_busy)
        call->command->explain_busy(call);
    return status;
}

struct strbuf invocation_hint(const struct invocation *call, const char *format, ...)
{
    struct strbuf line = strbuf_of("poolctl");
    if (call->socket)
        strbuf_add(&line, " ", "--socket %s", shell_quote(call->socket).text);
    va_list arguments;
    va_start(arguments, format);
    char *rest = display_vformat(format, arguments);
    va_end(arguments);
    strbuf_add(&line, " ", "%s", rest);
    free(rest);
    return line;
}

int command_report(const struct invocation *call, int wait_ms)
{
    const struct command *command = call->command;
    json_auto_t *result = NULL;
    DAEMON_CONNECTION client = NULL;
    int status = daemon_connect(call->socket, wait_ms, &client);
    if (status == STATUS_OK && command->gather)
        status = command->gather(call, client, &result);
    else if (status == STATUS_OK)
        status = invocation_ask(call, client, &result);
    if (status != STATUS_OK)
        return status;
    if (call->json) {
        print_json(stdout, result, JSON_INDENT(2), "\n");
    } else {
        command->show(call, result);
    }
    bool findings = command->has_findings && command->has_findings(call, result);
    return findings ? STATUS_FINDINGS : STATUS_OK;
}
