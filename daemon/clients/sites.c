#include "daemon/clients/sites.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/pool/memory.h"

#define KEPT_BYTES_EACH (UINT32_C(512) << 10)
#define KEPT_BYTES_IN_ALL (UINT32_C(16) << 20)

static size_t kept_bytes;

int sites_open_journal(struct sites *sites, struct failure *failure)
{
    struct memory memory;
    if (memory_create(&memory, "poold-journal", sizeof(struct journal), false, failure))
        return failure->code;
    sites->journal = memory.base;
    return memory.fd;
}

static bool keep(struct sites *sites, uint16_t id, const struct site *site)
{
    uint32_t added = id < sites->count ? 0 : id + 1u - sites->count;
    size_t bytes = site_size(site) + added * sizeof(struct site *);
    if (sites->bytes + bytes > KEPT_BYTES_EACH || kept_bytes + bytes > KEPT_BYTES_IN_ALL)
        return false;
    struct site **kept = reallocarray(sites->kept, sites->count + added, sizeof(struct site *));
    if (!kept)
        return false;
    memset(kept + sites->count, 0, added * sizeof(struct site *));
    sites->kept = kept;
    sites->count += added;
    sites->bytes += bytes;
    kept_bytes += bytes;
    kept[id] = malloc(site_size(site));
    if (kept[id])
        memcpy(kept[id], site, site_size(site));
    return kept[id];
}

static uint16_t intern(struct sites *sites, const struct site *site)
{
    uint32_t id = 1;
    for (; id < sites->count; id++) {
        const struct site *known = sites->kept[id];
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
           site_copy(out, sites->kept[id], site_size(sites->kept[id]));
}

static void close_journal(struct sites *sites)
{
    if (sites->journal)
        munmap(sites->journal, sizeof *sites->journal);
    sites->journal = NULL;
}

void sites_keep(struct sites *sites)
{
    uint32_t used = sites->journal ? atomic_load(&sites->journal->sites_used) : 0;
    union site_buffer buffer;
    for (uint16_t id = 1; id < used && id < SITE_IDS; id++)
        if (journal_read_site(sites->journal, id, &buffer) && !keep(sites, id, &buffer.site))
            break;
    close_journal(sites);
}

void sites_free(struct sites *sites)
{
    close_journal(sites);
    for (uint32_t id = 0; id < sites->count; id++)
        free(sites->kept[id]);
    free(sites->kept);
    kept_bytes -= sites->bytes;
}
