/* Telling the program of its own misuse: by its callback, or by aborting. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/src/model/pool.h"
#include "proto/base/text.h"

void poold_on_misuse(poold_client *client, poold_misuse_fn *callback, void *context)
{
    if (!client)
        return;
    client->on_misuse = callback;
    client->misuse_context = context;
}

static int error_of_event(enum event event)
{
    static const int errors[EVENT_COUNT] = {[EVENT_DOUBLE_RELEASE] = E_DOUBLE_RELEASE,
                                            [EVENT_STALE_RELEASE] = E_STALE,
                                            [EVENT_FOREIGN_RELEASE] = E_NOT_OWNER,
                                            [EVENT_INVALID_RELEASE] = E_INVALID};
    return errors[event];
}

void client_notice_misuse(poold_client *client, enum event event, poold_handle handle,
                          uint16_t site)
{
    const poold_pool *pool = client->pools[handle_pool(handle)];
    poold_misuse misuse = {sizeof misuse, event_name(event),        error_of_event(event),
                           handle,        pool ? pool->name : NULL, site_by_id(site)};
    if (client->on_misuse) {
        client->on_misuse(&misuse, client->misuse_context);
    } else if (client->aborts_on_misuse) {
        char file[TEXT_CLEAN_SIZE(LIMIT_SITE_FILE)];
        dprintf(STDERR_FILENO, "libpoolclient: %s at %s:%u, and POOLD_ON_MISUSE=abort\n",
                misuse.event, text_clean(file, sizeof file, misuse.site ? misuse.site->file : "?"),
                misuse.site ? misuse.site->line : 0);
        abort();
    }
}
