#include "daemon/model/sites.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/store/fd_store.h"
#include "daemon/store/store.h"

#define STORED_BYTES_EACH (UINT32_C(512) << 10)
#define STORED_BYTES_IN_ALL (UINT32_C(16) << 20)

static size_t stored_bytes;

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
    if (!fd_store_is_present())
        sites->memory.fd = -1;
    else if (fd_store_add(STORED_FD_JOURNALS + sites->owner, fd, failure))
        return failure->code;
    else /* the lease shows the next daemon that a client with no pool open is alive */
        fd = memory_lease(&sites->memory, sites->client_id, false, failure);
    return fd;
}

int sites_adopt_journal(struct sites *sites, struct failure *failure)
{
    int fd = fd_store_take(STORED_FD_JOURNALS + sites->owner);
    if (fd < 0) { /* that is no reason to refuse the pools */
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

static const struct site *site_of(const struct stored_site *stored)
{
    return (const void *)stored->site;
}

bool sites_adopt(struct sites *sites, struct stored_site *site)
{
    uint32_t added = site->id < sites->count ? 0 : site->id + 1u - sites->count;
    size_t bytes = store_size_of(site) + added * sizeof(struct stored_site *);
    if (sites->bytes + bytes > STORED_BYTES_EACH || stored_bytes + bytes > STORED_BYTES_IN_ALL ||
        store_size_of(site) < sizeof *site + sizeof(struct site) ||
        store_size_of(site) != sizeof *site + site_size(site_of(site)))
        return false;
    struct stored_site **by_id =
        reallocarray(sites->by_id, sites->count + added, sizeof(struct stored_site *));
    if (!by_id)
        return false;
    memset(by_id + sites->count, 0, added * sizeof(struct stored_site *));
    sites->by_id = by_id;
    sites->count += added;
    sites->bytes += bytes;
    stored_bytes += bytes;
    by_id[site->id] = site;
    return true;
}

static bool store_site(struct sites *sites, uint16_t id, const struct site *site)
{
    struct stored_site *stored = store_draft(sizeof *stored + site_size(site));
    if (!stored)
        return false;
    *stored = (struct stored_site){.client_id = sites->client_id, .owner = sites->owner, .id = id};
    memcpy(stored->site, site, site_size(site));
    store_commit(stored, STORED_SITE);
    if (sites_adopt(sites, stored))
        return true;
    store_free(stored);
    return false;
}

static uint16_t intern(struct sites *sites, const struct site *site)
{
    uint32_t id = 1;
    for (; id < sites->count; id++) {
        const struct site *known = sites->by_id[id] ? site_of(sites->by_id[id]) : NULL;
        if (known && memcmp(known, site, sizeof *site) == 0 &&
            memcmp(known, site, site_size(site)) == 0)
            return (uint16_t)id;
    }
    return id <= LIMIT_PROTOCOL_SITES && store_site(sites, (uint16_t)id, site) ? (uint16_t)id : 0;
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
    return id < sites->count && sites->by_id[id] &&
           site_copy(out, sites->by_id[id]->site, site_size(site_of(sites->by_id[id])));
}

void sites_close_journal(struct sites *sites)
{
    if (!sites->journal)
        return;
    /* While the fd store keeps it, the next daemon could take it for that of the id's next owner.
     */
    if (fd_store_remove_now(STORED_FD_JOURNALS + sites->owner, &(struct failure){0}))
        memory_give_back(&sites->memory, 0, sites->memory.size);
    memory_destroy(&sites->memory);
    sites->journal = NULL;
}

void sites_copy_from_journal(struct sites *sites)
{
    uint32_t used = sites->journal ? atomic_load(&sites->journal->sites_used) : 0;
    union site_buffer buffer;
    for (uint16_t id = 1; id < used && id < SITE_IDS; id++)
        if (journal_read_site(sites->journal, id, &buffer) && !store_site(sites, id, &buffer.site))
            break;
}

void sites_free(struct sites *sites)
{
    for (uint32_t id = 0; id < sites->count; id++)
        store_free(sites->by_id[id]);
    free(sites->by_id);
    assert(stored_bytes >= sites->bytes);
    stored_bytes -= sites->bytes;
}
