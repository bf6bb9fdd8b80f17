/* Serves `open` and `create`. Either may create a pool at run time, from a definition. */
#include <stdlib.h>

#include "daemon/audit/audit.h"
#include "daemon/base/failure.h"
#include "daemon/config/derive.h"
#include "daemon/config/name.h"
#include "daemon/engine/empty_pool.h"
#include "daemon/engine/pool_lifecycle.h"
#include "daemon/engine/size_class.h"
#include "daemon/engine/sizing.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/model/access.h"
#include "daemon/model/publish.h"

#define DEFINITION_TEXT_SIZE 400

/* Describes a call, which may have to wait for its pool's first slots. */
struct opening {
    struct pending pending;
    struct resize_request growth;
    bool creates;
    bool attaches;
    bool wants_ledger;
    bool read_only;
    bool evicts;       /* see proto/ledger/cache.h */
    bool keeps_ledger; /* also if read-only */
    bool is_by_id;
    enum pool_use use;
    uint64_t receipt;
};

static int attach(struct client *client, struct pool *pool, const struct opening *how,
                  struct writer *result, struct descriptors *fds, struct failure *failure)
{
    const struct pool_settings *settings = &pool->settings;
    /* A pool is opened by id for a slot that is about to arrive, with whatever right is allowed. */
    bool read_only =
        how->read_only || (how->is_by_id && access_to_pool(client, pool) != RIGHT_WRITE);
    if (access_check_pool(client, pool, read_only ? RIGHT_READ : RIGHT_WRITE, failure))
        return failure->code;
    /* The last reader of a strict pool's slot poisons it, which only the daemon could do here. */
    bool may_have_ledger = !read_only || (how->keeps_ledger && !settings->strict &&
                                          access_to_pool(client, pool) == RIGHT_WRITE);
    bool direct =
        how->wants_ledger && may_have_ledger && client->sites.journal && !settings->brokered;
    /* A closing pool may still be opened by id, so that offered and queued slots can drain. */
    if (pool->removed || (pool->closing && !how->is_by_id))
        return fail(failure, E_NOT_FOUND, "pool \"%s\" is being destroyed", pool->name);
    const struct attachment *attachment = attachment_find(client, pool);
    if (attachment && attachment->read_only != read_only)
        return fail(failure, E_CONFLICT, "this client has pool \"%s\" open %s already", pool->name,
                    attachment->read_only ? "read-only" : "for writing");
    if (reply_admit_fds(result, client, direct ? 2 : 1, how->receipt, failure) ||
        attachment_open(client, pool, direct, read_only, how->use, fds, failure))
        return failure->code;

    if (direct && !how->evicts)
        attachment_forbid_caches(attachment_find(client, pool));
    if (direct && how->evicts && pool->has_caches) {
        put_bool(result, "caches", true);
        put_bool(result, "thread_caches", settings->thread_caches);
    }
    put_text(result, "pool", pool->name);
    put_uint(result, "pool_id", pool->id);
    put_text(result, "mode", settings->brokered ? "brokered" : "direct");
    put_text(result, "audit", settings->strict ? "strict" : "basic");
    put_bool(result, "read_only", read_only);
    put_uint(result, "slot_size", settings->slot_size);
    put_uint(result, "stride", settings->stride);
    put_uint(result, "reserve", settings->reserve);
    put_uint(result, "map_size", pool->slots.size);
    put_uint(result, "align",
             settings->align > pool->slots.page ? settings->align : pool->slots.page);
    put_uint(result, "committed", pool->extent.dense);
    put_uint(result, "prefault", pool_prefault_word(pool));
    if (direct)
        put_uint(result, "salt", pool->ledger.geometry.salt);
    put_array(result, "fds");
    put_text(result, NULL, "slots");
    if (direct)
        put_text(result, NULL, "ledger");
    put_end(result);
    return 0;
}

