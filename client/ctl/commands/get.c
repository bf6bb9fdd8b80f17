/* `get` claims a ticket and writes its bytes. A ticket can be claimed only once, so it opens the
 * output first, and offers the slot again if it cannot write all of it. */
#include <inttypes.h>
#include <string.h>

#include "client/ctl/cli/help.h"
#include "client/ctl/output/stream.h"
#include "client/ctl/requests/daemon.h"

/* `new_ticket` is 0 if the bytes were written. */
static void print_outcome(const struct invocation *call, const poold_slot *slot,
                          poold_handle new_ticket)
{
    json_auto_t *result =
        allocated(json_pack("{s:s, s:I, s:s, s:b}", "ticket",
                            strbuf_of("%" PRIu64, invocation_value(call, "TICKET")->handle).text,
                            "bytes", (json_int_t)slot->size, "tag",
                            strbuf_of("%" PRIu64, slot->tag).text, "written", new_ticket == 0));
    if (new_ticket)
        json_object_set_new(result, "new_ticket",
                            json_string(strbuf_of("%" PRIu64, new_ticket).text));
    print_json(stdout, result, JSON_INDENT(2), "\n");
}

static int offer_again(const struct invocation *call, poold_client *client, const poold_slot *slot)
{
    poold_handle ticket = 0;
    int error = poold_offer_slot(client, slot, &ticket);
    if (error) {
        int status = daemon_report_error(error);
        print_line(stderr, "The slot could not be offered again, so its bytes are lost.");
        poold_release(client, slot->handle);
        return status;
    }
    print_line(stderr, "The slot is on offer again, under a new ticket: %s",
               invocation_hint(call, "get %" PRIu64, ticket).text);
    if (call->json)
        print_outcome(call, slot, ticket);
    return STATUS_FINDINGS;
}

static int fetch(const struct invocation *call, poold_client *client, struct stream *output)
{
    poold_slot slot;
    stream_catch_signals();
    int error = poold_claim(client, invocation_value(call, "TICKET")->handle, &slot);
    if (error)
        return daemon_report_error(error);
    int write_error = stream_write(output, slot.data, slot.size);
    if (write_error) {
        print_error("cannot write %s: %s", output->name, strerror(write_error));
        return offer_again(call, client, &slot);
    }
    error = poold_release(client, slot.handle);
    if (error) {
        int status = daemon_report_error(error);
        print_line(stderr, "The bytes were written, but may have changed meanwhile.");
        return status;
    }
    if (call->json)
        print_outcome(call, &slot, 0);
    return STATUS_OK;
}

static int run(const struct invocation *call)
{
    const char *path = invocation_value(call, "--output")->text;
    if (call->json && (!path || strcmp(path, "-") == 0)) {
        print_error("get --json needs --output FILE, since the JSON goes to standard output");
        help_hint(call->command);
        return STATUS_USAGE;
    }
    struct stream output;
    if (!stream_open_output(&output, path)) {
        print_line(stderr, "The ticket has not been claimed.");
        return STATUS_FINDINGS;
    }
    DAEMON_CONNECTION client = NULL;
    int status = daemon_connect(call->socket, 0, &client);
    if (status == STATUS_OK)
        status = fetch(call, client, &output);
    stream_close(&output);
    return status;
}

const struct command get_command = {
    .name = "get",
    .summary = "Claim a ticket, write its bytes, and release the slot",
    .details = "If the output cannot be opened, the ticket stays good. If a write fails, the slot\n"
               "is offered again, and its new ticket goes to stderr.",
    .parameters = {{"TICKET", VALUE_HANDLE, .required = true,
                    .help = "from \"poolctl put\" or poold_offer()"},
                   {"--output", VALUE_TEXT, "FILE", .help = "default, or -: standard output"}},
    .examples = {{"get $ticket > frame.raw", "take what another process offered"},
                 {"get $ticket --output frame.raw --json", "and see its length and tag"}},
    .run = run,
};
