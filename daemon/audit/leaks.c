#include "daemon/audit/leaks.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/audit/actor.h"
#include "daemon/audit/audit.h"
#include "daemon/base/failure.h"
#include "daemon/model/owners.h"
#include "proto/base/clock.h"
#include "proto/base/hash.h"

#define LEAKS_MOST 1024
#define LEAKS_BYTES (UINT32_C(1) << 20)

struct list departed_leaks = LIST_INIT(departed_leaks);
static size_t leak_count, unclaimed_count;
static size_t total_bytes;

static struct event_draft draft_of(enum event event, const struct slot_group *group,
                                   const char *reason)
{
    audit_count(event, group->pool, group->count);
    return (struct event_draft){.event = event,
                                .pool = group->pool,
                                .client = owners_find(actor_owner(group->who)),
                                .site = actor_site(group->who),
                                .slot = NO_SLOT,
                                .count = group->count,
                                .log_detail = reason};
}

static void unlist(struct leak *leak)
{
    list_remove(&leak->link);
    leak_count--;
    unclaimed_count -= leak->is_unclaimed;
    total_bytes -= leak->fields->size;
    free(leak->fields);
    free(leak);
}

static void drop(struct leak *leak)
{
    store_free(leak->block);
    totals->forgotten_leaks += leak->count;
    unlist(leak);
}

/* There must be one. */
static struct leak *oldest_of_kind(bool is_unclaimed)
{
    struct list *link = departed_leaks.next;
    while (container_of(link, struct leak, link)->is_unclaimed != is_unclaimed)
        link = link->next;
    return container_of(link, struct leak, link);
}

static void add(struct leak *leak)
{
    list_append(&departed_leaks, &leak->link);
    leak_count++;
    unclaimed_count += leak->is_unclaimed;
    total_bytes += leak->fields->size;
    while (leak_count > LEAKS_MOST || total_bytes > LEAKS_BYTES)
        drop(oldest_of_kind(2 * unclaimed_count >= leak_count));
}

static void save(struct leak *leak)
{
    struct writer writer;
    if (!store_begin(&writer))
        return;
    put_text(&writer, "pool", leak->pool);
    put_uint(&writer, "bytes", leak->bytes);
    put_uint(&writer, "count", leak->count);
    put_bool(&writer, "unclaimed", leak->is_unclaimed);
    put_stored_fields(&writer, leak->fields);
    store_save(&leak->block, STORED_LEAK, &writer, NULL);
}

int leak_restore(void *block, struct reader reader)
{
    struct leak *leak = calloc(1, sizeof *leak);
    if (!leak)
        return fail_no_memory(reader.failure);
    get_text(reader, "pool", leak->pool, sizeof leak->pool);
    leak->bytes = get_uint(reader, "bytes", 0, UINT64_MAX, 0);
    leak->count = (uint32_t)get_uint(reader, "count", 0, UINT32_MAX, 0);
    leak->is_unclaimed = get_bool(reader, "unclaimed");
    leak->block = block;
    leak->fields = get_stored_fields(reader);
    if (leak->fields)
        add(leak);
    else
        free(leak);
    return reader.failure->code;
}

/* An owner id may pass to another client, so this goes by the client's own id too. */
static uint64_t hash_actor(uint64_t hash, actor_id who)
{
    const struct client *client = owners_find(actor_owner(who));
    return hash_add(hash_add(hash, who), client ? client->id : 0);
}

/* Returns a hash that is equal for groups whose reports would differ only in size and age. */
static uint64_t key_of(const struct slot_group *group, const char *reason)
{
    uint64_t key = hash_actor(hash_add(0, group->pool->serial), group->who);
    key = hash_actor(hash_actor(key, group->provenance.origin), group->provenance.sender);
    key = hash_add(key, (uint64_t)group->channel << 24 | (uint64_t)group->state << 16 |
                            (uint64_t)group->kept << 8 | group->are_references);
    for (; *reason; reason++)
        key = hash_add(key, (uint8_t)*reason);
    return key;
}

/* Returns the entry that the group can join, or NULL. */
static struct leak *find_equal(const struct slot_group *group, uint64_t key)
{
    list_for_each(struct leak, leak, &departed_leaks, link)
        if (leak->key == key && leak->count <= UINT32_MAX - group->count)
            return leak;
    return NULL;
}

static void remember(enum event event, const struct slot_group *group, const char *reason,
                     uint64_t key)
{
    struct leak *equal = find_equal(group, key);
    struct slot_group sum = *group;
    if (equal) {
        sum.count += equal->count;
        sum.oldest = equal->oldest > sum.oldest ? equal->oldest : sum.oldest;
    }
    struct writer keys;
    writer_init(&keys);
    put_text(&keys, "pool", group->pool->name);
    put_text(&keys, "reason", reason);
    put_holder(&keys, &sum);
    struct fields *fields = writer_take_fields(&keys);
    struct leak *leak = fields ? malloc(sizeof *leak) : NULL;
    if (!leak) {
        free(fields);
        totals->forgotten_leaks += group->count;
        return;
    }
    *leak = (struct leak){.bytes = group_bytes(&sum),
                          .count = sum.count,
                          .oldest = sum.oldest,
                          .key = key,
                          .is_unclaimed = event == EVENT_UNCLAIMED,
                          .fields = fields,
                          .block = equal ? equal->block : NULL};
    memcpy(leak->pool, group->pool->name, sizeof leak->pool);
    if (equal)
        unlist(equal);
    save(leak);
    add(leak);
}

void leaks_record(enum event event, const struct slot_group *group, const char *reason)
{
    struct event_draft draft = draft_of(event, group, reason);
    draft.key = key_of(group, reason);
    draft.slot_size = group->pool->settings.slot_size;
    if (event != EVENT_OVERDUE)
        remember(event, group, reason, draft.key);
    if (audit_coalesce(draft.key, draft.count))
        return;
    struct writer keys;
    audit_begin(&draft, &keys);
    put_text(&keys, "reason", reason);
    put_provenance(&keys, group);
    put_uint(&keys, "oldest_ms", (uint64_t)group->oldest * TICK_MS);
    audit_emit(&draft, &keys);
}

void leaks_record_unlisted(uint64_t count)
{
    audit_count(EVENT_LEAK, NULL, count);
    totals->forgotten_leaks += count;
}

void leaks_record_revoked(const struct slot_group *group, const char *reason, bool reissued)
{
    struct event_draft draft = draft_of(EVENT_REVOKED, group, reason);
    draft.key = hash_add(hash_add(0, group->pool->serial), draft.client ? draft.client->id : 0);
    draft.key = hash_add(draft.key, (uint64_t)draft.site << 32 | (uint64_t)*reason << 8 | reissued);
    if (audit_coalesce(draft.key, draft.count))
        return;
    struct writer keys;
    audit_begin(&draft, &keys);
    put_text(&keys, "reason", reason);
    put_bool(&keys, "reissued", reissued);
    audit_emit(&draft, &keys);
}

uint64_t leaks_clear(void)
{
    list_for_each(struct leak, leak, &departed_leaks, link)
        drop(leak);
    uint64_t cleared = totals->forgotten_leaks;
    totals->forgotten_leaks = 0;
    return cleared;
}
