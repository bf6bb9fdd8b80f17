#include "client/src/model/template.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "client/src/base/error.h"
#include "client/src/connection/exchange.h"
#include "client/src/model/open.h"
#include "client/src/model/pool.h"

static void free_edition(const poold_client *client, struct edition *edition)
{
    if (client->is_ours && edition->bytes)
        munmap((void *)edition->bytes, edition->size);
    free(edition);
}

void templates_free(poold_client *client)
{
    list_for_each(poold_template, template, &client->templates, in_client) {
        for (struct edition *edition = template->edition, *older; edition; edition = older) {
            older = edition->older;
            free_edition(client, edition);
        }
        free(template);
    }
}

/* From here to refresh(): under the catalog lock. */

static int keep_pool(poold_client *client, const msgpack_object *id, poold_pool **out)
{
    if (id->type != MSGPACK_OBJECT_POSITIVE_INTEGER || id->via.u64 >= POOL_IDS)
        return error_set(E_PROTOCOL, "the daemon's template names no pool");
    return pool_keep(client, (unsigned)id->via.u64, false, out);
}

static int fill_edition(struct edition *edition, struct exchange *exchange,
                        msgpack_object_array pools)
{
    edition->serial = get_uint(exchange->result, "serial", 0, UINT64_MAX, 0);
    edition->id = (uint16_t)get_uint(exchange->result, "template_id", 1, LIMIT_TEMPLATES, 0);
    edition->size = get_uint(exchange->result, "size", 0, LIMIT_TEMPLATE_BYTES, 0);
    edition->slot_count = pools.size;
    int error = exchange_check(exchange);
    for (size_t i = 0; i < pools.size && !error; i++)
        error = keep_pool(edition->template->client, &pools.ptr[i], &edition->pools[i]);
    if (error)
        return error;
    if (!pools.size || edition->size > edition->pools[0]->ledger.geometry.slot_size)
        return error_set(E_PROTOCOL, "the daemon's template does not fit its pool");
    if (!edition->size)
        return 0;
    if (exchange->fds.count != 1)
        return error_set(E_SYSTEM, "this process has run out of file descriptors");
    edition->bytes = mapping_of_file(exchange->fds.fds[0], edition->size, 0, ACCESS_SEALED);
    return edition->bytes ? 0 : E_SYSTEM;
}

static bool is_same(const struct edition *edition, uint64_t serial, msgpack_object_array pools)
{
    bool same = edition && edition->serial == serial && edition->slot_count == pools.size;
    for (size_t i = 0; same && i < pools.size; i++)
        same = edition->pools[i]->id == pools.ptr[i].via.u64;
    return same;
}

static int adopt_edition(poold_template *template, struct exchange *exchange, uint64_t epoch)
{
    msgpack_object_array pools = get_array(exchange->result, "pools", 1 + LIMIT_PARTS);
    struct edition *edition = template->edition;
    if (is_same(edition, get_uint(exchange->result, "serial", 0, UINT64_MAX, 0), pools)) {
        edition->epoch = epoch;
        return 0;
    }
    edition = calloc(1, sizeof *edition + pools.size * sizeof(poold_pool *));
    if (!edition)
        return error_set(E_SYSTEM, "out of memory");
    edition->template = template;
    edition->older = template->edition;
    edition->epoch = epoch;
    int error = fill_edition(edition, exchange, pools);
    if (error)
        free_edition(template->client, edition);
    else
        template->edition = edition;
    return error;
}

static int refresh(poold_template *template)
{
    struct exchange exchange;
    uint64_t epoch = client_catalog_epoch(template->client);
    exchange_begin(&exchange, &template->client->link, "template_open");
    put_text(&exchange.request, "template", template->name);
    put_bool(&exchange.request, "bytes", true);
    int error = client_run_for_fds(template->client, &exchange);
    if (!error)
        error = adopt_edition(template, &exchange, epoch);
    exchange_end(&exchange);
    return error;
}

int current_edition(poold_template *template, const struct edition **out)
{
    if (!template)
        return error_set(E_INVALID, "the template is NULL");
    poold_client *client = template->client;
    int error = client_check(client);
    *out = template->edition;
    if (error || (*out)->epoch == client_catalog_epoch(client))
        return error;
    pthread_mutex_lock(&client->catalog_lock);
    error = refresh(template);
    pthread_mutex_unlock(&client->catalog_lock);
    *out = template->edition;
    return error;
}

int open_locked(poold_client *client, const char *name, poold_template **out)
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