static void on_started(struct resize_request *growth, struct pool *pool,
                       const struct failure *failure)
{
    struct opening *opening = container_of(growth, struct opening, growth);
    struct client *client = opening->pending.client;
    struct failure refusal = {0};
    struct descriptors fds = {0};
    struct writer reply;
    pending_begin_reply(&opening->pending, &reply);
    pool->starting = failure && opening->creates;
    if (failure)
        refusal = *failure;
    else if (opening->attaches && client->connection)
        attach(client, pool, opening, &reply, &fds, &refusal);
    else
        put_text(&reply, "pool", pool->name);

    if (opening->creates && opening->attaches && !pool->opens) {
        pool->opens++; /* its creator counts as a user, or an ephemeral pool would stay */
        pool_schedule_sweep(pool);
    }
    pool_save(pool);
    if (refusal.code) {
        descriptors_close(&fds);
        writer_free(&reply);
        pending_fail(&opening->pending, &refusal);
    } else {
        put_bool(&reply, "created", opening->creates);
        pending_reply(&opening->pending, &reply, &fds);
    }
    if (failure && opening->creates && !pool->removed) {
        audit_admin(NULL, pool, "destroy", "%s", failure->message);
        pool_remove(pool);
    }
    free(opening);
}

static int check_same(const struct pool *pool, const struct pool_settings *wanted, bool ephemeral,
                      struct failure *failure)
{
    char texts[2][DEFINITION_TEXT_SIZE];
    bool same = ephemeral == pool->ephemeral || !ephemeral;
    for (enum pool_key key = 0; key < POOL_KEY_COUNT; key++)
        if (pool_settings_is_given(wanted, key))
            same &= pool_settings_get(wanted, key) == pool_settings_get(&pool->settings, key);
    if (same)
        return 0;
    return fail(failure, E_CONFLICT, "pool \"%s\" exists as {%s%s}, and was asked for as {%s%s}",
                pool->name,
                definition_text(&pool->settings, pool->settings.given | wanted->given, texts[0],
                                sizeof texts[0]),
                pool->ephemeral ? " ephemeral" : "",
                definition_text(wanted, wanted->given, texts[1], sizeof texts[1]),
                ephemeral ? " ephemeral" : "");
}

/* Returns the pool that the call names, or creates it from the definition under `key`. */
static struct pool *find_or_create(struct call *call, const char *key, bool *created)
{
    char name[NAME_ARGUMENT_SIZE], text[DEFINITION_TEXT_SIZE];
    struct pool_settings settings;
    struct cause cause;
    enum pool_key blame;
    bool ephemeral = get_bool(call->args, "ephemeral");
    get_required(call->args, "pool");
    if (!get_text(call->args, "pool", name, sizeof name) || call->failure->code)
        return NULL;
    if (!name_check(name, &cause))
        return fail_null(call->failure, E_INVALID, "%s", cause.text);
    /* Check access first, since reading an access list looks its names up, which may be slow. */
    struct pool *pool = pool_by_name(name);
    if (pool && access_check_pool(call->client, pool, RIGHT_READ, call->failure))
        return NULL;
    if (!pool && access_check_creating(call->client, call->failure))
        return NULL;
    pool_settings_init(&settings);
    settings.given = definition_read(get_map(call->args, key), &pool_key_table, &settings, name,
                                     text, sizeof text);
    if (call->failure->code)
        return NULL;

    if (pool)
        return check_same(pool, &settings, ephemeral, call->failure) ? NULL : pool;
    if (!pool_settings_finish(&settings, &blame, &cause))
        return fail_null(call->failure, E_INVALID, "pool \"%s\": %s", name, cause.text);
    if (access_check_new_pool(call->client, &settings, call->failure))
        return NULL;
    if (!client_is_admin(call->client)) { /* others' slots must not come from it */
        settings.size_class = false;
        settings.given |= UINT64_C(1) << POOL_KEY_SIZE_CLASS;
    }
    if (!(pool = pool_create(name, &settings, call->failure)))
        return NULL;
    pool->ephemeral = ephemeral;
    pool->creator = call->client->uid;
    *created = true;
    audit_admin(call->client, pool, "create", "%s%s", text, ephemeral ? " ephemeral" : "");
    return pool;
}

