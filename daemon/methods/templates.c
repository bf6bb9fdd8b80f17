/* Serves `template_open`, `template_data`, `template_define` and `template_remove`. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "daemon/audit/audit.h"
#include "daemon/base/failure.h"
#include "daemon/config/name.h"
#include "daemon/engine/template_define.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/postpone.h"
#include "daemon/model/access.h"

static struct template *argument_template(struct call *call)
{
    char name[NAME_ARGUMENT_SIZE];
    get_required(call->args, "template");
    get_text(call->args, "template", name, sizeof name);
    return call->failure->code ? NULL : template_find(name, call->failure);
}

static void put_pool_ids(struct call *call, const struct template *template)
{
    put_array(call->result, "pools");
    put_uint(call->result, NULL, template->pool->id);
    for (size_t i = 0; i < template->part_count && !call->failure->code; i++) {
        const struct template *part = template_find(template->parts[i], call->failure);
        if (part)
            put_uint(call->result, NULL, part->pool->id);
    }
    put_end(call->result);
}

int method_template_open(struct call *call)
{
    bool wants_bytes = get_bool(call->args, "bytes");
    uint64_t receipt = get_uint(call->args, "receipt", 0, UINT64_MAX, 0);
    call->client->reads_catalog = true;
    const struct template *template = argument_template(call);
    if (!template || access_check_pool(call->client, template->pool, RIGHT_READ, call->failure))
        return call->failure->code;
    put_text(call->result, "pool", template->pool->name);
    put_uint(call->result, "template_id", template->id);
    put_uint(call->result, "serial", template->serial);
    put_uint(call->result, "size", template->size);
    put_pool_ids(call, template);
    if (call->failure->code || !wants_bytes || template->fd < 0)
        return call->failure->code;

    return call_pass_copies(call, &(struct named_fd){"template", template->fd}, 1, receipt);
}

static void drop_upload(struct client *client)
{
    if (client->upload_fd >= 0)
        close(client->upload_fd);
    client->upload_fd = -1;
}

int method_template_data(struct call *call)
{
    msgpack_object_bin data = get_bytes(call->args, "data");
    if (get_bool(call->args, "first"))
        drop_upload(call->client);
    uint64_t size = template_file_size(call->client->upload_fd);
    if (get_uint(call->args, "offset", 0, UINT64_MAX, size) != size)
        fail(call->failure, E_INTERRUPTED,
             "the daemon has %" PRIu64 " bytes of the template; send it again from the start",
             size);
    if (call->failure->code || client_check_admin(call->client, "template_data", call->failure) ||
        template_file_append(&call->client->upload_fd, data.ptr, data.size, call->failure))
        drop_upload(call->client);
    return call->failure->code;
}

int method_template_define(struct call *call)
{
    char name[NAME_ARGUMENT_SIZE] = "";
    template_name parts[LIMIT_PARTS];
    struct cause cause;
    struct template_definition definition = {.name = name, .parts = parts};
    get_required(call->args, "template");
    get_text(call->args, "template", name, sizeof name);
    definition.replace = get_bool(call->args, "replace");
    msgpack_object_array given = get_array(call->args, "parts", LIMIT_PARTS);
    for (; definition.part_count < given.size; definition.part_count++)
        as_text(&given.ptr[definition.part_count], "parts", parts[definition.part_count],
                sizeof parts[0], call->failure);
    if (get_object(call->args, "pool"))
        definition.pool = argument_serving_pool(call);
    if (!call->failure->code && !name_check(name, &cause))
        fail(call->failure, E_INVALID, "%s", cause.text);
    if (!postponed_is_running()) /* or else the upload is whole already */
        method_template_data(call);
    if (call->failure->code) {
        drop_upload(call->client);
        return call->failure->code;
    }

    const struct template *old = template_find(name, NULL);
    uint64_t old_serial = old ? old->serial : 0;
    int upload = call->client->upload_fd;
    definition.fd = upload < 0 ? -1 : fcntl(upload, F_DUPFD_CLOEXEC, 0);
    if (upload >= 0 && definition.fd < 0)
        fail(call->failure, E_SYSTEM, "cannot keep the template: %s", strerror(errno));
    else
        template_define(&definition, call->failure);
    if (call->failure->code != E_LATER)
        drop_upload(call->client);
    if (call->failure->code)
        return call->failure->code;
    const struct template *template = template_find(name, NULL);
    if (template->serial != old_serial)
        audit_admin(call->client, template->pool, "template_define", "%s: %zu bytes, %zu parts",
                    name, template->size, template->part_count);
    put_text(call->result, "pool", template->pool->name);
    return 0;
}

int method_template_remove(struct call *call)
{
    struct template *template = argument_template(call);
    if (!template)
        return call->failure->code;
    struct intent *intent = call_begin_intent(call, 0);
    if (!intent ||
        (intent->value && intent->value != template->serial)) /* repeated, and since redefined */
        return call->failure->code;
    intent->value = template->serial;
    const struct template *whole = template_containing(template->name);
    if (whole)
        return fail(call->failure, E_BUSY, "template \"%s\" is a part of \"%s\"", template->name,
                    whole->name);
    audit_admin(call->client, template->pool, "template_remove", "%s", template->name);
    template_remove(template);
    return 0;
}
