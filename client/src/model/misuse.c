#include "client/src/model/misuse.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/src/model/pool.h"
#include "proto/base/cancel.h"
#include "proto/base/text.h"

void misuse_report(poold_client *client, enum event event, poold_handle handle, uint16_t site)
{
    DEFER_CANCEL();
    static const int errors[EVENT_COUNT] = {[EVENT_DOUBLE_RELEASE] = E_DOUBLE_RELEASE,
                                            [EVENT_STALE_RELEASE] = E_STALE,
                                            [EVENT_FOREIGN_RELEASE] = E_NOT_OWNER,
                                            [EVENT_INVALID_RELEASE] = E_INVALID};
    const poold_pool *pool = client->pools[handle_pool(handle)];
    const poold_site *where = site_by_id(site);
    if (where && !*where->file) /* it is only a stack */
        where = NULL;
    poold_misuse misuse = {sizeof misuse, event_name(event),        errors[event],
                           handle,        pool ? pool->name : NULL, where};
    if (client->on_misuse) {
        if (pool) /* the client holds nothing there, maybe, and the callback may take long */
            retirement_pin(&pool->retirement);
        client->on_misuse(&misuse, client->misuse_context);
        if (pool)
            retirement_unpin(&pool->retirement);
    } else if (client->aborts_on_misuse) {
        char file[TEXT_CLEAN_SIZE(LIMIT_SITE_FILE)];
        text_clean(file, sizeof file, where ? where->file : "?");
        dprintf(STDERR_FILENO, "libpoolclient: %s at %s:%u, and POOLD_ON_MISUSE=abort\n",
                misuse.event, file, where ? where->line : 0);
        abort();
    }
}

void misuse_report_damage(poold_client *client, struct reader reply, uint16_t site)
{
    msgpack_object_array list = get_array(reply, "damage", LIMIT_RELEASE_BATCH);
    for (uint32_t i = 0; i < list.size; i++) {
        struct reader damage = reader_of(&list.ptr[i], "damage", reply.failure);
        const msgpack_object *event = get_object(damage, "event");
        bool is_overrun = event && object_is_text(event, event_name(EVENT_OVERRUN));
        misuse_report(client, is_overrun ? EVENT_OVERRUN : EVENT_WRITE_AFTER_RELEASE,
                      get_uint(damage, "handle", 0, UINT64_MAX, 0), site);
    }
}

void misuse_report_refusals(poold_client *client, struct reader keys, uint16_t site)
{
    msgpack_object_array refused = get_array(keys, "refused", LIMIT_RELEASE_BATCH);
    misuse_report_damage(client, keys, site);
    for (uint32_t i = 0; i < refused.size; i++) {
        char code[32] = "";
        struct reader refusal = reader_of(&refused.ptr[i], "refused", keys.failure);
        get_text(refusal, "code", code, sizeof code);
        int error = error_from_code(code);
        if (error == E_DOUBLE_RELEASE || error == E_STALE || error == E_NOT_OWNER ||
            error == E_INVALID)
            misuse_report(client, event_of_error(error),
                          get_uint(refusal, "handle", 0, UINT64_MAX, 0), site);
    }
}
