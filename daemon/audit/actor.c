#include "daemon/audit/actor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "daemon/audit/privacy.h"
#include "daemon/model/channel.h"
#include "daemon/model/owners.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/ledger/classify.h"

#define NOT_RECORDED "not recorded"
#define HOLDERS_IN_TEXT 5
/* With this, the 350 stacks that `why` can have fit a reply. */
#define STACK_BYTES (UINT32_C(32) << 10)

static void put_clean(struct writer *writer, const char *key, const char *text)
{
    char clean[TEXT_CLEAN_SIZE(LIMIT_SITE_FILE)];
    if (*text)
        put_text(writer, key, text_clean(clean, sizeof clean, text));
}

static const char *format_site(const struct site *site, char out[SITE_TEXT_SIZE])
{
    if (!site->file_length)
        return NOT_RECORDED;
    const char *slash = strrchr(site_file(site), '/');
    size_t length = strlen(text_clean(out, TEXT_CLEAN_SIZE(LIMIT_SITE_FILE),
                                      slash && slash[1] ? slash + 1 : site_file(site)));
    snprintf(out + length, SITE_TEXT_SIZE - length, ":%" PRIu32, site->line);
    return out;
}

const char *site_text(const struct client *client, uint16_t site, char out[SITE_TEXT_SIZE])
{
    union site_buffer buffer;
    if (!client || !sites_read(&client->sites, site, &buffer))
        return NOT_RECORDED;
    return format_site(&buffer.site, out);
}

static void put_stack(struct writer *writer, const struct client *client, const struct site *site)
{
    union site_buffer module;
    size_t end = writer->size + STACK_BYTES;
    put_array(writer, "stack");
    for (size_t i = 0; i < site->frame_count && writer->size < end; i++) {
        uint64_t frame = site->frames[i];
        put_map(writer, NULL);
        if (sites_read(&client->sites, (uint16_t)(frame >> FRAME_MODULE_SHIFT), &module)) {
            put_clean(writer, "module", site_file(&module.site));
            put_clean(writer, "build_id", site_function(&module.site));
        }
        put_uint(writer, "offset", frame & ((UINT64_C(1) << FRAME_MODULE_SHIFT) - 1));
        put_end(writer);
    }
    put_end(writer);
}

static void put_missing(struct writer *writer, const char *why)
{
    put_text(writer, "site", NOT_RECORDED);
    put_text(writer, "missing", why);
}

void put_identity(struct writer *writer, const struct client *client)
{
    put_uint(writer, "pid", (uint64_t)client->pid);
    put_uint(writer, "uid", client->uid);
    if (client->unit)
        put_text(writer, "unit", client->unit);
}

void put_actor(struct writer *writer, const struct client *client, uint16_t site)
{
    union site_buffer buffer;
    char text[SITE_TEXT_SIZE];
    put_text(writer, "client", client ? client_name(client) : NULL);
    if (!client)
        return;
    put_uint(writer, "client_id", client->id);
    put_identity(writer, client);
    if (!sites_read(&client->sites, site, &buffer)) {
        put_missing(writer, "unrecorded");
        return;
    }
    put_text(writer, "site", format_site(&buffer.site, text));
    put_clean(writer, "file", site_file(&buffer.site));
    put_clean(writer, "function", site_function(&buffer.site));
    if (buffer.site.frame_count)
        put_stack(writer, client, &buffer.site);
}

static const char *daemon_reason_text(uint16_t site)
{
    switch (site) {
    case REASON_RECLAIMED:
        return "reclaimed from a departed client";
    case REASON_EXPIRED:
        return "its lifetime ran out";
    case REASON_OPERATOR:
        return "taken back by the operator";
    case REASON_CANCELLED:
        return "its acquire was cancelled";
    case REASON_DROPPED:
        return "dropped from a channel";
    default:
        return NOT_RECORDED;
    }
}

void put_actor_id(struct writer *writer, actor_id who)
{
    const struct client *client = owners_find(actor_owner(who));
    if (client) {
        put_actor(writer, client, actor_site(who));
    } else if (actor_owner(who) == OWNER_DAEMON) {
        put_text(writer, "client", "poold");
        put_text(writer, "site", daemon_reason_text(actor_site(who)));
    } else if (actor_owner(who) || who == ACTOR_FORGOTTEN) {
        put_missing(writer, "forgotten");
    } else {
        put_missing(writer, who == ACTOR_OVERWRITTEN ? "overwritten" : "unrecorded");
    }
}

void put_actor_id_as(struct writer *writer, const char *key, actor_id who)
{
    if (who == ACTOR_NONE)
        return;
    put_map(writer, key);
    put_actor_id(writer, who);
    put_end(writer);
}

void put_provenance(struct writer *writer, const struct slot_group *group)
{
    put_actor_id_as(writer, "acquired", group->provenance.origin);
    put_actor_id_as(writer, "sent", group->provenance.sender);
}

void put_holder(struct writer *writer, const struct slot_group *group)
{
    put_actor_id(writer, group->who);
    put_uint(writer, "count", group->count);
    put_uint(writer, "bytes", group_bytes(group));
    put_uint(writer, "oldest_ms", (uint64_t)group->oldest * TICK_MS);
    put_text(writer, "state", slot_state_name(group->state));
    put_bool(writer, "kept", group->kept);
    if (group->are_references)
        put_bool(writer, "reference", true);
    if (group->channel)
        put_text(writer, "channel", channel_name_of(group->channel));
    put_provenance(writer, group);
}

void put_holders(struct writer *writer, const char *key, const struct tally *tally, size_t most)
{
    put_array(writer, key);
    for (size_t i = 0; i < tally->count && i < most; i++) {
        put_map(writer, NULL);
        put_text(writer, "pool", tally->groups[i].pool->name);
        put_holder(writer, &tally->groups[i]);
        put_end(writer);
    }
    put_end(writer);
}

const char *holders_text(const struct tally *tally, const struct client *viewer, char *out,
                         size_t size)
{
    char site[SITE_TEXT_SIZE], who[CLIENT_TEXT_SIZE];
    size_t length = 0;
    out[0] = '\0';
    for (size_t i = 0; i < tally->count && i < HOLDERS_IN_TEXT && length < size; i++) {
        const struct slot_group *group = &tally->groups[i];
        const struct client *client = owners_find(actor_owner(group->who));
        length += (size_t)snprintf(
            out + length, size - length, "%s%" PRIu32 " %s in \"%s\", from %s at %s%s",
            i ? "; " : "", group->count, slot_state_name(group->state), group->pool->name,
            privacy_client_text(client, viewer, who),
            privacy_hides(client, viewer) ? "a hidden site"
                                          : site_text(client, actor_site(group->who), site),
            i + 1 == HOLDERS_IN_TEXT && tally->count > HOLDERS_IN_TEXT ? "; and more" : "");
    }
    return out;
}
