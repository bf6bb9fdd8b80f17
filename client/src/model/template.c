#include "client/src/model/template.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/src/base/tsan.h"
#include "client/src/model/open.h"
#include "client/src/model/retire.h"

#define LEAST_OPENS_BETWEEN_CHECKS 8

void templates_free(poold_client *client)
{
    list_for_each(poold_template, template, &client->templates, in_client) {
        if (template->version)
            template_version_free(client, template->version);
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
        if (!(error = pool_retain_source(client, (unsigned)id->via.u64, &version->pools[i])))
            retirement_pin(&version->pools[i]->retirement);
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
    version->epoch = epoch;
    int error = fill_version(version, exchange, pools);
    if (!error) {
        template_replace_version(template, version);
        return 0;
    }
    for (size_t i = 0; i < version->slot_count && version->pools[i]; i++)
        pool_report_use(version->pools[i]);
    template_version_free(template->client, version);
    return error;
}

/* Fetches the template's current version. Needs the catalog lock. */
static int refresh(poold_template *template)
{
    struct exchange exchange;
    uint64_t epoch = client_catalog_epoch(template->client);
    retire_unused_locked(template->client);
    exchange_begin(&exchange, &template->client->connection, "template_open");
    put_text(&exchange.request, "template", template->name);
    put_bool(&exchange.request, "bytes", true);
    int error = client_run_for_fds(template->client, &exchange);
    if (!error)
        error = adopt_version(template, &exchange, epoch);
    else if (error == E_NOT_FOUND)
        template_replace_version(template, NULL);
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
    if (error || (*out && (*out)->epoch == client_catalog_epoch(client)))
        return error;
    pthread_mutex_lock(&client->catalog_lock);
    error = refresh(template);
    *out = template->version;
    pthread_mutex_unlock(&client->catalog_lock);
    return error;
}

/* Finds the templates that have been removed, which the program may never use or close again. Each
 * check is a request, so they are made only after as many opens as there were templates. */
static void check_templates_if_due(poold_client *client)
{
    if (client->templates_to_next_check--)
        return;
    client->templates_to_next_check = LEAST_OPENS_BETWEEN_CHECKS;
    list_for_each(poold_template, template, &client->templates, in_client) {
        const struct template_version *version = template->version;
        int error =
            version && version->epoch != client_catalog_epoch(client) ? refresh(template) : 0;
        if (error && error != E_NOT_FOUND)
            return;
        client->templates_to_next_check += template->version != NULL;
    }
}

void template_close_locked(poold_template *template)
{
    poold_client *client = template->client;
    if (--template->opens)
        return;
    template_replace_version(template, NULL);
    list_remove(&template->in_client);
    free(template);
    retire_unused_locked(client);
}

int template_open_locked(poold_client *client, const char *name, poold_template **out)
{
    list_for_each(poold_template, template, &client->templates, in_client) {
        if (strcmp(template->name, name) == 0) {
            int error = refresh(template);
            template->opens += !error;
            *out = error ? NULL : template;
            return error;
        }
    }
    check_templates_if_due(client);
    poold_template *template = calloc(1, sizeof *template);
    if (!template)
        return error_set(E_SYSTEM, "out of memory");
    template->client = client;
    template->opens = 1;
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
