#include "daemon/model/leases.h"

#include <unistd.h>

#include "daemon/base/machine.h"
#include "daemon/base/spare_fds.h"

/* With fewer attachments, the walks cost less than the system calls around them. */
#define CROWD 64
/* Other leases have their client's id for a number, which stays far below this. */
#define FIRST_READY_NUMBER (UINT64_C(1) << (8 * sizeof(off_t) - 2))

static int take_ready(struct client *client, struct ready_lease *ready, struct failure *failure)
{
    client->lease_number = ready->number;
    if (client_store(client, failure)) {
        client->lease_number = 0;
        return failure->code;
    }
    ready->number = 0;
    return ready->fd;
}

int lease_take(struct client *client, struct pool *pool, bool read_only, struct failure *failure)
{
    struct ready_lease *ready = &pool->ready_leases[read_only];
    if (!client->lease_number && pool->attachment_count >= CROWD) {
        ready->is_wanted = true;
        pool_schedule(pool);
        if (ready->number)
            return take_ready(client, ready, failure);
    }
    if (!client->lease_number)
        client->lease_number = client->id;
    return memory_lease(&pool->slots, client->lease_number, read_only, failure);
}

bool lease_is_held(const struct client *client, const struct pool *pool)
{
    return memory_is_leased(&pool->slots, client->lease_number);
}

void leases_prepare(struct pool *pool)
{
    for (int read_only = 0; read_only <= 1; read_only++) {
        struct ready_lease *ready = &pool->ready_leases[read_only];
        if (!ready->is_wanted || ready->number || spare_fds_are_aside())
            continue;
        spare_fds_keep();
        uint64_t number = FIRST_READY_NUMBER + machine_random() % FIRST_READY_NUMBER;
        int fd = memory_lease(&pool->slots, number, read_only, &(struct failure){0});
        *ready = (struct ready_lease){.fd = fd, .number = fd < 0 ? 0 : number};
    }
}

void leases_drop_unless_crowded(struct pool *pool)
{
    for (int read_only = 0; read_only <= 1 && pool->attachment_count < CROWD; read_only++) {
        if (pool->ready_leases[read_only].number)
            close(pool->ready_leases[read_only].fd);
        pool->ready_leases[read_only] = (struct ready_lease){0};
    }
}
