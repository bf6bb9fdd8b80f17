/* Defining, opening and applying templates, and acquiring from templates and assemblies. */
#include <string.h>

#include "client/src/model/context.h"
#include "client/src/slots/acquire.h"
#include "client/src/slots/release.h"
#include "client/src/slots/resolve.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/classify.h"

#define UPLOAD_BYTES 49152
#define UPLOAD_TRIES 16

static_assert(POOLD_MAX_PARTS == LIMIT_PARTS, "one limit");

static int check_name(const poold_client *client, const char *name)
{
    return client_check_args(client, name && strlen(name) <= LIMIT_NAME,
                             "a template's name has 1 to 63 characters");
}

int poold_template_open(poold_client *client, const char *name, poold_template **out)
{
    int error = check_name(client, name);
    if (error)
        return error;
    if (!out)
        return error_set(E_INVALID, "`out` is NULL");
    *out = NULL;
    pthread_mutex_lock(&client->catalog_lock);
    error = template_open_locked(client, name, out);
    pthread_mutex_unlock(&client->catalog_lock);
    return error;
}

void poold_template_close(poold_template *from)
{
    if (!from || client_check(from->client))
        return;
    poold_client *client = from->client;
    pthread_mutex_lock(&client->catalog_lock);
    template_close_locked(from);
    pthread_mutex_unlock(&client->catalog_lock);
}

poold_pool *poold_template_pool(poold_template *from)
{
    const struct template_version *version = NULL;
    template_current_version(from, &version);
    if (!version)
        return NULL;
    version->pools[0]->is_lent = true;
    return version->pools[0];
}

/* Needs the catalog lock, since the daemon has room for one upload on each connection. */
static int upload(poold_client *client, const char *name, const poold_template_definition *what)
{
    for (size_t at = 0;; at += UPLOAD_BYTES) {
        struct exchange exchange;
        struct writer *request = &exchange.request;
        bool is_last = what->length - at <= UPLOAD_BYTES;
        exchange_begin(&exchange, &client->connection,
                       is_last ? "template_define" : "template_data");
        put_bool(request, "first", at == 0);
        put_uint(request, "offset", at);
        if (what->length)
            put_bytes(request, "data", (const char *)what->bytes + at,
                      is_last ? what->length - at : UPLOAD_BYTES);
        if (is_last) {
            put_text(request, "template", name);
            put_text(request, "pool", what->pool_name);
            put_bool(request, "replace", what->replace);
            put_array(request, "parts");
            for (size_t i = 0; what->parts && what->parts[i] && i <= LIMIT_PARTS; i++)
                put_text(request, NULL, what->parts[i]);
        }
        int error = exchange_finish(&exchange);
        if (error || is_last)
            return error;
    }
}

int poold_template_define(poold_client *client, const char *name,
                          const poold_template_definition *definition)
{
    poold_template_definition ours;
    int error = check_name(client, name);
    if (error || (error = copy_sized(&ours, sizeof ours, definition)))
        return error;
    if (ours.length && !ours.bytes)
        return error_set(E_INVALID, "the template has a length, but no bytes");
    if (ours.length > LIMIT_TEMPLATE_BYTES)
        return error_set(E_LIMIT, "templates may have 64 MiB in all");
    pthread_mutex_lock(&client->catalog_lock);
    error = E_INTERRUPTED; /* a restart of the daemon gives this, and drops a partial upload */
    for (int tries = 0; error == E_INTERRUPTED && tries < UPLOAD_TRIES; tries++)
        error = upload(client, name, &ours);
    pthread_mutex_unlock(&client->catalog_lock);
    return error;
}

int poold_template_remove(poold_client *client, const char *name)
{
    struct exchange exchange;
    int error = check_name(client, name);
    if (error)
        return error;
    exchange_begin(&exchange, &client->connection, "template_remove");
    put_text(&exchange.request, "template", name);
    return exchange_finish(&exchange);
}

static int apply_directly(poold_pool *pool, const struct template_version *version,
                          poold_handle handle)
{
    struct ledger_context context = pool_context(pool, 0);
    uint64_t word = 0;
    int error = slot_verify(&context, handle, &word);
    if (error)
        return error_set_code(error);
    if (ledger_is_reference(&pool->ledger, handle_index(&pool->ledger, handle)))
        return error_set(E_DENIED, "a shared slot is for reading");
    if (version->size > pool->ledger.geometry.slot_size)
        return error_set(E_INVALID, "the template has more bytes than the slot");
    if (version->size)
        memcpy(pool_slot(pool, handle).data, version->bytes, version->size);
    if (pool == version->pools[0])
        error = slot_set_attributes(&context, handle, version->id);
    return error_set_code(error);
}

int poold_template_apply(poold_template *from, poold_handle handle)
{
    const struct template_version *version = NULL;
    int error = template_current_version(from, &version);
    if (error)
        return error;
    poold_pool *pool = handle_direct_pool(from->client, handle);
    if (pool && !pool->is_read_only)
        return release_if_revoked(from->client, handle, apply_directly(pool, version, handle));
    struct exchange exchange;
    handle_begin_exchange(from->client, handle, &exchange, "apply");
    put_text(&exchange.request, "template", from->name);
    return release_if_revoked(from->client, handle, exchange_finish(&exchange));
}

int poold_acquire_template_at(poold_template *from, poold_slot *out,
                              const poold_acquire_options *options, poold_site *site)
{
    struct acquire_request request = {0};
    poold_slot slots[1 + LIMIT_PARTS];
    int error = template_current_version(from, &request.from);
    if (error || (error = request_read_options(&request, options)))
        return error;
    request.pool = request.from->pools[0];
    request.count = request.from->slot_count;
    request.is_assembly = request.count > 1;
    error = acquire(&request, out ? slots : NULL, CALLER(site));
    if (!error && out)
        *out = slots[0];
    return error;
}

/* Checks a source, and gives one that is a template its pool as well. */
static int complete_source(const poold_client *client, poold_source *source)
{
    if (!source->pool == !source->from)
        return error_set(E_INVALID, "a source is a pool or a template, and not both");
    if (source->from) {
        const struct template_version *version = NULL;
        int error = template_current_version(source->from, &version);
        if (error)
            return error;
        if (version->slot_count > 1)
            return error_set(E_INVALID, "a template that has parts is an assembly by itself");
        source->pool = version->pools[0];
    }
    if (source->pool->client != client)
        return error_set(E_INVALID, "a source was opened by another client");
    return pool_check(source->pool);
}

int poold_acquire_assembly_at(poold_client *client, const poold_source *sources, size_t count,
                              poold_slot *out, const poold_acquire_options *options,
                              poold_site *site)
{
    poold_source ours[1 + LIMIT_PARTS];
    struct acquire_request request = {.sources = ours, .count = count, .is_assembly = true};
    int error = client_check(client);
    if (error || (error = request_read_options(&request, options)))
        return error;
    if (!sources || !count)
        return error_set(E_INVALID, "an assembly needs a parent");
    if (count > 1 + LIMIT_PARTS)
        return error_set(E_LIMIT, "an assembly may have 64 parts");
    memcpy(ours, sources, count * sizeof *sources);
    size_t pinned = 0;
    for (; pinned < count && !(error = complete_source(client, &ours[pinned])); pinned++)
        retirement_pin(&ours[pinned].pool->retirement);
    request.pool = ours[0].pool;
    if (!error)
        error = acquire(&request, out, CALLER(site));
    while (pinned)
        retirement_unpin(&ours[--pinned].pool->retirement);
    return error;
}
