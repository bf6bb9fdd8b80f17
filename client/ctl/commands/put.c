/* `put` copies a file into a slot and offers it. It reads all of its input before it takes the
 * slot, so input that is slow, too large or interrupted holds none. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/output/stream.h"
#include "client/ctl/requests/daemon.h"

/* This much more of a pipe is read, only to say how large it was. */
#define MEASURED_BYTES (UINT64_C(64) << 20)

struct upload {
    const struct invocation *call;
    const char *pool_name;
    poold_client *client;
    poold_pool *pool;
    char *bytes;
    size_t length;
};

/* Adds the length of the rest of the input to *size. Returns false if there may be more still. */
static bool measure_rest(const struct stream *input, uint64_t *size)
{
    struct stat status;
    off_t at = lseek(input->fd, 0, SEEK_CUR);
    if (at >= 0 && fstat(input->fd, &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_size >= at) {
        *size += (uint64_t)(status.st_size - at);
        return true;
    }
    char discarded[16384];
    for (uint64_t most = *size + MEASURED_BYTES; *size < most;) {
        size_t length = 0;
        int error = stream_read(input, discarded, sizeof discarded, &length);
        *size += length;
        if (length < sizeof discarded)
            return error == 0;
    }
    return false;
}

static int read_input(struct upload *upload, const struct stream *input)
{
    poold_pool_info info = {.size = sizeof info};
    int error = poold_open(upload->client, upload->pool_name, &upload->pool);
    if (!error)
        error = poold_pool_get_info(upload->pool, &info);
    if (error)
        return daemon_report_error(error);
    upload->bytes = allocated(malloc(info.slot_size + 1));
    error = stream_read(input, upload->bytes, info.slot_size + 1, &upload->length);
    if (error) {
        print_error("cannot read %s: %s", input->name, strerror(error));
        return STATUS_FINDINGS;
    }
    if (upload->length <= info.slot_size)
        return STATUS_OK;
    uint64_t size = upload->length;
    bool exact = measure_rest(input, &size);
    print_error("%s has %s%" PRIu64 " bytes, and a slot of pool \"%s\" holds %zu", input->name,
                exact ? "" : "at least ", size, upload->pool_name, info.slot_size);
    return STATUS_FINDINGS;
}

static int take_slot(const struct upload *upload, poold_slot *slot)
{
    int64_t timeout_ms = invocation_value(upload->call, "--timeout")->number;
    int error = poold_acquire(upload->pool, slot, timeout_ms > INT_MAX ? -1 : (int)timeout_ms);
    int status = daemon_report_error(error);
    if (error == POOLD_E_EXHAUSTED)
        print_line(stderr, "To see who has the slots: %s",
                   invocation_hint(upload->call, "why %s", upload->pool_name).text);
    return status;
}

static bool print_ticket(const struct upload *upload, poold_handle ticket, uint64_t tag)
{
    struct strbuf text = strbuf_of("%" PRIu64, ticket);
    if (upload->call->json) {
        json_auto_t *result = allocated(
            json_pack("{s:s, s:s, s:I, s:s}", "ticket", text.text, "pool", upload->pool_name,
                      "bytes", (json_int_t)upload->length, "tag", strbuf_of("%" PRIu64, tag).text));
        print_json(stdout, result, JSON_INDENT(2), "\n");
    } else {
        print_line(stdout, "%s", text.text);
    }
    return fflush(stdout) == 0 && !ferror(stdout);
}

static int offer(const struct upload *upload)
{
    poold_slot slot;
    int status = take_slot(upload, &slot);
    if (status != STATUS_OK)
        return status;
    stream_catch_signals();
    memcpy(slot.data, upload->bytes, upload->length);
    slot.size = upload->length;
    slot.tag = invocation_value(upload->call, "--tag")->handle;
    poold_handle ticket = 0;
    int error = poold_offer_slot(upload->client, &slot, &ticket);
    if (!error && print_ticket(upload, ticket, slot.tag))
        return STATUS_OK;
    status = STATUS_FINDINGS;
    if (error)
        status = daemon_report_error(error);
    /* Nobody can claim a ticket that was never seen. */
    if (error || poold_withdraw(upload->client, ticket, &slot) == 0)
        poold_release(upload->client, slot.handle);
    return status;
}

static int run(const struct invocation *call)
{
    struct stream input, output;
    if (!stream_open_output(&output, NULL) ||
        !stream_open_input(&input, invocation_value(call, "FILE")->text))
        return STATUS_FINDINGS;
    DAEMON_CONNECTION client = NULL;
    int status = daemon_connect(call->socket, 0, &client);
    struct upload upload = {call, invocation_value(call, "POOL")->text, .client = client};
    if (status == STATUS_OK)
        status = read_input(&upload, &input);
    if (status == STATUS_OK)
        status = offer(&upload);
    free(upload.bytes);
    stream_close(&input);
    return status;
}

const struct command put_command = {
    .name = "put",
    .summary = "Copy a file into a slot, and print a ticket for it",
    .details =
        "One client can claim the ticket, with \"poolctl get\" or poold_claim(), within the\n"
        "pool's offer_ttl. Input that is larger than a slot is refused.",
    .parameters = {{"POOL", VALUE_TEXT, .required = true, .help = "the pool to take a slot from"},
                   {"FILE", VALUE_TEXT, .help = "default, or -: standard input"},
                   {"--tag", VALUE_HANDLE, "NUMBER",
                    .help = "64 bits that travel with the slot; default 0"},
                   {"--timeout", VALUE_DURATION, "DURATION",
                    .help = "wait this long for a free slot; default 0"}},
    .examples = {{"put frames frame.raw", "hand a file to another process"},
                 {"put frames --tag 42 < frame.raw", "from standard input, with a tag"}},
    .run = run,
};
