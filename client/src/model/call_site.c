#include "client/src/model/call_site.h"

#include "client/src/base/stack.h"
#include "client/src/base/tsan.h"
#include "client/src/model/pool.h"

poold_site no_site = {.id = SITE_UNRECORDED};

static void publish(poold_client *client, uint16_t id)
{
    if (atomic_load(&client->site_is_published[id]))
        return;
    if (client->journal && id != SITE_UNRECORDED)
        site_copy_to_journal(client->journal, id);
    atomic_store(&client->site_is_published[id], true);
    if (client->was_restarted) /* the fast paths must stay closed */
        atomic_store(&client->site_is_published[id], false);
}

static uint16_t intern_with_stack(poold_client *client, const poold_site *site, const void *from)
{
    uint64_t frames[SITE_FRAMES];
    size_t count = stack_capture(frames, from);
    for (size_t i = 0; i < count; i++) /* each frame's module is a site too */
        publish(client, (uint16_t)(frames[i] >> FRAME_MODULE_SHIFT));
    return site_intern_line(site->file, site->line, site->function, frames, count);
}

uint16_t site_for_client(poold_client *client, struct caller caller, bool with_stack)
{
    tsan_give(); /* every call that moves a slot comes here first */
    poold_site *site = caller.site ? caller.site : &no_site;
    uint16_t id = site_intern_cached(site);
    if (with_stack && site_table_has_room_for_stacks())
        id = intern_with_stack(client, site, caller.return_address);
    publish(client, id);
    return id;
}

void put_site(struct writer *request, const poold_client *client, uint16_t id)
{
    const poold_site *site = site_by_id(id);
    if (site && client->journal) {
        put_uint(request, "site", id);
    } else if (site) {
        put_map(request, "site");
        put_text(request, "file", site->file);
        put_uint(request, "line", site->line);
        put_text(request, "function", site->function);
        put_end(request);
    }
}

uint16_t site_for_handle(poold_client *client, poold_handle handle, struct caller caller)
{
    const poold_pool *pool = client->pools[handle_pool(handle)];
    return site_for_client(client, caller, pool && pool->is_strict);
}
