#include "client/src/base/site_table.h"

#include "client/src/base/stack.h"
#include "proto/base/hash.h"

#define BUCKETS (2 * SITE_IDS)

poold_site no_site = {.id = SITE_UNRECORDED};

static _Alignas(8) char text[SITE_TEXT_BYTES];
static uint32_t offsets[SITE_IDS];
static poold_site handles[SITE_IDS];
static _Atomic uint16_t buckets[BUCKETS];
static _Atomic uint64_t used = UINT64_C(1) << 32; /* the next id:32 | bytes of text:32 */

static const struct site *stored(uint16_t id)
{
    return (const struct site *)(void *)(text + offsets[id]);
}

static uint16_t store(const struct site *site)
{
    size_t size = site_size(site);
    uint64_t before = atomic_load(&used);
    do {
        if (before >> 32 == SITE_IDS || (uint32_t)before + size > SITE_TEXT_BYTES)
            return SITE_UNRECORDED;
    } while (!atomic_compare_exchange_weak(&used, &before, before + (UINT64_C(1) << 32) + size));

    uint16_t id = (uint16_t)(before >> 32);
    offsets[id] = (uint32_t)before;
    memcpy(text + offsets[id], site, size);
    handles[id] = (poold_site){site_file(stored(id)), site_function(stored(id)), site->line, id};
    return id;
}

uint16_t site_intern(const struct site *site)
{
    size_t size = site_size(site);
    uint16_t ours = 0;
    for (size_t at = hash_bytes(0, site, size) % BUCKETS;; at = (at + 1) % BUCKETS) {
        uint16_t id = atomic_load(&buckets[at]);
        if (!id) {
            ours = ours ? ours : store(site);
            /* The swap publishes what store() wrote to whoever finds the id here. */
            if (ours == SITE_UNRECORDED || atomic_compare_exchange_strong(&buckets[at], &id, ours))
                return ours;
        }
        if (site_size(stored(id)) == size && memcmp(stored(id), site, size) == 0)
            return id;
    }
}

static uint16_t intern_line(const char *file, uint32_t line, const char *function,
                            const uint64_t *frames, size_t frame_count)
{
    union site_buffer buffer;
    if ((!file || !*file) && !frame_count)
        return SITE_UNRECORDED;
    site_build(&buffer, file ? file : "", line, function ? function : "", frames, frame_count);
    return site_intern(&buffer.site);
}

poold_site *poold_site_of(const char *file, int line, const char *function)
{
    uint16_t id = intern_line(file, line < 0 ? 0 : (uint32_t)line, function, NULL, 0);
    return id == SITE_UNRECORDED ? NULL : &handles[id];
}

const poold_site *site_by_id(uint16_t id)
{
    return id && id < SITE_IDS && *handles[id].file ? &handles[id] : NULL;
}

static void publish(poold_client *client, uint16_t id)
{
    if (atomic_load(&client->site_is_published[id]))
        return;
    if (client->journal && id != SITE_UNRECORDED)
        journal_publish_site(client->journal, id, offsets[id], stored(id));
    atomic_store(&client->site_is_published[id], true);
    if (client->is_stranded) /* its fast paths stay closed */
        atomic_store(&client->site_is_published[id], false);
}

static uint16_t with_its_stack(poold_client *client, const poold_site *site, const void *from)
{
    uint64_t frames[SITE_FRAMES];
    size_t count = stack_capture(frames, from);
    for (size_t i = 0; i < count; i++)
        publish(client, (uint16_t)(frames[i] >> FRAME_MODULE_SHIFT));
    return intern_line(site->file, site->line, site->function, frames, count);
}

uint16_t site_for_client(poold_client *client, struct origin origin, bool with_stack)
{
    poold_site *site = origin.site ? origin.site : &no_site;
    uint16_t id = site_cached_id(site);
    if (!id || (id != SITE_UNRECORDED && id >= atomic_load(&used) >> 32)) {
        id = intern_line(site->file, site->line, site->function, NULL, 0);
        __atomic_store_n(&site->id, id, __ATOMIC_RELEASE);
    }
    /* Stacks stop at three quarters of the table, so that they never cost a plain line its place.
     */
    uint64_t fill = with_stack ? atomic_load(&used) : 0;
    if (with_stack && fill >> 32 < SITE_IDS / 4 * 3 && (uint32_t)fill < SITE_TEXT_BYTES / 4 * 3)
        id = with_its_stack(client, site, origin.return_address);
    publish(client, id);
    return id;
}

void put_site(struct writer *request, const poold_client *client, uint16_t id)
{
    if (id >= SITE_IDS || !id)
        return;
    if (client->journal) {
        put_uint(request, "site", id);
        return;
    }
    put_map(request, "site");
    put_text(request, "file", handles[id].file);
    put_uint(request, "line", handles[id].line);
    put_text(request, "function", handles[id].function);
    put_end(request);
}
