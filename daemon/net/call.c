#include "daemon/net/call.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/audit/privacy.h"
#include "daemon/base/failure.h"
#include "daemon/net/connection.h"
#include "daemon/net/reply.h"

int reply_admit_fds(struct writer *reply, struct client *client, size_t count, uint64_t receipt,
                    struct failure *failure)
{
    struct inflight *inflight = connection_inflight(client->connection);
    if (inflight_admit(inflight, count, receipt, failure))
        return failure->code;
    put_uint(reply, "receipt", inflight->receipt);
    return 0;
}

int call_pass_copies(struct call *call, const struct named_fd *fds, size_t count, uint64_t receipt)
{
    if (reply_admit_fds(call->result, call->client, count, receipt, call->failure))
        return call->failure->code;
    put_array(call->result, "fds");
    for (size_t i = 0; i < count; i++) {
        int fd = fcntl(fds[i].fd, F_DUPFD_CLOEXEC, 0);
        if (fd < 0)
            return fail(call->failure, E_SYSTEM, "cannot pass the %s: %s", fds[0].name,
                        strerror(errno));
        call->fds.fds[call->fds.count++] = fd;
        put_text(call->result, NULL, fds[i].name);
    }
    put_end(call->result);
    return 0;
}

static void send_fitted(struct client *client, uint32_t id, struct writer *reply,
                        struct descriptors *fds)
{
    if (!reply_fit(reply, id) && fds)
        descriptors_close(fds);
    connection_send(client->connection, reply, fds);
}

void reply_send(struct client *client, uint32_t id, struct writer *reply, bool is_report,
                struct descriptors *fds)
{
    if (!is_report || client_is_admin(client)) {
        send_fitted(client, id, reply, fds);
        return;
    }
    struct writer shown;
    reply_fit(reply, id); /* for the filter, which nests no deeper than any writer */
    privacy_filter(reply, client->uid, &shown);
    send_fitted(client, id, &shown, fds);
    writer_free(&shown);
}

struct intent *call_begin_intent(struct call *call, size_t handles)
{
    if (call->failure->code)
        return NULL;
    if (call->intent && intent_capacity(call->intent) < handles)
        return fail_null(call->failure, E_INVALID,
                         "a request that is asked again must be the same");
    /* A notification has no id, and is never asked again. */
    if (!call->intent)
        call->intent = intent_new(call->client, call->wants_reply ? call->id : UINT32_MAX, handles);
    if (!call->intent)
        fail_no_memory(call->failure);
    return call->intent;
}

void call_end_intent(struct intent *intent, struct client *client)
{
    if (!intent)
        return;
    intent->is_answered = client->connection && connection_has_unsent(client->connection);
    if (intent->is_answered)
        list_append(&client->intents, &intent->link);
    else
        intent_free(intent);
}

void *pending_new(struct call *call, size_t size, void (*abandon)(struct pending *pending))
{
    struct client *client = call->client;
    if (abandon && client->waits >= LIMIT_WAITS)
        return fail_null(call->failure, E_LIMIT, "this connection has %d requests waiting already",
                         LIMIT_WAITS);
    struct pending *pending = calloc(1, size);
    if (!pending)
        return fail_null(call->failure, E_SYSTEM, NO_MEMORY_TEXT);
    pending->client = client_ref(client);
    pending->id = call->id;
    pending->wants_reply = call->wants_reply;
    pending->is_report = call->is_report;
    pending->intent = call->intent;
    call->intent = NULL;
    pending->abandon = abandon;
    list_append(&client->calls, &pending->link);
    if (abandon)
        client->waits++;
    else
        connection_hold(client->connection, true);
    return pending;
}

void pending_end(struct pending *pending)
{
    struct client *client = pending->client;
    assert(!pending->abandon || client->waits > 0);
    call_end_intent(pending->intent, client);
    list_remove(&pending->link);
    if (pending->abandon)
        client->waits--;
    else if (client->connection)
        connection_hold(client->connection, false);
    client_unref(client);
}

bool pending_cancel(struct client *client, uint32_t id)
{
    size_t waits = client->waits;
    list_for_each(struct pending, pending, &client->calls, link) {
        if (pending->id != id || !pending->abandon)
            continue;
        pending->is_cancelled = true;
        pending->abandon(pending);
        if (client->waits < waits)
            return true;
    }
    return false;
}

void pending_ignore(struct pending *pending)
{
    (void)pending;
}

void pending_begin_reply(const struct pending *pending, struct writer *reply)
{
    reply_begin(reply, pending->id);
}

static void send_and_end(struct pending *pending, struct writer *reply, struct descriptors *fds)
{
    if (pending->wants_reply && pending->client->connection)
        reply_send(pending->client, pending->id, reply, pending->is_report, fds);
    else if (fds)
        descriptors_close(fds);
    writer_free(reply);
    pending_end(pending);
}

void pending_reply(struct pending *pending, struct writer *reply, struct descriptors *fds)
{
    reply_finish(reply);
    send_and_end(pending, reply, fds);
}

void pending_fail(struct pending *pending, const struct failure *failure)
{
    struct writer reply;
    reply_error(&reply, pending->id, failure->code, failure->message, NULL);
    send_and_end(pending, &reply, NULL);
}

void pending_conclude(struct pending *pending, const struct failure *failure, struct writer *keys)
{
    struct fields *fields = writer_take_fields(keys);
    struct writer reply;
    if (failure->code) {
        reply_error(&reply, pending->id, failure->code, failure->message, fields);
    } else {
        reply_begin(&reply, pending->id);
        put_fields(&reply, fields);
        reply_finish(&reply);
    }
    reply.failed |= !fields;
    free(fields);
    send_and_end(pending, &reply, NULL);
}
