#include "client/ctl/messages/lookup.h"

#include "client/ctl/output/field.h"
#include "client/ctl/requests/daemon.h"

int channel_look_up(const struct invocation *call, poold_client *client, json_t **channel)
{
    json_auto_t *result = NULL;
    poold_request *request = poold_request_new("channels");
    poold_request_set_text(request, "channel", invocation_value(call, "CHANNEL")->text);
    int error = daemon_try_ask(client, request, &result);
    *channel = json_incref(field_item(result, "channels", 0));
    return error == POOLD_E_NOT_FOUND ? STATUS_OK : daemon_report_error(error);
}

int channel_look_up_one_way(const struct invocation *call, poold_client *client, json_t **channel)
{
    int status = channel_look_up(call, client, channel);
    if (!field_is(*channel, "mode", "service"))
        return status;
    const char *name = field_text(*channel, "name");
    print_error("channel \"%s\" is a service, which %s cannot use", name, call->command->name);
    print_line(stderr, "To make a request: %s",
               invocation_hint(call, "call %s", shell_quote(name).text).text);
    return STATUS_FINDINGS;
}
