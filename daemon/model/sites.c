#include "daemon/model/sites.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/store/fd_store.h"
#include "daemon/store/store.h"

#define KEPT_BYTES_EACH (UINT32_C(512) << 10)
#define KEPT_BYTES_IN_ALL (UINT32_C(16) << 20)

static size_t kept_bytes;

static int make_journal(struct sites *sites, struct failure *failure)
{
    if (memory_create(&sites->memory, "poold-journal", sizeof(struct journal), false, failure))
        return failure->code;
    sites->journal = sites->memory.base;
    return 0;
}

int sites_open_journal(struct sites *sites, struct failure *failure)
{
    if (make_journal(sites, failure))
        return failure->code;
    int fd = sites->memory.fd;
    if (!keeper_is_present())
        sites->memory.fd = -1;
    else if (keeper_keep(KEPT_JOURNALS + sites->owner, fd, failure))
        return failure->code;
    else /* which tells a successor that the client lives, though it has no pool open */
        fd = memory_lease(&sites->memory, sites->client_id, false, failure);
    return fd;
}

int sites_adopt_journal(struct sites *sites, struct failure *failure)
{
    int fd = keeper_take(KEPT_JOURNALS + sites->owner);
    if (fd < 0) { /* which is no reason to refuse the pools */
        log_line("the fd store lacks the journal of client %" PRIu64
                 ", so its sites are not recorded",
                 sites->client_id);
        return make_journal(sites, failure);
    }
    if (memory_adopt(&sites->memory, fd, sizeof(struct journal), false, failure))
        return failure->code;
    sites->journal = sites->memory.base;
    return 0;
}

bool sites_journal_is_leased(const struct sites *sites)
{
    return memory_is_leased(&sites->memory, sites->client_id);
}

static const struct site *site_of(const struct kept_site *kept)
{
    return (const void *)kept->site;
}

bool sites_adopt(struct sites *sites, struct kept_site *site)
{
    uint32_t added = site->id < sites->count ? 0 : site->id + 1u - sites->count;
    size_t bytes = store_size_of(site) + added * sizeof(struct kept_site *);
    if (sites->bytes + bytes > KEPT_BYTES_EACH || kept_bytes + bytes > KEPT_BYTES_IN_ALL ||
        store_size_of(site) < sizeof *site + sizeof(struct site) ||
        store_size_of(site) != sizeof *site + site_size(site_of(site)))
        return false;
    struct kept_site **kept =
        reallocarray(sites->kept, sites->count + added, sizeof(struct kept_site *));
    if (!kept)
        return false;
    memset(kept + sites->count, 0, added * sizeof(struct kept_site *));
    sites->kept = kept;
    sites->count += added;
    sites->bytes += bytes;
    kept_bytes += bytes;
    kept[site->id] = site;
    return true;
}

static bool keep(struct sites *sites, uint16_t id, const struct site *site)
{
    struct kept_site *kept = store_draft(sizeof *kept + site_size(site));
    if (!kept)
        return false;
    *kept = (struct kept_site){.client_id = sites->client_id, .owner = sites->owner, .id = id};
    memcpy(kept->site, site, site_size(site));
    store_commit(kept, STORED_SITE);
    if (sites_adopt(sites, kept))
        return true;
    store_free(kept);
    return false;
}

static uint16_t intern(struct sites *sites, const struct site *site)
{
    uint32_t id = 1;
    for (; id < sites->count; id++) {
        const struct site *known = sites->kept[id] ? site_of(sites->kept[id]) : NULL;
        if (known && memcmp(known, site, sizeof *site) == 0 &&
            memcmp(known, site, site_size(site)) == 0)
            return (uint16_t)id;
    }
    return id <= LIMIT_PROTOCOL_SITES && keep(sites, (uint16_t)id, site) ? (uint16_t)id : 0;
}

uint16_t sites_from_request(struct sites *sites, struct reader args)
{
    if (sites->journal)
        return (uint16_t)get_uint(args, "site", 0, SITE_IDS - 1, 0);

    char file[4096] = "", function[LIMIT_SITE_FUNCTION + 1] = "";
    struct reader given = get_map(args, "site");
    get_cut_text(given, "file", file, sizeof file);
    get_cut_text(given, "function", function, sizeof function);
    uint32_t line = (uint32_t)get_uint(given, "line", 0, UINT32_MAX, 0);
    if (args.failure->code || !*file)
        return 0;
    union site_buffer buffer;
    site_build(&buffer, file, line, function, NULL, 0);
    return intern(sites, &buffer.site);
}

bool sites_read(const struct sites *sites, uint16_t id, union site_buffer *out)
{
    if (sites->journal)
        return journal_read_site(sites->journal, id, out);
    return id < sites->count && sites->kept[id] &&
           site_copy(out, sites->kept[id]->site, site_size(site_of(sites->kept[id])));
}

void sites_close_journal(struct sites *sites)
{
    if (!sites->journal)
        return;
    memory_destroy(&sites->memory);
    sites->journal = NULL;
    keeper_drop(KEPT_JOURNALS + sites->owner);
}

void sites_keep(struct sites *sites)
{
    uint32_t used = sites->journal ? atomic_load(&sites->journal->sites_used) : 0;
    union site_buffer buffer;
    for (uint16_t id = 1; id < used && id < SITE_IDS; id++)
        if (journal_read_site(sites->journal, id, &buffer) && !keep(sites, id, &buffer.site))
            break;
}

void sites_free(struct sites *sites)
{
    for (uint32_t id = 0; id < sites->count; id++)
        store_free(sites->kept[id]);
    free(sites->kept);
    kept_bytes -= sites->bytes;
}
