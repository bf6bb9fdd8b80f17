#include "daemon/model/size_class.h"

#include "daemon/model/access.h"
#include "proto/base/text.h"

struct pool *pool_by_size(const struct client *client, uint64_t size, uint64_t *from,
                          struct failure *failure)
{
    char sizes[2][TEXT_BYTES_SIZE];
    struct pool *best = NULL;
    *from = 1;
    list_for_each(struct pool, pool, &live_pools, link) {
        uint64_t slot_size = pool->settings.slot_size;
        if (!pool->settings.size_class || pool->ephemeral || pool->closing ||
            (client && access_to_pool(client, pool) != RIGHT_WRITE))
            continue;
        if (slot_size < size && slot_size >= *from)
            *from = slot_size + 1;
        if (slot_size >= size && (!best || slot_size < best->settings.slot_size))
            best = pool;
    }
    if (!best)
        fail(failure, E_NOT_FOUND, "no size class %shas slots of %s; the largest has %s",
             client && !client_is_admin(client) ? "whose `writers` include this user " : "",
             text_bytes(sizes[0], size), text_bytes(sizes[1], *from - 1));
    return best;
}
