#include "daemon/audit/findings.h"

#include "daemon/audit/actor.h"
#include "daemon/audit/audit.h"
#include "daemon/model/handle.h"
#include "proto/base/clock.h"
#include "proto/base/hash.h"

static bool is_damage(const struct finding *finding)
{
    return finding->event == EVENT_OVERRUN || finding->event == EVENT_WRITE_AFTER_RELEASE;
}

void put_evidence(struct writer *writer, const struct finding *finding)
{
    bool was_handed_on = finding->provenance.sender || actor_is_handed(finding->acquired);
    if (actor_is_handed(finding->released))
        put_bool(writer, "handed_on", true);
    put_actor_id_as(writer, "acquired",
                    was_handed_on ? finding->provenance.origin : finding->acquired);
    put_actor_id_as(writer, "sent", finding->provenance.sender);
    put_actor_id_as(writer, "received", was_handed_on ? finding->acquired : ACTOR_NONE);
    put_actor_id_as(writer, "released", finding->released);
    if (is_damage(finding))
        put_actor_id_as(writer, "last_reader", finding->last_reader);
    else
        put_actor_id_as(writer, "holder", finding->holder);
}

void findings_record(struct pool *pool, struct client *client, const struct finding *finding,
                     uint64_t count)
{
    bool has_slot = pool && finding->event != EVENT_INVALID_RELEASE;
    struct event_draft draft = {
        .event = finding->event,
        .pool = pool,
        .client = client,
        .site = client ? finding->site : 0,
        .slot = has_slot ? handle_shown_index(pool, finding->handle) : NO_SLOT,
        .count = count,
        .key = hash_add(pool ? finding_key(finding) : hash_add(0, finding->site),
                        client ? client->id : 0),
    };
    audit_count(draft.event, pool, count);
    if (audit_coalesce(draft.key, count))
        return;

    struct writer keys;
    audit_begin(&draft, &keys);
    put_decimal(&keys, "handle", finding->handle);
    if (draft.event == EVENT_RETURNED)
        put_uint(&keys, "held_ms", (uint64_t)(uint32_t)finding->detail * TICK_MS);
    if (is_damage(finding))
        put_uint(&keys, "offset", (uint32_t)finding->detail);
    if (draft.event == EVENT_DOUBLE_RELEASE && finding->detail & DOUBT_SHARED)
        put_bool(&keys, "shared", true);
    if (draft.event == EVENT_STALE_RELEASE && finding->detail & DOUBT_REVOKED)
        put_bool(&keys, "maybe_revoked", true);
    put_evidence(&keys, finding);
    audit_emit(&draft, &keys);
}

void findings_record_for(struct pool *pool, struct client *client, const struct finding *finding)
{
    if (client && is_damage(finding) &&
        client->damage_count < sizeof client->damage / sizeof *client->damage) {
        client->damage[client->damage_count].handle = finding->handle;
        client->damage[client->damage_count++].event = finding->event;
    }
    findings_record(pool, client, finding, 1);
}

void put_damage(struct writer *reply, struct client *client)
{
    if (!client->damage_count)
        return;
    put_array(reply, "damage");
    for (unsigned i = 0; i < client->damage_count; i++) {
        put_map(reply, NULL);
        put_text(reply, "event", event_name(client->damage[i].event));
        put_uint(reply, "handle", client->damage[i].handle);
        put_end(reply);
    }
    put_end(reply);
    client->damage_count = 0;
}
