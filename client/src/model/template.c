#include "client/src/model/template.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "client/src/base/tsan.h"
#include "client/src/model/open.h"
#include "client/src/model/pool.h"

static void free_version(const poold_client *client, struct template_version *version)
{
    if (client->is_ours && version->bytes)
        munmap((void *)version->bytes, version->size);
    free(version);
}

void templates_free(poold_client *client)
{
    list_for_each(poold_template, template, &client->templates, in_client) {
        while (template->version) {
            struct template_version *version = template->version;
            template->version = version->older;
            free_version(client, version);
        }
        free(template);
    }
}

static int fill_version(struct template_version *version, struct exchange *exchange,
                        msgpack_object_array pools)
{
    poold_client *client = version->template->client;
    version->serial = get_uint(exchange->result, "serial", 0, UINT64_MAX, 0);
    version->id = (uint16_t)get_uint(exchange->result, "template_id", 1, LIMIT_TEMPLATES, 0);
    version->size = get_uint(exchange->result, "size", 0, LIMIT_TEMPLATE_BYTES, 0);
    version->slot_count = pools.size;
    int error = exchange_check(exchange);
    for (size_t i = 0; i < pools.size && !error; i++) {
        const msgpack_object *id = &pools.ptr[i];
        if (id->type != MSGPACK_OBJECT_POSITIVE_INTEGER || id->via.u64 >= POOL_IDS)
            return error_set(E_PROTOCOL, "the daemon's template names no pool");
        error = pool_retain_locked(client, (unsigned)id->via.u64, false, &version->pools[i]);
    }
    if (error)
        return error;
    if (!pools.size || version->size > version->pools[0]->ledger.geometry.slot_size)
        return error_set(E_PROTOCOL, "the daemon's template does not fit its pool");
    if (!version->size)
        return 0;
    if ((error = exchange_check_fds(exchange, 1)))
        return error;
    version->bytes = mapping_of_file(exchange->fds.fds[0], version->size, 0, ACCESS_SEALED);
    return version->bytes ? 0 : E_SYSTEM;
}

static bool is_same(const struct template_version *version, uint64_t serial,
                    msgpack_object_array pools)
{
    bool same = version && version->serial == serial && version->slot_count == pools.size;
    for (size_t i = 0; same && i < pools.size; i++)
        same = version->pools[i]->id == pools.ptr[i].via.u64;
    return same;
}

static int adopt_version(poold_template *template, struct exchange *exchange, uint64_t epoch)
{
    msgpack_object_array pools = get_array(exchange->result, "pools", 1 + LIMIT_PARTS);
    struct template_version *version = template->version;
    if (is_same(version, get_uint(exchange->result, "serial", 0, UINT64_MAX, 0), pools)) {
        version->epoch = epoch;
        return 0;
    }
    TSAN_HIDE();
    version = calloc(1, sizeof *version + pools.size * sizeof(poold_pool *));
    if (!version)
        return error_set(E_SYSTEM, "out of memory");
    version->template = template;
    version->older = template->version;
    version->epoch = epoch;
    int error = fill_version(version, exchange, pools);
    if (error)
        free_version(template->client, version);
    else
        template->version = version;
    return error;
}

/* Fetches the template's current version. Needs the catalog lock. */
static int refresh(poold_template *template)
{
    struct exchange exchange;
    uint64_t epoch = client_catalog_epoch(template->client);
    exchange_begin(&exchange, &template->client->connection, "template_open");
    put_text(&exchange.request, "template", template->name);
    put_bool(&exchange.request, "bytes", true);
    int error = client_run_for_fds(template->client, &exchange);
    if (!error)
        error = adopt_version(template, &exchange, epoch);
    exchange_end(&exchange);
    return error;
}

int template_current_version(poold_template *template, const struct template_version **out)
{
    if (!template)
        return error_set(E_INVALID, "the template is NULL");
    poold_client *client = template->client;
    int error = client_check(client);
    *out = template->version;
    if (error || (*out)->epoch == client_catalog_epoch(client))
        return error;
    pthread_mutex_lock(&client->catalog_lock);
    error = refresh(template);
    pthread_mutex_unlock(&client->catalog_lock);
    *out = template->version;
    return error;
}

int template_open_locked(poold_client *client, const char *name, poold_template **out)
{
    list_for_each(poold_template, template, &client->templates, in_client) {
        if (strcmp(template->name, name) == 0) {
            int error = refresh(template);
            *out = error ? NULL : template;
            return error;
        }
    }
    poold_template *template = calloc(1, sizeof *template);
    if (!template)
        return error_set(E_SYSTEM, "out of memory");
    template->client = client;
    snprintf(template->name, sizeof template->name, "%s", name);
    int error = refresh(template);
    if (error) {
        free(template);
        return error;
    }
    list_append(&client->templates, &template->in_client);
    *out = template;
    return 0;
}