static int wait_for_start(struct call *call, struct pool *pool, struct opening how)
{
    struct opening *opening = pending_new(call, sizeof *opening, pending_ignore);
    if (!opening) {
        if (how.creates)
            pool_remove(pool);
        return call->failure->code;
    }
    how.pending = opening->pending;
    how.growth = (struct resize_request){.kind = RESIZE_GROW_TO,
                                         .slots = how.creates ? (uint32_t)pool->settings.slots : 0,
                                         .done = on_started};
    *opening = how;
    sizing_request(pool, &opening->growth);
    return DEFERRED;
}

int method_create(struct call *call)
{
    struct opening how = {0};
    struct pool *pool = find_or_create(call, "settings", &how.creates);
    if (!pool)
        return call->failure->code;
    return wait_for_start(call, pool, how);
}

static struct pool *find_by_size(struct call *call)
{
    uint64_t from = 0;
    uint64_t size = get_uint(call->args, "size", 1, UINT64_MAX, 1);
    call->client->reads_catalog = true;
    struct pool *pool =
        call->failure->code ? NULL : pool_by_size(call->client, size, &from, call->failure);
    put_uint(call->result, "size_from", from);
    return pool;
}

/* Gives one more descriptor of the slots of a pool that the client has open. */
static int open_extra(struct call *call, const struct opening *how)
{
    bool drops_ledger = get_bool(call->args, "drops_ledger");
    struct attachment *attachment = argument_attachment(call);
    if (!attachment ||
        reply_admit_fds(call->result, call->client, 1, how->receipt, call->failure) ||
        attachment_add_lease(attachment, how->read_only, &call->fds, call->failure))
        return call->failure->code;
    if (drops_ledger)
        attachment_drop_ledger(attachment);
    put_array(call->result, "fds");
    put_text(call->result, NULL, "slots");
    put_end(call->result);
    return 0;
}

static struct pool *find_empty_pool(struct call *call, bool *created)
{
    const struct endpoint *endpoint = argument_endpoint(call);
    return endpoint ? empty_pool_of(endpoint->channel, created, call->failure) : NULL;
}

int method_open(struct call *call)
{
    struct opening how = {.attaches = true,
                          .read_only = get_bool(call->args, "read_only"),
                          .evicts = get_bool(call->args, "evicts"),
                          .keeps_ledger = get_bool(call->args, "keeps_ledger"),
                          .use = argument_pool_use(call),
                          .receipt = get_uint(call->args, "receipt", 0, UINT64_MAX, 0),
                          .wants_ledger =
                              get_uint(call->args, "direct", 0, UINT32_MAX, 0) == LAYOUT_VERSION};
    if (call->failure->code)
        return call->failure->code;
    if (get_bool(call->args, "extra"))
        return open_extra(call, &how);
    const msgpack_object *named = get_object(call->args, "pool");
    how.is_by_id = named && named->type == MSGPACK_OBJECT_POSITIVE_INTEGER;
    struct pool *pool = NULL;
    if (get_object(call->args, "create"))
        pool = find_or_create(call, "create", &how.creates);
    else if (get_object(call->args, "endpoint") && !named)
        pool = find_empty_pool(call, &how.creates);
    else if (get_object(call->args, "size") && !named)
        pool = find_by_size(call);
    else
        pool = argument_any_pool(call, call->args);
    if (!pool)
        return call->failure->code;
    if (pool->starting)
        return wait_for_start(call, pool, how);
    return attach(call->client, pool, &how, call->result, &call->fds, call->failure);
}
